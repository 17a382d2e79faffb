"""`vox-tts serve`: listen, load the model, say how to try it, and drain on a signal."""

import logging
import os
import signal
import threading
from argparse import Namespace

import uvicorn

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
    (host, port), url = bound.getsockname()[:2], url_of(bound)
    warn_if_open(host, port, settings)

    service, load_failed = Service(settings), threading.Event()
    api, page = create_app(service), create_demo(url, settings) if settings.demo else None
    server = DrainingServer(
        uvicorn.Config(
            in_front_of(api, page) if page else api,
            log_config=None,
            access_log=False,
            lifespan="on" if page else "off",
            timeout_graceful_shutdown=settings.drain_timeout,
            timeout_keep_alive=75,  # longer than clients and proxies keep theirs, so they never reuse a dead one
        ),
        page,
        settings.stall_timeout,
        service.draining,
    )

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
    if not (service.ready or load_failed.is_set()):
        os._exit(0)  # loading can't be interrupted, and an ordinary exit would wait for it or abort inside torch
    return 1 if load_failed.is_set() else 0
