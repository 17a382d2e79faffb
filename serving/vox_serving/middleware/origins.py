"""Keeping out other sites' pages. A browser sends their simple requests without asking, so CORS is no guard."""

import ipaddress

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from vox_serving.settings import Settings

OTHER_SITE = "A web page may use this server only if --cors-origin names its origin."

_READING = ("GET", "HEAD", "OPTIONS")


class RefuseOtherSites:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and scope.get("method") not in _READING and self._refuses(HTTPConnection(scope)):
            raise HTTPException(403, OTHER_SITE)
        await self._app(scope, receive, send)

    def _refuses(self, connection: HTTPConnection) -> bool:
        origin, scope = connection.headers.get("origin"), connection.scope
        if origin is None or {origin, "*"} & set(self._settings.cors_origin):
            return False
        scheme, _, host = origin.partition("://")
        if host == connection.headers.get("host") and not is_rebound(connection, self._settings):
            return False
        if scope["type"] == "websocket":
            return True
        # An extension or an app was installed by the user, and may do all but store a voice.
        is_page = scheme in ("http", "https", "null")
        return not self._settings.api_key and (is_page or scope["path"] == "/v1/audio/voices")


def is_rebound(connection: HTTPConnection, settings: Settings) -> bool:
    """Whether a page has reached a keyless server on loopback by pointing its own name there (DNS rebinding).

    A proxy's `Host` has a name too, but another port, or none.
    """
    address, own_port = connection.scope.get("server") or ("", None)
    name, _, port = connection.headers.get("host", "").rpartition(":")
    is_private = not settings.api_key and is_loopback(settings.host) and is_loopback(address)
    return is_private and port == str(own_port) and not is_loopback(name)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower().rstrip(".").rpartition(".")[2] == "localhost"  # browsers never look those names up
