"""`WebSocket /v1/realtime`: the part of OpenAI's Realtime API that turns given text into speech."""

import asyncio
import uuid
from dataclasses import dataclass, field
from typing import Annotated, Literal, Self

from fastapi import APIRouter, WebSocket
from pydantic import Field, model_validator

from vox_serving.protocol.body import validate
from vox_serving.protocol.delivery import encode_stream, what_spoke
from vox_serving.protocol.errors import Failure
from vox_serving.protocol.parsing import OPENAI_PCM_RATE, parse_options, parse_request
from vox_serving.protocol.record import Record
from vox_serving.protocol.schema import OptionsBody, SpeechBody, Usage, WireModel
from vox_serving.routes.sockets import MAX_UTTERANCES, Json, Session, unknown_type
from vox_serving.service import CurrentService, Service
from vox_tts import InvalidRequestError, SpeechRequest
from vox_tts.audio.encoding import FORMATS, Format
from vox_tts.request import DEFAULT_VOICE
from vox_tts.voices.loras import find_lora

router = APIRouter()

ShortText = Annotated[str, Field(max_length=512)]
_MAX_PARTS = 64  # items in a response, and parts in an item
# The formats, by the names that `output_audio_format` gives them.
_OLDER_NAMES = {"pcm16": "audio/pcm", "g711_ulaw": "audio/pcmu", "g711_alaw": "audio/pcma"}


class AudioFormat(WireModel):
    """An audio format, named by its media type."""

    type: Literal["audio/pcm", "audio/pcmu", "audio/pcma"] = "audio/pcm"
    rate: int = 0  # Hz; each type has only one

    @model_validator(mode="after")
    def _check_rate(self) -> Self:
        rate = self.encoding.usual_rate or OPENAI_PCM_RATE
        if self.rate not in (0, rate):
            raise ValueError(f"the rate of {self.type} must be {rate}")
        self.rate = rate
        return self

    @property
    def encoding(self) -> Format:
        return next(format for format in FORMATS.values() if format.media_type == self.type)


class VoiceId(WireModel):
    id: str


class AudioOutput(WireModel):
    """How a session or one response sounds."""

    format: AudioFormat = AudioFormat()
    voice: str | VoiceId = DEFAULT_VOICE
    speed: float = 1

    @property
    def voice_name(self) -> str:
        return self.voice if isinstance(self.voice, str) else self.voice.id

    def updated(self, options: "Options") -> "AudioOutput":
        """Return a copy with what `options` sets. Its `audio.output.format` wins over its `output_audio_format`."""
        changes: Json = {}
        if options.output_audio_format:
            changes["format"] = AudioFormat.model_validate({"type": _OLDER_NAMES[options.output_audio_format]})
        given = options.audio.output
        for name in given.model_fields_set:
            changes[name] = getattr(given, name)
        return self.model_copy(update=changes)

    def as_body(self) -> Json:
        """Return the same choices as the fields of an HTTP request."""
        return {
            **self.model_dump(include={"voice", "speed"}),
            "response_format": self.format.encoding.name,
            "sample_rate": self.format.rate,
            "stream_format": "audio",
        }


class Audio(WireModel):
    output: AudioOutput = AudioOutput()


class Options(WireModel):
    """Options of a session or response. The rest, `instructions` too, is for a language model, and gets a warning."""

    type: object = None
    model: object = None  # a LoRA's name; anything else means the base model
    conversation: object = None  # none is kept
    audio: Audio = Audio()
    output_audio_format: Literal["pcm16", "g711_ulaw", "g711_alaw"] | None = None
    output_modalities: list[Literal["audio"]] = Field(default=["audio"], max_length=1)

    def model_or(self, current: str | None) -> str | None:
        """Return the model that these options name, or `current` if they name none."""
        return self.model if isinstance(self.model, str) else current


class Content(WireModel):
    type: object = None
    text: str = ""


class Item(WireModel):
    type: object = None
    role: str = "user"
    content: list[Content] = Field(default=[], max_length=_MAX_PARTS)


class ResponseOptions(Options):
    input: list[Item] = Field(default=[], max_length=_MAX_PARTS)
    metadata: dict[ShortText, ShortText] | None = Field(default=None, max_length=16)  # as at OpenAI

    def texts(self) -> list[str]:
        """Return the texts to speak: those of every item but the ones that instruct a language model."""
        texts: list[str] = []
        for item in self.input:
            if item.role not in ("system", "developer"):
                texts.extend(part.text for part in item.content if part.text)
        return texts


class SessionUpdate(WireModel):
    session: Options


class ResponseCreate(WireModel):
    event_id: ShortText | None = None
    response: ResponseOptions = ResponseOptions()


class ResponseCancel(WireModel):
    response_id: str | None = None


def _new_id(kind: str) -> str:
    return f"{kind}_{uuid.uuid4().hex}"


@dataclass(frozen=True)
class Response:
    """One accepted `response.create`: what to speak, and what its events say of it."""

    request: SpeechRequest
    output: AudioOutput
    metadata: dict[str, str] | None
    event_id: str | None  # of its `response.create`
    warnings: tuple[str, ...]
    id: str = field(default_factory=lambda: _new_id("resp"))
    item_id: str = field(default_factory=lambda: _new_id("item"))

    @property
    def place(self) -> Json:
        """The fields that tell which response an audio event belongs to."""
        return {"response_id": self.id, "item_id": self.item_id, "output_index": 0, "content_index": 0}

    def describe(self, status: str, **fields: object) -> Json:
        """Return the `response` object of an event, with `fields` added or replaced."""
        return {
            "object": "realtime.response",
            "output": [],
            "output_modalities": ["audio"],
            "id": self.id,
            "status": status,
            "metadata": self.metadata,
            "audio": {"output": {"format": self.output.format.model_dump(), "voice": self.output.voice_name}},
            **fields,
        }


@router.websocket("/v1/realtime")
async def realtime(socket: WebSocket, service: CurrentService) -> None:
    await RealtimeSession(socket, service).run()


class RealtimeSession(Session):
    """One connection. Its responses are spoken at the same time, each by a task of its own."""

    def __init__(self, socket: WebSocket, service: Service) -> None:
        super().__init__(socket, service)
        self._id = _new_id("sess")
        self._output = AudioOutput()
        self._model = socket.query_params.get("model")
        self._active: dict[str, tuple[Response, asyncio.Task[None]]] = {}  # by the response's id

    async def greet(self) -> None:
        await self._emit("session.created", session=self._describe())

    async def handle(self, message: Json) -> None:
        match message.get("type"):
            case "session.update":
                await self._update(validate(message, SessionUpdate).session)
            case "response.create":
                await self._create(validate(message, ResponseCreate))
            case "response.cancel":
                await self._cancel(validate(message, ResponseCancel).response_id, message)
            case _:
                raise unknown_type(message, "session.update, response.create and response.cancel: it only speaks")

    async def report(self, failure: Failure, message: Json) -> None:
        event_id = message.get("event_id")
        if not isinstance(event_id, str):
            event_id = None
        await self._emit("error", error=failure.detail.model_dump() | {"event_id": event_id})

    async def finish(self) -> None:
        tasks = [task for _, task in self._active.values()]
        if tasks:
            await asyncio.wait(tasks)

    async def _update(self, session: Options) -> None:
        """Change the session's output, once the pipeline has accepted it."""
        output = self._output.updated(session)
        body = validate({"model": session.model_or(self._model), **output.as_body()}, OptionsBody)
        options, _ = parse_options(body, self.service.settings, self.service.engine.info)
        await self.pipeline.check(options, self.client)
        self._output = output
        self._model = body.model
        await self._emit("session.updated", session=self._describe(), warnings=session.unknown_warnings())

    async def _create(self, message: ResponseCreate) -> None:
        """Check a response, announce it, and start its task."""
        self.check_not_draining()
        options = message.response
        texts = options.texts()
        if not texts:
            raise InvalidRequestError("Put the text to speak in response.input[0].content[0].text.", "response.input")
        if len(self._active) >= MAX_UTTERANCES:
            raise InvalidRequestError(f"{MAX_UTTERANCES} responses are unfinished. Wait for a response.done.")
        output = self._output.updated(options)
        model = options.model_or(self._model)
        body = validate({"input": "\n\n".join(texts), "model": model, **output.as_body()}, SpeechBody)
        request, _ = parse_request(body, self.service.settings, self.service.engine.info)
        response = Response(request, output, options.metadata, message.event_id, options.unknown_warnings())
        await self._emit("response.created", response=response.describe("in_progress"))
        task = self.tasks.create_task(self._respond(response))
        self._active[response.id] = (response, task)

    async def _cancel(self, response_id: str | None, message: Json) -> None:
        """Cancel one response, or without an id all of them."""
        ids = [active_id for active_id in self._active if response_id in (None, active_id)]
        cancelled = [self._active.pop(active_id) for active_id in ids]
        if not cancelled:  # often it has just finished, so this is no failure to count
            await self.report(Failure(400, "response_cancel_not_active", "No such response is in progress."), message)
        for _, task in cancelled:
            task.cancel()
        for response, task in cancelled:
            await asyncio.wait([task])
            details = {"type": "cancelled", "reason": "client_cancelled"}
            await self._emit("response.done", response=response.describe("cancelled", status_details=details))

    async def _respond(self, response: Response) -> None:
        """Speak a response, and end it with `response.done`, also if it fails."""
        with self.working(), self.utterance_record("realtime") as record:
            try:
                outcome = await self._speak(response, record)
            except Exception as error:
                failure = record.fail(error)
                await self.report(failure, {"event_id": response.event_id})
                details = {"type": "failed", "error": failure.detail.model_dump(exclude={"param"})}
                outcome = response.describe("failed", status_details=details)
            del self._active[response.id]
            await self._emit("response.done", response=outcome)

    async def _speak(self, response: Response, record: Record) -> Json:
        """Send the response's audio, and return its description as completed."""
        request = response.request
        record.characters = len(request.input)
        client = self.client.limited_to(self.service.settings.max_input_chars, used=len(request.input))
        async with self.pipeline.unloader.request(), await self.pipeline.stream(request, client) as speech:
            async for data in encode_stream(speech, response.output.format.encoding, record):
                await self._emit("response.output_audio.delta", **response.place, delta=data)
        await self._emit("response.output_audio.done", **response.place)
        item = {
            "id": response.item_id,
            "type": "message",
            "role": "assistant",
            "status": "completed",
            "content": [{"type": "output_audio", "transcript": request.input}],
        }
        usage = Usage.of(request, record.audio_seconds).model_dump()
        warnings = speech.warnings + response.warnings
        return response.describe("completed", model=what_spoke(speech), output=[item], usage=usage, warnings=warnings)

    def _describe(self) -> Json:
        """Return the `session` object of an event."""
        info = self.service.engine.info
        lora = find_lora(info, self._output.voice_name) or find_lora(info, self._model)
        return {
            "type": "realtime",
            "object": "realtime.session",
            "output_modalities": ["audio"],
            "id": self._id,
            "model": lora.name if lora else info.model,
            "audio": {"output": self._output.model_dump()},
        }

    async def _emit(self, kind: str, **fields: object) -> None:
        await self.send({"type": kind, "event_id": _new_id("event"), **fields})
