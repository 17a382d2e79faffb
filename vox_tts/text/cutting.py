"""How long a segment may be, and where to cut a sentence that is longer."""

from bisect import bisect_right
from itertools import accumulate
from typing import Literal

import regex

from vox_tts.text.writing import (
    CLAUSE_MARKS,
    CLOSERS,
    DIRECTIVE,
    LONGEST_DIRECTIVE,
    STOPS,
    character_milliseconds,
    milliseconds,
)

Ending = Literal["heading", "paragraph", "sentence", "clause", "word"]

TARGET_MILLISECONDS = 15_000
MAX_MILLISECONDS = 20_000  # the model degrades from here on
TINY_MILLISECONDS = 3_000

_WINDOW = 500  # characters: more than the longest segment holds, whatever they are

_MARKS = rf"{CLAUSE_MARKS}{STOPS}"
# From the best kind of place to the worst. An ASCII mark needs its space, or it may be inside "1,000" or "3:30".
_PLACES: list[tuple[regex.Pattern[str], Ending]] = [
    (regex.compile(rf"(?:[{_MARKS}—–][{CLOSERS}]*+(?= )|(?![ -~])[{_MARKS}—][{CLOSERS}]*+)(?![{_MARKS}—])"), "clause"),
    (regex.compile(r"(?= )"), "word"),
    # Chinese and Japanese: not inside a number or a foreign word, and not before punctuation or a small kana.
    (regex.compile(r"(?<=\p{Hiragana})(?=[\p{Han}\p{Katakana}])"), "word"),
    (regex.compile(r"(?<=[\p{Han}\p{Hiragana}])(?=\p{Han}|[a-zA-Z0-9])"), "word"),
    (regex.compile(r"\X(?<![เ-ไເ-ໄ\u17d2\u1039])"), "word"),  # these belong to the consonant after them
]


def is_inside_directive(text: str, place: int) -> bool:
    start = max(0, place - LONGEST_DIRECTIVE - 1)
    opening = max(text.rfind("{", start, place), text.rfind("[", start, place))
    directive = DIRECTIVE.match(text, opening) if opening >= 0 else None
    return directive is not None and directive.end() > place


def first_cut(text: str, start: int, end: int) -> tuple[int, Ending] | None:
    """Where the first segment of `text[start:end]` ends, or None if it is short enough to be one."""
    if text.startswith(" ", start):
        start += 1
    window = text[start : min(end, start + _WINDOW)]
    if milliseconds(window) <= MAX_MILLISECONDS:
        return None
    elapsed = list(accumulate(map(character_milliseconds, window)))
    # Neither side of the cut is left tiny.
    earliest, target, latest = (
        bisect_right(elapsed, limit)
        for limit in (TINY_MILLISECONDS, TARGET_MILLISECONDS, MAX_MILLISECONDS - TINY_MILLISECONDS)
    )
    place, ending = best_cut(window, earliest, target, latest)
    return start + place, ending


def best_cut(text: str, earliest: int, target: int, latest: int) -> tuple[int, Ending]:
    """The best kind of place within a sentence, after `earliest` and up to `latest`, and of those the nearest."""
    for pattern, ending in _PLACES:
        places = [found.end() for found in pattern.finditer(text, 0, latest + 1) if earliest < found.end() <= latest]
        for place in sorted(places, key=lambda place: abs(place - target)):
            if not is_inside_directive(text, place):
                return place, ending
    directive = next((found for found in DIRECTIVE.finditer(text) if found.start() < target < found.end()), None)
    return (directive and directive.start()) or target, "word"
