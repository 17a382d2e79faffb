"""`POST /v1/audio/transcriptions`."""

import asyncio
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from vox_serving.protocol.body import documented_as
from vox_serving.protocol.reply import Head, Parts, Reply
from vox_serving.protocol.schema import Upload, WireModel, about
from vox_serving.service import CurrentService, Service
from vox_tts import InvalidRequestError, subtitles
from vox_tts.asr.extra import check_installed
from vox_tts.asr.recogniser import TimedTranscript

router = APIRouter()

MAX_SECONDS = 1800

_MEDIA_TYPES = {
    "json": "application/json",
    "verbose_json": "application/json",
    "text": "text/plain; charset=utf-8",
    "srt": "text/plain; charset=utf-8",
    "vtt": "text/vtt; charset=utf-8",
}


class TranscriptionBody(WireModel):
    file: Annotated[Upload, about("wav, flac, mp3, m4a, ogg or webm, up to 25 MB and 30 minutes.", "speech.mp3")]
    model: Annotated[str | None, about("Any string. `x-model` in the reply names what listened.", "whisper-1")] = None
    language: Annotated[str | None, about("A code or a name; detected by default.", "zh")] = None
    response_format: Annotated[
        Literal["json", "text", "verbose_json", "srt", "vtt"], about("json by default.", "text")
    ] = "json"
    timestamp_granularities: Annotated[
        list[str], about("With `word`, `verbose_json` has words too. Its name may end in `[]`.", ["word"])
    ] = Field(default=[])
    prompt: Annotated[str | None, about("Ignored, with a warning.", "A talk on gardens")] = None
    temperature: Annotated[float, about("Decoding is greedy; anything but 0 gets a warning.", 0)] = 0
    stream: Annotated[bool, about("True is refused.", False)] = False

    @classmethod
    def _tidy(cls, body: dict[str, Any]) -> dict[str, Any]:
        for name in ("timestamp_granularities[]", "timestamp_granularities"):
            if (given := body.pop(name, None)) is not None:
                body["timestamp_granularities"] = given if isinstance(given, list) else [given]
        return body

    def warnings(self) -> list[str]:
        ignored = [f"{name} is ignored" for name in ("prompt", "temperature") if getattr(self, name)]
        honoured = {"word", "segment"} if self.response_format == "verbose_json" else set()
        if set(self.timestamp_granularities) - honoured:
            ignored.append("timestamp_granularities is ignored, but for word and segment with verbose_json")
        return [*ignored, *self.unknown_warnings()]


class HeardWord(BaseModel):
    word: str
    start: float = Field(description="In seconds.")
    end: float


class HeardSegment(BaseModel):
    """A sentence."""

    id: int
    start: float = Field(description="In seconds.")
    end: float
    text: str


class Transcription(BaseModel):
    """All but `text` come with `verbose_json`."""

    text: str
    task: Literal["transcribe"] | None = None
    language: str | None = Field(default=None, description="Its name, such as english; empty if nothing was heard.")
    duration: float | None = None
    segments: list[HeardSegment] | None = None
    words: list[HeardWord] | None = None


@router.post(
    "/v1/audio/transcriptions",
    response_model=Transcription,
    responses={200: {"content": {"text/plain": {}, "text/vtt": {}}}},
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
    recogniser, format = service.recogniser, body.response_format
    async with service.upload_for_whisper(body.file, "file", MAX_SECONDS) as recording:
        if format in ("json", "text"):
            (text,) = await recogniser.atranscribe([recording], body.language)
            content = f"{text}\n" if format == "text" else Transcription(text=text).model_dump_json(exclude_none=True)
        elif format == "verbose_json":
            heard = await recogniser.atranscribe_timed(recording, body.language)
            content = await asyncio.to_thread(
                _verbose, heard, recording.seconds, "word" in body.timestamp_granularities
            )
        else:
            heard = await recogniser.atranscribe_timed(recording, body.language)
            content = await asyncio.to_thread(subtitles.compose, heard.words, heard.text, format)
    data = content.encode()
    yield Head(
        {
            "content-type": _MEDIA_TYPES[format],
            "content-length": len(data),
            "x-model": recogniser.name,
            "x-warning": "; ".join(body.warnings()),
        }
    )
    yield data


def _verbose(heard: TimedTranscript, seconds: float, with_words: bool) -> str:
    segments = [
        HeardSegment(id=index, start=run[0].start_ms / 1000, end=run[-1].end_ms / 1000, text=subtitles.text_of(run))
        for index, run in enumerate(subtitles.sentences(heard.words, heard.text))
    ]
    words = [HeardWord(word=word, start=start / 1000, end=end / 1000) for word, start, end in heard.words]
    return Transcription(
        text=heard.text,
        task="transcribe",
        language=heard.language or "",
        duration=seconds,
        segments=segments,
        words=words if with_words else None,
    ).model_dump_json(exclude_none=True)
