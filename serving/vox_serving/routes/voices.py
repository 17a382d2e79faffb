"""The routes that list, store and remove voices."""

import asyncio
import functools
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel, Field
from pydantic_core import to_json

from vox_serving.middleware.access import has_key
from vox_serving.protocol.body import documented_as
from vox_serving.protocol.schema import Upload, WireModel, about
from vox_serving.routes.models import Named
from vox_serving.service import CurrentService, Service
from vox_tts import InvalidRequestError, Voice
from vox_tts.asr.extra import check_installed
from vox_tts.audio.clips import accept
from vox_tts.audio.decoding import Recording
from vox_tts.request import MAX_SEED, MIN_SEED
from vox_tts.voices.resolver import check_cloning, voice_names
from vox_tts.voices.transcripts import is_auto, require_speech
from vox_tts.voices.voice import check_name

router = APIRouter()

_CACHED_ENTRIES = 10_000  # voices whose JSON is kept


class VoiceBody(WireModel):
    """A voice to store, as a form. To design one, JSON will do too."""

    name: Annotated[str, about("Up to 100 characters, matched in any letter case. The same name replaces.", "narrator")]
    type: Annotated[
        Literal["audio_sample", "prompt"] | None, about("By default, whichever of the two is sent.", "prompt")
    ] = None
    audio_sample: Annotated[Upload | None, about("A recording of 1 to 60 s, up to 25 MB.", "me.wav")] = None
    prompt: Annotated[str | None, about("A description to design the voice from.", "A calm old man")] = None
    ref_text: Annotated[
        str | None,
        about("What the recording says (`auto` asks Whisper), or what the designed voice should say.", "Good morning."),
    ] = None
    script_hint: Annotated[str | None, about("OpenAI's name for `ref_text`, with a prompt.", "Good morning.")] = None
    seed: Annotated[
        int | None,
        about("With a prompt; random by default.", 7, minimum=MIN_SEED, maximum=MAX_SEED),
    ] = None
    consent: Annotated[str | None, about("A note, kept with a recording.", "cons_1234")] = None
    speaker_description: Annotated[str | None, about("A note, kept with a recording.", "My own voice")] = None

    @property
    def asks_for_design(self) -> bool:
        if self.type is None:
            return self.audio_sample is None and bool(self.prompt)
        return self.type == "prompt"


class StoredVoice(BaseModel):
    """A stored voice's details."""

    id: str
    name: str
    type: Literal["audio_sample", "prompt"] | None = None
    created_at: int | None = None
    seconds: float | None = None
    ref_text: str | None = None
    speaker_description: str | None = None
    consent: str | None = None

    @classmethod
    def of(cls, voice: Voice, /, **more: Any) -> Self:
        """Describe a voice. `more` holds a subclass's own fields."""
        return cls(
            id=voice.name,
            name=voice.name,
            type=voice.type,
            created_at=voice.created_at,
            seconds=round(voice.seconds, 3),
            ref_text=voice.ref_text,
            speaker_description=voice.description,
            consent=voice.consent,
            **more,
        )


class VoiceList(BaseModel):
    voices: list[Named] | list[str]
    uploaded_voices: list[StoredVoice]


class VoiceCreated(StoredVoice):
    """A new voice, under both OpenAI's keys and vLLM-Omni's."""

    object: Literal["audio.voice"] = "audio.voice"
    prompt: str | None
    success: Literal[True] = True
    voice: StoredVoice
    warnings: list[str] = Field(description="What would make a better reference, and fields that were ignored.")


class VoiceDeleted(BaseModel):
    id: str
    object: Literal["audio.voice.deleted"] = "audio.voice.deleted"
    deleted: Literal[True] = True
    success: Literal[True] = True
    message: str


@router.get("/v1/audio/voices", response_model=VoiceList)
async def list_voices(request: Request, service: CurrentService) -> Response:
    """The names that `voice` takes, as bare strings with `--compat vllm-omni`; and the stored voices' details.

    A client without the server's key gets the built-in names alone.
    """
    content = await asyncio.to_thread(_voice_list, service, with_private=has_key(request.scope))
    return Response(content, media_type="application/json")


@router.post("/v1/audio/voices", openapi_extra=documented_as(VoiceBody, "multipart/form-data"))
async def create_voice(request: Request, service: CurrentService) -> VoiceCreated:
    """Store a recording as a voice, or design one from a description."""
    async with service.bodies.form(request, VoiceBody) as body:
        if body.asks_for_design:
            voice = await _design(body, service)
            prompt = voice.description
            unused = ("audio_sample", "consent", "speaker_description")
        else:
            voice = await _store(body, service)
            prompt = None
            unused = ("prompt", "script_hint", "seed")
    ignored = [f"{name} is ignored: type is {voice.type}" for name in unused if getattr(body, name) is not None]
    warnings = [*voice.warnings, *ignored, *body.unknown_warnings()]
    return VoiceCreated.of(voice, prompt=prompt, voice=StoredVoice.of(voice), warnings=warnings)


@router.delete("/v1/audio/voices/{name:path}")
async def delete_voice(name: str, service: CurrentService) -> VoiceDeleted:
    """Remove a stored voice. Built-in ones stay."""
    if not await asyncio.to_thread(service.voices.remove, name):
        raise HTTPException(404, f"There is no stored voice {name[:100]!r}.")
    return VoiceDeleted(id=name, message=f"The voice {name!r} was removed.")


def _voice_list(service: Service, with_private: bool) -> bytes:
    """Return a `VoiceList`, joined from cached JSON: serialising thousands of voices would hold up every stream."""
    stored = service.voices.list() if with_private else []
    info = service.engine.info if with_private else replace(service.engine.info, loras=())
    names = voice_names(info, stored)
    if service.settings.compat == "vllm-omni":
        voices = [to_json(name) for name in names]
    else:
        voices = [_named_json(name) for name in names]
    uploaded = [_stored_json(voice) for voice in stored]
    return b'{"voices":[%b],"uploaded_voices":[%b]}' % (b",".join(voices), b",".join(uploaded))


@functools.lru_cache(_CACHED_ENTRIES)
def _named_json(name: str) -> bytes:
    return to_json(Named(id=name, name=name))


@functools.lru_cache(_CACHED_ENTRIES)
def _stored_json(voice: Voice) -> bytes:
    return to_json(StoredVoice.of(voice), exclude_none=True)


async def _store(body: VoiceBody, service: Service) -> Voice:
    """Store the body's recording as a voice. Errors name the body's fields, and not the library's."""
    if body.audio_sample is None:
        problems = ["audio_sample is required, or else a prompt to design a voice", *body.unknown_warnings()]
        raise InvalidRequestError("; ".join(problems) + ".", "audio_sample")
    check_cloning(service.engine.info, "audio_sample")
    ref_text = body.ref_text
    audio: bytes | Recording = body.audio_sample
    if is_auto(ref_text):  # here, so that no other upload waits for Whisper
        check_name(body.name)
        check_installed("ref_text auto", "ref_text")
        async with service.upload_turn:
            audio = await asyncio.to_thread(accept, body.audio_sample, "audio_sample")
        (heard,) = await service.recogniser.atranscribe([audio])
        ref_text = require_speech(audio, heard)
    try:
        async with service.upload_turn:
            return await asyncio.to_thread(
                service.voices.add,
                body.name,
                audio,
                ref_text=ref_text,
                description=body.speaker_description,
                consent=body.consent,
            )
    except InvalidRequestError as error:
        raise error.renamed(description="speaker_description") from error


async def _design(body: VoiceBody, service: Service) -> Voice:
    """Design a voice from the body's prompt, and store it. Errors name the body's fields, and not the library's."""
    script = body.ref_text or body.script_hint
    try:
        return await service.pipeline.voices.design(body.name, body.prompt or "", script, body.seed)
    except InvalidRequestError as error:
        script_field = "ref_text" if body.ref_text else "script_hint"
        raise error.renamed(description="prompt", ref_text=script_field) from error
