"""One segment, from the engine's queue to its last sample."""

import asyncio
import hashlib
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace

import numpy as np

from vox_tts.audio.decoding import Recording
from vox_tts.engine import PATCH_SECONDS, AudioStream, Engine, Samples, Segment
from vox_tts.errors import RunawayError, SynthesisError, VerificationError
from vox_tts.text.segmenting import Passage

logger = logging.getLogger(__name__)

TRIES = 3

Check = Callable[[str, Recording], Awaitable[None]]  # of a text and its speech; raises VerificationError


class Studio:
    """An engine, and the takes that are using it or waiting to, over all requests."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.takes: set[Take] = set()

    @property
    def has_spare_slot(self) -> bool:
        """Nothing is preempted, so a quarter of the slots, and at least one, is kept for newcomers."""
        slots = self.engine.info.max_streams
        return len(self.takes) < slots - max(1, slots // 4)


class Take:
    """Gathers a segment's audio as fast as it is made, so that a slow reader holds no slot.

    One that runs away or fails its check is made again, unless some of it has been heard.
    """

    def __init__(
        self,
        studio: Studio,
        manner: Segment,
        passage: Passage,
        index: int,
        check: Check | None,
        on_change: Callable[[], None],
    ) -> None:
        self.text = passage.text
        self.ending = passage.ending
        self.chunks: list[Samples] = []
        self.admitted = index > 0
        self.heard = False
        self._studio = studio
        self._max_patches = manner.max_patches
        self._check = check
        self._on_change = on_change
        self._audio: AudioStream | None = None
        studio.takes.add(self)
        self.task = asyncio.create_task(self._make(replace(manner, text=passage.text), index))
        self.task.add_done_callback(self._finish)

    @property
    def failed(self) -> bool:
        return self.task.done() and (self.task.cancelled() or self.task.exception() is not None)

    @property
    def patches(self) -> float:
        """Made so far. Not every engine makes whole ones."""
        return sum(map(len, self.chunks)) / self._studio.engine.info.sample_rate / PATCH_SECONDS

    @property
    def reached_limit(self) -> bool:
        """Whether `max_new_tokens` may have ended it before its text did."""
        return self._max_patches is not None and round(self.patches) >= self._max_patches

    def samples(self) -> Samples:
        return np.concatenate(self.chunks)

    def release(self) -> None:
        """Give up the slot, from any thread."""
        self._studio.takes.discard(self)
        if self._audio:
            self._audio.close()

    async def _make(self, segment: Segment, index: int) -> None:
        for attempt in range(TRIES):
            try:
                await self._gather(replace(segment, seed=derive_seed(segment.seed, index, attempt)))
                if self._check:
                    await self._check(self.text, Recording(self.samples(), self._studio.engine.info.sample_rate))
                return
            except (RunawayError, VerificationError) as error:
                if self.heard or attempt == TRIES - 1:
                    raise
                logger.warning("Trying a segment again with another seed: %s", error)
                self.chunks.clear()

    async def _gather(self, segment: Segment) -> None:
        self._audio = audio = await self._studio.engine.start(segment, admitted=self.admitted)
        self.admitted = True
        self._on_change()
        try:
            async for chunk in audio:
                self.chunks.append(checked(chunk))
                self._on_change()
        finally:
            audio.close()

    def _finish(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled():
            task.exception()  # it is the reader's to raise, and no cause for a log entry if the reader has left
        self.release()
        self._on_change()


def checked(chunk: Samples) -> Samples:
    if not np.isfinite(chunk).all():
        raise SynthesisError("The model produced NaN instead of audio.")
    return chunk


def derive_seed(seed: int, index: int, attempt: int) -> int:
    """Every seed follows from the request's, which therefore repeats the whole result."""
    if index == attempt == 0:
        return seed
    return int.from_bytes(hashlib.sha256(f"{seed % 2**32}/{index}/{attempt}".encode()).digest()[:4])
