"""Finding a book's lists of contents. Their lines look like headings, but have no text under them, and come again."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from itertools import pairwise

import regex

from vox_tts.documents.plain.labels import LONGEST_LINE, Label, follows, is_sentence
from vox_tts.documents.plain.numerals import letters_of
from vox_tts.documents.sections import CONTENTS_CAPTION

_CAPTION = regex.compile(rf"(?i)[\W_]*+(?:{CONTENTS_CAPTION}|(?:table\sof\s)?contents\sof\s.{{1,30}})[\W_]*+")
_PAGE_NUMBER = regex.compile(r"(?r)(?<=\S)(?:[ .]{2,}|[ .]*[\t…]\s*)(?:\d{1,4}|[ivx]{1,6})\s*")
_LONGEST_GAP = 3  # lines between two entries, such as the rest of a title, or the name of a part
_LONGEST_SUMMARY = 8  # lines that a list may have about one chapter


def title_key(line: str, label: Label | None) -> str:
    """Return what an entry and the heading that it names have in common: the title, without a label or a page."""
    title = line
    if label and label.number is not None and (label.title or not label.is_spelled):  # "Two Brothers" is a title
        title = label.title
    page_number = _PAGE_NUMBER.match(title)
    return letters_of(title[: page_number.start()] if page_number else title)


class ContentsFinder:
    """Finds the lists of contents among a text's lines, given the label of each line that has one."""

    def __init__(self, lines: list[str], labels: dict[int, Label]) -> None:
        self._lines = lines
        self._labels = labels

    def find(self) -> Iterator[range]:
        searched = 0  # no line is read for two lists, which keeps the time linear
        for index, line in enumerate(self._lines):
            if index < searched or len(line) > LONGEST_LINE:
                continue
            has_caption = bool(_CAPTION.fullmatch(line))
            if not has_caption and not (index in self._labels and self._labels[index].number in (None, 0, 1)):
                continue
            entries = self._read_entries(index + has_caption, has_caption)
            searched = max(entries, default=index) + 1
            while len(entries) > 1 and self._opens_book(entries[-1]):
                entries.pop()
            if self._is_list(entries, has_caption):
                yield range(index, entries[-1] + 1)

    def _read_entries(self, start: int, has_caption: bool) -> list[int]:
        """Return the entries from `start` on, up to the book's text or to where the first of them comes again."""
        entries: list[int] = []
        gap: list[str] = []
        longest_gap = _LONGEST_SUMMARY if has_caption else 0
        for index in range(start, len(self._lines)):
            line = self._lines[index]
            if line.isspace():
                continue
            if entries and self._keys(entries[0]) & self._keys(index) and not self._has_page_number(index):
                break
            if self._is_entry(index, has_caption):
                is_filler = len(gap) <= _LONGEST_GAP and not any(map(is_sentence, gap))
                if not is_filler and not (entries and self._are_neighbours(entries[-1], index)):
                    break
                entries.append(index)
                gap = []
            else:
                gap.append(line)
                if len(gap) > longest_gap:
                    break
        return entries

    def _is_entry(self, index: int, has_caption: bool) -> bool:
        label = self._labels.get(index)
        if label:
            is_chapter = label.has_word and label.number is not None
            return is_chapter or self._comes_again(index) or self._has_page_number(index)
        if not has_caption:
            return False
        return self._has_page_number(index) or (self._comes_again(index) and not is_sentence(self._lines[index]))

    def _are_neighbours(self, before: int, after: int) -> bool:
        """Whether two entries name one chapter and the next, so that what lies between them is a summary."""
        is_listed = self._comes_again(before) and self._comes_again(after)
        return is_listed and follows(self._labels.get(before), self._labels.get(after))

    def _opens_book(self, index: int) -> bool:
        """Whether the last entry is rather a first heading, which may come straight after the list."""
        is_first = index in self._labels and self._labels[index].number == 1
        return is_first and self._lines[index - 1].isspace() and not self._has_page_number(index)

    def _is_list(self, entries: list[int], has_caption: bool) -> bool:
        if len(entries) < 2:
            return False
        pairs = pairwise(map(self._labels.get, entries))
        counted = [before for before, after in pairs if before and follows(before, after)]
        if has_caption:
            names_something = any(self._comes_again(index) or self._has_page_number(index) for index in entries)
            return names_something or any(label.is_known for label in counted)
        if not counted:
            return False
        if counted[0].is_known:
            return sum(map(self._comes_again_as_titled, entries)) > len(entries) / 2
        # A numbered list may be repeated, as in a summary, but its items then are not headings.
        keys = [title_key(self._lines[index], self._labels[index]) for index in entries]
        places = [self._last_seen.get(key, 0) for key in keys]
        is_spread = all(after > before + _LONGEST_SUMMARY for before, after in pairwise(places))
        return is_spread and places[0] > entries[-1]

    def _has_page_number(self, index: int) -> bool:
        line = self._lines[index]
        is_own_number = index in self._labels and not self._labels[index].title
        return len(line) <= LONGEST_LINE and not is_own_number and bool(_PAGE_NUMBER.match(line))

    def _comes_again(self, index: int) -> bool:
        return any(self._last_seen.get(key, 0) > index for key in self._keys(index))

    def _comes_again_as_titled(self, index: int) -> bool:
        """A sentence that never comes again is the book's own, as in a play's list of its scenes."""
        label = self._labels.get(index)
        every = all if label and is_sentence(label.title) else any
        return every(self._last_seen.get(key, 0) > index for key in self._keys(index))

    @cached_property
    def _last_seen(self) -> dict[Hashable, int]:
        """The last line for each key, among those that could be headings. A list's items can't."""
        filled = [index for index, line in enumerate(self._lines) if not line.isspace()]
        items = {index for pair in pairwise(filled) if follows(*map(self._labels.get, pair)) for index in pair}
        last_seen: dict[Hashable, int] = {}
        for index, (before, line) in enumerate(pairwise(self._lines), start=1):
            if index in items:
                continue
            if index in self._labels or before.isspace() or len(line) < LONGEST_LINE / 3:
                last_seen.update(dict.fromkeys(self._keys(index), index))
        return last_seen

    def _keys(self, index: int) -> set[Hashable]:
        """Return what a line may be known by in another place: its title, and its label."""
        line = self._lines[index]
        if line.isspace() or len(line) > LONGEST_LINE:
            return set()
        label = self._labels.get(index)
        title = title_key(line, label)
        keys: set[Hashable] = {title} if title else set()
        if label and (label.has_word or not label.title):
            keys.add((label.kind, label.number))
        return keys
