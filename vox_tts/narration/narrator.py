"""One request's segments: started ahead of the reader as slots allow, and read in order."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from vox_tts.audio.decoding import Recording
from vox_tts.engine import AudioStream, Engine, Samples, Segment
from vox_tts.errors import SynthesisError
from vox_tts.narration.condition import Condition, Predicate
from vox_tts.narration.fair_share import FairShare
from vox_tts.narration.generation import Check, Generation, GenerationContext, acknowledge
from vox_tts.narration.job import NarrationJob
from vox_tts.narration.pauses import NOTHING, pause, seconds_between, shows_its_quiet
from vox_tts.narration.speaker import Speaker
from vox_tts.narration.timing import Timing
from vox_tts.narration.token_budget import TokenBudget
from vox_tts.request import DEFAULT_CFG, style_of
from vox_tts.text.segment import TextSegment

_MARGIN_SECONDS = 0.5  # a held segment is let go this long before the listener would run dry
_JOINED_SECONDS = 1  # the most that chunks are joined to, and that one is kept waiting for others
_AHEAD_SECONDS = 1  # of audio that a listener must have in hand for a chunk to be kept waiting


class Narrator(AudioStream):
    """A text's segments and the pauses between them, as one stream of audio.

    One task starts the segments' generations, and the reader takes their chunks. What is spoken depends on the text
    and the seed alone. Load changes only when each segment is made.
    """

    def __init__(self, engine: Engine, share: FairShare, job: NarrationJob, check: Check | None) -> None:
        """With a `check`, no segment is read before it has passed, even by a listener who is waiting."""
        options = job.options
        self._job = job
        self._rate = engine.info.sample_rate
        self._loop = asyncio.get_running_loop()
        self._changed = Condition()
        self._generations: deque[Generation] = deque()  # from the one being read onwards
        self._is_closed = False
        self._has_failed = False

        # Starting segments.
        self._share = share
        self._context = GenerationContext(engine, job.cache, check, self._changed)
        self._template = _template(job)
        self._budget = TokenBudget(options.max_new_tokens) if options.max_new_tokens else None
        self._starter: asyncio.Task[None] | None = None

        # Reading them.
        self._is_listening = job.realtime and not check
        self._played_rate = self._rate * float(options.speed)  # samples a second
        self._most_joined = 0.0  # samples; the first chunk leaves alone
        self._dry_at = -math.inf  # when the listener will have played all that was read, on the loop's clock
        self._previous: Generation | None = None
        self._pause: Iterator[Samples] | None = None  # what is unread of the one before the current generation
        self._position = 0  # chunks read of the current generation
        self._timing: Timing | None = None
        self._samples_read = 0  # since `time_words`

    async def begin(self, text: TextSegment, rest: AsyncIterator[TextSegment]) -> None:
        """Start on the text. Return once its first segment is admitted, or raise why it was not."""
        try:
            speaker = await self._job.cast.speaker(text.voice)
            first = await self._start(text, speaker, index=0)
            first.is_heard = self._is_listening
            await self._wait_for(lambda: first.is_admitted or first.task.done())
            if not first.is_admitted:
                first.task.result()
        except BaseException:
            self.close()
            raise
        self._starter = asyncio.create_task(self._start_rest(rest))
        self._starter.add_done_callback(acknowledge)
        self._starter.add_done_callback(lambda _: self._changed.notify())

    def time_words(self, timing: Timing) -> None:
        """Hand `timing` the segments that are read from now on, with times that count from now."""
        self._timing = timing
        self._samples_read = 0

    def close(self) -> None:
        """Cancel what is left, from any thread."""
        self._is_closed = True
        for generation in list(self._generations):
            generation.release()
        with suppress(RuntimeError):  # the loop is gone, and its tasks with it
            self._loop.call_soon_threadsafe(self._cancel)

    async def segments(self) -> AsyncIterator[tuple[TextSegment, AudioStream]]:
        """Yield each segment with its audio, instead of one stream. Each must be read out before the next."""
        while generation := await self._current_generation():
            if self._job.text.drop_if_retracted(generation.source):
                await self._skip(generation)
            else:
                yield generation.source, _OneSegment(self)

    async def __anext__(self) -> Samples:
        while True:
            chunk = await self.read()
            if chunk.size:
                return chunk

    async def read(self) -> Samples:
        """Return the next chunk, or an empty one at the end of each segment."""
        if self._has_failed:  # a quiet end would say that the speech is whole
            raise SynthesisError("This stream has already failed.")
        try:
            chunk = await self._next_chunk()
        except Exception as error:
            self._has_failed = not isinstance(error, StopAsyncIteration)
            self.close()
            raise
        self._samples_read += len(chunk)
        if self._is_listening and chunk.size:
            self._dry_at = max(self._dry_at, self._loop.time()) + len(chunk) / self._played_rate
        if self._job.client.joins_chunks:
            self._most_joined = _JOINED_SECONDS * self._played_rate
        return chunk

    # Reading

    async def _current_generation(self) -> Generation | None:
        """Return the one that is being read, or None after the last."""
        starter = self._starter
        assert starter, "begin comes first"
        await self._wait_for(lambda: self._generations or starter.done())
        if self._generations:
            return self._generations[0]
        starter.result()  # raises what stopped it early
        return None

    async def _next_chunk(self) -> Samples:
        if self._timing and not self._job.realtime:
            await self._timing.keep_up()
        generation = await self._current_generation()
        if generation is None:
            raise StopAsyncIteration
        await self._wait_until_readable(generation)
        generation.is_heard = True

        if self._pause is None:
            self._pause = self._pause_before(generation)
        silence = next(self._pause, None)
        if silence is not None:
            return silence

        if not self._has_unread(generation):
            self._move_on()
            return NOTHING
        chunks = generation.chunks[self._position : self._position + self._chunks_to_join(generation)]
        self._position += len(chunks)
        return np.concatenate(chunks) if len(chunks) > 1 else chunks[0]

    async def _wait_until_readable(self, generation: Generation) -> None:
        """Wait for more of a segment, or for its end. Raise its error, once all that may be heard of it is read."""
        if not generation.is_heard:
            await self._hold(generation)
        elif self._most_joined and self._position:
            await self._let_gather(generation)
        await self._wait_for(lambda: self._can_read(generation) or generation.task.done())
        if generation.failed and not (generation.is_heard and self._has_unread(generation)):
            generation.task.result()

    async def _hold(self, generation: Generation) -> None:
        """Keep a segment unheard, so that it can be made again, until it is complete or the listener needs it."""
        deadline = self._dry_at - _MARGIN_SECONDS if self._is_listening else None
        await self._wait_for(generation.task.done, deadline)

    async def _let_gather(self, generation: Generation) -> None:
        """Wait for as many chunks as can be joined, while the listener is well ahead."""
        enough = self._position + self._chunks_to_join(generation)
        now = self._loop.time()
        deadline = min(self._dry_at - _AHEAD_SECONDS, now + _JOINED_SECONDS)
        if deadline > now:
            await self._wait_for(lambda: len(generation.chunks) >= enough or generation.task.done(), deadline)

    def _has_unread(self, generation: Generation) -> bool:
        return len(generation.chunks) > self._position

    def _can_read(self, generation: Generation) -> bool:
        """Whether there is a chunk to give. The pause comes first, and its length depends on the segment's start."""
        if not self._has_unread(generation):
            return False
        if self._pause is not None:
            return True
        return shows_its_quiet(generation.chunks, self._seconds_before(generation) or 0, self._rate)

    def _chunks_to_join(self, generation: Generation) -> int:
        return max(1, int(self._most_joined // generation.longest_chunk))

    def _seconds_before(self, generation: Generation) -> float | None:
        if self._previous is None:
            return seconds_between(None, generation.source)
        if self._previous.source.cue != generation.source.cue:
            return None
        return seconds_between(self._previous.source.ending, generation.source)

    def _pause_before(self, generation: Generation) -> Iterator[Samples]:
        """Yield the silence before a segment, and then announce the segment."""
        seconds = self._seconds_before(generation)
        previous = self._previous
        self._previous = None
        if seconds is not None:
            before = previous.samples() if previous else NOTHING
            yield from pause(before, generation.chunks, seconds, self._rate)
        if self._job.on_segment:
            self._job.on_segment(generation.source, self._samples_read / self._played_rate)

    async def _skip(self, generation: Generation) -> None:
        """Leave a segment unheard. It is made to its end, since later ones may take their voice from it."""
        await self._changed.wait_for(lambda: self._is_closed or generation.task.done())
        if self._is_closed:
            self._cancel()
            return
        generation.task.result()
        self._generations.popleft()
        self._changed.notify()

    def _move_on(self) -> None:
        """Leave a segment that has been read out."""
        generation = self._generations.popleft()
        self._pause = None
        self._position = 0
        self._changed.notify()
        if not generation.chunks:
            return
        self._previous = generation
        if self._timing:
            recording = generation.checked or Recording(generation.samples(), self._rate)
            start = self._samples_read / self._rate - recording.seconds
            self._timing.add(generation.source, recording, start)

    # Starting

    async def _start_rest(self, texts: AsyncIterator[TextSegment]) -> None:
        index = 0
        async for text in texts:
            speaker = await self._job.cast.speaker(text.voice)
            await self._wait_for(partial(self._may_start, text, speaker))
            if self._budget and self._budget.left() <= 0:
                return
            if any(generation.failed for generation in self._generations):
                return
            index += 1
            await self._start(text, speaker, index)

    def _may_start(self, text: TextSegment, speaker: Speaker) -> bool:
        """Whether another segment may start. One is always in line; more take spare slots, if they need no other."""
        if len(self._generations) > self._share.max_ahead:
            return False
        if all(generation.task.done() for generation in self._generations):
            return True
        if self._budget and not self._budget.is_ample(text):
            return False
        return speaker.is_settled and self._share.allows_look_ahead

    async def _start(self, text: TextSegment, speaker: Speaker, index: int) -> Generation:
        reference = await speaker.next_reference(self._template.style)
        max_patches = None
        if self._budget:
            text = self._budget.fit(text)
            max_patches = self._budget.left()
        segment = replace(
            self._template, text=text.text, reference=reference, max_patches=max_patches, lora=speaker.lora
        )
        ticket = self._share.ask(self._job.client.id)
        generation = Generation(self._context, ticket, segment, text, index)
        self._generations.append(generation)
        speaker.began(generation)
        if self._budget:
            self._budget.charge(generation)
        return generation

    # Both

    async def _wait_for(self, predicate: Predicate, deadline: float | None = None) -> None:
        """Wait until it holds, or until the deadline on the loop's clock. A close ends the stream instead."""
        if not predicate():
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await self._changed.wait_for(lambda: self._is_closed or predicate())
        if self._is_closed:
            raise StopAsyncIteration

    def _cancel(self) -> None:
        if self._starter:
            self._starter.cancel()
        while self._generations:
            self._generations.pop().task.cancel()
        # These hold audio, and the pause holds this narrator too.
        self._previous = None
        self._pause = None
        self._budget = None
        self._changed.notify()


class _OneSegment(AudioStream):
    """The narrator's current segment, as a stream of its own."""

    def __init__(self, narrator: Narrator) -> None:
        self._narrator = narrator

    async def __anext__(self) -> Samples:
        chunk = await self._narrator.read()
        if not chunk.size:
            raise StopAsyncIteration
        return chunk

    def close(self) -> None:
        """Do nothing: the work is the narrator's, and ends when that is closed."""


def _template(job: NarrationJob) -> Segment:
    """Return what all of a job's segments share: everything but their text, speaker and limit."""
    options = job.options
    cfg = DEFAULT_CFG if options.cfg_value is None else float(options.cfg_value)
    return Segment("", style_of(options, job.text.style), seed=job.cast.own.seed, cfg=cfg)
