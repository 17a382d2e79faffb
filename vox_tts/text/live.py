"""Live text: text that is spoken while it is still being written."""

import asyncio
import copy
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import replace

import regex

from vox_tts.request import is_visible, leading_style
from vox_tts.text.pauses_and_voices import MarkReader
from vox_tts.text.reasoning import ReasoningFilter
from vox_tts.text.resizing import joined_if_short
from vox_tts.text.segment import TextSegment
from vox_tts.text.segmenting import BRIEF_CHARACTERS, Segmenter
from vox_tts.text.writing_systems import CLAUSE_MARKS, CLOSERS, SPEAKABLE, STOPS
from vox_tts.utils.offloading import offload

# A sentence is known to have ended only when the next one begins. A writer that stops for this long after what looks
# like an end, as a chat model does to call a tool, is not waited for.
PATIENCE_SECONDS = 0.4

_FLUSH = ""  # stands for a flush, among the texts that are unread

_MAY_GO_ON = regex.compile(r"(?ri)\d[.,:．，：]|www\.|https?:")  # at the text's end: "3." may become "3.50"
_TAIL = len("https:")  # characters: the most that this pattern looks at
_NEW_SENTENCE = " The A"  # an opener and the start of a second word, which settle any end that is in doubt
# What is left of a sentence after its last letter. A bracket after it goes too, since it would open a style.
_END_OF_SAID = regex.compile(rf"^[\p{{M}}{STOPS}{CLAUSE_MARKS}{CLOSERS}]*+ ?\(?")


class LiveText:
    """A text that one task writes bit by bit, while another reads it, once, as segments.

    Writing never waits, so the writer must bound it, or wait in `drain`.

    A tag that closes reasoning which never opened takes back all before it. That is noticed as it is written, since the
    reader may be many sentences behind.

    Attributes:
        marks: What its pauses and voices have asked for, and the warnings about them.
        length: How many characters have been written.
        style: Its leading `(description)`, once `read_style` has returned.
        unverified: The languages in which `verify` could judge only the sound.
    """

    is_live = True

    def __init__(self, *, by_clause: bool = False, knows_voice: Callable[[str], bool] = lambda _: False) -> None:
        self.marks = MarkReader(knows_voice, is_live=True)
        self.length = 0
        self.style = ""
        self.unverified: set[str] = set()
        self._flushed_length = 0
        self._read_length = 0
        self._is_blank = True
        self._has_segments = False
        self._unread: deque[str] = deque()
        self._ended = False
        self._changed = asyncio.Event()
        self._was_read = asyncio.Event()
        self._segmenter = Segmenter(self.marks, by_sentence=True, by_clause=by_clause)
        self._said_early: deque[str] = deque()  # the letters of guessed segments, which the segmenter still holds
        self._lookout = ReasoningFilter()  # reads all as it is written, only to count retractions
        self._retracted_length = 0  # `length` after the write that held the last one
        self._given_segments = 0
        self._retracted_segments = 0  # how many had been given by then

    @property
    def skipped_lines(self) -> int:
        """How many lines of fenced code were left out."""
        return self._segmenter.skipped_lines

    @property
    def is_wordless(self) -> bool:
        """Whether it has had something visible, and yet given no segment."""
        return not self._is_blank and not self._has_segments

    # The writer's side.

    def write(self, text: str) -> None:
        if not text:
            return
        self.length += len(text)
        if self._is_blank and is_visible(text):
            self._is_blank = False
        retractions = self._lookout.retractions
        self._lookout.feed(text)
        if self._lookout.retractions > retractions:
            self._retract()
        self._unread.append(text)
        self._changed.set()

    def flush(self) -> None:
        """Have what has been written spoken, without waiting for the end of its sentence."""
        if self.length > self._flushed_length:
            self._flushed_length = self.length
            self._unread.append(_FLUSH)
            self._changed.set()

    async def drain(self, limit: int) -> None:
        """Wait until the reader has taken all but fewer than `limit` characters."""
        while self.length - self._read_length >= limit:
            self._was_read.clear()
            await self._was_read.wait()

    def end(self) -> None:
        """Say that nothing more will be written."""
        retractions = self._lookout.retractions
        self._lookout.finish()
        if self._lookout.retractions > retractions:  # until now, the last tag may only have been talked about
            self.write("\n")  # which settles that for the reader too
            self._retract()
        self._ended = True
        self._changed.set()

    def _retract(self) -> None:
        self._retracted_length = self.length
        self._retracted_segments = self._given_segments

    # The reader's side.

    async def read_style(self, inline_style: bool | None) -> None:
        """Move the leading `(description)`, if there is one, from the text to `style`."""
        text = ""
        style = leading_style(text, inline_style)  # None while that depends on what is yet to come
        while style is None:
            more = await self._read()
            if more is None:
                break
            # After a flush an open bracket, which one more letter would not settle, is waited for no longer.
            if more == _FLUSH and leading_style(text + "A", inline_style) is None:
                self._unread.appendleft(_FLUSH)
                break
            text += more
            style = leading_style(text, inline_style)
        self.style = style or ""
        rest = text[len(self.style) :]
        if rest:
            self._unread.appendleft(rest)
            self._read_length -= len(rest)

    async def segments(self, shortest: float = 0) -> AsyncIterator[TextSegment]:
        """Yield each segment as soon as it is complete.

        A word or two of under `shortest` milliseconds joins a neighbour that has been written, and waits for none.
        """
        batches = self._batches()
        ready: deque[TextSegment] = deque()
        split_length = 0  # how much had been read when `ready` last grew
        while True:
            if split_length < self._retracted_length:
                ready.clear()
            if not ready or (shortest and len(ready) == 1 and self._can_read()):
                batch = await anext(batches, None)
                if split_length < self._retracted_length:
                    ready.clear()
                if batch is not None:
                    ready.extend(batch)
                    split_length = self._read_length
                    continue
            if not ready:
                return
            segment = ready.popleft()
            joined = joined_if_short(segment, ready[0], shortest) if ready else None
            if joined:
                ready[0] = joined
            else:
                self._given_segments += 1
                yield replace(segment, serial=self._given_segments - 1)

    def drop_if_retracted(self, segment: TextSegment) -> bool:
        """Give up a segment that is yet to be heard, if it has turned out to be reasoning. Return whether it has."""
        return segment.serial is not None and segment.serial < self._retracted_segments

    async def parts(self) -> AsyncIterator[str]:
        """Yield the text up to each flush, and then up to the end. This is for a reader that wants no segments.

        It is raw, but for its reasoning and tool calls, which may span a flush.
        """
        reasoning = ReasoningFilter()
        texts: list[str] = []
        while True:
            text = await self._read()
            retractions = reasoning.retractions
            if text is None:
                shown = reasoning.finish()
            elif text == _FLUSH:
                shown = reasoning.flush()
            else:
                shown = await offload(reasoning.feed, text, unless=len(text) <= BRIEF_CHARACTERS)
            if reasoning.retractions > retractions:
                texts.clear()
            texts.append(shown)
            if text is None:
                break
            if text == _FLUSH and self._read_length >= self._retracted_length:
                yield "".join(texts)
                texts.clear()
        self.marks.warnings |= reasoning.warnings
        yield "".join(texts)

    async def _batches(self) -> AsyncIterator[list[TextSegment]]:
        """Yield the segments that each arrival of text, or pause in it, completes."""
        tail = ""  # the last characters since any flush
        while True:
            if tail and await self._has_paused() and not _MAY_GO_ON.match(tail):
                yield await asyncio.to_thread(self._guess)
            text = await self._read()
            if text is None:
                break
            tail = "" if text == _FLUSH else (tail + text)[-_TAIL:]
            yield await offload(self._feed, text, unless=len(text) <= BRIEF_CHARACTERS)
        yield await asyncio.to_thread(self._finish)

    async def _read(self) -> str | None:
        """Wait for, and return, all the unread text up to a flush; or that flush; or None at the end."""
        await self._wait_until_readable()
        if not self._unread:
            return None
        if self._unread[0] == _FLUSH:
            return self._unread.popleft()
        texts = []
        while self._unread and self._unread[0] != _FLUSH:
            texts.append(self._unread.popleft())
        text = "".join(texts)
        self._read_length += len(text)
        self._was_read.set()
        return text

    def _can_read(self) -> bool:
        return bool(self._unread) or self._ended

    async def _wait_until_readable(self) -> None:
        while not self._can_read():
            self._changed.clear()
            await self._changed.wait()

    async def _has_paused(self) -> bool:
        """Wait for the writer, and return whether patience ran out first."""
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self._wait_until_readable()
        return not self._can_read()

    # Segmenting, which may run in a thread.

    def _feed(self, text: str) -> list[TextSegment]:
        if text == _FLUSH:
            return self._unsaid(self._segmenter.flush())
        retractions = self._segmenter.retractions
        segments = self._segmenter.feed(text)
        if self._segmenter.retractions > retractions:
            self._said_early.clear()
        return self._unsaid(segments)

    def _finish(self) -> list[TextSegment]:
        return self._unsaid(self._segmenter.finish())

    def _guess(self) -> list[TextSegment]:
        """Return the segments that a new sentence would complete.

        A copy of the segmenter is asked, so that the real text reads as if it had never paused.
        """
        completed = copy.deepcopy(self._segmenter).feed(_NEW_SENTENCE)
        if not completed:
            return []
        unsaid = self._unsaid(completed)
        self._said_early = deque(_letters(segment.text) for segment in completed)
        return unsaid

    def _unsaid(self, segments: list[TextSegment]) -> list[TextSegment]:
        """Drop what a guess has given out already. A segment that was guessed wrongly is better repeated than lost."""
        unsaid = []
        for segment in segments:
            letters = _letters(segment.text)
            said = self._said_early.popleft() if self._said_early else ""
            if letters and said.startswith(letters):
                continue
            if said and letters.startswith(said):  # the sentence went on after all
                segment = _after_letters(segment, len(said))
            unsaid.append(segment)
            self._has_segments = True
        return unsaid


def _letters(text: str) -> str:
    return "".join(SPEAKABLE.findall(text))


def _after_letters(segment: TextSegment, count: int) -> TextSegment:
    """Return the rest of a segment whose first `count` letters and digits have been said."""
    last_said = list(SPEAKABLE.finditer(segment.text))[count - 1]
    rest = _END_OF_SAID.sub("", segment.text[last_said.end() :], count=1)
    return replace(segment, text=rest, pause_before=None, opens_scene=False)
