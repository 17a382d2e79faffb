"""Middleware that lets through only what the page itself asks for.

The page is public, and Gradio offers more than it needs: it would answer any site's scripts, store anyone's files,
fetch any URL that it is given as a file, and hand out a session's inputs, the key among them, as a "deep link".
"""

import json
import re
from urllib.parse import unquote

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vox_serving.client import ApiClient, ServerError

_OWN_PATHS = re.compile(
    r"/|/demo/?|/demo/(config|ready|theme\.css|(assets|static|svelte|speech)/.+)"
    r"|/demo/gradio_api/(info|run/predict|heartbeat/[^/]+|upload|upload_progress|file=(?!(?i:https?:)).+)"
)
_MAX_EVENT_BYTES = 2**20
_KEY_HEADER = "x-api-key"  # percent-encoded; a proxy in front of the page may use Authorization for its own login


class Gate:
    """Refuses other paths, other sites, uploads without the key of the server at `url`, and events that name URLs."""

    def __init__(self, app: ASGIApp, url: str) -> None:
        self._app = app
        self._url = url

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        request = Request(scope, receive)
        path = scope["path"]
        refusal = None
        if not _OWN_PATHS.fullmatch(path):
            refusal = Response(status_code=404)
        elif _is_from_another_site(request):
            refusal = Response("Another site may not use this page.", 403)
        elif path.endswith("/upload"):
            refusal = await self._upload_refusal(request)
        elif path.endswith("/run/predict"):
            event = await _read_event(request)
            if event is None:
                refusal = JSONResponse({"error": "That is too long, or is not one of this page's events."}, 400)
            else:
                receive = _replay(event, receive)

        app = refusal or self._app
        await app(scope, receive, send)

    async def _upload_refusal(self, request: Request) -> Response | None:
        """Return the refusal, unless the server takes the upload's key. The demo has no key to compare it with."""
        key = unquote(request.headers.get(_KEY_HEADER, ""))
        client = ApiClient(self._url, key)
        try:
            if await client.accepts_key():
                return None
        except ServerError:
            return Response("The server can't check the API key just now.", 503)
        return Response("The API key is missing or wrong.", 401)


def _is_from_another_site(request: Request) -> bool:
    headers = request.headers
    if "origin" not in headers or headers.get("sec-fetch-site") == "same-origin":
        return False
    _, _, origin_host = headers["origin"].partition("://")
    return origin_host not in (headers.get("host"), headers.get("x-forwarded-host"))


async def _read_event(request: Request) -> bytes | None:
    """Return the body, or None if it is too long, is not JSON, or gives a URL as a file."""

    def refuse_urls(value: dict[str, object]) -> dict[str, object]:
        if "://" in str(value.get("path")):
            raise ValueError("a file that is a URL")
        return value

    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_EVENT_BYTES:
            return None
    try:
        json.loads(body, object_hook=refuse_urls)
    except (ValueError, RecursionError):
        return None
    return body


def _replay(body: bytes, receive: Receive) -> Receive:
    """Return a `receive` that first gives the body which has already been read."""
    messages: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        if messages:
            return messages.pop()
        return await receive()

    return replay
