"""Staying up while connections pile up, before any of them has made a request that middleware could see."""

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

_REPORT_SECONDS = 60


class Connection(H11Protocol):
    """uvicorn's own would wait for ever for the rest of a request's head, or of a body that was refused unread."""

    def __init__(self, *arguments: Any, waiting: "Waiting", **options: Any) -> None:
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
        if self.cycle and not self.cycle.response_complete:
            self._waiting.discard(self)

    def handle_websocket_upgrade(self, event: h11.Request) -> None:
        self._waiting.discard(self)
        super().handle_websocket_upgrade(event)

    def connection_lost(self, exc: Exception | None) -> None:
        self._waiting.discard(self)
        super().connection_lost(exc)


class WebSocketConnection(AutoWebSocketsProtocol):  # type: ignore[misc, valid-type]
    def shutdown(self) -> None:
        """uvicorn's own would close at once, in mid-sentence. The route closes it, when it has finished."""


class Waiting:
    """The connections that owe a request. Each gets `timeout` seconds in all, or fewer while there are too many."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._since: dict[Connection, float] = {}  # oldest first

    def add(self, connection: Connection) -> None:
        self._since.setdefault(connection, time.monotonic())

    def discard(self, connection: Connection) -> None:
        self._since.pop(connection, None)

    def drop_stalled(self) -> None:
        while self._since:
            connection, since = next(iter(self._since.items()))
            patience = stalls.GRACE_SECONDS if len(self._since) > stalls.MAX_STALLED else math.inf
            if time.monotonic() - since < min(patience, self._timeout):
                return
            self.discard(connection)
            connection.transport.close()


class ListeningSocket(socket.socket):
    """Out of descriptors, asyncio pauses for a second. But first it would fail, log and set a timer 2,048 times."""

    _has_just_failed = False
    _reported_at = -math.inf

    def accept(self) -> tuple[socket.socket, Any]:
        if self._has_just_failed:
            self._has_just_failed = False
            raise BlockingIOError  # which ends its batch
        try:
            return super().accept()
        except OSError as error:
            self._has_just_failed = error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)
            if self._has_just_failed and time.monotonic() - self._reported_at > _REPORT_SECONDS:
                self._reported_at = time.monotonic()
                logger.warning("New connections must wait: %s. If this lasts, raise `ulimit -n`.", error.strerror)
            raise
