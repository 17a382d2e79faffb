"""Keeping out other sites' pages. A browser sends their simple requests without asking, so CORS is no guard."""

import ipaddress

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from vox_serving.settings import Settings

OTHER_SITE = "A web page may use this server only if --cors-origin names its origin."

_READING = ("GET", "HEAD", "OPTIONS")


class RefuseOtherSites:
    """Middleware that refuses the pages of sites that --cors-origin doesn't name.

    They may never open a WebSocket. On a server without a key, they may send only the `_READING` methods.
    """

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_harmless = scope["type"] == "lifespan" or scope.get("method") in _READING
        if not is_harmless and self._refuses(HTTPConnection(scope)):
            raise HTTPException(403, OTHER_SITE)
        await self._app(scope, receive, send)

    def _refuses(self, connection: HTTPConnection) -> bool:
        origin = connection.headers.get("origin")
        if origin is None or is_listed(origin, self._settings):
            return False
        scheme, _, host = origin.partition("://")
        is_same_origin = host == connection.headers.get("host")
        if is_same_origin and not is_rebound(connection, self._settings):
            return False
        if connection.scope["type"] == "websocket":
            return True
        if self._settings.api_key:  # `RequireKey` has seen it in this request
            return False
        # An extension or an app was installed by the user, and may do all but store a voice.
        is_page = scheme in ("http", "https", "null")
        return is_page or connection.scope["path"] == "/v1/audio/voices"


def is_listed(origin: str, settings: Settings) -> bool:
    """Whether --cors-origin lets this origin in."""
    return origin in settings.cors_origin or "*" in settings.cors_origin


def is_rebound(connection: HTTPConnection, settings: Settings) -> bool:
    """Whether a page has reached a keyless server on loopback by pointing its own name there (DNS rebinding).

    A proxy's `Host` has a name too, but another port, or none.
    """
    address, own_port = connection.scope.get("server") or ("", None)
    name, _, port = connection.headers.get("host", "").rpartition(":")
    is_private = not settings.api_key and is_loopback(settings.host) and is_loopback(address)
    return is_private and port == str(own_port) and not is_loopback(name)


def is_loopback(host: str) -> bool:
    """Whether an address or a name can only mean this machine."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        top_level = host.lower().rstrip(".").rpartition(".")[2]
        return top_level == "localhost"  # browsers never look those names up
