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

_USABLE_ID = re.compile("[ -~]{1,128}")  # printable ASCII
_POLLS = ("/health", "/metrics")
_REPLY_STARTS = ("http.response.start", "websocket.accept", "websocket.http.response.start")


class LogRequests:
    """Middleware that gives each request its `Record` and id, answers its errors, and then counts and logs it."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        record = Record()
        scope["vox_record"] = record
        callers_id = Headers(scope=scope).get("x-request-id", "")
        if _USABLE_ID.fullmatch(callers_id):
            record.request_id = callers_id

        async def send_with_id(message: Message) -> None:
            if message["type"] in _REPLY_STARTS:
                record.status = message.get("status", 101)  # an accepted WebSocket names none
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", record.request_id.encode())]
            elif message["type"] == "websocket.close" and not record.status:
                record.status = 403  # which is what a close before the accept becomes
            await send(message)

        async def answer_error(error: Exception) -> None:
            failure = record.fail(error)
            # Once the headers are out, returning with the body unfinished makes the server abort the
            # connection. So cut-off audio never ends like a success.
            if not record.status:
                await _refuse(failure, scope, receive, send_with_id)
            elif record.delivery == "sse":
                await _send_error_event(failure, send)

        try:
            await self._app(scope, receive, send_with_id)
        except asyncio.CancelledError:  # the server's way of saying that the drain's time is up
            await answer_error(UnavailableError("The server is shutting down."))
        except Exception as error:
            await answer_error(error)
        finally:
            count_and_log(record, scope, self._metrics)


def count_and_log(record: Record, scope: Scope, metrics: Metrics) -> None:
    """Add a finished request, or one utterance of a WebSocket, to the metrics, and write its line."""
    route = getattr(scope.get("route"), "path", "other")
    metrics.requests.labels(route, record.status).inc()
    for cause in record.causes:
        metrics.errors.labels(cause).inc()
    if record.audio_seconds:
        metrics.audio_seconds.inc(record.audio_seconds)
        metrics.first_audio.labels(record.delivery).observe(record.first_audio)
        if not record.causes and record.delivery != "live":  # which goes at its writer's pace
            metrics.real_time_factor.observe(record.last_audio / record.audio_seconds)
    _log(scope, record)


async def _refuse(failure: Failure, scope: Scope, receive: Receive, send: Send) -> None:
    """Send the error reply of a request, or of a WebSocket's handshake."""
    response = failure.response()
    if scope["type"] == "http":
        await response(scope, receive, send)
    elif "websocket.http.response" in scope.get("extensions", ()):
        await send({"type": "websocket.http.response.start", "status": failure.status, "headers": response.raw_headers})
        await send({"type": "websocket.http.response.body", "body": response.body})
    else:
        await send({"type": "websocket.close"})  # a bare 403


async def _send_error_event(failure: Failure, send: Send) -> None:
    body = event("speech.audio.error", error=failure.detail.model_dump())
    with suppress(TimeoutError):
        async with asyncio.timeout(1):  # the client may not be reading
            await send({"type": "http.response.body", "body": body, "more_body": True})


def _log(scope: Scope, record: Record) -> None:
    method = scope.get("method", "WEBSOCKET")
    path = quote(scope["path"][:100])
    details = _details(record)
    # Quoted, so that a caller's id can't pass for further fields.
    text = " ".join(f"{name}={quote(str(value), ',:/+@')}" for name, value in details.items())
    is_good_poll = path in _POLLS and record.status == 200
    level = logging.DEBUG if is_good_poll else logging.INFO
    fields = {"method": method, "path": path, "status": record.status, **details}
    logger.log(level, "%s %s %d %s", method, path, record.status, text, extra=fields)


def _details(record: Record) -> dict[str, object]:
    """Return the log line's named fields, without those that don't apply to this request."""
    seconds = time.perf_counter() - record.arrival
    details: dict[str, object] = {"id": record.request_id, "ms": round(seconds * 1000)}
    if record.delivery:
        details["delivery"] = record.delivery
    if record.model:
        details["model"] = record.model.replace(", ", ",")
    if record.characters:
        details["characters"] = record.characters
    if record.audio_seconds:
        details["first_audio_ms"] = round(record.first_audio * 1000)
    audio_seconds = round(record.audio_seconds, 2)
    if audio_seconds:
        details["audio_s"] = audio_seconds
    if record.causes:
        details["error"] = ",".join(sorted(set(record.causes)))
    return details
