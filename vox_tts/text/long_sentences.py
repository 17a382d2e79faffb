"""Where to cut a sentence that is too long for one segment."""

from bisect import bisect_right
from itertools import accumulate
from typing import NamedTuple

import regex

from vox_tts.text.segment import MAX_MILLISECONDS, TARGET_MILLISECONDS, TINY_MILLISECONDS, Ending
from vox_tts.text.writing_systems import (
    CLAUSE_MARKS,
    CLOSERS,
    DIRECTIVE,
    LONGEST_DIRECTIVE,
    STOPS,
    character_milliseconds,
    milliseconds,
)

_WINDOW = 500  # characters: more than the longest segment holds, whatever they are

_PUNCTUATION = f"{CLAUSE_MARKS}{STOPS}—"
_AFTER_CLAUSE = regex.compile(
    rf"""(?x)
    (?: [{_PUNCTUATION}–] [{CLOSERS}]*+ (?=\ )  # an ASCII mark needs its space, or it may be inside 1,000 or 3:30
      | (?![ -~]) [{_PUNCTUATION}] [{CLOSERS}]*+
    )
    (?![{_PUNCTUATION}])
    """
)
_BEFORE_SPACE = regex.compile(r"(?= )")
# Chinese and Japanese: not inside a number or a foreign word, and not before punctuation or a small kana.
_AFTER_HIRAGANA = regex.compile(r"(?<=\p{Hiragana})(?=[\p{Han}\p{Katakana}])")
_BETWEEN_HAN = regex.compile(r"(?<=[\p{Han}\p{Hiragana}])(?=\p{Han}|[a-zA-Z0-9])")
_AFTER_CHARACTER = regex.compile(r"\X(?<![เ-ไເ-ໄ\u17d2\u1039])")  # but these belong to the consonant after them

# From the best kind of place to the worst.
_PLACES: list[tuple[regex.Pattern[str], Ending]] = [
    (_AFTER_CLAUSE, "clause"),
    (_BEFORE_SPACE, "word"),
    (_AFTER_HIRAGANA, "word"),
    (_BETWEEN_HAN, "word"),
    (_AFTER_CHARACTER, "word"),
]


class Cut(NamedTuple):
    """An index at which to cut a text, and the kind of boundary that is there."""

    place: int
    ending: Ending


class CutRange(NamedTuple):
    """The indices at which a cut may fall: after `earliest`, up to `latest`, and best at `target`."""

    earliest: int
    target: int
    latest: int

    @classmethod
    def from_milliseconds(cls, text: str, shortest: float, target: float, longest: float) -> "CutRange":
        """Return the range in which the part before the cut takes so long to say."""
        elapsed = list(accumulate(map(character_milliseconds, text)))
        return cls(bisect_right(elapsed, shortest), bisect_right(elapsed, target), bisect_right(elapsed, longest))

    def allows(self, place: int) -> bool:
        return self.earliest < place <= self.latest

    def distance(self, place: int) -> int:
        return abs(place - self.target)


def first_cut(text: str, start: int, end: int) -> Cut | None:
    """Return where the first segment of `text[start:end]` ends, or None if that is short enough to be one."""
    if text.startswith(" ", start):
        start += 1
    window = text[start : min(end, start + _WINDOW)]
    if milliseconds(window) <= MAX_MILLISECONDS:
        return None
    longest = MAX_MILLISECONDS - TINY_MILLISECONDS  # so that neither side of the cut is left tiny
    cut = best_cut(window, CutRange.from_milliseconds(window, TINY_MILLISECONDS, TARGET_MILLISECONDS, longest))
    return Cut(start + cut.place, cut.ending)


def best_cut(text: str, within: CutRange) -> Cut:
    """Choose a cut inside a sentence: the best kind of place in the range, and of those the nearest to its target."""
    for pattern, ending in _PLACES:
        places = [found.end() for found in pattern.finditer(text, 0, within.latest + 1)]
        for place in sorted(filter(within.allows, places), key=within.distance):
            if not is_inside_directive(text, place):
                return Cut(place, ending)
    # A directive may fill the whole range. It stays whole if anything comes before it.
    for directive in DIRECTIVE.finditer(text):
        if 0 < directive.start() < within.target < directive.end():
            return Cut(directive.start(), "word")
    return Cut(within.target, "word")


def is_inside_directive(text: str, place: int) -> bool:
    """Whether a cut at `place` would break phonemes or a tag."""
    start = max(0, place - LONGEST_DIRECTIVE - 1)
    opening = max(text.rfind("{", start, place), text.rfind("[", start, place))
    if opening < 0:
        return False
    directive = DIRECTIVE.match(text, opening)
    return directive is not None and directive.end() > place
