"""A book's chapters, by number: those that a run reads, and what it leaves out."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from vox_tts.documents import Document
from vox_tts.errors import InvalidRequestError
from vox_tts.request_warnings import NO_WORDS
from vox_tts.text.characters import visible
from vox_tts.text.segment import TextSegment
from vox_tts.text.segmenting import WholeText
from vox_tts.text.structure import Section
from vox_tts.text.words import split_words

# "all", a list such as "1,3-5", or the numbers themselves. None is all but what is left out by default.
Choice = str | int | Iterable[int] | None

_RANGE = re.compile(r"\s*(?P<first>\d{1,9})\s*(?:(?P<dash>[-–])\s*(?P<last>\d{1,9})?\s*)?")
_LISTED_NUMBERS = 8


@dataclass(frozen=True)
class Chapter:
    """A run of segments under one title.

    Attributes:
        number: From 1. Those that are left out by default come last, so that no choice changes a chapter's number.
        place: That of the section in which it starts, among all the document's.
        left_out: What it is, such as "a licence", if it is read only on request.
    """

    number: int
    title: str
    segments: list[TextSegment]
    place: int
    left_out: str | None = None

    def __str__(self) -> str:
        return f"{self.number}. {self.title}"


class Contents:
    """The chapters of a document whose own text has been split.

    Attributes:
        chosen: Those to read, in the document's order.
        is_partial: Whether that lacks any which is read by default.
    """

    def __init__(self, document: Document, text: WholeText, choice: Choice) -> None:
        if document.cues and choice not in (None, "all"):
            raise InvalidRequestError("--chapters is for books: subtitles have no chapters.")
        self._document = document
        self._style = text.style
        own = _own_chapters(document, text.all)
        extra = _left_out_chapters(document, first_number=len(own) + 1)
        numbers = _chosen_numbers(choice, len(own), len(own) + len(extra))
        chapters = sorted(own + extra, key=lambda chapter: chapter.place)
        self.chosen = [chapter for chapter in chapters if chapter.number in numbers]
        self.is_partial = any(chapter.number not in numbers for chapter in own)
        self._skipped = [chapter for chapter in extra if chapter.number not in numbers]
        if not self.chosen:
            raise InvalidRequestError(". ".join([NO_WORDS, *text.marks.warnings, *self.left_out()]) + ".")

    @property
    def segments(self) -> list[TextSegment]:
        """Those of the chosen chapters. A book's untitled start needs its title only if something comes before it."""
        first, *others = self.chosen
        segments = list(first.segments)
        for chapter in others:
            start, *rest = chapter.segments
            segments += [replace(start, chapter=chapter.title, opens_scene=True), *rest]
        return segments

    def left_out(self) -> Iterator[str]:
        """Yield a line for each kind of text that is not spoken, but for the chapters that the user passed over."""
        by_kind = defaultdict(list)
        for chapter in self._skipped:
            by_kind[chapter.left_out].append(chapter)
        for reason, chapters in by_kind.items():
            words = sum(len(split_words(segment.text)) for chapter in chapters for segment in chapter.segments)
            yield f"not spoken: {reason}, {counted(words, 'word')} ({_numbered(chapters)}; --chapters all reads it)"
        for kind, words in self._document.left_out.items():
            yield f"not spoken: {kind}, {counted(words, 'word')}"
        if self._style:
            yield f"not spoken: {self._style.strip()}, which is taken for a style"


def chapter_title(segment: TextSegment) -> str:
    """Return, on one line, the title of the chapter that a segment opens. It is empty if it opens none."""
    return " ".join(visible(segment.chapter or "").split())


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def _own_chapters(document: Document, segments: Sequence[TextSegment]) -> list[Chapter]:
    places = [place for place, section in enumerate(document.sections) if not section.left_out]
    chapters: list[Chapter] = []
    for segment in segments:
        if segment.chapter or not chapters:
            title = chapter_title(segment) or document.title or "Beginning"
            place = places[segment.section] if places else 0  # subtitles have no sections
            chapters.append(Chapter(len(chapters) + 1, title, [], place))
        chapters[-1].segments.append(segment)
    return chapters


def _left_out_chapters(document: Document, first_number: int) -> list[Chapter]:
    """Split each such section by itself, so that it changes nothing in the others, whether or not it is read."""
    chapters: list[Chapter] = []
    for place, section in enumerate(document.sections):
        if not section.left_out:
            continue
        title = section.title or section.left_out[0].upper() + section.left_out[1:]
        text = WholeText([Section(title, section.paragraphs)], inline_style=False, layout="paragraphs")
        if text.all:
            number = first_number + len(chapters)
            chapters.append(Chapter(number, chapter_title(text.all[0]), text.all, place, section.left_out))
    return chapters


def _chosen_numbers(choice: Choice, own: int, total: int) -> Collection[int]:
    """Return the numbers that a choice means, in a book with `own` chapters that are read by default."""
    if choice is None:
        return range(1, own + 1)
    written = ",".join(map(str, choice)) if not isinstance(choice, str | int) else str(choice)
    if written.strip().lower() == "all":
        return range(1, total + 1)

    numbers: set[int] = set()
    for part in written.split(","):
        found = _RANGE.fullmatch(part)
        if not found:
            raise InvalidRequestError(
                f"--chapters takes all, or numbers and ranges such as 1,3-5, and not {written!r}."
            )
        first = int(found["first"])
        last = int(found["last"] or (max(own, first) if found["dash"] else first))
        if not 1 <= first <= last <= total:
            raise InvalidRequestError(
                f"--chapters {part.strip()} is not in the book, whose chapters run from 1 to {total}. "
                "--dry-run lists them."
            )
        numbers.update(range(first, last + 1))
    return numbers


def _numbered(chapters: Sequence[Chapter]) -> str:
    numbers = [str(chapter.number) for chapter in chapters]
    if len(numbers) == 1:
        return f"chapter {numbers[0]}"
    if len(numbers) > _LISTED_NUMBERS:
        return f"{len(numbers):,} chapters from {numbers[0]} to {numbers[-1]}"
    return f"chapters {', '.join(numbers)}"
