"""Pronunciations: a user's list of words, each with what is to be said in its place."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import regex

from vox_tts.errors import InvalidRequestError
from vox_tts.text.inline_markup import escape
from vox_tts.text.segment import TextSegment
from vox_tts.text.segmenting import Segmenter
from vox_tts.text.words import Edit, WrittenWord, count_letters, take_words, with_edits
from vox_tts.text.writing_systems import PHONEMES, THAI_OR_LAO, UNSPACED

ALLOWED_GROWTH = 2_000  # characters that replacements may add to a text, beyond doubling it

# A character of a script in which spaces part words. Korean has spaces, but joins its particles to foreign words.
_SPACED = rf"[\w--[{UNSPACED}{THAI_OR_LAO}\p{{Khmer}}\p{{Myanmar}}\p{{Hangul}}]]"
_NO_BOUNDARY = rf"""
    (?<={_SPACED}) {_SPACED}
    | (?<=\p{{Hangul}}) \p{{Hangul}}
    | \p{{M}}                            # an accent belongs to the letter before it
    | (?<=\d) [.,] \d | (?<=\d[.,]) \d   # 3.5
"""
_INSIDE_WORD = regex.compile(f"(?V1x){_NO_BOUNDARY}")
_SOUND_TAG = r"\[\p{Lu}?[a-z\-]{1,30}\]"  # [sigh], but not [SQL]
_WORD_START = regex.compile(
    rf"""(?V1x)
    {PHONEMES}                     # one word, so that nothing inside is replaced
    | {_SOUND_TAG} (*SKIP)(*FAIL)  # never replaced
    | (?!{_NO_BOUNDARY}) (?: [a-zA-Z]++ | \S )  # no word starts among these letters, so they are passed at once
    """
)
_TWO_SPACED = regex.compile(f"(?V1){_SPACED}{{2}}")


class Lexicon:
    """A list of pronunciations, indexed so that a look-up costs the same however many entries there are."""

    def __init__(self, entries: Mapping[str, str]) -> None:
        self._exact: dict[str, str] = {}  # entries all in capitals, which match only as they are
        self._caseless: dict[str, str] = {}
        lengths = defaultdict(set)
        for written, replacement in entries.items():
            for key in _keys_for(written):
                folded = _fold_case(key)
                if key.isupper():
                    self._exact[key] = replacement
                else:
                    self._caseless[folded] = replacement
                lengths[folded[:2]].add(len(key))
        # For the first two characters of each key, or its only one, the lengths that may match there, longest first.
        self._lengths = {
            prefix: sorted(each.union(lengths.get(prefix[0], ())), reverse=True) for prefix, each in lengths.items()
        }

    def longest_match(self, text: str, folded: str, start: int) -> Edit | None:
        """Return the edit for the longest entry at `start`. `folded` is `text` with its case folded."""
        lengths = self._lengths.get(folded[start : start + 2]) or self._lengths.get(folded[start], [])
        for length in lengths:
            end = start + length
            if end > len(text):
                continue
            replacement = self._exact.get(text[start:end])
            if replacement is None:
                replacement = self._caseless.get(folded[start:end])
            if replacement is not None and not _INSIDE_WORD.match(text, end):
                return Edit(start, end, replacement)
        return None


class Pronouncer:
    """Applies lexicons to one text's segments in turn. As a bool, it tells whether it has any lexicon.

    The longest entry wins, and of those that are equally long, the earlier lexicon's.
    """

    def __init__(self, *lexicons: Lexicon | None) -> None:
        self._lexicons = [lexicon for lexicon in lexicons if lexicon]
        self._room = ALLOWED_GROWTH  # characters that the text may still grow by
        self._unplaced: tuple[WrittenWord, ...] = ()  # words for which nothing was said, which the next segment gets

    def __bool__(self) -> bool:
        return bool(self._lexicons)

    def segments(self, segment: TextSegment) -> list[TextSegment]:
        """Return the segment with its words replaced: as several if it grew too long, or none if nothing is left."""
        spoken = segment.edited(self.edits(segment.text))
        self._room += 2 * len(segment.text) - len(spoken.text)
        if self._room < 0:
            raise InvalidRequestError(
                f"pronunciations may at most double the text, and add {ALLOWED_GROWTH:,} characters.", "pronunciations"
            )
        if spoken is segment and not self._unplaced:
            return [segment]

        self._unplaced += spoken.words
        parts = _split_again(spoken.text)
        if parts:
            return segment.in_parts(self._place_words(parts))
        if segment.pause_before or segment.chapter:
            return [replace(segment, text="", written=())]
        return []

    def apply(self, text: str) -> str:
        """Return a plain text with its words replaced."""
        return " ".join(with_edits(text, self.edits(text)).split())

    def edits(self, text: str) -> list[Edit]:
        """Return the edits that replace a text's listed words."""
        edits = []
        for start, end, replacement in self.matches(text):
            # An entry may begin or end with a symbol, as .NET does. A letter in its place needs a space.
            before = _space_if_joined(text[start - 1 : start], replacement[:1])
            after = _space_if_joined(replacement[-1:], text[end : end + 1])
            edits.append(Edit(start, end, before + replacement + after))
        return edits

    def matches(self, text: str) -> Iterator[Edit]:
        """Yield each listed word's place in a text, with its replacement as it is listed."""
        text = text.replace("’", "'")
        folded = _fold_case(text)
        words = _WORD_START.finditer(text)
        while word := next(words, None):
            start = word.start()
            longest = None
            for lexicon in self._lexicons:
                match = lexicon.longest_match(text, folded, start)
                if match and (longest is None or match.end > longest.end):
                    longest = match
            if longest:
                yield longest
                words = _WORD_START.finditer(text, longest.end)

    def _place_words(self, parts: list[TextSegment]) -> list[TextSegment]:
        """Give each part the written words that it is said for. The last takes all that remain."""
        placed = []
        for part in parts[:-1]:
            written, self._unplaced = take_words(self._unplaced, count_letters(part.text))
            placed.append(replace(part, written=written))
        placed.append(replace(parts[-1], written=self._unplaced))
        self._unplaced = ()
        return placed


def unused_entries(entries: Mapping[str, str], texts: Iterable[str]) -> list[str]:
    """Return the entries that replace nothing in these clean texts, in their order.

    An entry is also unused if a longer one, or a later one for the same word, always takes its place.
    """
    # Each entry is replaced by itself, so that a match names its entry.
    pronouncer = Pronouncer(Lexicon({written: written for written in entries}))
    unused = dict.fromkeys(entries)
    for text in texts:
        if not unused:
            break
        for _, _, written in pronouncer.matches(text):
            unused.pop(written, None)
    return list(unused)


def _split_again(text: str) -> list[TextSegment]:
    """Make segments of a text that is already clean, but for what has been put into it."""
    segmenter = Segmenter(layout="plain")
    single_spaced = " ".join(text.split())
    return segmenter.feed(escape(single_spaced)) + segmenter.finish()


def _space_if_joined(left: str, right: str) -> str:
    return " " if _TWO_SPACED.match(left + right) else ""


def _keys_for(written: str) -> set[str]:
    """Return the forms in which an entry may stand in clean text, where an accent may be a character of its own."""
    key = " ".join(written.replace("’", "'").split())
    if key.isascii():
        return {key}
    return {unicodedata.normalize("NFC", key), unicodedata.normalize("NFD", key)}


def _fold_case(text: str) -> str:
    """Return the text in lower case, and as long as it was."""
    return text.replace("İ", "i").lower().replace("ς", "σ")
