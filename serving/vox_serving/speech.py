"""`POST /v1/audio/speech`."""

import asyncio
import base64
import io
from collections.abc import AsyncIterator

from fastapi import APIRouter, Request, Response

from vox_serving.body import documented_as
from vox_serving.observe import CurrentRecord, Record
from vox_serving.order import Order, take_order
from vox_serving.reply import EVENT_STREAM, Head, Parts, Reply, event
from vox_serving.schema import SpeechBody
from vox_serving.service import CurrentService, Service
from vox_tts import SpeechStream
from vox_tts.audio.encoding import FORMATS, StreamEncoder, file_encoder
from vox_tts.offloading import offload

router = APIRouter()

_UNBUFFERED = {"x-accel-buffering": "no", "cache-control": "no-cache"}  # or nginx holds the audio back
_REPLY = {
    "description": "The audio; or, with `sse`, `speech.audio.delta` events and then `speech.audio.done`. "
    "A failure after this status aborts the connection.",
    "content": {media_type: {} for media_type in (*(format.media_type for format in FORMATS.values()), EVENT_STREAM)},
    "headers": {
        name: {"description": description, "schema": {"type": "string"}}
        for name, description in {
            "x-request-id": "Also in the server's log.",
            "x-model": "What spoke.",
            "x-audio-sample-rate": "In Hz.",
            "x-seed": "Repeats this speech. Absent where the model has no seed.",
            "x-warning": "The fields that were not honoured, if any.",
        }.items()
    },
}


@router.post(
    "/v1/audio/speech", response_class=Response, responses={200: _REPLY}, openapi_extra=documented_as(SpeechBody)
)
async def create_speech(request: Request, service: CurrentService, record: CurrentRecord) -> Response:
    """Speak the input, in a plain, designed or cloned voice. The headers wait for the first audio."""
    body = await service.bodies.read(request, SpeechBody)
    record.characters = len(body.input)
    can_abort = request.scope["http_version"] != "1.0"
    order = await offload(take_order, body, service.settings, service.engine.info, can_abort, unless=not body.ref_audio)
    record.delivery = order.delivery
    return Reply((_whole if order.delivery == "whole" else _streamed)(order, service, record))


async def render(order: Order, service: Service, record: Record) -> tuple[SpeechStream, bytes, float]:
    """The finished stream, its file, and its seconds. Only the file is held: an hour of samples is 700 MB."""
    async with await service.synthesizer.astream(order.request, realtime=False) as stream:
        file, samples = io.BytesIO(), 0
        encoder = await asyncio.to_thread(file_encoder, order.format, stream.sample_rate, file)
        async for chunk in stream:
            await offload(encoder.write, chunk, unless=not order.format.codec)
            samples += len(chunk)
        await asyncio.to_thread(encoder.finish)
    record.add_audio(seconds := samples / stream.sample_rate)
    return stream, file.getvalue(), seconds


async def _whole(order: Order, service: Service, record: Record) -> Parts:
    speech, data, _ = await render(order, service, record)
    yield Head(_headers(order, service, speech) | {"content-length": len(data)})
    yield data


async def _streamed(order: Order, service: Service, record: Record) -> Parts:
    async with await service.synthesizer.astream(order.request) as stream:
        pieces = _encoded(stream, order, record)
        first = await anext(pieces)
        headers = _headers(order, service, stream) | _UNBUFFERED
        events = order.delivery == "sse"
        wrap = _delta if events else bytes
        yield Head(headers | {"content-type": EVENT_STREAM} if events else headers)
        yield wrap(first)
        async for piece in pieces:
            yield wrap(piece)
        if events:
            yield event("speech.audio.done", usage=order.usage(record.audio_seconds).model_dump())


async def _encoded(stream: SpeechStream, order: Order, record: Record) -> AsyncIterator[bytes]:
    """Never an empty piece. Each call of a codec runs in a thread, one after another."""
    is_pcm = not order.format.codec
    encoder = await offload(StreamEncoder, order.format, stream.sample_rate, unless=is_pcm)
    async for chunk in stream:
        piece = await offload(encoder.push, chunk, unless=is_pcm)
        record.add_audio(len(chunk) / stream.sample_rate)
        if piece:
            yield piece
    if piece := await offload(encoder.flush, unless=is_pcm):
        yield piece


def _headers(order: Order, service: Service, speech: SpeechStream) -> dict[str, object]:
    return {
        "content-type": order.format.media_type,
        "x-model": service.engine.info.model,
        "x-audio-sample-rate": speech.sample_rate,
        "x-seed": speech.seed,
        "x-warning": "; ".join(speech.warnings + order.warnings),
    }


def _delta(piece: bytes) -> bytes:
    return event("speech.audio.delta", audio=base64.b64encode(piece).decode())
