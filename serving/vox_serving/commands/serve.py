"""`vox-tts serve`: listen, load the model, say how to try it, and drain on a signal."""

import logging
import os
import signal
import threading
from argparse import Namespace

import uvicorn
from starlette.types import ASGIApp

from vox_serving.app import create_app
from vox_serving.commands.replicas import serve_replicas
from vox_serving.demo import create_demo, in_front_of
from vox_serving.process import freeze_start_up_objects
from vox_serving.server import DrainingServer, greeting, listen, url_of, warn_if_open
from vox_serving.service import Service
from vox_serving.settings import Settings
from vox_tts import LoadError
from vox_tts.loading import load_engine

logger = logging.getLogger(__name__)


def serve(settings: Settings, _: Namespace) -> int:
    """Run until a signal arrives or the model fails to load. Returns the exit status."""
    if settings.replicas > 1 or settings.ray_address:
        serve_replicas(settings)
        return 0

    bound = listen(settings.host, settings.port, settings.stall_timeout)  # first: gigabytes may be downloaded
    host, port = bound.getsockname()[:2]
    warn_if_open(host, port, settings)
    url = url_of(bound)
    service = Service(settings)
    server = _create_server(service, url)
    load_failed = threading.Event()

    def load() -> None:
        try:
            service.attach(load_engine(settings.engine_config))
        except Exception as error:
            logger.error("%s", error, exc_info=not isinstance(error, LoadError))
            load_failed.set()
            server.should_exit = True
        else:
            freeze_start_up_objects()
            print(greeting(service.engine.info.model, url, settings), flush=True)

    # uvicorn raises the signal again once it has drained. With its own handler in place, that is a clean exit.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    threading.Thread(target=load, name="loader", daemon=True).start()
    server.run([bound])
    if load_failed.is_set():
        return 1
    if not service.ready:
        os._exit(0)  # loading can't be interrupted, and an ordinary exit would wait for it or abort inside torch
    return 0


def _create_server(service: Service, url: str) -> DrainingServer:
    """Build the server of the API, and with --demo of the page, which reaches the API at `url`."""
    settings = service.settings
    app: ASGIApp = create_app(service)
    page = None
    if settings.demo:
        page = create_demo(url, settings)
        app = in_front_of(app, page)
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="on" if page else "off",
        timeout_graceful_shutdown=settings.drain_timeout,
        timeout_keep_alive=75,  # longer than clients and proxies keep theirs, so they never reuse a dead one
    )
    return DrainingServer(config, page, settings.stall_timeout, service.draining)
