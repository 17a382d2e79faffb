"""The demo page, as the server holds it."""

from importlib.util import find_spec

from fastapi import FastAPI
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from vox_serving.middleware.origins import OTHER_SITE, is_rebound
from vox_serving.settings import Settings
from vox_tts import LoadError
from vox_tts.errors import missing_extra


def check_demo_installed() -> None:
    if not find_spec("gradio"):
        raise LoadError(missing_extra("The demo", "demo"))


def create_demo(url: str, settings: Settings) -> FastAPI:
    check_demo_installed()
    from vox_demo.app import create_app

    page = create_app(url)
    page.add_middleware(_RefuseRebound, settings)
    return page


class _RefuseRebound:
    """The page keeps out other sites by itself, but can't tell one that has taken the server's address."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan" and (origin := (connection := HTTPConnection(scope)).headers.get("origin")):
            is_named = {origin, "*"} & set(self._settings.cors_origin)
            if not is_named and is_rebound(connection, self._settings):
                app = PlainTextResponse(OTHER_SITE, 403)
        await app(scope, receive, send)


def in_front_of(api: ASGIApp, page: ASGIApp) -> ASGIApp:
    """The page lies outside the API's guards and log. It is public, and reaches the API as any client does."""

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        is_page = scope["type"] == "lifespan" or scope["path"].split("/")[1:2] in ([""], ["demo"])
        await (page if is_page else api)(scope, receive, send)

    return route
