"""`POST /v1/audio/alignments`: word timestamps for speech that has been made already."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from vox_serving.protocol.body import documented_as
from vox_serving.protocol.parsing import decode_base64
from vox_serving.protocol.reply import Head, Parts, Reply
from vox_serving.protocol.schema import TimedWord, WireModel, about
from vox_serving.service import CurrentService, Service
from vox_tts import InvalidRequestError
from vox_tts.asr.extra import check_installed
from vox_tts.engine import LONGEST_SEGMENT, PATCH_SECONDS
from vox_tts.request import SpeechOptions, check_text
from vox_tts.text.words import split_words

router = APIRouter()

MAX_SECONDS = LONGEST_SEGMENT * PATCH_SECONDS + 1
MAX_CHARACTERS = 2_000


class AlignmentBody(WireModel):
    """Speech, and the text that it says."""

    audio: Annotated[str, about("Up to a minute of speech, as base64 or a `data:` URL.", "data:audio/wav;base64,UklG…")]
    text: Annotated[str, about("All that is said in it, as plain text.", "Hello."), Field(max_length=MAX_CHARACTERS)]
    language: Annotated[str | None, about("A code or a name; detected by default.", "en"), Field(max_length=100)] = None
    normalize: Annotated[bool, about("As it was when the speech was made.", False)] = False
    pronunciations: Annotated[dict[str, str] | None, about("Likewise.", {"SQL": "sequel"})] = None


class Alignment(BaseModel):
    words: list[TimedWord]


@router.post("/v1/audio/alignments", response_model=Alignment, openapi_extra=documented_as(AlignmentBody))
async def create_alignment(request: Request, service: CurrentService) -> Response:
    """When each word of a known text is said in a recording."""
    body = await service.bodies.read(request, AlignmentBody)
    check_installed("Alignment")
    check_text("text", body.text)
    return Reply(_align(body, service))


async def _align(body: AlignmentBody, service: Service) -> Parts:
    options = SpeechOptions(language=body.language, normalize=body.normalize, pronunciations=body.pronunciations)
    file = await asyncio.to_thread(decode_base64, body.audio)
    if file is None:
        raise InvalidRequestError("audio must be base64 or a data: URL that holds the audio itself.", "audio")
    text = " ".join(body.text.split())
    async with service.upload_for_whisper(file, "audio", MAX_SECONDS) as recording:
        spans = await service.pipeline.align(text, options, recording)
    words = [
        TimedWord(word=word, start_ms=round(1000 * start), end_ms=round(1000 * end))
        for word, (start, end) in zip(split_words(text), spans, strict=True)
    ]
    yield Head({"content-type": "application/json", "x-warning": "; ".join(body.unknown_warnings())})
    yield Alignment(words=words).model_dump_json().encode()
