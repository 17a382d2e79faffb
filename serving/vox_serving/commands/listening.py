"""The socket that a command listens on, and the server behind it."""

import asyncio
import logging
import socket

import uvicorn
from fastapi import FastAPI

from vox_tts import LoadError

logger = logging.getLogger(__name__)


class DrainingServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, page: FastAPI | None) -> None:
        super().__init__(config)
        self._page = page

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self._page:
            self._page.state.dismiss_browsers()
            await asyncio.sleep(0.1)  # so that they aren't counted below
        if requests := len(self.server_state.tasks):
            seconds = self.config.timeout_graceful_shutdown
            logger.info("Finishing %d open requests, for up to %s s. Press Ctrl-C to stop now.", requests, seconds)
        await super().shutdown(sockets)


def listen(host: str, port: int, stall_timeout: float) -> socket.socket:
    """Accepted connections inherit the options set here."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise LoadError(f"Can't listen on {host} port {port}: {error}. Change --host or --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # else first audio can wait 40 ms
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # Linux: also close the socket of a reader that was given up on
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, round(2000 * stall_timeout))
    return listener


def url_of(listener: socket.socket) -> str:
    """As seen from this machine."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
