"""What differs between writing systems: spaces, punctuation, and how long a character takes to say."""

import re
from collections.abc import Iterable
from functools import lru_cache

import regex

# These go between the brackets of a character class.
UNSPACED = r"\p{scx=Han}\p{Hiragana}\p{Katakana}\u3001-\u303f\u30fc\uff01-\uff65"  # with their punctuation
THAI_OR_LAO = r"\p{Thai}\p{Lao}"  # these have no full stop, and end a sentence with a space
STOPS = r"\p{Sentence_Terminal}…។៕"
CLAUSE_MARKS = r",;:，、；：،؛\u037e\u0387៖"
CLOSERS = r"\p{Pe}\p{Pf}\"'"  # closing brackets and quotes

STOP_OR_GREEK_QUESTION = rf"(?:[{STOPS}\u037e]|(?<=\p{{Greek}});)"  # Greek asks with a semicolon
BURMESE_COMMA = "၊"  # Unicode counts it among the stops

SPEAKABLE = regex.compile(r"[\p{L}\p{N}]")
LAST_SPEAKABLE = regex.compile(r"(?r)[\p{L}\p{N}]")

# A directive is something that the model reads as a whole: phonemes, as in {ni3}, or a tag, as in [sigh].
LONGEST_DIRECTIVE = 100  # characters
PHONEMES = rf"\{{[^{{}}]{{1,{LONGEST_DIRECTIVE}}}\}}"
_TAG = rf"\[[^\[\]]{{1,{LONGEST_DIRECTIVE}}}\]"
DIRECTIVE = regex.compile(f"{PHONEMES}|{_TAG}")

_UNSPACED = regex.compile(f"[{UNSPACED}]")
_NO_SPACE_BETWEEN = regex.compile(rf"[{UNSPACED}][{UNSPACED}\d\p{{P}}]|[\d%“”‘’…—][{UNSPACED}]")

_CLOSER = rf"[{CLOSERS}\p{{Pi}}]"  # German closes a quotation with the mark that opens an English one
_CLOSER_OR_SPACE = rf"[{CLOSERS}\p{{Pi}} ]"
_ENDS_IN_PUNCTUATION = regex.compile(rf"(?r)[{STOPS}{CLAUSE_MARKS}—]{_CLOSER_OR_SPACE}*")
_ENDS_IN_STOP = regex.compile(
    rf"""(?rx)
    {STOP_OR_GREEK_QUESTION}
    (?<! … | \.\. | \.\ \. | {BURMESE_COMMA} )  # an ellipsis is no stop
    {_CLOSER_OR_SPACE}*
    """
)
_TRAILS_OFF = regex.compile(rf"(?r)[{CLAUSE_MARKS}.…—–{BURMESE_COMMA} ]+(?P<closers>{_CLOSER}*)")

_FIRST_LETTER = regex.compile(r"\p{L}")
_LAST_LETTER = regex.compile(r"(?r)\p{L}")
_FULL_STOPS = [
    (_UNSPACED, "。"),
    (regex.compile(r"[\p{Devanagari}\p{Bengali}\p{Gurmukhi}]"), "।"),
    (regex.compile(r"\p{Khmer}"), "។"),
    (regex.compile(r"\p{Myanmar}"), "။"),
    (regex.compile(f"[{THAI_OR_LAO}]"), ""),
]

# An unhurried reader: 14 characters of English a second, or 4.3 of Chinese. The first match counts.
_LETTER_MILLISECONDS = 70
_MILLISECONDS = [
    (regex.compile(r"[\p{N}\p{Sc}%°]"), 350),  # each is a word, or more
    (regex.compile(r"\p{M}"), 50),
    (regex.compile(r"[\p{Hiragana}\p{Katakana}\u30fc]"), 140),
    (_UNSPACED, 230),
    (regex.compile(r"\p{Hangul}"), 190),
    (regex.compile(r"[\p{Latin}\p{Greek}\p{Cyrillic}\P{L}]"), _LETTER_MILLISECONDS),
]
_OTHER_LETTER_MILLISECONDS = 100  # Arabic, Hebrew and the Indic scripts leave vowels unwritten

# `re` passes over plain characters several times as fast as `regex`.
_BEYOND_ASCII = re.compile(r"[^\0-\x7f][^\0-\x7f]*")
_UNLIKE_A_LETTER = re.compile(r"[^ -#&-/:-~][^ -#&-/:-~]*")  # all but printable ASCII, and its digits, $ and %


@lru_cache(maxsize=2**14)
def character_milliseconds(character: str) -> int:
    """Estimate the time that one character takes to say."""
    for script, duration in _MILLISECONDS:
        if script.match(character):
            return duration
    return _OTHER_LETTER_MILLISECONDS


def milliseconds(text: str) -> int:
    """Estimate the time that `text` takes to say. A text's estimate is exactly the sum of its parts'."""
    others = "".join(_UNLIKE_A_LETTER.findall(text))
    return _LETTER_MILLISECONDS * (len(text) - len(others)) + sum(map(character_milliseconds, others))


def beyond_ascii(text: str) -> str:
    """Return the text's characters that are not ASCII. A search for a rare character is far quicker among these."""
    if text.isascii():
        return ""
    return "".join(_BEYOND_ASCII.findall(text))


def is_unspaced(character: str) -> bool:
    """Whether the character is Chinese or Japanese, which are written without spaces."""
    return bool(_UNSPACED.match(character))


def space_between(left: str, right: str) -> str:
    """Return what goes between two texts: a space, or nothing within Chinese and Japanese."""
    if not left or not right or _NO_SPACE_BETWEEN.match(left[-1] + right[0]):
        return ""
    return " "


def join(texts: Iterable[str]) -> str:
    """Join clean texts, with a space between them unless their script is written without."""
    parts = []
    previous = ""
    for text in texts:
        if text:
            parts.append(space_between(previous, text) + text)
            previous = text
    return "".join(parts)


def is_punctuated(text: str) -> bool:
    """Whether the text ends in a stop, a clause mark or a dash, perhaps inside quotes or brackets."""
    return bool(_ENDS_IN_PUNCTUATION.match(text))


def missing_full_stop(text: str) -> str:
    """Return the full stop that keeps a heading or a list item from running on, or "" if it is punctuated."""
    if is_punctuated(text):
        return ""
    return _full_stop_for(text)


def with_full_stop(text: str) -> str:
    """Make the text end as a sentence does. A full stop takes the place of a comma, a dash or an ellipsis."""
    if _ENDS_IN_STOP.match(text):
        return text
    trailing = _TRAILS_OFF.match(text)
    if not trailing:
        return text + _full_stop_for(text)
    words = text[: trailing.start()]
    if not _ENDS_IN_STOP.match(words):
        words += _full_stop_for(words)
    return words + trailing["closers"]


def _full_stop_for(text: str) -> str:
    """Return the full stop of the text's script. Both ends are asked, since either may be a foreign name."""
    first = _FIRST_LETTER.search(text)
    last = _LAST_LETTER.search(text)
    if first and last:
        for script, stop in _FULL_STOPS:
            if script.search(first[0] + last[0]):
                return stop
    return "."
