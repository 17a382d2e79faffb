"""`POST /v1/audio/transcriptions`: speech to text, with Whisper."""

import asyncio
from collections.abc import Iterator
from itertools import chain, islice
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from vox_serving.protocol.body import documented_as
from vox_serving.protocol.reply import Head, Parts, Reply
from vox_serving.protocol.schema import Upload, WireModel, about
from vox_serving.service import CurrentService, Service
from vox_tts import InvalidRequestError, subtitles
from vox_tts.asr.extra import check_installed
from vox_tts.asr.recogniser import Recogniser, TimedTranscript
from vox_tts.audio.decoding import Recording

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
    """The form of a request for a transcript."""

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
            given = body.pop(name, None)
            if isinstance(given, list):
                body["timestamp_granularities"] = given
            elif given is not None:
                body["timestamp_granularities"] = [given]
        return body

    def warnings(self) -> list[str]:
        """Return a warning for each field that is not honoured."""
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
    """A sentence. Its scores are those of the window of audio in which it begins."""

    id: int
    seek: int = Field(description="Where the window starts, in hundredths of a second.")
    start: float = Field(description="In seconds.")
    end: float
    text: str = Field(description="With the space before it.")
    tokens: list[int] = Field(description="In Whisper's vocabulary.")
    temperature: float = Field(description="Always 0: decoding is greedy.")
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float


class Transcription(BaseModel):
    """What was heard. All but `text` come with `verbose_json`."""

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
    recogniser = service.recogniser
    async with service.upload_for_whisper(body.file, "file", MAX_SECONDS) as recording:
        transcript = await _transcript(body, recording, recogniser)
    data = transcript.encode()
    yield Head(
        {
            "content-type": _MEDIA_TYPES[body.response_format],
            "content-length": len(data),
            "x-model": recogniser.name,
            "x-warning": "; ".join(body.warnings()),
        }
    )
    yield data


async def _transcript(body: TranscriptionBody, recording: Recording, recogniser: Recogniser) -> str:
    """Return what is said in the recording, in the body's format. Words are timed only where that needs them."""
    format = body.response_format
    if format in ("json", "text"):
        (text,) = await recogniser.atranscribe([recording], body.language)
        if format == "text":
            return f"{text}\n"
        return Transcription(text=text).model_dump_json(exclude_none=True)
    heard = await recogniser.atranscribe_timed(recording, body.language)
    if format == "verbose_json":
        with_words = "word" in body.timestamp_granularities
        return await asyncio.to_thread(_verbose_json, heard, recording.seconds, with_words)
    return await asyncio.to_thread(subtitles.compose, heard.words, heard.text, format)


def _verbose_json(heard: TimedTranscript, seconds: float, with_words: bool) -> str:
    segments = list(_segments(heard))
    transcription = Transcription(
        text=heard.text, task="transcribe", language=heard.language or "", duration=seconds, segments=segments
    )
    if with_words:
        transcription.words = [
            HeardWord(word=word, start=start_ms / 1000, end=end_ms / 1000) for word, start_ms, end_ms in heard.words
        ]
    return transcription.model_dump_json(exclude_none=True)


def _segments(heard: TimedTranscript) -> Iterator[HeardSegment]:
    remaining = iter(heard.decodings)
    for index, sentence in enumerate(subtitles.sentences(heard.words, heard.text)):
        decodings = list(islice(remaining, len(sentence)))
        first = decodings[0]
        space = sentence[0].space if index else " "  # as Whisper starts a text
        yield HeardSegment(
            id=index,
            seek=first.seek,
            start=sentence[0].start_ms / 1000,
            end=sentence[-1].end_ms / 1000,
            text=space + subtitles.text_of(sentence),
            tokens=list(chain.from_iterable(decoding.tokens for decoding in decodings)),
            temperature=0,
            avg_logprob=first.avg_logprob,
            compression_ratio=first.compression_ratio,
            no_speech_prob=first.no_speech_prob,
        )
