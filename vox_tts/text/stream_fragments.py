"""The stage that re-cuts a stream into fragments, at places that depend on its text and never on how it arrived.

The later stages see the same fragments for any delivery, and so give the same segments. A fragment ends wherever a
sentence might, so that none is kept waiting. Each cut is in a *gap*: all that lies between two words.
"""

from collections.abc import Iterator
from typing import NamedTuple

import regex

from vox_tts.text import hyphens
from vox_tts.text.characters import PARAGRAPH
from vox_tts.text.writing_systems import CLAUSE_MARKS, CLOSERS, STOPS, THAI_OR_LAO, UNSPACED

_LONG_FRAGMENT = 300  # characters, after which a fragment ends at the next word

_WORD_CHARACTER = regex.compile(r"[\p{L}\p{M}\p{N}]")
_LAST_WORD_CHARACTER = regex.compile(r"(?r)[\p{L}\p{M}\p{N}]")
_GAP = regex.compile(r"[^\p{L}\p{M}\p{N}]++|(?<=\p{Han})(?=\p{Han})")  # between Chinese characters it is empty
_POSSIBLE_STOP = regex.compile(rf"[{STOPS};\u037e]|(?<=[{THAI_OR_LAO}])\s")
_NOT_ASCII = r"(?![ -~])"
_EMPHASIS = "*_~"
_LAST_SPACE = regex.compile(
    rf"""(?rx)
    \n (?: {_NOT_ASCII} [{STOPS}{CLAUSE_MARKS}{CLOSERS}] )+  # Chinese is wrapped anywhere, even before a closing quote
    | \s
    """
)
_UNSPACED_STOP = regex.compile(
    rf"""(?x)
    # With no space after it, an ASCII stop is likely part of a number or a URL.
    (?: (?![.!?]) [{STOPS}] | (?<=[{UNSPACED}]) [.!?] )
    [{STOPS}{CLOSERS}{_EMPHASIS}]*+
    # A quote that opens is kept too: in 。」「と the と starts a sentence, and in 。」と it does not.
    [「『]?
    """
)
_CLAUSE_END = regex.compile(
    rf"""(?x)
    [{CLAUSE_MARKS}] [{CLOSERS}{_EMPHASIS}]*+ \s
    | {_NOT_ASCII} [{CLAUSE_MARKS}] [{CLOSERS}{_EMPHASIS}]*+
    """
)
_PLAIN_GAP = regex.compile(r",?\s++")  # no markup needs what is on both sides of this
_IN_WORD = regex.compile(hyphens.BREAK)
_IN_NUMBER = regex.compile(r"(?<=\d).\d")  # 3：30


class Fragment(NamedTuple):
    """A piece of a paragraph, and a glimpse of what follows it."""

    text: str
    ahead: str  # the next letter or digit; empty at the end of a paragraph


class Fragmenter:
    """Cuts a stream of paragraphs into fragments.

    Args:
        by_clause: Also end a fragment wherever a clause might end.

    Attributes:
        wants_word: Set this between two fragments, to have the second end after one word.
    """

    def __init__(self, by_clause: bool = False) -> None:
        self.wants_word = False
        self._by_clause = by_clause
        self._examined: list[str] = []  # the start of the next fragment
        self._examined_length = 0
        self._unexamined: list[str] = []  # the rest of it, from its last letter on

    def feed(self, text: str) -> Iterator[Fragment]:
        """Yield the fragments that `text` completes."""
        *paragraphs, unfinished = text.split(PARAGRAPH)
        for paragraph in paragraphs:
            yield from self._extend(paragraph)
            rest = "".join(self._unexamined)
            self._unexamined = []
            yield self._take(rest + PARAGRAPH, ahead="")
        yield from self._extend(unfinished)

    def _extend(self, more: str) -> Iterator[Fragment]:
        """Add text within a paragraph. A gap is judged once, when the letter after it has come."""
        self._unexamined.append(more)
        if not _WORD_CHARACTER.search(more):
            return
        text = "".join(self._unexamined)
        start = 0
        last_letter = len(text) - 1
        position = 0
        while gap := _GAP.search(text, self._skip(text, start, position)):
            if gap.end() == len(text):
                last_letter = gap.start() - 1
                break
            cut = self._cut_in(gap, length=self._examined_length + gap.start() - start)
            if cut is not None:
                yield self._take(text[start:cut], ahead=text[gap.end()])
                start = cut
            position = max(gap.end(), gap.start() + 1)
        self._examined.append(text[start:last_letter])
        self._examined_length += last_letter - start
        self._unexamined = [text[last_letter:]]

    def _skip(self, text: str, start: int, position: int) -> int:
        """Return where to seek the next gap from `position` on, past those that can't end the fragment at `start`."""
        long_at = start + _LONG_FRAGMENT - self._examined_length
        if self._by_clause or self.wants_word or long_at <= position:
            return position
        stop = _POSSIBLE_STOP.search(text, position, long_at)
        letter = _LAST_WORD_CHARACTER.search(text, position, stop.start() if stop else long_at)
        return letter.end() if letter else position

    def _cut_in(self, gap: regex.Match[str], length: int) -> int | None:
        """Return where in `gap` a fragment of this length ends, or None if it goes on."""
        text = gap.string
        start, end = gap.span()
        is_due = length > _LONG_FRAGMENT or (self.wants_word and _PLAIN_GAP.fullmatch(gap[0]))
        if start == end:
            return end if is_due else None

        clause_end = None
        if self._by_clause and not _IN_NUMBER.match(text, start):
            clause_end = _CLAUSE_END.search(text, start, end)
        if not (is_due or clause_end or _POSSIBLE_STOP.search(text, start, end)):
            return None
        if _IN_WORD.fullmatch(gap[0]):
            return None
        place = _LAST_SPACE.search(text, start, end) or _UNSPACED_STOP.search(text, start, end) or clause_end
        return place.end() if place else None

    def _take(self, rest: str, ahead: str) -> Fragment:
        text = "".join(self._examined) + rest
        self._examined = []
        self._examined_length = 0
        return Fragment(text, ahead)
