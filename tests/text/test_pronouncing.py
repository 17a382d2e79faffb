import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.support import split
from vox_tts import InvalidRequestError
from vox_tts.text.pronouncing import Lexicon, Pronouncer, unused_entries
from vox_tts.text.segment import MAX_MILLISECONDS, TextSegment
from vox_tts.text.writing_systems import milliseconds


def pronouncer(*lists):
    return Pronouncer(*map(Lexicon, lists))


@pytest.mark.parametrize(
    ("entries", "text", "expected"),
    [
        ({"Nguyen": "win"}, "NGUYEN’s nguyen-Li, Nguyens", "win’s win-Li, Nguyens"),
        ({"US": "U S"}, "Tell us, Us, the US and USB", "Tell us, Us, the U S and USB"),
        ({"US": "a", "us": "b"}, "US us", "a b"),
        ({"new": "a", "New  York": "b", "York City": "c"}, "New York City is new", "b City is a"),
        ({"a": "b", "b": "c"}, "a b", "b c"),
        (
            {"C++": "see plus plus", ".NET": "dot net", "a.*": "x"},
            "C++17, ASP.NET, abc",
            "see plus plus 17, ASP dot net, abc",
        ),
        ({"重庆": "{chong2}{qing4}", "SQL": "sequel"}, "去重庆学SQL语言", "去{chong2}{qing4}学sequel语言"),
        ({"SQL": "a", "사과": "b"}, "SQL은 사과 사과나무", "a은 b 사과나무"),
        ({"กา": "b"}, "นาฬิกาดี", "นาฬิbดี"),
        ({"café": "a", "O'Neil": "b", "οδος": "c"}, "Cafe\u0301 O’Neil İ ΟΔΟΣ", "a b İ c"),
        ({"cafe": "a", "3": "b"}, "cafe\u0301 3.5 1,3 3", "cafe\u0301 3.5 1,3 b"),
        ({"K": "a", "sigh": "b", "SQL": "c"}, "{K AE1 T} [sigh] sigh [SQL]", "{K AE1 T} [sigh] b [c]"),
        ({"um": ""}, "I um see", "I see"),
    ],
)
def test_what_is_replaced(entries, text, expected):
    assert pronouncer(entries).apply(text) == expected


def test_the_first_list_wins_but_not_over_a_longer_entry():
    assert pronouncer({"sql": "a", "my": "b"}, {"SQL": "c", "my SQL": "d"}).apply("SQL, my SQL") == "a, d"


words = st.sampled_from(["a", "ab", "b", "abc", "c"])


@given(st.lists(words, min_size=1), st.dictionaries(words, words))
def test_each_word_is_replaced_once(text, entries):
    assert pronouncer(entries).apply(" ".join(text)) == " ".join(entries.get(word, word) for word in text)


def test_the_result_is_fit_for_the_model():
    segment = TextSegment("A " + "and A " * 30, "clause")
    parts = pronouncer({"A": "(a *much* longer thing)"}).segments(segment)
    assert len(parts) > 1
    assert all(milliseconds(part.text) <= MAX_MILLISECONDS and part.text[0] != "(" for part in parts)
    assert (sum(part.text.count("*much*") for part in parts), parts[-1].ending) == (31, "clause")
    assert pronouncer({"um": ""}).segments(TextSegment("Um.", "sentence")) == []


def test_a_short_text_cannot_grow_into_hours():
    each = pronouncer({"a": "long " * 40})
    with pytest.raises(InvalidRequestError, match="at most double"):
        [each.segments(segment) for segment in split("a " * 100)]


@pytest.mark.parametrize(
    ("entries", "texts", "unused"),
    [
        (["Tom", "Ann", "anna", "Bo"], ["ANNA’s here.", "So is Tom."], ["Ann", "Bo"]),
        (["US", "sigh", "ni3"], ["Tell us. [sigh] {ni3}"], ["US", "sigh", "ni3"]),
        (["York", "New  York"], ["In New York."], ["York"]),
        (["New York"], ["New", "York"], ["New York"]),
        (["anna", "Anna"], ["Anna"], ["anna"]),
        (["重庆", "北京", "cafe\u0301"], ["去重庆的café"], ["北京"]),
        (["a"], [], ["a"]),
        ([], ["a"], []),
    ],
)
def test_unused_entries(entries, texts, unused):
    assert unused_entries(dict.fromkeys(entries, ""), iter(texts)) == unused
