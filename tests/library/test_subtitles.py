import html
import io
import re
from itertools import pairwise

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vox_tts import Word
from vox_tts.subtitles import compose
from vox_tts.text.words import split_words


def subtitles(text, format="srt"):
    words = [Word(word, 300 * index, 300 * index + 250) for index, word in enumerate(split_words(text))]
    return compose(words, text, format)


def cues(text, format="srt"):
    """As FFmpeg reads them: start, end and text."""
    with av.open(io.BytesIO(subtitles(text, format).encode()), format={"vtt": "webvtt"}.get(format, format)) as file:
        return [(cue.pts, cue.pts + cue.duration, bytes(cue).decode()) for cue in file.demux() if cue.size]


@pytest.mark.parametrize("format", ["srt", "vtt"])
def test_cues_break_at_sentences_and_then_at_clauses(format):
    long = "When the ferry had left the harbour that night, nobody on board knew where it was going, or cared."
    assert cues(f"The Crossing\nDr. Lee came. {long}", format) == [
        (0, 600, "The Crossing"),
        (600, 1500, "Dr. Lee came."),
        (1500, 4150, "When the ferry had left\nthe harbour that night,"),
        (4200, 7150, "nobody on board knew where it was going,\nor cared."),
    ]


def test_chinese_has_no_spaces_and_shorter_lines():
    lines = [text for *_, text in cues("图书馆明天上午九点开门，欢迎大家使用新的 GPT 系统。谢谢。")]
    assert lines == ["图书馆明天上午九点开门，\n欢迎大家使用新的 GPT 系统。", "谢谢。"]


def test_a_cue_holds_two_full_lines():
    lines = ["x" * 42, "y" * 42]
    assert subtitles(" ".join(lines)).splitlines()[2:] == lines


def test_text_stays_text():
    text = r"Use <b> & {\an8} --> 00:00:01,000"
    ((*_, vtt),), ((*_, srt),) = cues(text, "vtt"), cues(text, "srt")
    assert (html.unescape(vtt), re.search("[<>]", vtt)) == (text, None)
    assert (srt.replace("\u2060", ""), re.search(r"<b|\{\\|-->", srt)) == (text, None)


@pytest.mark.parametrize("text", ["R&D; Q&A at AT&T", "I <3 it, as 1<2", r"{this} is in C:\Users"])
def test_what_no_player_takes_for_markup_is_as_written(text):
    assert subtitles(text).splitlines()[2:] == [text]


@pytest.mark.parametrize("markup", ["&amp;", "&#38;", "</i>", "{y:i}", r"\N", r"\pos(1,1)}"])
def test_markup_is_broken_up_in_srt(markup):
    written = subtitles(f"See {markup} here")
    assert markup not in written
    assert markup in written.replace("\u2060", "")


@pytest.mark.parametrize(
    ("unit", "never_first"),
    [
        ("静かだったので", "っ"),
        ("コーヒーと人々のショー", "ー々ョ"),
        ("𠮷野家で😀待って", "っ"),
        ("dit « oui » et non ; ", "»;o"),
        ("อากาศดี", "ากศ"),  # only between its two words
        ("example.org/pages/", "/xamlrgs"),
    ],
)
def test_lines_break_where_unicode_allows(unit, never_first):
    for count in range(3, 12):
        text = (unit * count).strip()
        lines = [line for *_, lines in cues(text) for line in lines.split("\n")]
        assert "".join(lines).replace(" ", "") == text.replace(" ", "")
        assert not [line for line in lines if line[0] in never_first]


@given(st.lists(st.sampled_from(["a", "word,", "End.", "你好。", "好", "x" * 100, "—", "1", "Head\n"]), min_size=1))
def test_any_text_is_kept_whole_within_the_limits(words):
    found = cues(text := " ".join(["So", *words * 3]))
    assert "".join("".join(lines.split()) for *_, lines in found) == "".join(text.split())
    assert all(len(lines.split("\n")) <= 2 and max(map(len, lines.split("\n"))) <= 42 for *_, lines in found)
    assert all(start <= end <= following for (start, end, _), (following, *_) in pairwise(found))
