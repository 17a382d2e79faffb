"""Building the demo page, guarding it, and serving it beside the API."""

from importlib.util import find_spec

from fastapi import FastAPI
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from vox_serving.middleware.origins import OTHER_SITE, is_listed, is_rebound
from vox_serving.settings import Settings
from vox_tts import LoadError
from vox_tts.errors import missing_extra


def check_demo_installed() -> None:
    if not find_spec("gradio"):
        raise LoadError(missing_extra("The demo", "demo"))


def create_demo(url: str, settings: Settings) -> FastAPI:
    """Build the page, as a client of the API at `url`."""
    check_demo_installed()
    from vox_demo.app import create_app

    page = create_app(url)
    page.add_middleware(_RefuseRebound, settings)
    return page


class _RefuseRebound:
    """Middleware that guards the page against DNS rebinding.

    The page keeps out other sites by itself, but can't tell one that has taken the server's address.
    """

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and self._refuses(HTTPConnection(scope)):
            await PlainTextResponse(OTHER_SITE, 403)(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _refuses(self, connection: HTTPConnection) -> bool:
        origin = connection.headers.get("origin")
        if not origin or is_listed(origin, self._settings):
            return False
        return is_rebound(connection, self._settings)


def in_front_of(api: ASGIApp, page: ASGIApp) -> ASGIApp:
    """Return an app that sends / and /demo to the page, and all else to the API.

    The page lies outside the API's guards and log. It is public, and reaches the API as any client does.
    """

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or _is_page_path(scope["path"]):
            await page(scope, receive, send)
        else:
            await api(scope, receive, send)

    return route


def _is_page_path(path: str) -> bool:
    parts = path.split("/")
    return len(parts) > 1 and parts[1] in ("", "demo")
