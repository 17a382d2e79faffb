"""Cuts a stream into fragments at places that depend on its text alone, never on how it arrived.

The later steps see the same fragments for any delivery, and so give the same segments. A fragment ends wherever a
sentence might, so that none is kept waiting.
"""

from collections.abc import Iterator
from typing import NamedTuple

import regex

from vox_tts.text.characters import PARAGRAPH
from vox_tts.text.writing import CLAUSE_MARKS, CLOSERS, STOPS, THAI_OR_LAO, UNSPACED

_LONG = 300  # characters, after which a fragment ends at the next word

_WORD_CHARACTER = regex.compile(r"[\p{L}\p{M}\p{N}]")
_GAP = regex.compile(r"[^\p{L}\p{M}\p{N}]++|(?<=\p{Han})(?=\p{Han})")
_STOP = regex.compile(rf"[{STOPS};\u037e]|(?<=[{THAI_OR_LAO}])\s")
# Chinese is wrapped anywhere, even before the quote that closes a sentence.
_LAST_SPACE = regex.compile(rf"(?r)\n(?:(?![ -~])[{STOPS}{CLAUSE_MARKS}{CLOSERS}])+|\s")
# With no space after it, an ASCII stop is likely part of a number or a URL. A quote that opens is kept too: in
# 。」「と the と starts a sentence, and in 。」と it does not.
_UNSPACED_STOP = regex.compile(rf"(?:(?![.!?])[{STOPS}]|(?<=[{UNSPACED}])[.!?])[{STOPS}{CLOSERS}*_~]*+[「『]?")
_CLAUSE_END = regex.compile(rf"[{CLAUSE_MARKS}][{CLOSERS}*_~]*+\s|(?![ -~])[{CLAUSE_MARKS}][{CLOSERS}*_~]*+")
_BETWEEN_WORDS = regex.compile(r",?\s++")  # no markup needs what is on both sides of this
_IN_NUMBER = regex.compile(r"(?<=\d).\d")  # 3：30


class Fragment(NamedTuple):
    text: str
    ahead: str  # the next letter or digit; empty at the end of a paragraph


class Fragments:
    def __init__(self, by_clause: bool = False) -> None:
        self.wants_word = False  # set between two fragments, to have the second end after one word
        self._by_clause = by_clause
        self._examined: list[str] = []  # the start of the next fragment
        self._length = 0  # of that start
        self._unexamined: list[str] = []  # from its last letter on

    def feed(self, text: str) -> Iterator[Fragment]:
        *paragraphs, unfinished = text.split(PARAGRAPH)
        for paragraph in paragraphs:
            yield from self._extend(paragraph)
            rest, self._unexamined = "".join(self._unexamined), []
            yield self._take(rest + PARAGRAPH, ahead="")
        yield from self._extend(unfinished)

    def _extend(self, more: str) -> Iterator[Fragment]:
        self._unexamined.append(more)
        if not _WORD_CHARACTER.search(more):  # a gap is judged once, when it is whole
            return
        text = "".join(self._unexamined)
        start, last_letter = 0, len(text) - 1
        for gap in _GAP.finditer(text):
            if gap.end() == len(text):
                last_letter = gap.start() - 1
                break
            is_long = self._length + gap.start() - start > _LONG
            is_due = is_long or (self.wants_word and bool(_BETWEEN_WORDS.fullmatch(gap[0])))
            if (cut := _cut_in(gap, is_due, self._by_clause)) is not None:
                yield self._take(text[start:cut], ahead=text[gap.end()])
                start = cut
        self._examined.append(text[start:last_letter])
        self._length += last_letter - start
        self._unexamined = [text[last_letter:]]

    def _take(self, end: str, ahead: str) -> Fragment:
        text = "".join(self._examined) + end
        self._examined, self._length = [], 0
        return Fragment(text, ahead)


def _cut_in(gap: regex.Match[str], is_due: bool, by_clause: bool) -> int | None:
    text, (start, end) = gap.string, gap.span()
    if start == end:
        return end if is_due else None
    clause_end = _CLAUSE_END.search(text, start, end) if by_clause and not _IN_NUMBER.match(text, start) else None
    if not (is_due or clause_end or _STOP.search(text, start, end)):
        return None
    place = _LAST_SPACE.search(text, start, end) or _UNSPACED_STOP.search(text, start, end) or clause_end
    return place.end() if place else None
