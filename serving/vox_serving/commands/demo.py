"""`vox-tts demo`, and the page that `vox-tts serve --demo` puts in front of the API."""

from argparse import Namespace
from importlib.util import find_spec

import uvicorn
from fastapi import FastAPI
from starlette.types import ASGIApp, Receive, Scope, Send

from vox_serving.commands.say.remote import base_url
from vox_serving.server import DrainingServer, listen, url_of
from vox_serving.settings import Settings
from vox_tts import LoadError


def demo(settings: Settings, options: Namespace) -> None:
    listener = listen(options.demo_host, options.demo_port, settings.stall_timeout)
    page = create_demo(url := base_url(options.url))
    print(f"The demo of {url} is at {url_of(listener)}/demo/", flush=True)
    config = uvicorn.Config(page, log_config=None, access_log=False, timeout_graceful_shutdown=settings.drain_timeout)
    DrainingServer(config, page).run([listener])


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
