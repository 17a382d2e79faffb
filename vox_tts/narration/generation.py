"""One segment, from the cache or the engine's queue to its last sample."""

import asyncio
import logging
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace

import numpy as np

from vox_tts.audio.decoding import Recording
from vox_tts.engine import PATCH_SECONDS, AudioStream, Engine, Samples, Segment
from vox_tts.errors import InvalidRequestError, RunawayError, SynthesisError, VerificationError
from vox_tts.narration.cache import SegmentCache, Take, to_flac
from vox_tts.narration.condition import Condition
from vox_tts.narration.fair_share import Ticket
from vox_tts.narration.pauses import trimmed
from vox_tts.narration.planning import start_within_limits
from vox_tts.narration.seeds import TRIES, derive_seed
from vox_tts.text.segment import TextSegment

logger = logging.getLogger(__name__)

Check = Callable[[str, Recording], Awaitable[None]]  # of a text and its speech; raises VerificationError


@dataclass(frozen=True)
class GenerationContext:
    """What all the generations of one request share."""

    engine: Engine
    cache: SegmentCache | None
    check: Check | None
    changed: Condition  # notified of each admission, chunk and end


class Generation:
    """The making of one segment. It gathers the audio as fast as that is made, so that a slow reader holds no slot.

    One that runs away or fails its check is made again, unless some of it has been heard.

    Attributes:
        source: The text, with its pauses and its ending.
        chunks: The audio so far.
        longest_chunk: In samples.
        checked: The audio as the check got it.
        is_admitted: Whether the request is in, so that a full queue can no longer refuse it.
        is_heard: Whether the reader has begun on it.
        is_unverified: Whether it stands although it failed its check. Only a book's may, so that the book is finished.
    """

    def __init__(
        self, context: GenerationContext, ticket: Ticket, segment: Segment, source: TextSegment, index: int
    ) -> None:
        """`segment` has the request's seed, and `index` is its place in the text."""
        self.source = source
        self.chunks: list[Samples] = []
        self.longest_chunk = 1
        self.checked: Recording | None = None
        self.is_admitted = index > 0 or not segment.text
        self.is_heard = False
        self.is_unverified = False
        self._context = context
        self._rate = context.engine.info.sample_rate
        self._ticket = ticket
        self._segment = segment
        self._index = index
        self._audio: AudioStream | None = None
        self.task = asyncio.create_task(self._run())
        self.task.add_done_callback(self._finish)

    @property
    def failed(self) -> bool:
        return self.task.done() and (self.task.cancelled() or self.task.exception() is not None)

    @property
    def patches(self) -> float:
        """How many have been made so far. Not every engine makes whole ones."""
        return sum(map(len, self.chunks)) / self._rate / PATCH_SECONDS

    @property
    def reached_limit(self) -> bool:
        """Whether `max_new_tokens` may have ended it before its text did."""
        limit = self._segment.max_patches
        return limit is not None and round(self.patches) >= limit

    def samples(self) -> Samples:
        return np.concatenate(self.chunks)

    def release(self) -> None:
        """Give up the slot, from any thread."""
        self._ticket.release()
        if self._audio:
            self._audio.close()

    async def _run(self) -> None:
        if not self.source.text:  # only a pause
            return
        await self._ticket.granted.wait()
        cache = self._context.cache
        if cache is None:
            await self._retrying(self._stream)
            return
        take = cache.take(self._segment, self.source.written_text or self.source.text, self._index)
        try:
            async with cache.lock(take):
                await self._retrying(lambda attempt: self._find_or_make(cache, take, attempt))
        except VerificationError as error:
            self.is_unverified = True
            cache.count_unverified(take, str(error))
        except (InvalidRequestError, RunawayError) as error:  # these recur, so the user must find the place
            if isinstance(error, RunawayError) or error.param == "input":
                error.args = (f"{error} The text was: {take.written}",)
            raise

    async def _retrying(self, try_once: Callable[[int], Awaitable[None]]) -> None:
        for attempt in range(TRIES):
            try:
                await try_once(attempt)
                return
            except (RunawayError, VerificationError) as error:
                if self.is_heard or attempt == TRIES - 1:
                    raise
                logger.warning("Trying a segment again with another seed: %s", error)
                self.chunks.clear()

    async def _stream(self, attempt: int) -> None:
        """Make one attempt, whose chunks can be read as they come."""
        with closing(await self._start(self._index, attempt)) as audio:
            await self._gather(audio)
        await self._verify()

    async def _find_or_make(self, cache: SegmentCache, take: Take, attempt: int) -> None:
        """Make one attempt, for which a cached take stands in at first. Only speech that passes the check is stored."""
        found = await cache.find(take) if attempt == 0 else None
        if found is not None:
            self._admit()
            await self._gather(_as_one_chunk(found))
            await self._verify()
            cache.count_reuse(take)
            return

        with closing(await self._start(take.seed_place, attempt)) as audio:
            chunks = [_finite(chunk) async for chunk in audio]
        flac = await to_flac(chunks, self._rate)
        await self._gather(_as_one_chunk(flac.samples))
        await self._verify()
        await cache.store(take, flac)

    async def _start(self, place: int | str, attempt: int) -> AudioStream:
        seed = derive_seed(self._segment.seed, place, attempt)
        segment = replace(self._segment, seed=seed, is_extra=self._ticket.is_extra)
        self._audio = await start_within_limits(self._context.engine, segment, admitted=self.is_admitted)
        self._admit()
        return self._audio

    def _admit(self) -> None:
        self.is_admitted = True
        self._context.changed.notify()

    async def _gather(self, audio: AsyncIterable[Samples]) -> None:
        async for chunk in trimmed(audio, self.source, self._rate):
            self.chunks.append(_finite(chunk))
            self.longest_chunk = max(self.longest_chunk, len(chunk))
            self._context.changed.notify()

    async def _verify(self) -> None:
        if self._context.check:
            self.checked = Recording(self.samples(), self._rate)
            await self._context.check(self.source.text, self.checked)

    def _finish(self, task: asyncio.Task[None]) -> None:
        acknowledge(task)
        self.release()
        self._context.changed.notify()


def acknowledge(task: asyncio.Task[None]) -> None:
    """Ask a finished task for its error, so that asyncio neither logs it nor keeps its frames.

    The error is the reader's to raise, if the reader is still there. The frames hold the request's audio.
    """
    with suppress(asyncio.CancelledError):
        task.exception()


def _finite(chunk: Samples) -> Samples:
    if not np.isfinite(chunk).all():
        raise SynthesisError("The model produced NaN instead of audio.")
    return chunk


async def _as_one_chunk(samples: Samples) -> AsyncIterator[Samples]:
    yield samples
