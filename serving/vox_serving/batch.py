"""`POST /v1/audio/speech/batch`."""

import asyncio
import base64

from fastapi import APIRouter, Request, Response

from vox_serving.body import documented_as
from vox_serving.errors import classify
from vox_serving.observe import CurrentRecord, Record
from vox_serving.order import check_length, check_whole_length, take_order
from vox_serving.reply import Head, Parts, Reply
from vox_serving.schema import BatchBody, BatchReply, BatchResult, SpeechBody
from vox_serving.service import CurrentService, Service
from vox_serving.speech import render
from vox_tts import BusyError, UnavailableError, VoxError

router = APIRouter()

_RETRY_SECONDS = 0.2  # for an item that finds the queue full after its batch has begun


@router.post("/v1/audio/speech/batch", response_model=BatchReply, openapi_extra=documented_as(BatchBody))
async def create_speech_batch(request: Request, service: CurrentService, record: CurrentRecord) -> Response:
    """Speak several inputs at once. Each succeeds or fails alone; together they share the limit on text."""
    items = (await service.bodies.read(request, BatchBody)).merged_items()
    record.characters, record.delivery = sum(len(item.input) for item in items), "batch"
    check_length("items", record.characters, service.settings)
    check_whole_length("items", [(item.input, item.speed) for item in items], service.settings)
    return Reply(_batch(items, service, record))


async def _batch(items: list[SpeechBody], service: Service, record: Record) -> Parts:
    turns = asyncio.Semaphore(service.engine.info.max_streams)  # so that a batch never fills the queue by itself
    errors: list[VoxError] = []
    under_way = 0  # items that are being spoken, or have been

    async def answer(index: int, item: SpeechBody) -> BatchResult:
        nonlocal under_way
        async with turns:
            while True:
                under_way += 1
                try:
                    return await _speak(index, item, service, record)
                except BusyError:
                    under_way -= 1
                    if not under_way:
                        raise  # nothing was done, so the client can retry the whole
                    await asyncio.sleep(_RETRY_SECONDS)
                except VoxError as error:
                    under_way -= 1
                    errors.append(error)
                    return BatchResult(index=index, status="error", error=str(error))

    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(answer(index, item)) for index, item in enumerate(items)]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    if len(errors) == len(items) and all(isinstance(error, UnavailableError) for error in errors):
        raise errors[0]
    record.causes += [classify(error).cause for error in errors]

    reply = BatchReply(
        id=record.request_id,
        total=len(items),
        succeeded=len(items) - len(errors),
        failed=len(errors),
        results=[task.result() for task in tasks],
    )
    data = await asyncio.to_thread(lambda: reply.model_dump_json(exclude_none=True).encode())
    yield Head({"content-type": "application/json", "content-length": len(data), "x-model": service.engine.info.model})
    yield data


async def _speak(index: int, item: SpeechBody, service: Service, record: Record) -> BatchResult:
    order = await asyncio.to_thread(take_order, item, service.settings, service.engine.info)
    speech, data, seconds = await render(order, service, record)
    warnings = [*speech.warnings, *order.warnings]
    if item.stream or item.stream_format:
        warnings.append("stream and stream_format are ignored: a batch comes whole")
    return BatchResult(
        index=index,
        status="success",
        audio_data=(await asyncio.to_thread(base64.b64encode, data)).decode(),
        media_type=order.format.media_type,
        sample_rate=speech.sample_rate,
        seed=speech.seed,
        warnings=warnings or None,
        usage=order.usage(seconds),
    )
