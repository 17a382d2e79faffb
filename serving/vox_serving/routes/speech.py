"""`POST /v1/audio/speech`."""

import json
from collections.abc import AsyncIterator
from contextlib import aclosing

from fastapi import APIRouter, Request, Response

from vox_serving.protocol.body import BRIEF_BODY_BYTES, documented_as
from vox_serving.protocol.delivery import Delivery, all_words, as_json, encode_file, encode_stream, what_spoke
from vox_serving.protocol.parsing import parse_request
from vox_serving.protocol.record import CurrentRecord, Record
from vox_serving.protocol.reply import EVENT_STREAM, Head, Parts, Reply, event, interleaved
from vox_serving.protocol.schema import SpeechBody, Usage
from vox_serving.service import CurrentService, Service
from vox_tts import SpeechRequest, SpeechStream
from vox_tts.audio.encoding import FORMATS
from vox_tts.narration.client import Client
from vox_tts.speech import timing_of
from vox_tts.utils.offloading import offload

router = APIRouter()

_UNBUFFERED = {"x-accel-buffering": "no", "cache-control": "no-cache"}  # or nginx holds the audio back
_DELTA_BYTES = 45_000  # keeps a line under 64 KiB, the most that Go's scanner and asyncio's reader take
_WORDS_HEADER_BYTES = 4096  # proxies answer 502 to more
_MEDIA_TYPES = [format.media_type for format in FORMATS.values()] + [EVENT_STREAM]
_HEADERS = {
    "x-request-id": "Also in the server's log.",
    "x-model": "What spoke: the model or a LoRA, or several with commas between them.",
    "x-audio-sample-rate": "In Hz.",
    "x-seed": "Repeats this speech. Absent where the model has no seed.",
    "x-warning": "The fields that were not honoured, if any.",
    "x-word-timestamps": "The words of a whole reply, as JSON.",
    "x-word-timestamps-omitted": "Instead, if they would take more than 4 KB.",
}
_REPLY = {
    "description": "The audio; or, with `sse`, `speech.audio.delta` events and then `speech.audio.done`. "
    "`word_timestamps` adds `speech.audio.words` and `speech.audio.end`. "
    "A failure after this status aborts the connection.",
    "content": {media_type: {} for media_type in _MEDIA_TYPES},
    "headers": {name: {"description": text, "schema": {"type": "string"}} for name, text in _HEADERS.items()},
}


@router.post(
    "/v1/audio/speech", response_class=Response, responses={200: _REPLY}, openapi_extra=documented_as(SpeechBody)
)
async def create_speech(http: Request, service: CurrentService, record: CurrentRecord) -> Response:
    """Speak the input, in a plain, designed or cloned voice. The headers wait for the first audio."""
    body = await service.bodies.read(http, SpeechBody)
    record.characters = len(body.input)
    can_abort = http.scope["http_version"] != "1.0"
    is_brief = not (body.ref_audio or body.pronunciations) and len(body.input) <= BRIEF_BODY_BYTES
    info = service.engine.info
    request, delivery = await offload(parse_request, body, service.settings, info, can_abort, unless=is_brief)
    record.delivery = delivery.mode
    if delivery.mode == "whole":
        return Reply(_whole(request, delivery, service, record))
    return Reply(_streamed(request, delivery, service, record))


async def _whole(request: SpeechRequest, delivery: Delivery, service: Service, record: Record) -> Parts:
    """Yield a reply whose file is complete before its headers leave."""
    service.spool.check_room()
    with service.spool.file() as file:
        async with await service.pipeline.stream(request, _client(request, service), realtime=False) as stream:
            await encode_file(stream, delivery.format, record, service.spool, file)
            words = await all_words(stream)
        headers = _headers(delivery, stream) | _words_header(words)
        yield Head(headers | {"content-length": file.size})
        async for piece in file.pieces():
            yield piece


async def _streamed(request: SpeechRequest, delivery: Delivery, service: Service, record: Record) -> Parts:
    """Yield a reply as its audio is made: as bare bytes, or as server-sent events."""
    async with await service.pipeline.stream(request, _client(request, service)) as stream:
        encoded = encode_stream(stream, delivery.format, record)
        first = await anext(encoded)  # so that a failure until now still gets its own status
        headers = _headers(delivery, stream) | _UNBUFFERED
        if delivery.mode != "sse":
            yield Head(headers)
            yield first
            async for data in encoded:
                yield data
            return

        yield Head(headers | {"content-type": EVENT_STREAM})
        yield _deltas(first)
        timing = timing_of(stream)
        if timing:
            words = (event("speech.audio.words", words=as_json(batch)) async for batch in timing.batches())
            async with aclosing(interleaved(_deltas_and_end(encoded), words)) as parts:
                async for part in parts:
                    yield part
        else:
            async for data in encoded:
                yield _deltas(data)

        done: dict[str, object] = {"usage": Usage.of(request, record.audio_seconds).model_dump()}
        if timing and timing.warnings:  # too late for the headers
            done["warnings"] = timing.warnings
        yield event("speech.audio.done", **done)


def _client(request: SpeechRequest, service: Service) -> Client:
    return Client().limited_to(service.settings.max_input_chars, used=len(request.input))


def _headers(delivery: Delivery, speech: SpeechStream) -> dict[str, object]:
    return {
        "content-type": delivery.format.media_type,
        "x-model": what_spoke(speech),
        "x-audio-sample-rate": speech.sample_rate,
        "x-seed": speech.seed,
        "x-warning": "; ".join(speech.warnings + delivery.warnings),
    }


def _words_header(words: object) -> dict[str, object]:
    if words is None:
        return {}
    text = json.dumps(words, separators=(",", ":"))
    if len(text) <= _WORDS_HEADER_BYTES:
        return {"x-word-timestamps": text}
    return {"x-word-timestamps-omitted": f"oversize; bytes={len(text)}; limit={_WORDS_HEADER_BYTES}"}


async def _deltas_and_end(encoded: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    async for data in encoded:
        yield _deltas(data)
    yield event("speech.audio.end")  # a player need not wait for the last words to know that it has all the audio


def _deltas(data: bytes) -> bytes:
    """Return audio as one or more `speech.audio.delta` events."""
    starts = range(0, len(data), _DELTA_BYTES)
    return b"".join(event("speech.audio.delta", audio=data[start : start + _DELTA_BYTES]) for start in starts)
