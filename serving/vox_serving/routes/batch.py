"""`POST /v1/audio/speech/batch`."""

import asyncio
import math
import re
from contextlib import ExitStack
from typing import Any, NamedTuple

from fastapi import APIRouter, Request, Response
from pybase64 import b64encode

from vox_serving.protocol.body import documented_as
from vox_serving.protocol.delivery import Delivery, all_words, encode_file, what_spoke
from vox_serving.protocol.errors import classify
from vox_serving.protocol.parsing import Clips, check_length, check_whole_length, decode_clips, parse_request
from vox_serving.protocol.record import CurrentRecord, Record
from vox_serving.protocol.reply import Head, Parts, Reply
from vox_serving.protocol.schema import BatchBody, BatchReply, BatchResult, SpeechBody, Usage
from vox_serving.protocol.spool import ReplyFile
from vox_serving.service import CurrentService, Service
from vox_tts import BusyError, SpeechStream, UnavailableError, VoxError
from vox_tts.narration.client import Client

router = APIRouter()

_RETRY_SECONDS = 0.2  # for an item that finds the queue full after its batch has begun
_AUDIO_PLACE = re.compile(rb'(?<="audio_data":")')  # no text can imitate it, since JSON escapes a text's quotes


class Answer(NamedTuple):
    """What became of one item."""

    result: BatchResult  # its `audio_data` is left empty, and filled from `file` as it is sent
    file: ReplyFile | None = None


@router.post("/v1/audio/speech/batch", response_model=BatchReply, openapi_extra=documented_as(BatchBody))
async def create_speech_batch(request: Request, service: CurrentService, record: CurrentRecord) -> Response:
    """Speak several inputs at once. Each succeeds or fails alone; together they share the limit on text."""
    body = await service.bodies.read(request, BatchBody)
    items = body.merged_items()
    record.characters = sum(len(item.input) for item in items)
    record.delivery = "batch"
    check_length("items", record.characters, service.settings)
    check_whole_length("items", [(item.input, item.speed) for item in items], service.settings)
    clips = await asyncio.to_thread(decode_clips, items)
    return Reply(_reply(items, clips, service, record))


async def _reply(items: list[SpeechBody], clips: Clips, service: Service, record: Record) -> Parts:
    service.spool.check_room()
    with ExitStack() as open_files:
        reply, files = await _Batch(items, clips, service, record, open_files).speak()
        async for part in _with_audio(reply, files, record.model or service.engine.info.model):
            yield part


class _Batch:
    """Speaks a batch's items side by side, as one client. Their files stay open until `open_files` closes."""

    def __init__(
        self, items: list[SpeechBody], clips: Clips, service: Service, record: Record, open_files: ExitStack
    ) -> None:
        self._items = items
        self._clips = clips
        self._service = service
        self._record = record
        self._open_files = open_files
        self._places = asyncio.Semaphore(service.engine.info.max_streams)  # so that it never fills the queue by itself
        characters = sum(len(item.input) for item in items)
        self._client = Client().limited_to(service.settings.max_input_chars, used=characters)
        self._errors: list[VoxError] = []
        # The items that have started, or are on their first try. A full queue refuses the batch only if there are none.
        self._unrefused: set[int] = set()

    async def speak(self) -> tuple[BatchReply, list[ReplyFile]]:
        """Return the reply without its audio, and the file of each item that succeeded."""
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(self._answer(index, item)) for index, item in enumerate(self._items)]
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        total = len(self._items)
        errors = self._errors
        if len(errors) == total and all(isinstance(error, UnavailableError) for error in errors):
            raise errors[0]
        self._record.causes += [classify(error).cause for error in errors]

        answers = [task.result() for task in tasks]
        reply = BatchReply(
            id=self._record.request_id,
            total=total,
            succeeded=total - len(errors),
            failed=len(errors),
            results=[answer.result for answer in answers],
        )
        return reply, [answer.file for answer in answers if answer.file is not None]

    async def _answer(self, index: int, item: SpeechBody) -> Answer:
        """Speak an item, waiting while the queue is full. An error of its own becomes its result."""
        async with self._places:
            self._unrefused.add(index)
            while True:
                try:
                    return await self._speak_item(index, item)
                except BusyError:
                    self._unrefused.discard(index)
                    if not self._unrefused:
                        raise  # nothing was done, so the client can retry the whole
                    await asyncio.sleep(_RETRY_SECONDS)
                except VoxError as error:
                    self._unrefused.discard(index)
                    self._errors.append(error)
                    return Answer(BatchResult(index=index, status="error", error=str(error)))

    async def _speak_item(self, index: int, item: SpeechBody) -> Answer:
        service = self._service
        info = service.engine.info
        request, delivery = await asyncio.to_thread(parse_request, item, service.settings, info, clips=self._clips)
        async with await service.pipeline.stream(request, self._client, realtime=False) as speech:
            self._unrefused.add(index)
            file = self._open_files.enter_context(service.spool.file())
            seconds = await encode_file(speech, delivery.format, self._record, service.spool, file)
            words = await all_words(speech)
        return Answer(_success(index, item, speech, delivery, Usage.of(request, seconds), words), file)


async def _with_audio(reply: BatchReply, files: list[ReplyFile], model: str) -> Parts:
    """Yield the reply's JSON, with each file in its place. Only the files are ever held whole."""
    texts = _AUDIO_PLACE.split(reply.model_dump_json(exclude_none=True).encode())
    base64_bytes = sum(4 * math.ceil(file.size / 3) for file in files)
    length = sum(map(len, texts)) + base64_bytes
    yield Head({"content-type": "application/json", "content-length": length, "x-model": model})
    yield texts[0]
    for file, text in zip(files, texts[1:], strict=True):
        async for piece in file.pieces():
            yield b64encode(piece)
        yield text


def _success(
    index: int, item: SpeechBody, speech: SpeechStream, delivery: Delivery, usage: Usage, words: Any
) -> BatchResult:
    warnings = [*speech.warnings, *delivery.warnings]
    if item.stream or item.stream_format:
        warnings.append("stream and stream_format are ignored: a batch comes whole")
    return BatchResult(
        index=index,
        status="success",
        audio_data="",
        model=what_spoke(speech),
        media_type=delivery.format.media_type,
        sample_rate=speech.sample_rate,
        seed=speech.seed,
        warnings=warnings or None,
        words=words,
        usage=usage,
    )
