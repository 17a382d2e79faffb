"""Word timestamps for one stream, found beside its audio and never in its way."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import suppress
from typing import Any, NamedTuple

from vox_tts.asr.recogniser import Recogniser
from vox_tts.asr.windows import TimeSpan
from vox_tts.audio.decoding import Recording
from vox_tts.errors import VoxError
from vox_tts.narration.condition import Condition
from vox_tts.text.language_guessing import language_by_script
from vox_tts.text.segment import TextSegment
from vox_tts.text.words import Word, spoken_forms

logger = logging.getLogger(__name__)

_BACKLOG = 4  # segments

# Gives a span for each of the segment's `words`.
Align = Callable[[TextSegment, Recording], Coroutine[Any, Any, list[TimeSpan]]]


def aligner(recogniser: Recogniser, language: str | None) -> Align:
    """Return a function that times a segment's words, in `language` or else in the segment's own."""

    async def align(segment: TextSegment, recording: Recording) -> list[TimeSpan]:
        forms = spoken_forms(segment.words, segment.text)
        return await recogniser.aalign(recording, forms, language or language_by_script(segment.text))

    return align


class _Spoken(NamedTuple):
    """A segment that has been read out."""

    segment: TextSegment
    recording: Recording
    start: float  # seconds of the stream, at normal speed


class Timing:
    """The word timestamps of one stream. It is given each segment once that is read out, and aligns them in order."""

    def __init__(self, align: Align, speed: float) -> None:
        self.words: list[Word] = []  # so far
        self.warnings: tuple[str, ...] = ()
        self._align = align
        self._speed = speed
        self._waiting: deque[_Spoken] = deque()
        self._ended = False
        self._changed = Condition()
        self._loop = asyncio.get_running_loop()
        self._task: asyncio.Task[None] | None = None

    def add(self, segment: TextSegment, recording: Recording, start: float) -> None:
        """Queue a segment, unless aligning has failed. `start` is in seconds of the stream, at normal speed."""
        if self.warnings:
            return
        self._waiting.append(_Spoken(segment, recording, start))
        if len(self._waiting) == 1:
            self._task = asyncio.create_task(self._work())

    def end(self) -> None:
        """Note that no more segments will be added."""
        self._ended = True
        self._changed.notify()

    def cancel(self) -> None:
        """Stop aligning, from any thread."""
        if self._task:
            with suppress(RuntimeError):  # the loop is gone, and its tasks with it
                self._loop.call_soon_threadsafe(self._task.cancel)

    async def keep_up(self) -> None:
        """Wait while the backlog is full. Or a book's audio would pile up here, when the engine is the faster."""
        await self._changed.wait_for(lambda: len(self._waiting) < _BACKLOG)

    async def finish(self) -> None:
        """Wait for the last word."""
        await self._changed.wait_for(self._is_finished)

    async def batches(self) -> AsyncIterator[list[Word]]:
        """Yield the words as they are timed, until the last."""
        given = 0

        def has_news() -> bool:
            return len(self.words) > given or self._is_finished()

        while True:
            await self._changed.wait_for(has_news)
            batch = self.words[given:]
            if not batch:
                return
            given += len(batch)
            yield batch

    def _is_finished(self) -> bool:
        return self._ended and not self._waiting

    async def _work(self) -> None:
        try:
            while self._waiting:
                self.words += await self._timed_words(self._waiting[0])
                self._waiting.popleft()
                self._changed.notify()
        except VoxError as error:
            logger.warning("Words could not be timed: %s", error)
            self.warnings = (f"word_timestamps stop after {len(self.words)} words: {error}",)
        finally:
            self._waiting.clear()
            self._changed.notify()

    async def _timed_words(self, spoken: _Spoken) -> list[Word]:
        def stream_milliseconds(seconds: float) -> int:
            within = min(seconds, spoken.recording.seconds)
            return int(1000 * (spoken.start + within) / self._speed)

        spans = await self._align(spoken.segment, spoken.recording)
        return [
            Word(written.word, stream_milliseconds(start), stream_milliseconds(end))
            for written, (start, end) in zip(spoken.segment.words, spans, strict=True)
        ]
