"""The socket that a command listens on, the server behind it, and what the user is told of them."""

import asyncio
import logging
import socket
from functools import partial
from typing import Any, cast

import uvicorn
from fastapi import FastAPI

from vox_serving.connections import Connection, ListeningSocket, Waiting, WebSocketConnection
from vox_serving.middleware.origins import is_loopback
from vox_serving.settings import Settings
from vox_tts import LoadError

logger = logging.getLogger(__name__)


class DrainingServer(uvicorn.Server):
    def __init__(
        self, config: uvicorn.Config, page: FastAPI | None, stall_timeout: float, draining: asyncio.Event | None = None
    ) -> None:
        self._waiting = Waiting(stall_timeout)
        # Not whatever is installed: the ray extra brings httptools, which puts no limit on headers, and uvloop.
        config.http, config.loop = cast(Any, partial(Connection, waiting=self._waiting)), "asyncio"
        config.ws = WebSocketConnection
        config.ws_per_message_deflate = False  # it gains little on audio, and would run on the event loop
        config.ws_ping_timeout = None  # a ping can wait behind minutes of audio that is read as it is played
        super().__init__(config)
        self._page, self._draining = page, draining
        logging.getLogger("asyncio").addFilter(_is_news)
        logging.getLogger("uvicorn.error").addFilter(_is_news)

    async def on_tick(self, counter: int) -> bool:
        self._waiting.drop_stalled()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self._draining:
            self._draining.set()
        if self._page:
            self._page.state.dismiss_browsers()
            await asyncio.sleep(0.1)  # so that they aren't counted below
        if requests := len(self.server_state.tasks):
            seconds = self.config.timeout_graceful_shutdown
            logger.info("Finishing %d open requests, for up to %s s. Press Ctrl-C to stop now.", requests, seconds)
        await super().shutdown(sockets)


def _is_news(entry: logging.LogRecord) -> bool:
    """A failed stream is cut off on purpose, and its own line says why. `ListeningSocket` reports the other."""
    return not any(words in str(entry.msg) for words in ("without completing", "accept() out of system resource"))


def listen(host: str, port: int, stall_timeout: float) -> socket.socket:
    """Accepted connections inherit the options set here."""
    try:
        bound = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise LoadError(f"Can't listen on {host} port {port}: {error}. Change --host or --port.") from error
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # else first audio can wait 40 ms
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # Linux: also close the socket of a reader that was given up on
        bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, round(2000 * stall_timeout))
    return ListeningSocket(fileno=bound.detach())


def url_of(bound: socket.socket) -> str:
    return url_at(*bound.getsockname()[:2])


def url_at(host: str, port: int) -> str:
    """As seen from this machine."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def warn_if_open(host: str, port: int, settings: Settings) -> None:
    if not (settings.api_key or is_loopback(host)):
        logger.warning("Listening on %s without --api-key: anyone who can reach port %d can use it.", host, port)


def greeting(model: str, url: str, settings: Settings) -> str:
    key = ' -H "Authorization: Bearer $VOX_TTS_API_KEY"' if settings.api_key else ""
    body = '{"input": "Hello! This server is ready to speak.", "response_format": "wav"}'
    page = f"\nOr open the demo: {url}/demo/\n" if settings.demo else ""
    return f"\nServing {model} at {url}. Try:\n\n  curl {url}/v1/audio/speech{key} -d '{body}' -o hello.wav\n{page}"
