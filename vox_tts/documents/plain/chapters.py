"""Telling which of a text's labelled lines are headings: those that stand alone, and recur with a rising number."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate, pairwise
from statistics import mean, median, pstdev

import regex

from vox_tts.documents.plain.contents import title_key
from vox_tts.documents.plain.labels import DIGITS, LONGEST_LINE, Label, follows, is_sentence
from vox_tts.text.block_markup import UNDERLINE
from vox_tts.text.writing_systems import UNSPACED, is_punctuated, is_unspaced

# In characters.
_SHORTEST_CHAPTER = 1_000  # under a line that could as well be a list's item, a stanza's number or a speaker's name
_FULL_LINE = 55
_PAGE_LENGTHS = range(1_200, 4_000)

_EVEN = 0.15  # how much the lengths of pages vary, as a share of their mean
_TITLE_LINES = 4

_SURE_NUMERAL = regex.compile(r"(?=X*[IV])[IVX]{2,}\.?")  # not the pronoun, an initial or a row of kisses
_UNSPACED = regex.compile(f"[{UNSPACED}]")
_TITLE_START = regex.compile(r"[\"“_]?[\p{Lu}\p{Lo}]")


class HeadingFinder:
    """Finds the headings among a text's lines, given the label of each line that has one."""

    def __init__(self, lines: list[str], labels: dict[int, Label]) -> None:
        self._lines = lines
        self._labels = labels
        self._offsets = list(accumulate(map(len, lines), initial=0))
        self._repeats = Counter(lines)

    def find(self, listed: Counter[str]) -> dict[range, str]:
        """Return the lines that each heading takes, and its text.

        Args:
            listed: The `title_key` of each entry in the contents.
        """
        by_kind: dict[str, list[int]] = defaultdict(list)
        for index, label in self._labels.items():
            if self._stands_apart(index, label) and not self._is_in_list(index):
                by_kind[label.kind].append(index)
        sure = {index for indexes in by_kind.values() for index in indexes if self._is_sure(index)}
        has_chapters = sum(self._labels[index].number is not None for index in sure) > 1
        series = [self._choose(indexes, sure, has_chapters) for indexes in by_kind.values()]
        numbered = {index for indexes in series for index in indexes if self._labels[index].number is not None}

        candidates = [heading for indexes in series for heading in self._with_titles(indexes, numbered)]
        candidates.sort(key=lambda heading: heading[0].start)  # "Conclusion" may be the title under a number
        headings: dict[range, str] = {}
        taken: set[int] = set()
        for lines, text in candidates:
            if taken.isdisjoint(lines):
                headings[lines] = text
                taken.update(lines)
        for index in self._find_listed(listed, taken):
            headings[self._with_underline(index, index + 1)] = self._text(index)
        return headings

    # One line.

    def _stands_apart(self, index: int, label: Label) -> bool:
        """Whether the line is no part of a paragraph. Many books have no blank lines to show that."""
        if is_sentence(label.title) and not label.is_known and not _UNSPACED.search(label.title):
            return False
        if self._wrapped_end(index) > index + 1:
            return True
        if label.title.endswith((",", ";")):
            return False
        if self._is_alone(index):
            return True
        if _UNSPACED.search(self._lines[index]) and label.has_word:
            return True
        before = self._text(index - 1)
        is_after_sentence = is_punctuated(before) and not before.endswith((",", ":"))
        opens_paragraph = not before or is_after_sentence or index - 1 in self._labels
        if not opens_paragraph or self._text(index + 1)[:1].islower():
            return False
        if label.is_known:
            return not before or not self._text(index).endswith(".") or self._lines[index].isupper()
        return not label.title and not label.is_spelled

    def _is_sure(self, index: int) -> bool:
        """Whether a line that stands apart is a heading without a series."""
        may_be_prose = len(self._text(index)) >= _FULL_LINE and not self._lines[index].isupper()
        return self._labels[index].is_known and (self._is_alone(index) or not may_be_prose)

    def _is_in_list(self, index: int) -> bool:
        """Whether nothing parts the line from the one with the number before or after."""
        label = self._labels[index]
        before = self._labels.get(self._neighbour(index, -1))
        after = self._labels.get(self._neighbour(index, 1))
        return follows(before, label) or follows(label, after)

    # A series: the lines of one kind.

    def _choose(self, indexes: list[int], sure: set[int], has_chapters: bool) -> list[int]:
        chosen = sure.intersection(indexes)
        rising = self._rising(indexes)
        if len(rising) >= max(2, len(indexes) / 2) and self._are_chapters(rising, has_chapters):
            chosen.update(rising, self._in_gaps(indexes))
        elif len(indexes) <= 2:
            chosen.update(index for index in indexes if _SURE_NUMERAL.fullmatch(self._text(index)))
        return sorted(chosen)

    def _rising(self, indexes: list[int]) -> list[int]:
        """Return the lines whose number is next to that of one close by, so that a stray line breaks no series."""
        rising: set[int] = set()
        for position, index in enumerate(indexes):
            for later in indexes[position + 1 : position + 3]:
                if follows(self._labels[index], self._labels[later]):
                    rising.update((index, later))
        return sorted(rising)

    def _in_gaps(self, indexes: list[int]) -> Iterator[int]:
        """Yield the lines that stand where a number is missing, since theirs is misspelt or misprinted."""
        numbers = [self._labels[index].number for index in indexes]
        for before, index, after in zip(numbers, indexes[1:], numbers[2:], strict=False):
            if before is not None and after == before + 2:
                yield index

    def _are_chapters(self, rising: list[int], has_chapters: bool) -> bool:
        """Whether lines with rising numbers are not those of pages, stanzas, a list's items or a play's servants."""
        labels = [self._labels[index] for index in rising]
        first = labels[0]
        lengths = [self._offsets[after] - self._offsets[before] for before, after in pairwise(rising)]
        runs = 1 + sum((after.number or 0) <= (before.number or 0) for before, after in pairwise(labels))
        texts_under = [self._text(self._neighbour(self._wrapped_end(index) - 1, 1)) for index in rising]
        in_sentences = sum(text[:1].islower() for text in texts_under)
        if (runs > 1 and len(rising) < 3 * runs) or in_sentences > len(rising) / 3:
            return False
        if first.kind == DIGITS and (first.number not in (0, 1) or self._are_pages(rising, lengths)):
            return False
        could_be_items = any(label.title and not label.title.isupper() for label in labels)
        could_be_speech = any(label.is_spelled for label in labels) and not all(map(self._is_shouted, rising))
        could_be_speakers = first.has_word and runs > 1
        could_be_stanzas = not first.has_word and has_chapters and len(rising) > 2
        if could_be_items or could_be_speech or could_be_speakers or could_be_stanzas:
            return median(lengths) >= _SHORTEST_CHAPTER
        return True

    def _are_pages(self, rising: list[int], lengths: list[int]) -> bool:
        ends_text = self._neighbour(rising[-1], 1) == len(self._lines)
        usual = mean(lengths)
        is_even = len(lengths) > 3 and int(usual) in _PAGE_LENGTHS and pstdev(lengths) < _EVEN * usual
        return ends_text or is_even

    def _is_shouted(self, index: int) -> bool:
        """Whether the line is like "ONE" or "DAY ONE". "FIRST CITIZEN" ends in its kind, and is a speaker."""
        text = self._text(index)
        return text.isupper() and not text.rstrip(".").casefold().endswith(self._labels[index].kind)

    # Titles.

    def _with_titles(self, indexes: list[int], numbered: set[int]) -> Iterator[tuple[range, str]]:
        """Yield the headings of one series. They take the title under them if most of them have one."""
        titles = {index: self._title_under(index, numbered) for index in indexes}
        have_titles = sum(map(bool, titles.values())) > len(indexes) / 2
        for index, title in titles.items():
            text = self._text(index)
            if not title or not have_titles:
                title = range(index + 1, self._wrapped_end(index))
            elif not (is_punctuated(text) or is_unspaced(text[-1])):
                text += "."
            yield self._with_underline(index, title.stop), " ".join([text, *map(self._text, title)])

    def _title_under(self, index: int, numbered: set[int]) -> range:
        """Return the lines of the title under a number: a short paragraph that is no sentence, with text after it."""
        start = index + 1 + self._is_blank(index + 1)
        end = self._end_of_short_paragraph(start)
        if self._labels[index].title or index not in numbered or end == start:
            return range(0)
        title = " ".join(map(self._text, range(start, end)))
        following = self._neighbour(end - 1, 1)
        has_text = following < len(self._lines) and numbered.isdisjoint([*range(start, end), following])
        is_speaker = self._repeats[self._lines[start]] > 3
        if not has_text or is_speaker or not _TITLE_START.match(title):
            return range(0)
        is_phrase = end == start + 1 and len(title) < LONGEST_LINE and not is_punctuated(title)
        is_set_off = following - end > max(1, start - index - 1)  # by more blank lines than there are above it
        if title.isupper() or is_phrase or (is_set_off and end - start <= 2 and len(title) < 2 * LONGEST_LINE):
            return range(start, end)
        return range(0)

    def _wrapped_end(self, index: int) -> int:
        """Return the index after a heading's last line. One that fills its line goes on to its paragraph's end."""
        is_full = len(self._text(index)) >= _FULL_LINE
        if is_full and self._labels[index].has_word and self._is_blank(index - 1):
            return max(index + 1, self._end_of_short_paragraph(index))
        return index + 1

    def _find_listed(self, listed: Counter[str], taken: set[int]) -> Iterator[int]:
        """Yield the lines that stand alone with an entry's words, as often as the contents have them."""
        if not listed:
            return
        unseen = listed - Counter(title_key(self._lines[index], self._labels.get(index)) for index in taken)
        for index, line in enumerate(self._lines):
            if len(line) > LONGEST_LINE or line.isspace() or index in taken or not self._is_alone(index):
                continue
            key = title_key(line, self._labels.get(index))
            if key and unseen[key] and not line.lstrip()[0].islower():
                unseen[key] -= 1
                yield index

    def _with_underline(self, start: int, end: int) -> range:
        return range(start, end + bool(UNDERLINE.fullmatch(self._text(end))))

    # The lines around one.

    def _text(self, index: int) -> str:
        return self._lines[index].strip() if 0 <= index < len(self._lines) else ""

    def _is_blank(self, index: int) -> bool:
        return not self._text(index)

    def _is_alone(self, index: int) -> bool:
        return self._is_blank(index - 1) and (self._is_blank(index + 1) or bool(UNDERLINE.match(self._text(index + 1))))

    def _end_of_short_paragraph(self, start: int) -> int:
        """Return the index of the next blank line, or `start` if that is too far away for a title."""
        return next(filter(self._is_blank, range(start, start + _TITLE_LINES + 1)), start)

    def _neighbour(self, index: int, step: int) -> int:
        """Return the nearest line that is not blank, or the index just outside the text."""
        index += step
        while 0 <= index < len(self._lines) and self._lines[index].isspace():
            index += step
        return index
