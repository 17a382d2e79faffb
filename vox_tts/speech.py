"""The results that a caller gets: a whole `Speech`, or a stream of it. Also the event loop behind blocking calls."""

import asyncio
import os
import threading
from collections.abc import Coroutine, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar, cast, get_args

import numpy as np

from vox_tts.audio.encoding import FORMATS, Format, encode
from vox_tts.audio.shaping import Shaper
from vox_tts.engine import AudioStream, Samples
from vox_tts.errors import InvalidRequestError
from vox_tts.narration.timing import Timing
from vox_tts.subtitles import SubtitleFormat, compose
from vox_tts.text.words import Word
from vox_tts.utils.offloading import FIRST_AUDIO, LATER_AUDIO, offload

Result = TypeVar("Result")

_LOOP_LOCK = threading.Lock()


@dataclass(frozen=True, eq=False)
class Speech:
    """Finished speech.

    Attributes:
        samples: Mono float32, nominally within [-1, 1].
        sample_rate: In Hz.
        seed: Repeats this speech when sent with the same request. None where the engine has no seed.
        warnings: The parts of the request that could not be honoured.
        words: With `word_timestamps`, each word of the input and when it is said.
    """

    samples: Samples
    sample_rate: int
    seed: int | None
    warnings: tuple[str, ...]
    words: tuple[Word, ...] = ()
    _text: str | None = field(default=None, repr=False)  # with `word_timestamps`, the clean text that has the words

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file in the format that its name ends with.

        Audio may be mp3, opus, aac, flac, wav, pcm, mulaw or alaw. Subtitles, srt or vtt, need `word_timestamps`.

        Raises:
            InvalidRequestError: There is no such format, or the words were not timed. Nothing is written.
        """
        path = Path(path)
        extension = path.suffix.lower().removeprefix(".")
        if extension in FORMATS:
            content = self._audio_file(FORMATS[extension])
        elif extension in get_args(SubtitleFormat):
            content = self._subtitle_file(cast(SubtitleFormat, extension))
        else:
            known = [*FORMATS, *get_args(SubtitleFormat)]
            raise InvalidRequestError(f"The name must end in .{', .'.join(known)}: {path}")
        path.write_bytes(content)

    def _audio_file(self, format: Format) -> bytes:
        rate = format.rate_for(self.sample_rate)
        samples = Shaper(self.sample_rate, rate, speed=1).push(self.samples, last=True)
        return encode(samples, format, rate)

    def _subtitle_file(self, format: SubtitleFormat) -> bytes:
        param = "word_timestamps"
        if self._text is None:
            raise InvalidRequestError(f"Subtitles need each word's time. Speak with {param}=True.", param)
        for warning in self.warnings:
            if warning.startswith(param):  # Whisper is missing, or failed part of the way
                raise InvalidRequestError(f"Subtitles need each word's time, but {warning}", param)
        return compose(self.words, self._text, format).encode()


class SpeechStream:
    """Speech as it is made: an async iterator of mono float32 chunks, with the other attributes of `Speech`.

    It ends only when the speech is whole, and raises a `VoxError` otherwise. Use it in an `async with`
    block, or call `close`, to cancel whatever is left. `words` grows as segments are timed, and is whole at the end.
    """

    def __init__(
        self,
        audio: AudioStream,
        shaper: Shaper,
        sample_rate: int,
        seed: int | None,
        warnings: tuple[str, ...],
        timing: Timing | None = None,
        models: tuple[str, ...] = (),
    ) -> None:
        self.sample_rate = sample_rate
        self.seed = seed
        self._timing = timing
        self._models = models
        self._warnings = warnings
        self._audio = audio
        self._shaper = shaper
        self._threads = FIRST_AUDIO  # for shaping; later chunks are less urgent, and use another pool
        self._ended = False

    @property
    def warnings(self) -> tuple[str, ...]:
        if not self._timing:
            return self._warnings
        return self._warnings + self._timing.warnings

    @property
    def words(self) -> tuple[Word, ...]:
        if not self._timing:
            return ()
        return tuple(self._timing.words)

    def close(self) -> None:
        """Cancel whatever is left. Any thread may call it, at any time."""
        self._end()
        if self._timing:
            self._timing.cancel()

    def __del__(self) -> None:
        self.close()  # else the work would wait for its reader for ever

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Samples:
        chunk = await self._read()
        if chunk is not None:
            return chunk
        if self._timing:
            await self._timing.finish()
        raise StopAsyncIteration

    async def _read(self) -> Samples | None:
        """Return the next chunk, at its final speed and rate, or None at the end of the audio."""
        while not self._ended:
            await asyncio.sleep(0)  # a backlog must not hold the loop; first, so that a cancelled read loses nothing
            chunk = await anext(self._audio, None)
            if chunk is None:
                self._end()
                chunk = await offload(self._shaper.flush, unless=self._shaper.is_brief(0), to=self._threads)
            else:
                is_brief = self._shaper.is_brief(len(chunk))
                chunk = await offload(self._shaper.push, chunk, unless=is_brief, to=self._threads)
            if len(chunk):
                self._threads = LATER_AUDIO
                return chunk
        if self._timing:
            self._timing.end()
        return None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def _end(self) -> None:
        self._ended = True
        self._audio.close()


class BlockingSpeechStream:
    """A `SpeechStream` for code without an event loop. Leaving the `for` loop cancels whatever is left."""

    def __init__(self, stream: SpeechStream) -> None:
        self.sample_rate = stream.sample_rate
        self.seed = stream.seed
        self._stream = stream

    @property
    def warnings(self) -> tuple[str, ...]:
        return self._stream.warnings

    @property
    def words(self) -> tuple[Word, ...]:
        return self._stream.words

    def close(self) -> None:
        self._stream.close()

    def __iter__(self) -> Iterator[Samples]:
        async def read() -> Samples | None:
            return await anext(self._stream, None)

        with self:
            while (chunk := run_blocking(read())) is not None:
                yield chunk

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


async def next_chunk(stream: SpeechStream) -> Samples | None:
    """Return the next chunk, or None at the audio's end, without waiting for the last words as `anext` does."""
    return await stream._read()


def timing_of(stream: SpeechStream) -> Timing | None:
    """Return what times the stream's words, for a reader that takes audio and words apart."""
    return stream._timing


def models_of(stream: SpeechStream) -> tuple[str, ...]:
    """Return the names of the LoRAs and the model that speak a whole text, or one sentence of live text."""
    return stream._models


async def read_all(stream: SpeechStream) -> Speech:
    """Read a stream to its end, and close it."""
    async with stream:
        chunks = [chunk async for chunk in stream]
    samples = await asyncio.to_thread(np.concatenate, chunks)
    return Speech(samples, stream.sample_rate, stream.seed, stream.warnings, stream.words)


def run_blocking(work: Coroutine[Any, Any, Result]) -> Result:
    """Run `work` on the library's own event loop, and wait. Unlike `asyncio.run`, this works in a notebook."""
    future = run_in_background(work)
    try:
        return future.result()
    finally:
        future.cancel()  # after Ctrl-C


def run_in_background(work: Coroutine[Any, Any, Result]) -> Future[Result]:
    """Start `work` on the library's own event loop."""
    with _LOOP_LOCK:  # `cache` alone would let two threads start one each, and a stream belongs to one loop
        return asyncio.run_coroutine_threadsafe(work, _background_loop())


@cache
def _background_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=_run_forever, args=[loop], name="vox-tts-loop", daemon=True).start()
    return loop


def _run_forever(loop: asyncio.AbstractEventLoop) -> None:
    """Outlast a caller's iterator that exits. asyncio stops the loop for that, and every later call would hang."""
    while True:
        with suppress(SystemExit, KeyboardInterrupt):  # its task has it too, and hands it to the caller
            loop.run_forever()
