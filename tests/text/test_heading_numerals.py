import pytest

from vox_tts.text.segmenting import Segmenter, WholeText
from vox_tts.text.structure import Heading, Section


def spoken(*titles):
    return [segment.text for segment in WholeText("".join(f"# {title}\n" for title in titles)).all]


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("I", "1"),
        ("XII", "12"),
        ("CXLIV", "144"),
        ("IV.", "4."),
        ("IV. The Road", "4. The Road"),
        ("X: I Go Home", "10: I Go Home"),
        ("CHAPTER XL", "CHAPTER 40"),
        ("CHAPTER I THE GATE", "CHAPTER 1 THE GATE"),
        ("CHAPTER IV. The Road", "CHAPTER 4. The Road"),
        ("ACT I. SCENE II.", "ACT 1. SCENE 2."),
        ("Act I, Scene ii", "Act 1, Scene 2"),
        ("Act V Scene I", "Act 5 Scene 1"),
        ("Глава IX", "Глава 9"),
    ],
)
def test_a_numeral_is_spoken_as_a_number_and_stays_in_the_title(title, expected):
    [segment] = WholeText(f"# {title}").all
    assert (segment.text, segment.chapter) == (expected, title)
    assert WholeText([Section(None, (Heading(title),))]).all == [segment]

    segmenter = Segmenter(by_sentence=True)
    live = [part for character in f"# {title}\n" for part in segmenter.feed(character)]
    assert " ".join(part.text for part in live) == expected


@pytest.mark.parametrize(
    "title",
    [
        *["MIX", "CV", "CD", "C", "CLI", "XL", "IIII", "vi", "C++", "X-Men", "Part C", "Vitamin C", "Malcolm X"],
        *["I Am Legend", "I, Robot", "IV Fluids", "V. S. Naipaul", "The Book I Read", "Part I liked", "I'm Here"],
    ],
)
def test_letters_stay_letters(title):
    assert spoken(title) == [title]


def test_earlier_headings_settle_a_doubt():
    assert spoken("XLIX", "L", "LI", "LII The Gate", "C") == ["49", "50", "51", "52 The Gate", "C"]
    assert spoken("H", "I", "U. Urns", "V. Vats") == ["H", "I", "U. Urns", "V. Vats"]


def test_prose_keeps_its_numerals():
    assert WholeText("XII\n\n* * *\n\nIV. The road was long.").spoken == "XII IV. The road was long."
