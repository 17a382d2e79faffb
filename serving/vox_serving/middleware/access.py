"""Keeping out clients without the key."""

import hashlib
import hmac

from starlette.types import ASGIApp, Receive, Scope, Send

from vox_serving.protocol.errors import WrongKeyError

# Front ends fetch these before they have been given a key. Everything else needs it, routes yet unwritten too.
OPEN_PATHS = ("/health", "/v1/models", "/v1/audio/models", "/v1/audio/voices")

_KEY_PROTOCOL = "openai-insecure-api-key."  # a browser can put no other header on a WebSocket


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


def has_key(scope: Scope) -> bool:
    """Also true where the server has none."""
    return bool(scope.get("vox_has_key", True))
