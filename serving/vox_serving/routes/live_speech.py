"""`WebSocket /v1/audio/speech/stream`: text as it is written, in vLLM-Omni's messages."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Literal

from fastapi import APIRouter, WebSocket

from vox_serving.protocol.body import validate
from vox_serving.protocol.delivery import Delivery, encode_file, encode_stream
from vox_serving.protocol.errors import Failure
from vox_serving.protocol.parsing import check_length, check_whole_length, parse_options
from vox_serving.protocol.record import Record
from vox_serving.protocol.schema import OptionsBody
from vox_serving.routes.sockets import MAX_UTTERANCES, Json, Session, unknown_type
from vox_serving.service import CurrentService, Service
from vox_tts import InvalidRequestError, SpeechRequest, SpeechStream
from vox_tts.request import SpeechOptions, check_text
from vox_tts.text.live import LiveText

router = APIRouter()

Granularity = Literal["none", "sentence", "clause"]


class SessionConfig(OptionsBody):
    type: Literal["session.config"]
    stream_audio: bool = False
    split_granularity: Granularity | None = None


@dataclass(eq=False)
class Utterance:
    """The text up to an `input.done`."""

    index: int
    options: SpeechOptions
    delivery: Delivery
    granularity: Granularity
    text: LiveText
    sentences: int = 0  # begun
    unfinished_bytes: int | None = None  # sent of a sentence that has had no `audio.done`
    seed: int | None = None
    warnings: tuple[str, ...] = ()
    speaking: asyncio.Task[None] | None = None
    is_wanted: bool = True
    status: Literal["completed", "cancelled", "failed"] = "completed"  # if nothing else happens to it

    def summary(self) -> Json:
        return {
            "type": "session.done",
            "utterance_index": self.index,
            "total_sentences": self.sentences,
            "status": self.status,
            "seed": self.seed,
            "warnings": self.warnings + self.delivery.warnings,
        }


@router.websocket("/v1/audio/speech/stream")
async def speak_live(socket: WebSocket, service: CurrentService) -> None:
    await LiveSession(socket, service).run()


class LiveSession(Session):
    """Utterances are spoken one after another, and later ones may be written meanwhile."""

    def __init__(self, socket: WebSocket, service: Service) -> None:
        super().__init__(socket, service)
        self._config: tuple[SpeechOptions, Delivery, Granularity] | None = None
        self._unfinished: deque[Utterance] = deque()
        self._open: Utterance | None = None  # until its `input.done`
        self._count = 0
        self._latest_turn: asyncio.Task[None] | None = None
        self._is_closing = False
        self._half_pair = ""

    async def handle(self, message: Json) -> None:
        match message.get("type"):
            case "input.cancel":
                self._cancel()
            case _ if self._is_closing:
                raise InvalidRequestError("Only input.cancel may follow session.close.", "type")
            case "session.config":
                await self._configure(message)
            case "input.text":
                await self._write(self._whole_characters(message.get("text")))
            case "input.done":
                self._open = self._open or await self._begin()
                self._end()
            case "session.close":
                self._end()
                self._is_closing = True
                self.tasks.create_task(self._close_after(self._latest_turn))
            case _:
                raise unknown_type(message, "session.config, input.text, input.done, input.cancel and session.close")

    async def report(self, failure: Failure, message: Json) -> None:
        await self.send(_error(failure))

    async def _configure(self, message: Json) -> None:
        if self._open:
            raise InvalidRequestError("session.config can't change an utterance that is open. Send input.done first.")
        settings, config = self.service.settings, validate(message, SessionConfig)
        changes = {
            "response_format": config.response_format or ("pcm" if config.stream_audio else "wav"),
            "stream_format": "audio" if config.stream_audio else None,
            "stream": config.stream_audio,
        }
        body = config.model_copy(update=changes)
        options, delivery = await asyncio.to_thread(parse_options, body, settings, self.service.engine.info)
        if config.stream or config.stream_format:
            warning = "stream and stream_format are ignored: use stream_audio"
            delivery = replace(delivery, warnings=(*delivery.warnings, warning))
        await self.pipeline.check(options, self.client)
        granularity = config.split_granularity or ("none" if settings.compat == "vllm-omni" else "sentence")
        self._config = options, delivery, granularity

    def _whole_characters(self, given: object) -> str:
        if not isinstance(given, str):
            raise InvalidRequestError("text must be a string.", "text")
        # JavaScript counts in UTF-16, so its messages may part an emoji's two halves.
        text, self._half_pair = self._half_pair + given, ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._half_pair = text[:-1], text[-1]
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
        check_text("text", text)
        return text

    async def _write(self, text: str) -> None:
        if not text:
            return
        utterance = self._open = self._open or await self._begin()
        if utterance.status == "failed":  # what follows a gap might mean its opposite
            return
        try:
            check_length("text", utterance.text.length + len(text), self.service.settings)
            utterance.text.write(text)
        except InvalidRequestError as error:
            await self._fail(utterance, self.refuse(error))

    async def _begin(self) -> Utterance:
        if not self._config:
            raise InvalidRequestError("Send session.config first.", "type")
        *_, granularity = self._config
        utterance = Utterance(self._count, *self._config, LiveText(by_clause=granularity == "clause"))
        self._count += 1
        if len(self._unfinished) < MAX_UTTERANCES:
            self._unfinished.append(utterance)
            self._latest_turn = self.tasks.create_task(self._take_turn(utterance, after=self._latest_turn))
        else:
            error = InvalidRequestError(f"{MAX_UTTERANCES} utterances are unfinished. Wait for a session.done.")
            await self._fail(utterance, self.refuse(error))
            await self.send(utterance.summary())
        return utterance

    async def _fail(self, utterance: Utterance, failure: Failure) -> None:
        utterance.status = "failed"
        utterance.text.end()
        await self.send(_error(failure) | {"utterance_index": utterance.index})

    def _end(self) -> None:
        self._half_pair = ""
        if self._open:
            self._open.text.end()
            if self._open in self._unfinished:
                self.tasks.create_task(self._work_until(self._latest_turn))
            self._open = None

    def _cancel(self) -> None:
        self._end()
        for utterance in self._unfinished:
            utterance.status = "failed" if utterance.status == "failed" else "cancelled"
            utterance.is_wanted = False
            if utterance.speaking:
                utterance.speaking.cancel()

    async def _work_until(self, turn: asyncio.Task[None] | None) -> None:
        """Once the client has said all, the wait is the server's, and no idleness."""
        with self.working():
            if turn:
                await turn

    async def _close_after(self, turn: asyncio.Task[None] | None) -> None:
        await self._work_until(turn)
        await self.close()

    async def _take_turn(self, utterance: Utterance, after: asyncio.Task[None] | None) -> None:
        if after:
            await after
        if utterance.is_wanted:
            utterance.speaking = self.tasks.create_task(self._speak(utterance))
            await asyncio.wait([utterance.speaking])
        await self._finish_sentence(utterance, error=True)  # if one was cut off
        await utterance.text.whole()  # what max_new_tokens has left, up to input.done
        self._unfinished.popleft()
        await self.send(utterance.summary())

    async def _speak(self, utterance: Utterance) -> None:
        with self.utterance("live") as record:
            try:
                async with aclosing(self._sentences(utterance)) as sentences:
                    async for text, speech in sentences:
                        with self.working():
                            await self._send_sentence(utterance, text, speech, record)
            except Exception as error:
                await self._fail(utterance, record.fail(error))
            finally:
                record.characters = utterance.text.length

    async def _sentences(self, utterance: Utterance) -> AsyncGenerator[tuple[str, SpeechStream]]:
        text, options, realtime = utterance.text, utterance.options, utterance.delivery.mode != "whole"
        if utterance.granularity != "none":
            async with aclosing(self.pipeline.sentences(text, options, self.client, realtime=realtime)) as sentences:
                async for sentence in sentences:
                    yield sentence
            utterance.warnings = await self.pipeline.warnings(text, options, self.client)
        elif whole := (await text.whole()).strip():
            if not realtime:
                check_whole_length("text", [(whole, options.speed)], self.service.settings)
            request = SpeechRequest(whole, **vars(options))
            async with await self.pipeline.stream(request, self.client, realtime=realtime) as speech:
                yield whole, speech

    async def _send_sentence(self, utterance: Utterance, text: str, speech: SpeechStream, record: Record) -> None:
        format = utterance.delivery.format
        if not utterance.sentences:
            record.arrival = time.perf_counter()  # the wait for the text is not the server's
        place = {"utterance_index": utterance.index, "sentence_index": utterance.sentences}
        audio = {"sentence_text": text, "format": format.name, "sample_rate": speech.sample_rate}
        await self.send({"type": "audio.start", **place, **audio})
        utterance.sentences += 1
        utterance.unfinished_bytes, utterance.seed, utterance.warnings = 0, speech.seed, speech.warnings
        if utterance.delivery.mode == "whole":
            file, _ = await encode_file(speech, format, record)
            await self.send(file)
            utterance.unfinished_bytes = len(file)
        else:
            async for data in encode_stream(speech, format, record):
                await self.send(data)
                utterance.unfinished_bytes += len(data)
        await self._finish_sentence(utterance, error=False)

    async def _finish_sentence(self, utterance: Utterance, error: bool) -> None:
        if utterance.unfinished_bytes is not None:
            place = {"utterance_index": utterance.index, "sentence_index": utterance.sentences - 1}
            await self.send({"type": "audio.done", **place, "total_bytes": utterance.unfinished_bytes, "error": error})
            utterance.unfinished_bytes = None


def _error(failure: Failure) -> Json:
    return {"type": "error", "message": failure.message, "param": failure.param, "code": failure.code}
