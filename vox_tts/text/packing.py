"""Gathers sentences into segments, within the bounds that marks and headings set."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Self

import regex

from vox_tts.text.cutting import MAX_MILLISECONDS, TARGET_MILLISECONDS, TINY_MILLISECONDS, Ending
from vox_tts.text.sentences import Sentence
from vox_tts.text.words import Edit, Written, after_edits, as_written, with_edits
from vox_tts.text.writing import CLAUSE_MARKS, SPEAKABLE, STOPS, milliseconds, missing_full_stop, space_between

# How far from the target length it is worth going, to end a segment on each kind of boundary.
_WORTH_MILLISECONDS: dict[Ending, int] = {"paragraph": 7_000, "sentence": 0, "clause": -5_000, "word": -8_000}
_TINY_PENALTY_MILLISECONDS = 10_000

_STRAY_PUNCTUATION = regex.compile(
    rf"^(?:[{CLAUSE_MARKS}{STOPS}]++(?![0-9a-zA-Z])\s*+)++"
)  # that a mark parted from its word
_PARENTHESIS = regex.compile(r"[(（)）]")
_LEADING_GROUP = regex.compile(r"^\(([^()]{0,80}?[-+−×/][^()]{0,80}+)\)(?= ?[/^²³×·])")  # in a formula
_LEADER = regex.compile(r"([\p{P}\p{S}])\1{6,}+")  # a row of dots or dashes, on which the model would ramble


@dataclass(frozen=True)
class TextSegment:
    """As much text as the model speaks well in one go.

    Attributes:
        text: Clean, stripped and single-spaced, with at least one letter or digit. Empty for a pause at the end.
        ending: The kind of boundary that follows it.
        written: The words that `text` is said for, if it has been edited.
        voice: The one that a mark has named, if it is not the request's.
        pause_before, pause_after: The seconds that marks ask for.
        opens_scene: Whether it follows a scene break, or is a heading.
        chapter: The title of the one that it opens.
        seed_key: What its seed is derived from, instead of its place in the text.
    """

    text: str
    ending: Ending
    written: tuple[Written, ...] | None = field(default=None, compare=False)
    voice: str | None = None
    pause_before: float | None = None
    pause_after: float | None = None
    opens_scene: bool = False
    chapter: str | None = None
    seed_key: str | None = None

    @property
    def words(self) -> tuple[Written, ...]:
        return as_written(self.text) if self.written is None else self.written

    def edited(self, edits: Sequence[Edit]) -> Self:
        if not edits:
            return self
        return replace(self, text=with_edits(self.text, edits), written=after_edits(self.words, self.text, edits))

    def for_speed(self, speed: float) -> Self:
        """With pauses that will last as long as they were asked to, once the speech has been sped up."""
        before, after = (seconds and seconds * speed for seconds in (self.pause_before, self.pause_after))
        return replace(self, pause_before=before, pause_after=after)

    def in_parts(self, parts: Sequence["TextSegment"]) -> list[Self]:
        """With their texts instead of its own. What it has at its start goes to the first, and so for its end."""
        middle = replace(self, pause_before=None, pause_after=None, opens_scene=False, chapter=None)
        own = [
            replace(
                middle if index else self, text=part.text, written=part.written, ending=part.ending, pause_after=None
            )
            for index, part in enumerate(parts)
        ]
        return own[:-1] + [replace(last, ending=self.ending, pause_after=self.pause_after) for last in own[-1:]]


@dataclass
class _Entry:
    joint: str  # what goes before it, when it is not the first of its segment
    text: str
    milliseconds: int  # of both
    ending: Ending
    is_closed: bool  # what follows must not run on from it, even if it has no full stop


class SentencePacker:
    """Parts text only once it no longer fits in one segment. So a segment that is split again stays whole."""

    def __init__(self, by_sentence: bool, by_paragraph: bool = False) -> None:
        self._by_sentence, self._by_paragraph = by_sentence, by_paragraph
        self._entries: list[_Entry] = []
        self._milliseconds = 0  # of the entries as one segment
        self._parentheses: list[bool] = []  # for each that is open, whether it was dropped
        self._next = TextSegment("", "paragraph")  # all that is known of the next segment before its text
        self._is_after_mark = self._is_heading = False
        self._in_paragraph = False  # whether the last segment ended inside one

    def feed(self, sentence: Sentence, is_closed: bool = False, is_last: bool = False) -> Iterator[TextSegment]:
        """`is_last` is for one that a pause or a voice follows, which then gives it out."""
        is_closed = is_closed or sentence.ending == "paragraph"
        if SPEAKABLE.search(sentence.text):
            self._add(sentence, is_closed)
        elif self._entries and is_closed:
            last = self._entries[-1]
            last.ending, last.is_closed = "paragraph" if sentence.ending == "paragraph" else last.ending, True
        while self._milliseconds > MAX_MILLISECONDS:
            yield self._take(self._best_count())
        if sentence.ending == "paragraph" and self._is_heading:
            for heading in self._take_all():
                yield replace(heading, ending="heading", chapter=heading.text)
            self._is_heading = False
        if (self._by_sentence and not is_last) or (self._by_paragraph and sentence.ending == "paragraph"):
            yield from self._take_all()

    def pause(self, seconds: float) -> Iterator[TextSegment]:
        for segment in self._take_all():
            yield replace(segment, pause_after=seconds)
        self._next = replace(self._next, pause_before=(self._next.pause_before or 0) + seconds)
        self._is_after_mark = True

    def change_voice(self, name: str | None) -> Iterator[TextSegment]:
        yield from self._take_all()
        self._next, self._is_after_mark = replace(self._next, voice=name), True

    def open_scene(self) -> Iterator[TextSegment]:
        yield from self._take_all()
        self._next = replace(self._next, opens_scene=True)

    def make_heading(self) -> Iterator[TextSegment]:
        """Of the paragraph that is being read."""
        earlier = max((count for count, each in enumerate(self._entries, 1) if each.ending == "paragraph"), default=0)
        if earlier:
            yield self._take(earlier)
        self._next, self._is_heading = replace(self._next, opens_scene=not self._in_paragraph), True

    def finish(self) -> Iterator[TextSegment]:
        yield from self._take_all()
        if self._next.pause_before:
            yield self._next
            self._next = replace(self._next, pause_before=None)

    def _take_all(self) -> Iterator[TextSegment]:
        if self._entries:
            yield self._take(len(self._entries))

    def _add(self, sentence: Sentence, is_closed: bool) -> None:
        text = sentence.text.strip()
        if not self._entries:
            joint, text = "", _STRAY_PUNCTUATION.sub("", text) if self._is_after_mark else text
        elif (previous := self._entries[-1]).is_closed:
            stop = missing_full_stop(previous.text)
            joint = stop + space_between(previous.text + stop, text)
        else:
            joint = " " if sentence.text.startswith(" ") else ""
        self._entries.append(_Entry(joint, text, milliseconds(joint + text), sentence.ending, is_closed))
        self._milliseconds += self._entries[-1].milliseconds
        self._is_after_mark = False

    def _best_count(self) -> int:
        """How many entries make the best segment. All but the last are known to fit."""
        lengths = list(accumulate(entry.milliseconds for entry in self._entries[:-1]))

        def merit(index: int) -> int:
            length = lengths[index]
            leaves_tiny = min(length, self._milliseconds - length) < TINY_MILLISECONDS
            worth = _WORTH_MILLISECONDS[self._entries[index].ending]
            return worth - abs(length - TARGET_MILLISECONDS) - leaves_tiny * _TINY_PENALTY_MILLISECONDS

        return max(range(len(lengths)), key=merit) + 1

    def _take(self, count: int) -> TextSegment:
        taken, self._entries = self._entries[:count], self._entries[count:]
        if self._entries:
            first = self._entries[0]
            first.joint, first.milliseconds = "", milliseconds(first.text)
        self._milliseconds = sum(entry.milliseconds for entry in self._entries)
        text = self._without_opening_parenthesis("".join(entry.joint + entry.text for entry in taken))
        self._in_paragraph = taken[-1].ending != "paragraph"
        if not self._in_paragraph:
            self._parentheses.clear()
        segment, self._next = self._next, TextSegment("", "paragraph", voice=self._next.voice)
        return replace(segment, text=_LEADER.sub(r"\1\1\1", text), ending=taken[-1].ending)

    def _without_opening_parenthesis(self, text: str) -> str:
        """The model would take it for a style. Its partner goes too, in this segment or a later one."""
        text = _LEADING_GROUP.sub(r"[\1]", text)
        first_word = len(text) - len(text.lstrip("(（)） "))

        def keep_or_drop(found: regex.Match[str]) -> str:
            is_leading = found.start() < first_word
            if found[0] in "(（":
                self._parentheses.append(is_leading)
                return "" if is_leading else found[0]
            if not ((self._parentheses and self._parentheses.pop()) or is_leading):
                return found[0]
            left, right = text[found.start() - 1], text[found.end() : found.end() + 1]
            return space_between(left, right) if right.isalnum() else ""

        return " ".join(_PARENTHESIS.sub(keep_or_drop, text).split())
