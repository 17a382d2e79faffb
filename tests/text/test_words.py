"""Written words, followed through pronunciations and spelled numbers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vox_tts.text.normalizing import Normalizer
from vox_tts.text.pronouncing import Lexicon, Pronouncer
from vox_tts.text.segment import TextSegment
from vox_tts.text.words import count_letters, split_words, spoken_forms

ENTRIES = {"SQL": "sequel", "DB": "data base", "New York": "Big Apple City", "um": "", "&": "and", "X": "ex, " * 40}


def said(*texts, language="en"):
    """Each written word, with what is said for it."""
    pronouncer, normalize = Pronouncer(Lexicon(ENTRIES)), Normalizer(language)
    parts = [normalize(part) for text in texts for part in pronouncer.segments(TextSegment(text, "sentence"))]
    assert [sum(word.letters for word in part.words) for part in parts] == [count_letters(part.text) for part in parts]
    pairs = (zip(part.words, spoken_forms(part.words, part.text), strict=True) for part in parts)
    return [(written.word, form.strip()) for each in pairs for written, form in each]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("“Well,” she said — it's a half-hour.", "“Well,” she said — it's a half-hour."),
        ("他说：“你好，GPT-4。”价格$5。", "他 说： “你 好， GPT-4。” 价 格 $5。"),
        ("コーヒーを2杯", "コ ー ヒ ー を 2 杯"),
        ("ที่นี่ 안녕 하세요", "ที่ นี่ 안녕 하세요"),
    ],
)
def test_a_word_is_a_run_or_a_character(text, words):
    assert split_words(text) == words.split()


@given(st.text("ab1 ,“”($你好。，ที่é—"))
def test_the_words_are_all_of_the_text(text):
    assert "".join(split_words(text)) == text.replace(" ", "")


def test_each_word_has_all_that_is_said_for_it():
    assert said("SQL DB's um fee: $3.50 or 25% R & D, 125 km in New York.") == [
        ("SQL", "sequel"),
        ("DB's", "data base's"),
        ("um", ""),
        ("fee:", "fee:"),
        ("$3.50", "three dollars and fifty cents"),
        ("or", "or"),
        ("25%", "twenty five percent"),
        ("R", "R"),
        ("&", "and"),
        ("D,", "D,"),
        ("125", "one hundred twenty five"),
        ("km", "kilometers"),
        ("in", "in"),
        ("New", "Big"),
        ("York.", "Apple City."),
    ]


def test_a_chinese_number_is_one_word():
    assert said("涨了25%。", language="zh") == [("涨", "涨"), ("了", "了"), ("25%。", "百分之二十五。")]


@given(st.lists(st.lists(st.sampled_from([*ENTRIES, "12", "$5", "km", "so.", "—"]), max_size=9), max_size=3))
def test_every_word_comes_once_however_segments_grow_or_vanish(segments):
    texts = [" ".join([*words, "um"]) for words in segments] + ["The end."]
    assert [word for word, _ in said(*texts)] == " ".join(texts).split()
