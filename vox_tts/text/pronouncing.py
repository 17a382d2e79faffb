"""A user's list of words, each with what is to be said in its place."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

import regex

from vox_tts.errors import InvalidRequestError
from vox_tts.text.markup import escape
from vox_tts.text.segmenting import Segmenter, TextSegment
from vox_tts.text.words import Edit, Written, count_letters, take_words, with_edits
from vox_tts.text.writing import LONGEST_DIRECTIVE, THAI_OR_LAO, UNSPACED

ALLOWED_GROWTH = 2_000  # characters that replacements may add to a text, beyond doubling it

_IN_WORD = rf"[\w--[{UNSPACED}{THAI_OR_LAO}\p{{Khmer}}\p{{Myanmar}}\p{{Hangul}}]]"
# Korean joins its particles to foreign words too. A mark belongs to the letter before it.
_INSIDE = rf"(?<={_IN_WORD}){_IN_WORD}|(?<=\p{{Hangul}})\p{{Hangul}}|\p{{M}}|(?<=\d)[.,]\d|(?<=\d[.,])\d"
_INSIDE_WORD = regex.compile(f"(?V1){_INSIDE}")
_DIRECTIVE = rf"\{{[^{{}}]{{1,{LONGEST_DIRECTIVE}}}\}}|\[\p{{Lu}}?[a-z\-]{{1,30}}\]"
_WORD_START = regex.compile(rf"(?V1){_DIRECTIVE}(*SKIP)(*FAIL)|(?!{_INSIDE})\S")
_JOINED = regex.compile(f"(?V1){_IN_WORD}{{2}}")


class Lexicon:
    """A look-up costs the same however many entries there are."""

    def __init__(self, entries: Mapping[str, str]) -> None:
        self._capitals: dict[str, str] = {}  # these match only as they are
        self._others: dict[str, str] = {}
        lengths = defaultdict(set)
        for written, replacement in entries.items():
            written = " ".join(written.replace("’", "'").split())
            for key in (written,) if written.isascii() else _encodings(written):
                folded = _fold(key)
                (self._capitals if key.isupper() else self._others)[key if key.isupper() else folded] = replacement
                lengths[folded[0]].add(len(key))
        self._lengths = {initial: sorted(each, reverse=True) for initial, each in lengths.items()}

    def longest(self, text: str, folded: str, start: int) -> tuple[int, str] | None:
        """The end and the replacement of the longest entry at `start`."""
        for length in self._lengths.get(folded[start], ()):
            if (end := start + length) <= len(text):
                found = self._capitals.get(text[start:end], self._others.get(folded[start:end]))
                if found is not None and not _INSIDE_WORD.match(text, end):
                    return end, found
        return None


class Pronouncer:
    """For one text's segments in turn. Of entries that are equally long, the earlier lexicon's wins."""

    def __init__(self, *lexicons: Lexicon | None) -> None:
        self._lexicons = [lexicon for lexicon in lexicons if lexicon]
        self._room = ALLOWED_GROWTH
        self._unplaced: tuple[Written, ...] = ()  # for which nothing is said, so that the next segment has them

    def __bool__(self) -> bool:
        return bool(self._lexicons)

    def segments(self, segment: TextSegment) -> list[TextSegment]:
        """It may have grown too long to be one, or have nothing left to say."""
        spoken = segment.edited(self.edits(segment.text))
        self._room += 2 * len(segment.text) - len(spoken.text)
        if self._room < 0:
            raise InvalidRequestError(
                f"pronunciations may at most double the text, and add {ALLOWED_GROWTH:,} characters.", "pronunciations"
            )
        if spoken is segment and not self._unplaced:
            return [segment]
        self._unplaced += spoken.words
        segmenter = Segmenter(layout="plain")
        parts = segmenter.feed(escape(" ".join(spoken.text.split()))) + segmenter.finish()
        for index, part in enumerate(parts[:-1]):
            written, self._unplaced = take_words(self._unplaced, count_letters(part.text))
            parts[index] = replace(part, written=written)
        if parts:
            parts[-1], self._unplaced = replace(parts[-1], written=self._unplaced), ()
        elif segment.pause_before or segment.chapter:
            return [replace(segment, text="", written=())]
        return segment.in_parts(parts)

    def apply(self, text: str) -> str:
        return " ".join(with_edits(text, self.edits(text)).split())

    def edits(self, text: str) -> list[Edit]:
        """A key may begin or end with a mark, as .NET does, and its replacement with a letter, which needs a space."""
        edits = []
        for start, end, replacement in self._matches(text):
            joints = text[start - 1 : start] + replacement[:1], replacement[-1:] + text[end : end + 1]
            before, after = (" " * bool(_JOINED.match(joint)) for joint in joints)
            edits.append((start, end, before + replacement + after))
        return edits

    def _matches(self, text: str) -> Iterator[Edit]:
        text, position = text.replace("’", "'"), 0
        folded = _fold(text)
        while word := _WORD_START.search(text, position):
            found = filter(None, (lexicon.longest(text, folded, word.start()) for lexicon in self._lexicons))
            position, replacement = max(found, key=lambda entry: entry[0], default=(word.end(), None))
            if replacement is not None:
                yield word.start(), position, replacement


def _encodings(text: str) -> set[str]:
    """An accent may be a character of its own."""
    return {unicodedata.normalize(form, text) for form in ("NFC", "NFD")}


def _fold(text: str) -> str:
    """In lower case, and as long as it was."""
    return text.replace("İ", "i").lower().replace("ς", "σ")
