"""One stream of speech for an `input` that is still being written.

`Pipeline.sentences` speaks live text a sentence at a time, for the WebSocket and for Python alike. Here those
sentences are joined, with their words and warnings.
"""

import asyncio
import secrets
from contextlib import aclosing, suppress
from dataclasses import fields, replace

from vox_tts.audio.shaping import Shaper
from vox_tts.engine import AudioStream, Samples
from vox_tts.live_input import LiveInput
from vox_tts.narration.client import Client
from vox_tts.narration.generation import acknowledge
from vox_tts.narration.pauses import Silence
from vox_tts.pipeline import Pipeline
from vox_tts.request import Pieces, SpeechOptions, SpeechRequest
from vox_tts.speech import Speech, SpeechStream, next_chunk, read_all, timing_of
from vox_tts.text.words import Word

_UNTIMED_SENTENCES = 4  # how far a reader that can wait may get ahead of Whisper


async def stream_live(pipeline: Pipeline, request: SpeechRequest[Pieces], *, realtime: bool) -> SpeechStream:
    """Check the request's options, and start speaking. It waits for no text, which the caller may be yet to write."""
    return _LiveStream(await _start(pipeline, request, realtime))


async def speak_live(pipeline: Pipeline, request: SpeechRequest[Pieces]) -> Speech:
    """Return the whole speech, once the input has ended."""
    audio = await _start(pipeline, request, realtime=False)
    speech = await read_all(_LiveStream(audio))
    if not request.word_timestamps:
        return speech
    return replace(speech, _text="\n".join(audio.text.sentences))


async def _start(pipeline: Pipeline, request: SpeechRequest[Pieces], realtime: bool) -> "_LiveAudio":
    # Without the input, so that nothing here keeps the caller's iterator alive once it is no longer read.
    options = SpeechOptions(**{field.name: getattr(request, field.name) for field in fields(SpeechOptions)})
    if options.seed is None and pipeline.engine.info.follows_seed:
        options = replace(options, seed=secrets.randbits(32))  # now, since a stream tells it from the start
    audio = _LiveAudio(pipeline, options, realtime)
    await audio.start(request.input)
    return audio


class _JoinedWords:
    """The words of a stream's sentences, in order and timed from the stream's start. Audio does not wait for them."""

    def __init__(self, realtime: bool) -> None:
        self.words: list[Word] = []
        self.warnings: tuple[str, ...] = ()
        backlog = 0 if realtime else _UNTIMED_SENTENCES  # 0 is no limit
        self._untimed: asyncio.Queue[tuple[SpeechStream, int]] = asyncio.Queue(backlog)

    async def add(self, sentence: SpeechStream, start_ms: int) -> None:
        """Take over a sentence whose audio has been read out."""
        if timing_of(sentence):
            await self._untimed.put((sentence, start_ms))

    async def finish(self) -> None:
        """Wait for the words of all that were added."""
        await self._untimed.join()

    async def gather(self) -> None:
        """Collect each sentence's words, until cancelled."""
        try:
            while True:
                sentence, start_ms = await self._untimed.get()
                async with sentence:
                    if not self.warnings:  # as for a whole text, the words stop at Whisper's first failure
                        await self._collect(sentence, start_ms)
                self._untimed.task_done()
        finally:
            while not self._untimed.empty():
                sentence, _ = self._untimed.get_nowait()
                sentence.close()

    async def _collect(self, sentence: SpeechStream, start_ms: int) -> None:
        await anext(sentence, None)  # its audio has ended, so this only waits for its words
        for word in sentence.words:
            self.words.append(Word(word.word, start_ms + word.start_ms, start_ms + word.end_ms))
        for warning in sentence.warnings:
            _, _, cause = warning.partition(": ")  # its count is only of this sentence's words
            self.warnings = (f"word_timestamps stop after {len(self.words)} words: {cause}",)


class _LiveAudio(AudioStream):
    """The sentences' audio, at its final speed and rate. A task makes it, so that a cancelled read loses nothing."""

    _task: asyncio.Task[None]

    def __init__(self, pipeline: Pipeline, options: SpeechOptions, realtime: bool) -> None:
        info = pipeline.engine.info
        self.sample_rate = int(options.sample_rate or info.sample_rate)
        self.seed = int(options.seed) if options.seed is not None and info.follows_seed else None
        self.text = LiveInput(pipeline.voices.knows)
        self.timed = _JoinedWords(realtime)
        self.warnings: tuple[str, ...] = ()  # about the options at first, and about the text too once it has ended
        self._pipeline = pipeline
        self._options = options
        self._realtime = realtime
        self._client = Client.in_conversation(joins_chunks=False)  # so that every stage finds the same speaker
        self._chunks: asyncio.Queue[Samples | None] = asyncio.Queue()  # None once the task is done
        self._samples_sent = 0
        self._is_closed = False

    async def start(self, pieces: Pieces) -> None:
        """Raise what is wrong with the options, or else start reading and speaking."""
        await self._pipeline.check(self._options, self._client)
        await self._update_warnings()
        self._task = asyncio.create_task(self._run(pieces))
        self._task.add_done_callback(acknowledge)
        self._task.add_done_callback(lambda _: self._chunks.put_nowait(None))

    async def __anext__(self) -> Samples:
        chunk = await self._chunks.get()
        self._chunks.task_done()
        if chunk is not None:
            return chunk
        self._chunks.put_nowait(None)  # for any later read
        if not self._is_closed:
            self._task.result()
        raise StopAsyncIteration

    def close(self) -> None:
        """Cancel the reading and the speaking, from any thread."""
        self._is_closed = True
        with suppress(RuntimeError):  # the loop is gone, and its tasks with it
            self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    async def _run(self, pieces: Pieces) -> None:
        writing = asyncio.create_task(self.text.write_from(pieces))
        writing.add_done_callback(acknowledge)
        timing = asyncio.create_task(self.timed.gather())
        try:
            await self._speak_sentences(writing)
            await self.timed.finish()
            await self._update_warnings()
            if writing.done():  # it is not, where `max_new_tokens` ended the speech
                writing.result()
            if not self._samples_sent:
                await self._send(await anext(Silence(self.sample_rate)))
        finally:
            writing.cancel()
            timing.cancel()

    async def _speak_sentences(self, writing: asyncio.Task[None]) -> None:
        sentences = self._pipeline.sentences(self.text, self._options, self._client, realtime=self._realtime)
        async with aclosing(sentences):
            async for _, sentence in sentences:
                if writing.done() and not self._realtime:
                    writing.result()  # nobody is listening, so an error in the input need not wait for the speech
                start_ms = 1000 * self._samples_sent // self.sample_rate
                while (chunk := await next_chunk(sentence)) is not None:
                    await self._send(chunk)
                await self.timed.add(sentence, start_ms)

    async def _send(self, chunk: Samples) -> None:
        """Hand a chunk to the reader, and wait until it is taken."""
        self._samples_sent += len(chunk)
        self._chunks.put_nowait(chunk)
        await self._chunks.join()

    async def _update_warnings(self) -> None:
        self.warnings = await self._pipeline.warnings(self.text, self._options, self._client)


class _LiveStream(SpeechStream):
    """A `SpeechStream` over `_LiveAudio`, which does its own shaping and timing."""

    def __init__(self, audio: _LiveAudio) -> None:
        unchanged = Shaper(audio.sample_rate, audio.sample_rate, speed=1)
        super().__init__(audio, unchanged, audio.sample_rate, audio.seed, warnings=())
        self._live = audio

    @property
    def warnings(self) -> tuple[str, ...]:
        return self._live.warnings + self._live.timed.warnings

    @property
    def words(self) -> tuple[Word, ...]:
        return tuple(self._live.timed.words)
