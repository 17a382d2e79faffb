"""One utterance on the live socket, and the messages in which its sentences are sent."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal

from vox_serving.protocol.delivery import Delivery, all_words, encode_file, encode_stream, what_spoke
from vox_serving.protocol.record import Record
from vox_serving.protocol.spool import Spool
from vox_serving.routes.sockets import Json
from vox_tts import SpeechStream
from vox_tts.narration.client import Client
from vox_tts.request import SpeechOptions
from vox_tts.speech import timing_of
from vox_tts.text.live import LiveText

Granularity = Literal["none", "sentence", "clause"]


@dataclass(frozen=True)
class Config:
    """What a `session.config` message set."""

    options: SpeechOptions
    delivery: Delivery
    granularity: Granularity
    in_chunks: bool  # audio and words go in vLLM-Omni's `audio.chunk`
    names_model: bool  # `audio.start` says what speaks, which vLLM-Omni's does not


@dataclass(eq=False)
class Utterance:
    """The text up to an `input.done`, and the sending of its speech."""

    index: int
    config: Config
    text: LiveText
    client: Client
    send: Callable[[Json | bytes], Awaitable[None]]
    spool: Spool
    context_id: str | None = None
    sentences: int = 0  # begun
    seed: int | None = None
    warnings: dict[str, None] = field(default_factory=dict)  # in order, each once
    speaking: asyncio.Task[None] | None = None
    is_cancelled: bool = False  # apart from `status`: one that has failed still speaks the text that it took
    status: Literal["completed", "cancelled", "failed"] = "completed"  # if nothing else happens to it
    _unfinished_bytes: int | None = None  # sent of a sentence that has had no `audio.done`
    _word_senders: list[asyncio.Task[None]] = field(default_factory=list)  # one for each sentence

    @property
    def place(self) -> Json:
        """The fields that tell the client which utterance a message is about."""
        place: Json = {"utterance_index": self.index}
        if self.context_id is not None:
            place["context_id"] = self.context_id
        return place

    def is_in(self, context_id: str | None) -> bool:
        """Whether a message for that context concerns it. No context, on either side, matches any."""
        return context_id is None or self.context_id in (None, context_id)

    def summary(self) -> Json:
        """Return its last message."""
        self.warn(tuple(self.text.marks.warnings))  # without granularity, no sentence has those about reasoning
        return {
            "type": "session.done",
            **self.place,
            "total_sentences": self.sentences,
            "status": self.status,
            "seed": self.seed,
            "warnings": (*self.warnings, *self.config.delivery.warnings),
        }

    def warn(self, warnings: tuple[str, ...]) -> None:
        self.warnings |= dict.fromkeys(warnings)

    async def send_sentence(self, text: str, speech: SpeechStream, record: Record, tasks: asyncio.TaskGroup) -> None:
        """Send a sentence's audio. Its words follow from among `tasks`, so that the next sentence need not wait."""
        if not self.sentences:
            record.arrival = time.perf_counter()  # the wait for the text is not the server's
        place = self.place | {"sentence_index": self.sentences}
        audio = {"sentence_text": text, "format": self.config.delivery.format.name, "sample_rate": speech.sample_rate}
        if self.config.names_model:
            audio["model"] = what_spoke(speech)
        if self.config.in_chunks:
            audio["word_timestamps"] = True
        await self.send({"type": "audio.start", **place, **audio})
        self.sentences += 1
        self.seed = speech.seed
        self.warn(speech.warnings)
        await self._send_audio(speech, record, place)
        await self.finish_sentence(error=False)
        if timing_of(speech) and not self.config.in_chunks:
            sending = self._send_words(speech, place, after=self._word_senders[-1:])
            self._word_senders.append(tasks.create_task(sending))

    async def finish_sentence(self, error: bool) -> None:
        """Send `audio.done` for the sentence that is under way, if there is one."""
        if self._unfinished_bytes is None:
            return
        place = self.place | {"sentence_index": self.sentences - 1}
        await self.send({"type": "audio.done", **place, "total_bytes": self._unfinished_bytes, "error": error})
        self._unfinished_bytes = None
        self.spool.release_message(self.client.id)  # only now: a send waits until the one before it has left

    async def finish_words(self) -> None:
        """Wait until every sentence's words are sent."""
        if self._word_senders:
            await asyncio.wait(self._word_senders)

    def cancel(self) -> None:
        if self.status != "failed":
            self.status = "cancelled"
        self.is_cancelled = True
        if self.speaking:
            self.speaking.cancel()
        for task in self._word_senders:
            task.cancel()

    async def _send_audio(self, speech: SpeechStream, record: Record, place: Json) -> None:
        """Send a sentence's audio, in binary frames or in `audio.chunk` messages."""
        delivery = self.config.delivery
        began = record.audio_seconds
        chunks = 0
        sent_ms = 0
        self._unfinished_bytes = 0

        async def send(data: bytes, start_ms: int, words: object = None) -> None:
            nonlocal chunks, sent_ms
            sent_ms = round(1000 * (record.audio_seconds - began))
            if self.config.in_chunks:
                times = {"chunk_id": chunks, "chunk_start_ms": start_ms, "chunk_end_ms": sent_ms}
                content = {"sample_rate": speech.sample_rate, "audio_b64": data, "timestamps": words}
                await self.send({"type": "audio.chunk", **place, **times, **content})
            else:
                await self.send(data)
            self._unfinished_bytes = (self._unfinished_bytes or 0) + len(data)
            chunks += 1

        if delivery.mode == "whole":
            await send(await self._whole_file(speech, record), start_ms=0)
        else:
            async for data in encode_stream(speech, delivery.format, record):
                await send(data, start_ms=sent_ms)

        if self.config.in_chunks:  # a last chunk, without audio, has the words
            words = await all_words(speech)
            timing = timing_of(speech)
            if timing and timing.warnings:  # not all of them could be timed
                words = None
            self.warn(speech.warnings)
            await send(b"", start_ms=0, words=words)

    async def _whole_file(self, speech: SpeechStream, record: Record) -> bytes:
        """Return the sentence's file, once there is memory for its message."""
        with self.spool.file() as file:
            await encode_file(speech, self.config.delivery.format, record, self.spool, file)
            size = file.size
            if self.config.in_chunks:
                size += size // 3  # base64
            await self.spool.reserve_message(self.client.id, size)
            return await file.read()

    async def _send_words(self, speech: SpeechStream, place: Json, after: list[asyncio.Task[None]]) -> None:
        async with speech:
            words = await all_words(speech)
        if after:
            await asyncio.wait(after)
        self.warn(speech.warnings)
        await self.send({"type": "audio.words", **place, "words": words})
