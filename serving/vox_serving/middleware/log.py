"""The end of every request: its id, its error reply if it failed, its one log line, and its metrics."""

import asyncio
import logging
import re
import time
from contextlib import suppress
from urllib.parse import quote

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vox_serving.middleware.metrics import Metrics
from vox_serving.protocol.errors import Failure
from vox_serving.protocol.record import Record
from vox_serving.protocol.reply import event
from vox_tts import UnavailableError

logger = logging.getLogger(__name__)

_FIT_ID = re.compile("[ -~]{1,128}")
_POLLS = ("/health", "/metrics")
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
        if _FIT_ID.fullmatch(callers_id := Headers(scope=scope).get("x-request-id", "")):
            record.request_id = callers_id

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
    method, path = scope.get("method", "WEBSOCKET"), quote(scope["path"][:100])
    details = {
        "id": record.request_id,
        "ms": round((time.perf_counter() - record.arrival) * 1000),
        "delivery": record.delivery or None,
        "characters": record.characters or None,
        "first_audio_ms": round(record.first_audio * 1000) if record.audio_seconds else None,
        "audio_s": round(record.audio_seconds, 2) or None,
        "error": ",".join(sorted(set(record.causes))) or None,
    }
    details = {name: value for name, value in details.items() if value is not None}
    # Quoted, so that a caller's id can't pass for further fields.
    text = " ".join(f"{name}={quote(str(value), ',:/+@')}" for name, value in details.items())
    level = logging.DEBUG if path in _POLLS and record.status == 200 else logging.INFO
    fields = {"method": method, "path": path, "status": record.status, **details}
    logger.log(level, "%s %s %d %s", method, path, record.status, text, extra=fields)
