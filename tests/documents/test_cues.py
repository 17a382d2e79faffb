"""Reading subtitle files."""

import random

import pytest

from vox_tts import InvalidRequestError
from vox_tts.documents import parse_document
from vox_tts.documents.document import Cue, Turn
from vox_tts.subtitles import compose
from vox_tts.text.words import Word
from vox_tts.text.writing_systems import join

SRT = """1
00:00:01,000 --> 00:00:02,500
The café is
shut.

2
00:00:03,000 --> 00:00:04,000
42

3
00:01:05,250 --> 00:01:06,000
Come back.
"""
VTT = """WEBVTT - a film
Kind: captions
X-TIMESTAMP-MAP=LOCAL:00:00:00.000,MPEGTS:0

STYLE
::cue { color: red }

REGION
id:low

NOTE from 00:01.000 --> 00:02.500
it is dark

the opening
00:01.000 --> 00:02.500 align:start region:low
The café is
shut.

NOTE
7

00:03.000 --> 00:04.000
42

3
00:01:05.250 --> 00:01:06.000
Come back.

NOTE the end
"""
CUES = (
    Cue(1, 1000, 2500, (Turn(None, "The café is shut."),)),
    Cue(2, 3000, 4000, (Turn(None, "42"),)),
    Cue(3, 65250, 66000, (Turn(None, "Come back."),)),
)


def read(text, name="film.srt"):
    return parse_document(text.encode(), name)


def one_cue(text, name="film.srt"):
    return read(f"00:00:01,000 --> 00:00:02,000\n{text}\n", name)


def texts(document):
    return [turn.text for cue in document.cues for turn in cue.turns]


@pytest.mark.parametrize("text", [SRT, VTT], ids=["SRT", "WebVTT"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n", "\n\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_any_line_ends_and_any_unicode_under_any_name(text, line_end, encoding):
    document = parse_document(text.replace("\n", line_end).encode(encoding), "Standard input")
    assert (document.sections, document.cues) == ((), CUES)


def test_another_encoding_must_be_named():
    assert parse_document(SRT.encode("cp1252"), "a.txt", "cp1252").cues == CUES
    with pytest.raises(InvalidRequestError, match="--encoding"):
        parse_document(SRT.encode("cp1252"), "a.txt")


SAVED = {
    "no numbers": SRT[2:].replace("\n2\n", "\n").replace("\n3\n", "\n"),
    "wrong numbers": SRT.replace("\n2\n", "\n17\n").replace("\n3\n", "\n0\n"),
    "no blank lines": SRT.replace("\n\n", "\n"),
    "neither": SRT[2:].replace("\n\n2\n", "\n").replace("\n\n3\n", "\n"),
    "more blank lines": "\n\n" + SRT.replace("\n\n", "\n\n\n") + "\n\n",
    "blank after numbers": SRT.replace("\n00:", "\n\n00:"),
    "blank after times": SRT.replace("0\n", "0\n\n"),
    "spaces": SRT.replace("\n", " \t\n"),
    "no last line end": SRT.strip(),
    "full stops": SRT.replace(",", "."),
    "no hours": SRT.replace("\n00:", "\n").replace("> 00:", "> "),
    "short times": SRT.replace("00:", "0:").replace(",000", "").replace(",500", ",5"),
    "tight arrows": SRT.replace(" --> ", "-->"),
    "coordinates": SRT.replace("500\n", "500  X1:40 X2:600 Y1:20 Y2:50\n"),
    "joined files": SRT.replace("\n3\n", "\n\ufeff1\n") + "\x1a",
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_editors_save_it(way):
    assert read(SAVED[way], "film.txt").cues == CUES


def test_cues_are_sorted_and_keep_their_places_in_the_file():
    starts_and_texts = [(5, "Last"), (1, ""), (2, "Second"), (1, "<i> </i>"), (2, "Third"), (0, "First"), (3, "♪ ♪")]
    blocks = [f"9\n00:0{start},000 --> 00:09,000\n{text}\n\n" for start, text in starts_and_texts]
    document = read("".join(blocks))
    assert texts(document) == ["First", "Second", "Third", "Last"]
    assert [cue.number for cue in document.cues] == [6, 3, 5, 1]


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ('{\\an8}<I>Go</I> <font color="#ff0" face="A B">home</font>', "Go home"),
        ("{\\pos(1,2)\\i1}{Y:i}Go\\Nhome,\\hnow<br/>please", "Go home, now please"),
        ("<c.red.big>Go</c><00:00:01.500><c> home</c> <lang en-GB>now</lang>", "Go home now"),
        ("<ruby>東<rp>(</rp><rt>とう</rt><rp>)</rp>京<rt>きょう</ruby>へ", "東京へ"),
        ("&lt;i&gt; &amp;amp;&nbsp;&#233;&#xE9;&lrm; R&D &copy &what;", "<i> &amp; éé R&D &copy &what;"),
        ("a < b > c, a<b and c>d, <Enter> <3", None),
        ("A --> B in C:\\home\\New {ni3}", None),
        ("[voice:anna] Wait [pause:1s] for it [sigh]", None),
        ("他来了，\n她走了", "他来了，她走了"),
        ("그가\n왔다", "그가 왔다"),
        ("A well-\nknown man—\nor not", "A well-known man—or not"),
        ("It is\n-5 outside", "It is -5 outside"),
        ("He left\n— or so I heard", "He left — or so I heard"),
        ("Open\n10:30 - 11:30", "Open 10:30 - 11:30"),
        ("NOTE this", None),
        ("Chapter\n2", "Chapter 2"),
    ],
)
def test_what_is_said(written, said):
    assert texts(one_cue(written)) == [said or written]


@pytest.mark.parametrize(
    ("written", "turns"),
    [
        ("- Who is\nthere?\n- Me.", [(None, "Who is there?"), (None, "Me.")]),
        ("Who?\n<i>—Me.</i>", [(None, "Who?"), (None, "Me.")]),
        ("-How many?\n-20.", [(None, "How many?"), (None, "20.")]),
        ("- How cold?\n- -20.", [(None, "How cold?"), (None, "-20.")]),
        ("&gt;&gt; Hello\n&gt;&gt; Hi", [(None, "Hello"), (None, "Hi")]),
        (
            "<v.loud Anna  Lee>Who\nis it?</v> Knock. <v Tom>- Me.",
            [("Anna Lee", "Who is it?"), (None, "Knock."), ("Tom", "Me.")],
        ),
        ("<v A &amp; B>Yes\n<v C>No", [("A & B", "Yes"), ("C", "No")]),
    ],
)
def test_turns(written, turns):
    assert list(one_cue(written, "film.vtt").cues[0].turns) == turns


def test_descriptions_of_sounds_are_counted_and_not_said():
    document = one_cue("- <i>[door slams]</i>\n- [voice:anna] [a dog\nbarks]\n[pause:1s]\nWho [sigh]\nis it?")
    assert texts(document) == ["[voice:anna] [pause:1s] Who [sigh] is it?"]
    assert document.left_out == {"descriptions of sounds": 5}


def test_rolling_captions_say_each_line_once():
    timed = "no<00:00.500><c> way</c>"
    document = read(
        f"WEBVTT\n\n00:00.000 --> 00:01.000\n \n{timed}\n\n00:01.000 --> 00:01.010\nno way\n \n\n"
        f"00:01.010 --> 00:02.000\nno way\n{timed}\n\n00:02.000 --> 00:02.010\nno way\n \n\n"
        "00:02.010 --> 00:03.000\nno way\nstop\n\n00:03.000 --> 00:04.000\nstop\n"
    )
    assert texts(document) == ["no way", "no way", "stop", "stop"]
    assert [cue.start_ms for cue in document.cues] == [0, 1010, 2010, 3000]


@pytest.mark.parametrize("blank", ["\n\n", "\n"], ids=["blank lines", "none"])
@pytest.mark.parametrize(
    ("times", "problem"),
    [
        ("00:00:03,000 -> 00:00:04,000", "broken"),
        ("00:00:03,000 00:00:04,000", "broken"),
        ("00:00:03,000 -->", "broken"),
        ("00:00:O3,000 --> 00:00:04,000", "broken"),
        ("00:00:03,000 --> 00:00:64,000", "broken"),
        ("00:00:03,000 --> 00:00:04,0000", "broken"),
        ("-00:00:03,000 --> 00:00:04,000", "broken"),
        ("00:00:03,000 --> 00:00:04,000 Hello", "broken"),
        ("00:00:03", "broken"),
        ("Hello", "missing"),
        (f"{'9' * 5000}:00:03,000 --> 00:00:04,000", "broken"),
        ("00:00:03,000 --> 00:00:02,999", "before it starts"),
        ("00:00:03,000 --> 24:00:00,001", "past 24 hours"),
    ],
    ids=lambda value: value[:35],
)
def test_bad_times_are_refused_with_their_line(blank, times, problem):
    text = SRT.replace("00:00:03,000 --> 00:00:04,000", times).replace("\n\n", blank)
    with pytest.raises(InvalidRequestError, match=rf"film\.srt, line {5 + len(blank)}: .*{problem}"):
        read(text)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("A title\n\n" + SRT, 1),
        (SRT.replace("2\n00:00:03,000 --> 00:00:04,000\n42", "Lost"), 6),
        (SRT + "\nLost", 14),
        (VTT.replace("00:03.000 --> 00:04.000\n42", "Lost"), 22),
        ("Only prose.", 1),
    ],
    ids=range(5),
)
def test_text_outside_any_cue_is_refused_with_its_line(text, line):
    with pytest.raises(InvalidRequestError, match=f"line {line}: this text is in no cue"):
        read(text)


@pytest.mark.parametrize("text", [SRT, VTT, SAVED["no blank lines"]], ids=["SRT", "WebVTT", "no blank lines"])
def test_a_file_that_is_cut_off_anywhere_in_a_time_line_is_refused(text):
    start = text.index("00:01:05")
    line = text.count("\n", 0, start) + 1
    for end in range(start + 1, text.index("\n", start)):
        with pytest.raises(InvalidRequestError, match=f"line {line}: "):
            read(text[:end])


@pytest.mark.parametrize("text", ["", "WEBVTT\n\nNOTE nothing\n", "1\n00:01,000 --> 00:02,000\n[rain]\n"])
def test_a_file_without_cues_is_refused(text):
    with pytest.raises(InvalidRequestError, match="without any cue"):
        read(text, "FILM.VTT")


@pytest.mark.parametrize(
    ("text", "ending", "kind"),
    [
        ("0:00:01.000,0:00:02.000\nHi", "sbv", "SBV"),
        ("[ti:A song]\n[ar:Me]\n\n[00:01.50]Hi", "lrc", "LRC"),
        ("[Script Info]\nTitle: A", "ssa", "SSA"),
        ('<?xml version="1.0"?>\n<tt xml:lang="en"\n xmlns="http://www.w3.org/ns/ttml">', "ttml", "TTML"),
        ("{25}{50}Hi|there", "sub", "MicroDVD"),
    ],
)
def test_other_timed_formats_are_refused_by_content_or_by_ending(text, ending, kind):
    for content, name in [(text, "Standard input"), (text, "a.srt"), ("Hi", f"a.{ending.upper()}")]:
        with pytest.raises(InvalidRequestError, match=f"{kind}.*Convert it to SRT"):
            read(content, name)


@pytest.mark.parametrize("text", ["1\n\n10:30 was late.", "[10:30] We met.", "12:30 -> lunch", "<tt>ls</tt> lists."])
def test_prose_with_times_is_not_subtitles(text):
    assert read(text, "a.txt").sections


AWKWARD = [
    *["<i>", "</b>", "<v", "Tom>", "a<b", "<", ">5", "&amp;", "R&D", "{\\an", "{y:i}", "{ni3}", "C:\\New", "a\\hb"],
    *["2", "3", "-5", "NOTE", "WEBVTT", "00:00:01,000", "x-->", "well-known", "café", "Stop.", "yes,", "unremarkable"],
]


@pytest.mark.parametrize("format", ["srt", "vtt"])
@pytest.mark.parametrize("seed", range(20))
def test_what_is_written_reads_back(format, seed):
    chance = random.Random(seed)
    written = chance.choices(AWKWARD, k=80)
    words = [Word(word, 400 * place, 400 * place + 300) for place, word in enumerate(written)]
    text = " ".join(written)
    assert join(texts(read(compose(words, text, format), "Standard input"))) == text


@pytest.mark.parametrize("format", ["srt", "vtt"])
def test_chinese_reads_back_without_spaces(format):
    text = "灯塔的看守人每天晚上都点亮那盏灯，一直等到天亮才回到山下的小屋里去睡觉。第二天也是这样。"
    words = [Word(character, 100 * place, 100 * place + 100) for place, character in enumerate(text)]
    assert join(texts(read(compose(words, text, format)))) == text
