"""`vox-tts serve`: listen, load the model, and say how to try it."""

import logging
import socket
import threading

import uvicorn

from vox_serving.app import create_app
from vox_serving.service import Service
from vox_serving.settings import Settings
from vox_tts import LoadError
from vox_tts.loading import load_engine

logger = logging.getLogger(__name__)


def serve(settings: Settings) -> int:
    """Run until a signal arrives or the model fails to load. Returns the exit status."""
    try:  # first, so that a port in use shows before gigabytes are downloaded
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        logger.error("Can't listen on %s port %d: %s. Change --host or --port.", settings.host, settings.port, error)
        return 1
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # inherited; else first audio can wait 40 ms

    service = Service()
    server = uvicorn.Server(uvicorn.Config(create_app(service), log_config=None))

    def load() -> None:
        try:
            options = settings.model_dump(include={"device", "dtype", "timesteps", "max_streams", "max_queue"})
            service.attach(load_engine(settings.model, **options))
        except Exception as error:
            logger.error("%s", error, exc_info=not isinstance(error, LoadError))
            server.should_exit = True
        else:
            print(_greeting(service.engine.info.model, listener), flush=True)

    threading.Thread(target=load, name="loader", daemon=True).start()
    server.run([listener])
    return 0 if service.ready else 1


def _greeting(model: str, listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    body = '{"input": "Hello! This server is ready to speak.", "response_format": "wav"}'
    return f"\nServing {model} at {url}. Try:\n\n  curl {url}/v1/audio/speech -d '{body}' -o hello.wav\n"
