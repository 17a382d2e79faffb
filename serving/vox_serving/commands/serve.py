"""`vox-tts serve`: listen, load the model, say how to try it, and drain on a signal."""

import gc
import ipaddress
import logging
import os
import signal
import threading
from argparse import Namespace

import uvicorn

from vox_serving.app import create_app
from vox_serving.commands.demo import create_demo, in_front_of
from vox_serving.commands.listening import DrainingServer, listen, url_of
from vox_serving.service import Service
from vox_serving.settings import Settings
from vox_tts import LoadError

logger = logging.getLogger(__name__)


def serve(settings: Settings, _: Namespace) -> int:
    """Run until a signal arrives or the model fails to load. Returns the exit status."""
    listener = listen(settings.host, settings.port, settings.stall_timeout)  # first: gigabytes may be downloaded
    (host, port), url = listener.getsockname()[:2], url_of(listener)
    if not (settings.api_key or ipaddress.ip_address(host).is_loopback):
        logger.warning("Listening on %s without --api-key: anyone who can reach port %d can use it.", host, port)

    service, load_failed = Service(settings), threading.Event()
    api, page = create_app(service), create_demo(url) if settings.demo else None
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
    )
    # That is how a failed stream is cut off on purpose, and the request's own log line says why.
    logging.getLogger("uvicorn.error").addFilter(lambda entry: "without completing" not in entry.getMessage())

    def load() -> None:
        try:
            service.attach(settings.load_engine())
        except Exception as error:
            logger.error("%s", error, exc_info=not isinstance(error, LoadError))
            load_failed.set()
            server.should_exit = True
        else:
            _freeze_start_up_objects()
            print(_greeting(service.engine.info.model, url, settings), flush=True)

    # uvicorn raises the signal again once it has drained. With its own handler in place, that is a clean exit.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    threading.Thread(target=load, name="loader", daemon=True).start()
    server.run([listener])
    if not (service.ready or load_failed.is_set()):
        os._exit(0)  # loading can't be interrupted, and an ordinary exit would wait for it or abort inside torch
    return 1 if load_failed.is_set() else 0


def _freeze_start_up_objects() -> None:
    """Codecs and failed requests leave cycles that hold much memory in few objects.

    Python paces full collections by the number of live objects. With torch's counted, they would be rare,
    and each would pause every stream.
    """
    gc.freeze()
    gc.collect()  # which is when the pace is set


def _greeting(model: str, url: str, settings: Settings) -> str:
    key = ' -H "Authorization: Bearer $VOX_TTS_API_KEY"' if settings.api_key else ""
    body = '{"input": "Hello! This server is ready to speak.", "response_format": "wav"}'
    page = f"\nOr open the demo: {url}/demo/\n" if settings.demo else ""
    return f"\nServing {model} at {url}. Try:\n\n  curl {url}/v1/audio/speech{key} -d '{body}' -o hello.wav\n{page}"
