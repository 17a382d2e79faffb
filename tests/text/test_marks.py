"""Pauses, voices, SSML and headings, as they end up on segments."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vox_tts.text.inline_markup import escape
from vox_tts.text.pauses_and_voices import MarkReader
from vox_tts.text.pronouncing import Lexicon, Pronouncer
from vox_tts.text.segmenting import Segmenter, WholeText

LONG = "It was a long way to the lighthouse, and the road was wet. "


def read(text, **options):
    return WholeText(text, marks=MarkReader(lambda name: name == "Old man", **options))


def shown(segments):
    return "|".join(
        f"{each.pause_before or '':}{'@' + each.voice + ' ' if each.voice else ''}{each.text}" for each in segments
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("One. [pause:2.5s] Two[PAUSE: 400ms], three.", "One.|2.5Two|0.4three."),
        ("[pause:1s][pause:2s][laughing] Hi. [pause:.5s]", "3.0[laughing] Hi.|0.5"),
        ("好[pause：1s]。再见。", "好|1.0再见。"),
        ('A <break time="1s"/> b <break strength="strong"/> c <break strength="none"/> d.', "A|1.0b|0.75c d."),
        ("[voice:a] One.\n\nTwo. [voice: Old man] Three. [voice:a]Four.", "@a One. Two.|@Old man Three.|@a Four."),
        ('<voice name="a">Hi <voice name=b>ho</voice> hey</voice>, I said.', "@a Hi|@b ho|@a hey|I said."),
        ("<speak><p><s>One</s><s>Two</s></p><s>Three</s></speak> <s>old</s> new", "One. Two. Three. new"),
        ('<sub alias="World &amp; Web">W.W.</sub> H<sub>2</sub>O', "World & Web H2O"),
        ('Spell <say-as interpret-as="characters">Ab1</say-as>.', "Spell A B 1."),
        ("<say-as interpret-as='digits'>42</say-as>", "4 2"),
        ('<say-as interpret-as="telephone">+1 (555) 01-00</say-as>', "+ 1, 5 5 5, 0 1, 0 0"),
        (
            r"\[pause:1s] `[voice:a]` \<break/> [pause:1s](https://example.com)",
            "[pause:1s] [voice:a] <break/> pause:1s",
        ),
    ],
)
def test_a_mark(text, expected):
    whole = read(text)
    assert (shown(whole.all), list(whole.marks.warnings)) == (expected, [])


@pytest.mark.parametrize(
    ("text", "spoken", "quoted"),
    [
        ("Hm [pause: dramatic] no.", "Hm [pause: dramatic] no.", "[pause: dramatic]"),
        ("[voice: low] No.", "[voice: low] No.", "[voice: low]"),
        ("Wait [pause:2] no.", "Wait [pause:2] no.", "[pause:2]"),
        ('Say <prosody rate="slow">no</prosody>.', "Say no.", "<prosody>"),
        ('On <say-as interpret-as="date">1/2</say-as>.', "On 1/2.", "<say-as>"),
        ('A <break time="soon"/> b.', "A b.", '<break time="soon"/>'),
        ('<sub alias="never closed">Kept.', "Kept.", "<sub>"),
    ],
)
def test_what_is_no_mark_keeps_its_words_and_is_quoted(text, spoken, quoted):
    whole = read(text)
    assert (shown(whole.all), [quoted in warning for warning in whole.marks.warnings]) == (spoken, [True])


def test_live_text_gets_warnings_for_what_a_whole_one_is_refused():
    text = "[voice:Old man] One. [voice:nobody] Two. [pause:31s] Three."
    assert ("30 s" in read(text).marks.refusal, list(read(text).marks.voices)) == (True, ["Old man", "nobody"])
    live = read(text, is_live=True)
    assert (shown(live.all), len(live.marks.warnings)) == ("@Old man One.|@Old man Two.|30@Old man Three.", 2)


@pytest.mark.parametrize(
    ("heading", "title"),
    [
        ("\n\n## 2. The *Road*\n", "2. The Road"),
        ("\n\nThe Road\n========\n", "The Road"),
        ("\n\nCHAPTER II.\n\n", "CHAPTER II."),
        ("\nChapter 2: The Road\n", "Chapter 2: The Road"),
        ("\n第二章 上路\n", "第二章 上路"),
    ],
)
def test_a_heading_is_a_segment_of_its_own(heading, title):
    segments = WholeText(f"It ended.{heading}It began.").all
    assert [(each.text, each.chapter, each.opens_scene) for each in segments] == [
        ("It ended.", None, False),
        (title.replace("II", "2"), title, True),
        ("It began.", None, False),
    ]
    assert segments[1].ending == "heading"


@pytest.mark.parametrize("scene_break", ["\n\n* * *\n\n", "\n---\n", "\n\n⁂\n"])
def test_a_scene_break_ends_a_segment(scene_break):
    segments = WholeText(f"It ended.{scene_break}It began.").all
    assert [(each.chapter, each.opens_scene) for each in segments] == [(None, False), (None, True)]


def test_a_wrapped_line_is_no_heading():
    assert not any(each.chapter for each in WholeText("As we saw in\nChapter 3\nit rains.").all)


def test_respelling_keeps_each_mark_at_its_end():
    (segment, _) = WholeText("[pause:1s][voice:a] X X. [pause:2s] Um").all
    first, last = Pronouncer(Lexicon({"X": LONG * 3})).segments(segment)
    assert [(each.pause_before, each.voice, each.pause_after) for each in (first, last)] == [
        (1, "a", None),
        (None, "a", 2),
    ]


# fmt: off
PIECES = [
    "[pause:1s]", "[pause: 2.5s]", "[voice:a]", '<break time="1s"/>', '<voice name="b">', "</voice>", "<speak>",
    '<sub alias="x. Y">', "</sub>", "<s>", "</s>", "# ", "\n", "\n\n", "---", "Chapter 1", "Word", ". ", " ", "好。",
    "`", "[", "]", "\\", "**", LONG,
]
# fmt: on


@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join), st.booleans())
def test_marks_are_the_same_however_the_text_arrives(text, by_sentence):
    whole, live = Segmenter(by_sentence=by_sentence), Segmenter(by_sentence=by_sentence)
    segments = whole.feed(text) + whole.finish()
    assert [segment for character in text for segment in live.feed(character)] + live.finish() == segments
    assert all(character.isprintable() for segment in segments for character in segment.text)
    for segment in filter(lambda each: each.text, segments):  # as a server reads it from `say --url`
        assert shown(WholeText(escape(segment.text)).all) == segment.text


@given(st.lists(st.integers(1, 8), min_size=1, max_size=6))
def test_by_paragraphs_no_segment_depends_on_another_paragraph(lengths):
    def texts(counts):
        return [each.text for each in WholeText("\n\n".join(LONG * n for n in counts), layout="paragraphs").all]

    assert texts(lengths) == [text for length in lengths for text in texts([length])]
