"""The demo page, as the server holds it."""

from importlib.util import find_spec

from fastapi import FastAPI
from starlette.types import ASGIApp, Receive, Scope, Send

from vox_tts import LoadError


def check_demo_installed() -> None:
    if not find_spec("gradio"):
        raise LoadError("The demo needs the extra of that name. In the vox-tts folder, run: pip install '.[demo]'")


def create_demo(url: str) -> FastAPI:
    check_demo_installed()
    from vox_demo.app import create_app

    return create_app(url)


def in_front_of(api: ASGIApp, page: ASGIApp) -> ASGIApp:
    """The page lies outside the API's guards and log. It is public, and reaches the API as any client does."""

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        is_page = scope["type"] == "lifespan" or scope["path"].split("/")[1:2] in ([""], ["demo"])
        await (page if is_page else api)(scope, receive, send)

    return route
