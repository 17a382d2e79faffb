"""`POST /v1/audio/speech`."""

import asyncio
import logging
import string
import uuid
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from starlette.types import Receive, Scope, Send

from vox_serving.schema import SpeechBody, parse_body
from vox_serving.service import CurrentService, Service
from vox_tts import Speech, SpeechRequest, SpeechStream, VoxError
from vox_tts.audio.output import pcm16, wav_header

logger = logging.getLogger(__name__)

router = APIRouter()


@router.post("/v1/audio/speech")
async def create_speech(http: Request, service: CurrentService) -> Response:
    body = parse_body(await http.body())
    return SpeechResponse(service, body, body.to_request(service.engine.info.timesteps))


class SpeechResponse(Response):
    """Makes the speech while it listens for a hang-up, which cancels the work at any stage.

    The headers wait for the first audio, so whatever fails before that is an ordinary error reply.
    """

    def __init__(self, service: Service, body: SpeechBody, request: SpeechRequest) -> None:
        super().__init__()
        self._service = service
        self._body = body
        self._request = request

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        reply = asyncio.ensure_future(self._stream(send) if self._body.streamed else self._whole(send))
        hang_up = asyncio.ensure_future(receive())  # the body has been read, so only a disconnect is left
        try:
            await asyncio.wait([reply, hang_up], return_when=asyncio.FIRST_COMPLETED)
        finally:
            reply.cancel()
            hang_up.cancel()
        if reply.done():
            reply.result()

    async def _whole(self, send: Send) -> None:
        speech = await self._service.synthesizer.aspeak(self._request)
        data = self._preamble(speech.sample_rate, len(speech.samples)) + pcm16(speech.samples)
        await self._send_headers(send, speech, {"content-length": str(len(data))})
        await send({"type": "http.response.body", "body": data})

    async def _stream(self, send: Send) -> None:
        async with await self._service.synthesizer.astream(self._request) as stream:
            first = self._preamble(stream.sample_rate, None) + pcm16(await anext(stream))
            await self._send_headers(send, stream, {"x-accel-buffering": "no"})  # or nginx holds the audio back
            await send({"type": "http.response.body", "body": first, "more_body": True})
            try:
                async for chunk in stream:
                    await send({"type": "http.response.body", "body": pcm16(chunk), "more_body": True})
            except VoxError as error:
                # Returning without the final chunk aborts the connection: cut-off audio never ends like a success.
                logger.error("A stream was cut off: %s", error)
                return
        await send({"type": "http.response.body"})

    def _preamble(self, sample_rate: int, samples: int | None) -> bytes:
        return wav_header(sample_rate, samples) if self._body.response_format == "wav" else b""

    async def _send_headers(self, send: Send, speech: Speech | SpeechStream, extra: dict[str, str]) -> None:
        headers = {
            "content-type": f"audio/{self._body.response_format}",
            "x-request-id": f"req_{uuid.uuid4().hex}",
            "x-model": self._service.engine.info.model,
            "x-audio-sample-rate": str(speech.sample_rate),
            "x-seed": "" if speech.seed is None else str(speech.seed),
            "x-warning": "; ".join([*speech.warnings, *self._body.warnings]),
            **extra,
        }
        # A model is named after its folder, which can be any text.
        raw = [
            (name.encode(), quote(value, string.punctuation + " ").encode()) for name, value in headers.items() if value
        ]
        await send({"type": "http.response.start", "status": 200, "headers": raw})
