import math

import pytest

from vox_tts import InvalidRequestError, SpeechRequest
from vox_tts.request import leading_style, style_of

CLIP = {"ref_audio": b"clip"}


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"input": ""}, "input"),
        ({"input": " \n\u3000\u200b\ufeff\0"}, "input"),
        ({"input": "a\ud800"}, "input"),
        ({"speed": 0}, "speed"),
        ({"input": None}, "input"),
        ({"input": b"Hello."}, "input"),
        ({"input": {"role": "assistant", "content": "Hello."}}, "input"),
        ({"input": {"Hello", " there."}}, "input"),
        ({"input": ["Hello."], "speed": 0}, "speed"),
        ({"instructions": "\udfff"}, "instructions"),
        ({"seed": -(2**63) - 1}, "seed"),
        ({"seed": 2**63}, "seed"),
        ({"seed": 1.5}, "seed"),
        ({"cfg_value": math.nan}, "cfg_value"),
        ({"cfg_value": 10.1}, "cfg_value"),
        ({"max_new_tokens": 0}, "max_new_tokens"),
        ({"sample_rate": 7_999}, "sample_rate"),
        ({"ref_audio": 7}, "ref_audio"),
        ({"ref_text": "Hello."}, "ref_text"),
        ({"language": 5}, "language"),
        ({**CLIP, "clone_mode": "exact"}, "clone_mode"),
        ({**CLIP, "clone_mode": "both", "ref_text": " "}, "ref_text"),
        ({**CLIP, "clone_mode": "continuation", "ref_text": "Hi.", "instructions": "sleepy"}, "clone_mode"),
        ({**CLIP, "clone_mode": "both", "ref_text": "Hi.", "input": "(sleepy)Hello."}, "clone_mode"),
    ],
)
def test_a_refusal_names_its_field(fields, param):
    with pytest.raises(InvalidRequestError, match=param) as refusal:
        SpeechRequest(**{"input": "Hello."} | fields)
    assert refusal.value.param == param


@pytest.mark.parametrize(
    ("text", "instructions", "style", "spoken"),
    [
        ("Hello (again).", None, "", "Hello (again)."),
        (" (calm) Hello (again).", None, "calm", " Hello (again)."),
        ("(calm)Hello.", "an old man", "an old man, calm", "Hello."),
        ("\ufeff（轻声）你好。", None, "轻声", "你好。"),
        *(
            (text, None, "", text)
            for text in ("(calm) ", "(1) Pour.", "（一）总则", "(555) 123", "(One.\n\nTwo.) Three.")
        ),
        ("Hello.", "None", "", "Hello."),
        ("(unclosed Hello.", " ", "", "(unclosed Hello."),
    ],
)
def test_styles(text, instructions, style, spoken):
    leading = leading_style(text, inline_style=True) or ""
    assert style_of(SpeechRequest(text, instructions=instructions), leading) == style
    assert text[len(leading) :] == spoken
