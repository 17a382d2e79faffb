"""Gathers sentences into segments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Self

import regex

from vox_tts.text.cutting import MAX_MILLISECONDS, TARGET_MILLISECONDS, TINY_MILLISECONDS, Ending
from vox_tts.text.sentences import Sentence
from vox_tts.text.words import Edit, Written, after_edits, as_written, with_edits
from vox_tts.text.writing import SPEAKABLE, milliseconds, missing_full_stop, space_between

# How far from the target length it is worth going, to end a segment on each kind of boundary.
_WORTH_MILLISECONDS: dict[Ending, int] = {"paragraph": 7_000, "sentence": 0, "clause": -5_000, "word": -8_000}
_TINY_PENALTY_MILLISECONDS = 10_000

_PARENTHESIS = regex.compile(r"[(（)）]")
_LEADING_GROUP = regex.compile(r"^\(([^()]{0,80}?[-+−×/][^()]{0,80}+)\)(?= ?[/^²³×·])")  # in a formula
_LEADER = regex.compile(r"([\p{P}\p{S}])\1{6,}+")  # a row of dots or dashes, on which the model would ramble


@dataclass(frozen=True)
class TextSegment:
    """As much text as the model speaks well in one go.

    Attributes:
        text: Clean, stripped and single-spaced, with at least one letter or digit.
        ending: The kind of boundary that follows it.
        written: The words that `text` is said for, if it has been edited.
    """

    text: str
    ending: Ending
    written: tuple[Written, ...] | None = field(default=None, compare=False)

    @property
    def words(self) -> tuple[Written, ...]:
        return as_written(self.text) if self.written is None else self.written

    def edited(self, edits: Sequence[Edit]) -> Self:
        if not edits:
            return self
        return replace(self, text=with_edits(self.text, edits), written=after_edits(self.words, self.text, edits))


@dataclass
class _Entry:
    joint: str  # what goes before it, when it is not the first of its segment
    text: str
    milliseconds: int  # of both
    ending: Ending


class SentencePacker:
    """Parts text only once it no longer fits in one segment. So a segment that is split again stays whole."""

    def __init__(self, by_sentence: bool) -> None:
        self._by_sentence = by_sentence
        self._entries: list[_Entry] = []
        self._milliseconds = 0  # of the entries as one segment
        self._parentheses: list[bool] = []  # for each that is open, whether it was dropped

    def feed(self, sentence: Sentence) -> Iterator[TextSegment]:
        if SPEAKABLE.search(sentence.text):
            self._add(sentence)
        elif self._entries and sentence.ending == "paragraph":
            self._entries[-1].ending = "paragraph"
        while self._milliseconds > MAX_MILLISECONDS:
            yield self._take(self._best_count())
        if self._by_sentence:
            yield from self.finish()

    def finish(self) -> Iterator[TextSegment]:
        if self._entries:
            yield self._take(len(self._entries))

    def _add(self, sentence: Sentence) -> None:
        text = sentence.text.strip()
        if not self._entries:
            joint = ""
        elif (previous := self._entries[-1]).ending == "paragraph":
            stop = missing_full_stop(previous.text)
            joint = stop + space_between(previous.text + stop, text)
        else:
            joint = " " if sentence.text.startswith(" ") else ""
        self._entries.append(_Entry(joint, text, milliseconds(joint + text), sentence.ending))
        self._milliseconds += self._entries[-1].milliseconds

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
        if taken[-1].ending == "paragraph":
            self._parentheses.clear()
        return TextSegment(_LEADER.sub(r"\1\1\1", text), taken[-1].ending)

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
