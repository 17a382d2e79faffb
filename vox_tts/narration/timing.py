"""Word timestamps for one stream, found beside its audio and never in its way."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import suppress
from typing import Any

from vox_tts.asr.recogniser import Recogniser
from vox_tts.asr.windows import Span
from vox_tts.audio.decoding import Recording
from vox_tts.errors import VoxError
from vox_tts.narration.watch import Watch
from vox_tts.text.guessing import language_for
from vox_tts.text.packing import TextSegment
from vox_tts.text.words import Word, spoken_forms

logger = logging.getLogger(__name__)

_BACKLOG = 4  # segments

Align = Callable[[TextSegment, Recording], Coroutine[Any, Any, list[Span]]]  # a span for each of the segment's `words`


def aligner(recogniser: Recogniser, language: str | None) -> Align:
    async def align(segment: TextSegment, recording: Recording) -> list[Span]:
        forms = spoken_forms(segment.words, segment.text)
        return await recogniser.aalign(recording, forms, language or language_for(segment.text))

    return align


class Timing:
    """It is given each segment once that has been read out, and aligns them in order."""

    def __init__(self, align: Align, speed: float) -> None:
        self.words: list[Word] = []  # so far
        self.warnings: tuple[str, ...] = ()
        self._align, self._speed = align, speed
        self._waiting: deque[tuple[TextSegment, Recording, float]] = deque()
        self._ended = False
        self._watch = Watch()
        self._loop = asyncio.get_running_loop()
        self._task: asyncio.Task[None] | None = None

    def add(self, segment: TextSegment, recording: Recording, start: float) -> None:
        """`start` is in seconds of the stream, at normal speed."""
        if not self.warnings:
            self._waiting.append((segment, recording, start))
            if len(self._waiting) == 1:
                self._task = asyncio.create_task(self._work())

    def end(self) -> None:
        """No more will be added."""
        self._ended = True
        self._watch.notify()

    def cancel(self) -> None:
        """From any thread."""
        if self._task:
            with suppress(RuntimeError):  # the loop is gone, and its tasks with it
                self._loop.call_soon_threadsafe(self._task.cancel)

    async def keep_up(self) -> None:
        """For a reader that can wait. Or a book's audio would pile up here, when the engine is the faster."""
        await self._watch.until(lambda: len(self._waiting) < _BACKLOG)

    async def finish(self) -> None:
        await self._watch.until(self._is_finished)

    async def batches(self) -> AsyncIterator[list[Word]]:
        """The words as they are timed, until the last."""
        given = 0

        def has_news() -> bool:
            return len(self.words) > given or self._is_finished()

        while True:
            await self._watch.until(has_news)
            if not (batch := self.words[given:]):
                return
            given += len(batch)
            yield batch

    def _is_finished(self) -> bool:
        return self._ended and not self._waiting

    async def _work(self) -> None:
        try:
            while self._waiting:
                segment, recording, start = self._waiting[0]
                for written, span in zip(segment.words, await self._align(segment, recording), strict=True):
                    times = (int(1000 * (start + min(time, recording.seconds)) / self._speed) for time in span)
                    self.words.append(Word(written.word, *times))
                self._waiting.popleft()
                self._watch.notify()
        except VoxError as error:
            logger.warning("Words could not be timed: %s", error)
            self.warnings = (f"word_timestamps stop after {len(self.words)} words: {error}",)
        finally:
            self._waiting.clear()
            self._watch.notify()
