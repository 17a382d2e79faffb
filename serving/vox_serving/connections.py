"""uvicorn's connections, guarded against piling up before they make a request that middleware could see."""

import asyncio
import errno
import logging
import math
import socket
import time
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.auto import AutoWebSocketsProtocol

from vox_serving.middleware import stalls

logger = logging.getLogger(__name__)

_REPORT_SECONDS = 60  # between warnings that descriptors have run out
_OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)


class Connection(H11Protocol):
    """An HTTP connection that is among the `waiting` for as long as it owes a request.

    uvicorn's own would wait for ever for the rest of a request's head, or of a body that was refused unread.
    """

    def __init__(self, *arguments: Any, waiting: "WaitingConnections", **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._waiting = waiting

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._waiting.add(self)

    def data_received(self, data: bytes) -> None:
        self._waiting.add(self)  # any data cancels uvicorn's timer for an idle connection
        super().data_received(data)

    def handle_events(self) -> None:
        super().handle_events()
        if self.cycle and not self.cycle.response_complete:  # a request is being served
            self._waiting.discard(self)

    def handle_websocket_upgrade(self, event: h11.Request) -> None:
        self._waiting.discard(self)
        super().handle_websocket_upgrade(event)

    def connection_lost(self, exc: Exception | None) -> None:
        self._waiting.discard(self)
        super().connection_lost(exc)


class WebSocketConnection(AutoWebSocketsProtocol):  # type: ignore[misc, valid-type]
    """A WebSocket that stays open when the server stops. Its route closes it, when it has finished."""

    def shutdown(self) -> None:
        """Do nothing, where uvicorn's own would close at once, in mid-sentence."""


class WaitingConnections:
    """The connections that owe a request. Each gets `timeout` seconds in all, or fewer while there are too many."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._since: dict[Connection, float] = {}  # oldest first

    def add(self, connection: Connection) -> None:
        self._since.setdefault(connection, time.monotonic())

    def discard(self, connection: Connection) -> None:
        self._since.pop(connection, None)

    def drop_stalled(self) -> None:
        """Close the connections whose time is up."""
        while self._since:
            connection, since = next(iter(self._since.items()))
            patience = self._timeout
            if len(self._since) > stalls.MAX_STALLED:
                patience = min(patience, stalls.GRACE_SECONDS)
            if time.monotonic() - since < patience:
                return
            self.discard(connection)
            connection.transport.close()


class ListeningSocket(socket.socket):
    """A listening socket that fails only once in each batch of accepts when descriptors run out.

    asyncio then pauses for a second. But first it would fail, log and set a timer 2,048 times.
    """

    _has_just_failed = False
    _reported_at = -math.inf

    def accept(self) -> tuple[socket.socket, Any]:
        if self._has_just_failed:
            self._has_just_failed = False
            raise BlockingIOError  # which ends asyncio's batch
        try:
            return super().accept()
        except OSError as error:
            self._has_just_failed = error.errno in _OUT_OF_RESOURCES
            if self._has_just_failed and time.monotonic() - self._reported_at > _REPORT_SECONDS:
                self._reported_at = time.monotonic()
                logger.warning("New connections must wait: %s. If this lasts, raise `ulimit -n`.", error.strerror)
            raise
