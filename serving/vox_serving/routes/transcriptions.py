"""`POST /v1/audio/transcriptions`."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from vox_serving.protocol.body import documented_as
from vox_serving.protocol.reply import Head, Parts, Reply
from vox_serving.protocol.schema import Upload, WireModel, about
from vox_serving.service import CurrentService, Service
from vox_tts import BusyError, InvalidRequestError
from vox_tts.asr.extra import check_installed
from vox_tts.audio.decoding import BadAudioError, Recording, decode, read_source

router = APIRouter()

MAX_SECONDS = 1800
_WHISPER_RATE = 16_000  # so that the longest file is 115 MB of samples, whatever its own rate


class TranscriptionBody(WireModel):
    file: Annotated[Upload, about("wav, flac, mp3, m4a, ogg or webm, up to 25 MB and 30 minutes.", "speech.mp3")]
    model: Annotated[str | None, about("Any string. `x-model` in the reply names what listened.", "whisper-1")] = None
    language: Annotated[str | None, about("A code or a name; detected by default.", "zh")] = None
    response_format: Annotated[Literal["json", "text"], about("json by default.", "text")] = "json"
    prompt: Annotated[str | None, about("Ignored, with a warning.", "A talk on gardens")] = None
    temperature: Annotated[float, about("Decoding is greedy; anything but 0 gets a warning.", 0)] = 0
    stream: Annotated[bool, about("True is refused.", False)] = False


class Transcription(BaseModel):
    text: str


@router.post(
    "/v1/audio/transcriptions",
    response_model=Transcription,
    responses={200: {"content": {"text/plain": {}}}},
    openapi_extra=documented_as(TranscriptionBody, "multipart/form-data"),
)
async def create_transcription(request: Request, service: CurrentService) -> Response:
    """What Whisper hears in a file."""
    async with service.bodies.form(request, TranscriptionBody) as body:
        check_installed("Transcription")
        if body.stream:
            raise InvalidRequestError("stream is not supported: a transcript comes whole.", "stream")
        return Reply(_transcribe(body, service))


async def _transcribe(body: TranscriptionBody, service: Service) -> Parts:
    recogniser = service.recogniser
    if service.transcription_places.locked():
        raise BusyError
    async with service.transcription_places:
        async with service.upload_turn:
            recording = await asyncio.to_thread(_decode, body.file)
        (text,) = await recogniser.atranscribe([recording], body.language)
    ignored = [f"{name} is ignored" for name in ("prompt", "temperature") if getattr(body, name)]
    as_json = body.response_format == "json"
    data = (Transcription(text=text).model_dump_json() if as_json else f"{text}\n").encode()
    yield Head(
        {
            "content-type": "application/json" if as_json else "text/plain; charset=utf-8",
            "content-length": len(data),
            "x-model": recogniser.name,
            "x-warning": "; ".join([*ignored, *body.unknown_warnings()]),
        }
    )
    yield data


def _decode(data: bytes) -> Recording:
    try:
        return decode(read_source(data, "file"), MAX_SECONDS, _WHISPER_RATE)
    except BadAudioError as error:
        raise error.about("file") from error
