"""`POST /v1/audio/speech`."""

from fastapi import APIRouter, Request, Response

from vox_serving.middleware.log import CurrentRecord, Record
from vox_serving.protocol.body import BRIEF_BODY_BYTES, documented_as
from vox_serving.protocol.delivery import encode_file, encode_stream
from vox_serving.protocol.parsing import Order, take_order
from vox_serving.protocol.reply import EVENT_STREAM, Head, Parts, Reply, event
from vox_serving.protocol.schema import SpeechBody
from vox_serving.service import CurrentService, Service
from vox_tts import SpeechStream
from vox_tts.audio.encoding import FORMATS
from vox_tts.conversation import Client
from vox_tts.utils.offloading import offload

router = APIRouter()

_UNBUFFERED = {"x-accel-buffering": "no", "cache-control": "no-cache"}  # or nginx holds the audio back
_DELTA_BYTES = 45_000  # keeps a line under 64 KiB, the most that Go's scanner and asyncio's reader take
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
    is_brief = not body.ref_audio and len(body.input) <= BRIEF_BODY_BYTES
    order = await offload(take_order, body, service.settings, service.engine.info, can_abort, unless=is_brief)
    record.delivery = order.delivery
    return Reply((_whole if order.delivery == "whole" else _streamed)(order, service, record))


async def render(order: Order, client: Client, record: Record) -> tuple[SpeechStream, bytes, float]:
    """The finished stream, its file, and its seconds."""
    async with await client.stream(order.request, realtime=False) as stream:
        return stream, *await encode_file(stream, order.format, record)


async def _whole(order: Order, service: Service, record: Record) -> Parts:
    speech, data, _ = await render(order, Client(service.synthesizer), record)
    yield Head(_headers(order, service, speech) | {"content-length": len(data)})
    yield data


async def _streamed(order: Order, service: Service, record: Record) -> Parts:
    async with await Client(service.synthesizer).stream(order.request) as stream:
        pieces = encode_stream(stream, order.format, record)
        first = await anext(pieces)
        headers = _headers(order, service, stream) | _UNBUFFERED
        events = order.delivery == "sse"
        wrap = _deltas if events else bytes
        yield Head(headers | {"content-type": EVENT_STREAM} if events else headers)
        yield wrap(first)
        async for piece in pieces:
            yield wrap(piece)
        if events:
            yield event("speech.audio.done", usage=order.usage(record.audio_seconds).model_dump())


def _headers(order: Order, service: Service, speech: SpeechStream) -> dict[str, object]:
    return {
        "content-type": order.format.media_type,
        "x-model": service.engine.info.model,
        "x-audio-sample-rate": speech.sample_rate,
        "x-seed": speech.seed,
        "x-warning": "; ".join(speech.warnings + order.warnings),
    }


def _deltas(piece: bytes) -> bytes:
    starts = range(0, len(piece), _DELTA_BYTES)
    return b"".join(event("speech.audio.delta", audio=piece[start : start + _DELTA_BYTES]) for start in starts)
