"""The end of every request: its id, its error reply if it failed, its one log line, and its metrics."""

import asyncio
import logging
import time
from contextlib import suppress
from urllib.parse import quote

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vox_serving.middleware.metrics import Metrics
from vox_serving.protocol.errors import Failure
from vox_serving.protocol.record import Record
from vox_serving.protocol.reply import event
from vox_tts import UnavailableError

logger = logging.getLogger(__name__)

_HEADS = ("http.response.start", "websocket.accept", "websocket.http.response.start")


class LogRequests:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        record = scope["vox_record"] = Record()
        record.request_id = scope.get("vox_request_id") or record.request_id  # Ray's proxy chooses it

        async def send_with_id(message: Message) -> None:
            if message["type"] in _HEADS:
                record.status = message.get("status", 101)
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", record.request_id.encode())]
            elif message["type"] == "websocket.close":
                record.status = record.status or 403
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
        except (Exception, asyncio.CancelledError) as error:
            drained = isinstance(error, asyncio.CancelledError)  # the server's way of saying that time is up
            failure = record.fail(UnavailableError("The server is shutting down.") if drained else error)
            # Once the headers are out, returning with the body unfinished makes the server abort the
            # connection. So cut-off audio never ends like a success.
            if not record.status:
                await _refuse(failure, scope, receive, send_with_id)
            elif record.delivery == "sse":
                body = event("speech.audio.error", error=failure.detail.model_dump())
                with suppress(TimeoutError):
                    async with asyncio.timeout(1):  # the client may not be reading
                        await send({"type": "http.response.body", "body": body, "more_body": True})
        finally:
            conclude(record, scope, self._metrics)


def conclude(record: Record, scope: Scope, metrics: Metrics) -> None:
    """Count and log a request, or one utterance of a WebSocket."""
    metrics.requests.labels(getattr(scope.get("route"), "path", "other"), record.status).inc()
    for cause in record.causes:
        metrics.errors.labels(cause).inc()
    if record.audio_seconds:
        metrics.audio_seconds.inc(record.audio_seconds)
        metrics.first_audio.labels(record.delivery).observe(record.first_audio)
        if not record.causes and record.delivery != "live":  # which goes at its writer's pace
            metrics.real_time_factor.observe(record.last_audio / record.audio_seconds)
    _log(scope, record)


async def _refuse(failure: Failure, scope: Scope, receive: Receive, send: Send) -> None:
    response = failure.response()
    if scope["type"] == "http":
        await response(scope, receive, send)
    elif "websocket.http.response" in scope.get("extensions", ()):
        await send({"type": "websocket.http.response.start", "status": failure.status, "headers": response.raw_headers})
        await send({"type": "websocket.http.response.body", "body": response.body})
    else:
        await send({"type": "websocket.close"})  # a bare 403


def _log(scope: Scope, record: Record) -> None:
    fields = {
        "id": record.request_id,
        "ms": f"{(time.perf_counter() - record.arrival) * 1000:.0f}",
        "delivery": record.delivery,
        "characters": record.characters,
        "first_audio_ms": record.audio_seconds and f"{record.first_audio * 1000:.0f}",
        "audio_s": record.audio_seconds and f"{record.audio_seconds:.2f}",
        "error": ",".join(sorted(set(record.causes))),
    }
    details = " ".join(f"{name}={value}" for name, value in fields.items() if value)
    logger.info("%s %s %d %s", scope.get("method", "WEBSOCKET"), quote(scope["path"][:100]), record.status, details)
