"""The socket that a command listens on, the server behind it, and what the user is told of them."""

import asyncio
import logging
import socket
from functools import partial
from typing import Any, cast

import uvicorn
from fastapi import FastAPI

from vox_serving.connections import Connection, ListeningSocket, WaitingConnections, WebSocketConnection
from vox_serving.middleware.origins import is_loopback
from vox_serving.settings import Settings
from vox_tts import LoadError

logger = logging.getLogger(__name__)

# Words from the log lines of uvicorn and asyncio that would only repeat ours.
_ALREADY_LOGGED = (
    "without completing",  # a failed stream is cut off on purpose, and its own line says why
    "accept() out of system resource",  # `ListeningSocket` reports it
)


class DrainingServer(uvicorn.Server):
    """uvicorn's server, which also drops stalled connections.

    WebSockets and the demo's browsers would stay connected through a shutdown. So when one begins, it sets `draining`,
    which the WebSockets wait for, and dismisses the browsers of `page`.
    """

    def __init__(
        self, config: uvicorn.Config, page: FastAPI | None, stall_timeout: float, draining: asyncio.Event | None = None
    ) -> None:
        self._waiting = WaitingConnections(stall_timeout)
        # Not whatever is installed: the ray extra brings httptools, which puts no limit on headers, and uvloop.
        config.http = cast(Any, partial(Connection, waiting=self._waiting))
        config.loop = "asyncio"
        config.ws = WebSocketConnection
        config.ws_per_message_deflate = False  # it gains little on audio, and would run on the event loop
        config.ws_ping_timeout = None  # a ping can wait behind minutes of audio that is read as it is played
        super().__init__(config)
        self._page = page
        self._draining = draining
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
        requests = len(self.server_state.tasks)
        if requests:
            seconds = self.config.timeout_graceful_shutdown
            logger.info("Finishing %d open requests, for up to %s s. Press Ctrl-C to stop now.", requests, seconds)
        await super().shutdown(sockets)


def _is_news(entry: logging.LogRecord) -> bool:
    return not any(words in str(entry.msg) for words in _ALREADY_LOGGED)


def listen(host: str, port: int, stall_timeout: float) -> socket.socket:
    """Open the listening socket. Accepted connections inherit the options that are set here."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        bound = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise LoadError(f"Can't listen on {host} port {port}: {error}. Change --host or --port.") from error
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # else first audio can wait 40 ms
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # Linux: also close the socket of a reader that was given up on
        milliseconds = round(2 * stall_timeout * 1000)
        bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
    return ListeningSocket(fileno=bound.detach())


def url_of(bound: socket.socket) -> str:
    host, port = bound.getsockname()[:2]
    return url_at(host, port)


def url_at(host: str, port: int) -> str:
    """Return the URL at which this machine reaches a server that listens there."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    if ":" in host:
        host = f"[{host}]"
    return f"http://{host}:{port}"


def warn_if_open(host: str, port: int, settings: Settings) -> None:
    """Warn of a server that listens beyond loopback without a key."""
    if not (settings.api_key or is_loopback(host)):
        logger.warning("Listening on %s without --api-key: anyone who can reach port %d can use it.", host, port)


def greeting(model: str, url: str, settings: Settings) -> str:
    """Return what is printed once the model is warm: the address, and a command to try. `child_server` reads it."""
    curl = f"curl {url}/v1/audio/speech"
    if settings.api_key:
        curl += ' -H "Authorization: Bearer $VOX_TTS_API_KEY"'
    body = '{"input": "Hello! This server is ready to speak.", "response_format": "wav"}'
    text = f"\nServing {model} at {url}. Try:\n\n  {curl} -d '{body}' -o hello.wav\n"
    if settings.demo:
        text += f"\nOr open the demo: {url}/demo/\n"
    return text
