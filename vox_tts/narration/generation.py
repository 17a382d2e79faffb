"""One segment, from the engine's queue to its last sample."""

import asyncio
import hashlib
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from vox_tts.audio.decoding import Recording
from vox_tts.engine import PATCH_SECONDS, AudioStream, Engine, Samples, Segment
from vox_tts.errors import RunawayError, SynthesisError, VerificationError
from vox_tts.narration.pauses import trimmed
from vox_tts.narration.turns import Turn
from vox_tts.narration.watch import Watch
from vox_tts.text.segmenting import TextSegment

logger = logging.getLogger(__name__)

TRIES = 3

Check = Callable[[str, Recording], Awaitable[None]]  # of a text and its speech; raises VerificationError


class Generation:
    """Gathers a segment's audio as fast as it is made, so that a slow reader holds no slot.

    One that runs away or fails its check is made again, unless some of it has been heard.
    """

    def __init__(
        self,
        engine: Engine,
        turn: Turn,
        segment: Segment,
        source: TextSegment,
        index: int,
        check: Check | None,
        watch: Watch,
    ) -> None:
        self.text = segment.text
        self.source, self.ending = source, source.ending
        self.checked: Recording | None = None
        self.chunks: list[Samples] = []
        self.longest_chunk = 1  # samples
        self.admitted = index > 0 or not segment.text
        self.heard = False
        self._engine, self._turn = engine, turn
        self._max_patches = segment.max_patches
        self._check = check
        self._watch = watch
        self._audio: AudioStream | None = None
        self.task = asyncio.create_task(self._make(segment, index))
        self.task.add_done_callback(self._finish)

    @property
    def failed(self) -> bool:
        return self.task.done() and (self.task.cancelled() or self.task.exception() is not None)

    @property
    def patches(self) -> float:
        """Made so far. Not every engine makes whole ones."""
        return sum(map(len, self.chunks)) / self._engine.info.sample_rate / PATCH_SECONDS

    @property
    def reached_limit(self) -> bool:
        """Whether `max_new_tokens` may have ended it before its text did."""
        return self._max_patches is not None and round(self.patches) >= self._max_patches

    def samples(self) -> Samples:
        return np.concatenate(self.chunks)

    def release(self) -> None:
        """Give up the slot, from any thread."""
        self._turn.end()
        if self._audio:
            self._audio.close()

    async def _make(self, segment: Segment, index: int) -> None:
        if not self.text:  # only a pause
            return
        await self._turn.granted.wait()
        for attempt in range(TRIES):
            try:
                seed = derive_seed(segment.seed, self.source.seed_key or index, attempt)
                await self._gather(replace(segment, seed=seed, is_extra=self._turn.is_extra))
                if self._check:
                    self.checked = Recording(self.samples(), self._engine.info.sample_rate)
                    await self._check(self.text, self.checked)
                return
            except (RunawayError, VerificationError) as error:
                if self.heard or attempt == TRIES - 1:
                    raise
                logger.warning("Trying a segment again with another seed: %s", error)
                self.chunks.clear()

    async def _gather(self, segment: Segment) -> None:
        self._audio = audio = await self._engine.start(segment, admitted=self.admitted)
        self.admitted = True
        self._watch.notify()
        try:
            async for chunk in trimmed(audio, self.source, self._engine.info.sample_rate):
                self.chunks.append(checked(chunk))
                self.longest_chunk = max(self.longest_chunk, len(chunk))
                self._watch.notify()
        finally:
            audio.close()

    def _finish(self, task: asyncio.Task[None]) -> None:
        acknowledge(task)
        self.release()
        self._watch.notify()


def acknowledge(task: asyncio.Task[None]) -> None:
    """Its error is the reader's to raise, and no cause for a log entry if the reader has left.

    A cancelled task holds its frames until it is asked, and they hold the request's audio.
    """
    with suppress(asyncio.CancelledError):
        task.exception()


def checked(chunk: Samples) -> Samples:
    if not np.isfinite(chunk).all():
        raise SynthesisError("The model produced NaN instead of audio.")
    return chunk


def derive_seed(seed: int, place: int | str, attempt: int) -> int:
    """Every seed follows from the request's, which therefore repeats the whole result."""
    if place == attempt == 0:
        return seed
    return int.from_bytes(hashlib.sha256(f"{seed % 2**32}/{place}/{attempt}".encode()).digest()[:4])
