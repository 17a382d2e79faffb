"""`WebSocket /v1/audio/speech/stream`: text as it is written, in vLLM-Omni's messages."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Literal

from fastapi import APIRouter, WebSocket

from vox_serving.protocol.body import validate
from vox_serving.protocol.errors import Failure
from vox_serving.protocol.parsing import check_length, check_whole_length, parse_options
from vox_serving.protocol.schema import OptionsBody
from vox_serving.routes.live_utterance import Config, Granularity, Utterance
from vox_serving.routes.sockets import MAX_UTTERANCES, Json, Session, unknown_type
from vox_serving.service import CurrentService, Service
from vox_tts import InvalidRequestError, SpeechRequest, SpeechStream
from vox_tts.request import check_text
from vox_tts.text.live import LiveText

router = APIRouter()

_LONGEST_CONTEXT_ID = 512  # characters
_WRITER_SECONDS = 2  # while the server stops, an open utterance ends once no text has come for this long


class SessionConfig(OptionsBody):
    """The `session.config` message: the options of the utterances that follow it."""

    type: Literal["session.config"]
    stream_audio: bool = False
    split_granularity: Granularity | None = None

    def as_options(self) -> OptionsBody:
        """Return the options as an HTTP request would give them, with `stream_audio` choosing the delivery."""
        changes: Json
        if self.stream_audio:
            changes = {"response_format": self.response_format or "pcm", "stream_format": "audio", "stream": True}
        else:
            changes = {"response_format": self.response_format or "wav", "stream_format": None, "stream": False}
        return self.model_copy(update=changes)


@router.websocket("/v1/audio/speech/stream")
async def speak_live(socket: WebSocket, service: CurrentService) -> None:
    await LiveSession(socket, service).run()


class LiveSession(Session):
    """One connection. Its utterances are spoken one after another, and later ones may be written meanwhile."""

    def __init__(self, socket: WebSocket, service: Service) -> None:
        super().__init__(socket, service)
        self._config: Config | None = None
        self._unfinished: deque[Utterance] = deque()  # until their `session.done`
        self._open: Utterance | None = None  # until its `input.done`
        self._count = 0  # of utterances begun
        self._latest_turn: asyncio.Task[None] | None = None  # each utterance's turn waits for the one before
        self._is_closing = False
        self._half_pair = ""  # a high surrogate that ended the latest text

    async def handle(self, message: Json) -> None:
        match message.get("type"):
            case "input.cancel":
                self._cancel(_context_of(message))
            case _ if self._is_closing:
                raise InvalidRequestError("Only input.cancel may follow session.close.", "type")
            case "session.config":
                await self._configure(message)
            case "input.text":
                self._check_context(message)
                text = self._whole_characters(message.get("text"))
                if text:
                    utterance = await self._utterance_for(message)
                    await self._write(utterance, text)
            case "input.flush":
                self._check_context(message)
                if self._open:
                    self._open.text.flush()
            case "input.done":
                self._check_context(message)
                await self._utterance_for(message)
                self._end()
            case "session.close":
                self._end()
                self._is_closing = True
                self.tasks.create_task(self._close_after(self._latest_turn))
            case _:
                raise unknown_type(
                    message, "session.config, input.text, input.flush, input.done, input.cancel and session.close"
                )

    async def report(self, failure: Failure, message: Json) -> None:
        await self.send(_error(failure))

    async def finish(self) -> None:
        """Speak all that was accepted, as the server stops.

        A chat model may be in the middle of its reply. It gets half of the time, and the speech the rest.
        """
        with suppress(TimeoutError):
            async with asyncio.timeout(self.service.settings.drain_timeout / 2):
                await self._wait_for_writer()
        self._end()
        if self._latest_turn:
            await asyncio.wait([self._latest_turn])

    async def _wait_for_writer(self) -> None:
        """Wait for as long as an utterance is open and its text keeps growing."""
        written = -1
        while self._open and self._latest_turn and self._open.text.length > written:
            written = self._open.text.length
            await asyncio.wait([self._latest_turn], timeout=_WRITER_SECONDS)

    async def _configure(self, message: Json) -> None:
        if self._open:
            raise InvalidRequestError("session.config can't change an utterance that is open. Send input.done first.")
        settings = self.service.settings
        config = validate(message, SessionConfig)
        body = config.as_options()
        options, delivery = await asyncio.to_thread(parse_options, body, settings, self.service.engine.info)
        if config.stream or config.stream_format:
            warning = "stream and stream_format are ignored: use stream_audio"
            delivery = replace(delivery, warnings=(*delivery.warnings, warning))
        await self.pipeline.check(options, self.client)
        vllm_omni = settings.compat == "vllm-omni"
        default_granularity: Granularity = "none" if vllm_omni else "sentence"
        granularity = config.split_granularity or default_granularity
        in_chunks = vllm_omni and options.word_timestamps
        self._config = Config(
            options, delivery, granularity, in_chunks, names_model=bool(self.service.engine.info.loras)
        )

    def _check_context(self, message: Json) -> None:
        """Refuse a message of another context than the open utterance's."""
        context_id = _context_of(message)
        if self._open and not self._open.is_in(context_id):
            raise InvalidRequestError(
                "context_id differs from that of the open utterance, and the two would be merged. "
                "Send input.done first, or use a connection for each.",
                "context_id",
            )

    async def _utterance_for(self, message: Json) -> Utterance:
        """Return the open utterance, or else begin one. It takes the first `context_id` that it is given."""
        if not self._open:
            self._open = await self._begin()
        utterance = self._open
        if utterance.context_id is None:
            utterance.context_id = _context_of(message)
        return utterance

    def _whole_characters(self, given: object) -> str:
        """Return a message's text, with surrogate pairs joined, and without a half pair at its end.

        JavaScript counts in UTF-16, so its messages may part an emoji's two halves. The first waits for the second.
        """
        if not isinstance(given, str):
            raise InvalidRequestError("text must be a string.", "text")
        text = self._half_pair + given
        self._half_pair = ""
        if "\ud800" <= text[-1:] <= "\udbff":
            self._half_pair = text[-1]
            text = text[:-1]
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
        check_text("text", text)
        return text

    async def _write(self, utterance: Utterance, text: str) -> None:
        if utterance.status == "failed":  # what follows a gap might mean its opposite
            return
        try:
            check_length("text", utterance.text.length + len(text), self.service.settings)
            utterance.client.allowance.spend(len(text))
            utterance.text.write(text)
        except InvalidRequestError as error:
            await self._fail(utterance, self.refuse(error))

    async def _begin(self) -> Utterance:
        """Begin an utterance, and queue its turn. One too many fails at once, and so takes no text."""
        if not self._config:
            raise InvalidRequestError("Send session.config first.", "type")
        self.check_not_draining()
        text = LiveText(by_clause=self._config.granularity == "clause", knows_voice=self.pipeline.voices.knows)
        client = self.client.limited_to(self.service.settings.max_input_chars)
        utterance = Utterance(self._count, self._config, text, client, self.send, self.service.spool)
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
        await self.send(_error(failure) | utterance.place)

    def _end(self) -> None:
        """End the open utterance's text, if one is open."""
        self._half_pair = ""
        if self._open:
            self._open.text.end()
            if self._open in self._unfinished:
                self.tasks.create_task(self._work_until(self._latest_turn))
            self._open = None

    def _cancel(self, context_id: str | None) -> None:
        """Cancel the unfinished utterances. With a `context_id`, other contexts' utterances go on."""
        if self._open and self._open.is_in(context_id):
            self._end()
        for utterance in self._unfinished:
            if utterance.is_in(context_id):
                utterance.cancel()

    async def _work_until(self, turn: asyncio.Task[None] | None) -> None:
        """Keep the connection from counting as idle until `turn` ends: the client has said all, and only waits."""
        with self.working():
            if turn:
                await turn

    async def _close_after(self, turn: asyncio.Task[None] | None) -> None:
        await self._work_until(turn)
        await self.close()

    async def _take_turn(self, utterance: Utterance, after: asyncio.Task[None] | None) -> None:
        """Wait for the turn before, speak the utterance unless it was cancelled, and send its `session.done`."""
        if after:
            await after
        if not utterance.is_cancelled:
            utterance.speaking = self.tasks.create_task(self._speak(utterance))
            await asyncio.wait([utterance.speaking])
        await utterance.finish_sentence(error=True)  # if one was cut off
        async for _ in utterance.text.parts():  # wait for input.done, and drop what max_new_tokens left unspoken
            pass
        await utterance.finish_words()
        self._unfinished.popleft()
        await self.send(utterance.summary())

    async def _speak(self, utterance: Utterance) -> None:
        """Send each of the utterance's sentences, or else the error that stops them."""
        with self.utterance_record("live") as record:
            try:
                async with self.pipeline.unloader.request(), aclosing(self._sentences(utterance)) as sentences:
                    async for text, speech in sentences:
                        with self.working():
                            await utterance.send_sentence(text, speech, record, self.tasks)
            except Exception as error:
                await self._fail(utterance, record.fail(error))
            finally:
                record.characters = utterance.text.length

    async def _sentences(self, utterance: Utterance) -> AsyncGenerator[tuple[str, SpeechStream]]:
        """Yield each sentence's text and speech. With no granularity, a sentence is all the text up to a flush."""
        text = utterance.text
        client = utterance.client
        options = utterance.config.options
        realtime = utterance.config.delivery.mode != "whole"
        if not realtime:
            self.service.spool.check_room()
        if utterance.config.granularity != "none":
            async with aclosing(self.pipeline.sentences(text, options, client, realtime=realtime)) as sentences:
                async for sentence in sentences:
                    yield sentence
            utterance.warn(await self.pipeline.warnings(text, options, client))
            return
        async for part in text.parts():
            whole = part.strip()
            if not whole:
                continue
            if not realtime:
                check_whole_length("text", [(whole, options.speed)], self.service.settings)
            speech = await self.pipeline.stream(SpeechRequest(whole, **vars(options)), client, realtime=realtime)
            try:
                yield whole, speech
            except BaseException:  # else it has been read out, and its words may be yet to come
                speech.close()
                raise


def _context_of(message: Json) -> str | None:
    """Return the message's `context_id` as text, if it has one."""
    given = message.get("context_id")
    if given is None:
        return None
    context_id = str(given)
    if len(context_id) > _LONGEST_CONTEXT_ID:
        raise InvalidRequestError(f"context_id must have at most {_LONGEST_CONTEXT_ID} characters.", "context_id")
    return context_id


def _error(failure: Failure) -> Json:
    return {"type": "error", "message": failure.message, "param": failure.param, "code": failure.code}
