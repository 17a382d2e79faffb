"""The server's messages, as the page words them."""

import pytest

from vox_demo.wording import DESIGN_LABELS, explain, reword
from vox_tts import InvalidRequestError


@pytest.mark.parametrize(
    ("param", "words", "expected"),
    [
        ("ref_audio", "ref_audio is silent.", "The clip is silent."),
        ("input", "input has no text to speak.", "The text has no text to speak."),
        ("input", "piper can't read 'input'. Change input.", "Piper can't read 'input'. Change the text."),
        ("input", "input is too long (--max-input-chars).", "The text is too long (--max-input-chars)."),
        ("name", "The name default is taken.", "The name default is taken."),
        ("cfg_value", "cfg_value must be a number.", "cfg (under Advanced) must be a number."),
        ("voice", "There is no voice 'x'. The voices are input.", "There is no voice 'x'. The voices are input."),
        (None, "The seed of a file was lost.", "The seed of a file was lost."),
    ],
)
def test_fields_become_controls_and_other_words_stay(param, words, expected):
    assert explain(InvalidRequestError(words, param)) == expected


def test_a_design_has_its_own_names_for_fields():
    assert reword("instructions is longer than ref_text", DESIGN_LABELS) == "The description is longer than the text."
