"""Keeping out clients without the key."""

import hashlib
import hmac

from starlette.types import ASGIApp, Receive, Scope, Send

from vox_serving.protocol.errors import WrongKeyError

# Front ends fetch these before they have been given a key. Everything else needs it, routes yet unwritten too.
OPEN_PATHS = ("/health", "/v1/models", "/v1/audio/models", "/v1/audio/voices")

_KEY_PROTOCOL = "openai-insecure-api-key."  # a browser can put no other header on a WebSocket


class RequireKey:
    """Middleware that refuses a request without the API key, unless it is a GET of one of the `OPEN_PATHS`."""

    def __init__(self, app: ASGIApp, key: str) -> None:
        self._app = app
        self._digest = hashlib.sha256(key.encode()).digest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Digests, so that the time taken tells nothing of the key's length either.
        offered = hashlib.sha256(_offered_key(scope)).digest()
        scope["vox_has_key"] = hmac.compare_digest(offered, self._digest)
        if not (_is_open(scope) or has_key(scope)):
            raise WrongKeyError("The API key is missing or wrong. Send it as: Authorization: Bearer KEY")
        await self._app(scope, receive, send)


def has_key(scope: Scope) -> bool:
    """Whether the request sent the server's key, or the server has none."""
    return bool(scope.get("vox_has_key", True))


def _is_open(scope: Scope) -> bool:
    if scope["type"] == "lifespan":
        return True
    return scope.get("method") == "GET" and scope["path"] in OPEN_PATHS


def _offered_key(scope: Scope) -> bytes:
    """Return the key in the Authorization header, or else in a WebSocket's subprotocols. It is empty if none is."""
    headers: dict[bytes, bytes] = dict(scope.get("headers", ()))
    scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer":
        return key.strip()
    protocols: list[str] = scope.get("subprotocols", [])
    for protocol in protocols:
        if protocol.startswith(_KEY_PROTOCOL):
            return protocol.removeprefix(_KEY_PROTOCOL).encode(errors="replace")
    return b""
