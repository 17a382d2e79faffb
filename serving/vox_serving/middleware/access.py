"""Middleware that keeps out clients without the key or from other sites, and lets go of those that stall."""

import asyncio
import hashlib
import hmac
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vox_serving.protocol.errors import StalledError, WrongKeyError

# Front ends fetch these before they have been given a key. Everything else needs it, routes yet unwritten too.
OPEN_PATHS = ("/health", "/v1/models", "/v1/audio/models", "/v1/audio/voices")

_KEY_PROTOCOL = "openai-insecure-api-key."  # a browser can put no other header on a WebSocket

MAX_SOCKETS = 512
MAX_STALLED = 128  # each holds its body or its audio in memory
GRACE_SECONDS = 5  # a shorter silence is ordinary, however many clients share it


class RequireKey:
    def __init__(self, app: ASGIApp, key: str) -> None:
        self._app = app
        self._digest = hashlib.sha256(key.encode()).digest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_open = scope["type"] == "lifespan" or (scope.get("method") == "GET" and scope["path"] in OPEN_PATHS)
        # Digests, so that the time taken tells nothing of the key's length either.
        scope["vox_has_key"] = hmac.compare_digest(hashlib.sha256(_offered_key(scope)).digest(), self._digest)
        if not (is_open or has_key(scope)):
            raise WrongKeyError("The API key is missing or wrong. Send it as: Authorization: Bearer KEY")
        await self._app(scope, receive, send)


def _offered_key(scope: Scope) -> bytes:
    scheme, _, key = dict(scope.get("headers", ())).get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer":
        return bytes(key.strip())
    protocols = (protocol for protocol in scope.get("subprotocols", ()) if protocol.startswith(_KEY_PROTOCOL))
    return next(protocols, "").removeprefix(_KEY_PROTOCOL).encode(errors="replace")


def is_from_other_site(connection: HTTPConnection, allowed_origins: Collection[str]) -> bool:
    """For what a browser sends without asking first, and so without CORS's protection."""
    origin = connection.headers.get("origin")
    if origin is None or {origin, "*"} & set(allowed_origins):
        return False
    return origin.partition("://")[2] != connection.headers.get("host")


def has_key(scope: Scope) -> bool:
    """Also true where the server has none."""
    return bool(scope.get("vox_has_key", True))


class DropStalled:
    """Gives up on a client that has sent or read nothing for `timeout` seconds.

    Time alone bounds memory only loosely, so when too many are waited for, those silent longest go early.
    """

    def __init__(self, app: ASGIApp, timeout: float) -> None:
        self._app = app
        self._timeout = timeout
        self._waits: dict[asyncio.Timeout, float] = {}  # when each began, oldest first

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body_is_due = scope["type"] == "http"

        async def receive_in_time() -> Message:
            nonlocal body_is_due
            if not body_is_due:  # only a hang-up is left to hear, and the client owes none
                return await receive()
            async with self._patience("sending its request"):
                message = await receive()
            body_is_due = message.get("more_body", False)
            return message

        async def send_in_time(message: Message) -> None:
            async with self._patience("reading its reply"):
                await send(message)

        await self._app(scope, receive_in_time, send_in_time)

    @asynccontextmanager
    async def _patience(self, duty: str) -> AsyncIterator[None]:
        wait = asyncio.timeout(self._timeout)
        try:
            async with wait:
                self._make_room()
                self._waits[wait] = time.monotonic()
                yield
        except TimeoutError:
            raise StalledError(f"The client stopped {duty}.") from None
        finally:
            self._waits.pop(wait, None)

    def _make_room(self) -> None:
        while len(self._waits) >= MAX_STALLED:
            oldest, since = next(iter(self._waits.items()))
            if time.monotonic() - since < GRACE_SECONDS:
                return
            del self._waits[oldest]
            if not oldest.expired():
                oldest.reschedule(0)
