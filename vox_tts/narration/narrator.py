"""One request's segments: started ahead of the reader as slots allow, and read in order."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from vox_tts.audio.decoding import Recording
from vox_tts.engine import AudioStream, Engine, Samples, Segment
from vox_tts.errors import SynthesisError
from vox_tts.narration.budget import Budget
from vox_tts.narration.cast import Cast
from vox_tts.narration.client import Client
from vox_tts.narration.generation import Check, Generation, acknowledge
from vox_tts.narration.pauses import NOTHING, pause, seconds_between, shows_its_quiet
from vox_tts.narration.speaker import Speaker
from vox_tts.narration.timing import Timing
from vox_tts.narration.turns import Turns
from vox_tts.narration.watch import Watch
from vox_tts.text.segmenting import TextSegment

_MARGIN_SECONDS = 0.5  # a held segment is let go this long before the listener would run dry
_JOINED_SECONDS = 1  # the most that chunks are joined to, and that one is kept waiting for others
_AHEAD_SECONDS = 1  # of audio that a listener must have in hand for a chunk to be kept waiting

OnSegment = Callable[[TextSegment, float], None]  # with the seconds of audio before it


class Narrator(AudioStream):
    """What is spoken depends on the text and the seed alone. Load changes only when each segment is made."""

    def __init__(
        self,
        engine: Engine,
        turns: Turns,
        client: Client,
        cast: Cast,
        template: Segment,
        check: Check | None,
        is_listening: bool,
        speed: float,
    ) -> None:
        """`template` lacks a segment's text and reference. `speed` is that at which the result is played.

        A client that `is_listening` needs each chunk by a certain time, but nothing is read before its `check`.
        """
        self._engine, self._turns, self._client = engine, turns, client
        self._rate = engine.info.sample_rate
        self._loop = asyncio.get_running_loop()
        self._watch = Watch()
        self._generations: deque[Generation] = deque()  # from the one being read onwards
        self._closed = self._failed = False

        self.on_segment: OnSegment | None = None
        self._template = template
        self._check = check
        self._budget = Budget(template.max_patches) if template.max_patches else None
        self._cast = cast
        self._starter: asyncio.Task[None] | None = None

        self._is_awaited, self._is_listening = is_listening, is_listening and not check
        self._played_rate = self._rate * speed  # samples a second
        self._most_joined = 0.0  # samples; the first chunk leaves alone
        self._dry_at = -math.inf  # when the listener will have played all that was read, on the loop's clock
        self._previous: Generation | None = None
        self._pause: Iterator[Samples] | None = None  # what is unread of the one before the current generation
        self._position = 0  # chunks read of the current generation
        self._timing: Timing | None = None
        self._samples_read = 0  # since `time_words`

    def time_words(self, timing: Timing) -> None:
        """Of the segments that are read from now on, and counting from now."""
        self._timing, self._samples_read = timing, 0

    async def begin(self, text: TextSegment, rest: AsyncIterator[TextSegment]) -> None:
        """Returns once the first segment is admitted, or raises why it was not."""
        try:
            first = await self._start(text, await self._cast.speaker(text.voice), 0)
            first.heard = self._is_listening
            await self._until(lambda: first.admitted or first.task.done())
            if not first.admitted:
                first.task.result()
        except BaseException:
            self.close()
            raise
        self._starter = asyncio.create_task(self._start_rest(rest))
        self._starter.add_done_callback(acknowledge)
        self._starter.add_done_callback(lambda _: self._watch.notify())

    def close(self) -> None:
        """From any thread."""
        self._closed = True
        for generation in list(self._generations):
            generation.release()
        with suppress(RuntimeError):  # the loop is gone, and its tasks with it
            self._loop.call_soon_threadsafe(self._cancel)

    async def segments(self) -> AsyncIterator[tuple[str, AudioStream]]:
        """Instead of one stream: each segment's text and audio, which must be read out before the next is asked for."""
        while generation := await self._next_generation():
            yield generation.text, _OneSegment(self)

    async def __anext__(self) -> Samples:
        while not (chunk := await self.read()).size:
            pass
        return chunk

    async def read(self) -> Samples:
        """The next chunk; an empty one at the end of each segment."""
        if self._failed:  # a quiet end would say that the speech is whole
            raise SynthesisError("This stream has already failed.")
        try:
            chunk = await self._read()
        except Exception as error:
            self._failed = not isinstance(error, StopAsyncIteration)
            self.close()
            raise
        self._samples_read += len(chunk)
        if self._is_listening and chunk.size:
            self._dry_at = max(self._dry_at, self._loop.time()) + len(chunk) / self._played_rate
        if self._client.joins_chunks:
            self._most_joined = _JOINED_SECONDS * self._played_rate
        return chunk

    async def _next_generation(self) -> Generation | None:
        starter = self._starter
        assert starter, "begin comes first"
        await self._until(lambda: self._generations or starter.done())
        return self._generations[0] if self._generations else starter.result()

    async def _read(self) -> Samples:
        if self._timing and not self._is_awaited:
            await self._timing.keep_up()
        if not (generation := await self._next_generation()):
            raise StopAsyncIteration
        if not generation.heard:
            await self._hold(generation)
        elif self._most_joined and self._position:
            await self._let_gather(generation)
        await self._until(lambda: self._can_read(generation) or generation.task.done())
        if generation.failed and not (generation.heard and generation.chunks[self._position :]):
            generation.task.result()
        generation.heard = True
        self._pause = self._pause or self._pause_before(generation)
        if (silence := next(self._pause, None)) is not None:
            return silence
        if self._position == len(generation.chunks):
            self._move_on()
            return NOTHING
        chunks = generation.chunks[self._position : self._position + self._chunks_to_join(generation)]
        self._position += len(chunks)
        return np.concatenate(chunks) if len(chunks) > 1 else chunks[0]

    def _can_read(self, generation: Generation) -> bool:
        """The pause before a segment comes first, and is shorter by the quiet that the segment starts with."""
        if not generation.chunks[self._position :]:
            return False
        return bool(self._pause) or shows_its_quiet(
            generation.chunks, self._seconds_before(generation) or 0, self._rate
        )

    def _seconds_before(self, generation: Generation) -> float | None:
        return seconds_between(self._previous.ending if self._previous else None, generation.source)

    def _pause_before(self, generation: Generation) -> Iterator[Samples]:
        seconds = self._seconds_before(generation)
        previous, self._previous = self._previous, None
        if seconds is not None:
            yield from pause(previous.samples() if previous else NOTHING, generation.chunks, seconds, self._rate)
        if self.on_segment:
            self.on_segment(generation.source, self._samples_read / self._played_rate)

    def _move_on(self) -> None:
        generation, self._pause, self._position = self._generations.popleft(), None, 0
        self._watch.notify()
        if generation.chunks:
            self._previous = generation
            if self._timing:
                recording = generation.checked or Recording(generation.samples(), self._rate)
                self._timing.add(generation.source, recording, self._samples_read / self._rate - recording.seconds)

    def _chunks_to_join(self, generation: Generation) -> int:
        return max(1, int(self._most_joined // generation.longest_chunk))

    async def _hold(self, generation: Generation) -> None:
        """Keep it unheard, so that it can be made again, until it is complete or the listener needs it."""
        await self._until(generation.task.done, self._dry_at - _MARGIN_SECONDS if self._is_listening else None)

    async def _let_gather(self, generation: Generation) -> None:
        """Wait for as many chunks as can be joined, while the listener is well ahead."""
        enough, now = self._position + self._chunks_to_join(generation), self._loop.time()
        if (deadline := min(self._dry_at - _AHEAD_SECONDS, now + _JOINED_SECONDS)) > now:
            await self._until(lambda: len(generation.chunks) >= enough or generation.task.done(), deadline)

    async def _start_rest(self, segments: AsyncIterator[TextSegment]) -> None:
        index = 0
        async for segment in segments:
            speaker = await self._cast.speaker(segment.voice)
            await self._until(partial(self._may_start, segment, speaker))
            is_spent = self._budget and self._budget.left() <= 0
            if is_spent or any(generation.failed for generation in self._generations):
                return
            index += 1
            await self._start(segment, speaker, index)

    def _may_start(self, text: TextSegment, speaker: Speaker) -> bool:
        """A request always has one segment in line. More take spare slots, unless they depend on the last."""
        if len(self._generations) > self._turns.most_ahead:
            return False
        is_independent = speaker.is_settled and (self._budget is None or self._budget.is_ample(text))
        return all(generation.task.done() for generation in self._generations) or (
            is_independent and self._turns.allows_look_ahead
        )

    async def _start(self, text: TextSegment, speaker: Speaker, index: int) -> Generation:
        reference = await speaker.next_reference(self._template.style)
        text = self._budget.fit(text) if self._budget else text
        patches = self._budget.left() if self._budget else None
        segment = replace(self._template, text=text.text, reference=reference, max_patches=patches)
        turn = self._turns.ask(self._client.id)
        generation = Generation(self._engine, turn, segment, text, index, self._check, self._watch)
        self._generations.append(generation)
        speaker.began(generation)
        if self._budget:
            self._budget.charge(generation)
        return generation

    async def _until(self, condition: Callable[[], object], deadline: float | None = None) -> None:
        """Or until the deadline, on the loop's clock."""
        if not condition():
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await self._watch.until(lambda: self._closed or condition())
        if self._closed:
            raise StopAsyncIteration

    def _cancel(self) -> None:
        if self._starter:
            self._starter.cancel()
        while self._generations:
            self._generations.pop().task.cancel()
        self._previous = self._pause = self._budget = None
        self._watch.notify()


class _OneSegment(AudioStream):
    def __init__(self, narrator: Narrator) -> None:
        self._narrator = narrator

    async def __anext__(self) -> Samples:
        if not (chunk := await self._narrator.read()).size:
            raise StopAsyncIteration
        return chunk

    def close(self) -> None:
        """The work is the narrator's, and ends when that is closed."""
