"""Letting go of clients that stop sending or reading."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vox_serving.protocol.errors import StalledError

MAX_STALLED = 128  # each holds its body or its audio in memory
GRACE_SECONDS = 5  # a shorter silence is ordinary, however many clients share it


class DropStalled:
    """Middleware that gives up on a client that has sent or read nothing for `timeout` seconds.

    Time alone bounds memory only loosely, so when too many are waited for, those silent longest go early.
    """

    def __init__(self, app: ASGIApp, timeout: float) -> None:
        self._app = app
        self._timeout = timeout
        self._waits: dict[asyncio.Timeout, float] = {}  # when each began, oldest first

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body_is_due = scope["type"] == "http"

        async def receive_in_time() -> Message:
            nonlocal body_is_due
            if not body_is_due:  # only a hang-up is left to hear, and the client owes none
                return await receive()
            async with self._patience("sending its request"):
                message = await receive()
            body_is_due = message.get("more_body", False)
            return message

        async def send_in_time(message: Message) -> None:
            async with self._patience("reading its reply"):
                await send(message)

        await self._app(scope, receive_in_time, send_in_time)

    @asynccontextmanager
    async def _patience(self, duty: str) -> AsyncIterator[None]:
        """Raise `StalledError` if the block takes too long. `duty` is what the client then stopped doing."""
        wait = asyncio.timeout(self._timeout)
        try:
            async with wait:
                self._make_room()
                self._waits[wait] = time.monotonic()
                yield
        except TimeoutError:
            raise StalledError(f"The client stopped {duty}.") from None
        finally:
            self._waits.pop(wait, None)

    def _make_room(self) -> None:
        """End the oldest waits while there are too many, but none within its grace."""
        while len(self._waits) >= MAX_STALLED:
            oldest, since = next(iter(self._waits.items()))
            if time.monotonic() - since < GRACE_SECONDS:
                return
            del self._waits[oldest]
            if not oldest.expired():
                oldest.reschedule(0)
