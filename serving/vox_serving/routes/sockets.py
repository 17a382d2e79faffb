"""What both WebSockets share: admission, the loop over messages, the idle timeout, and each utterance's record."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from fastapi import WebSocket, WebSocketDisconnect
from starlette.exceptions import HTTPException

from vox_serving.middleware.log import count_and_log
from vox_serving.protocol.body import BRIEF_BODY_BYTES, parse_json
from vox_serving.protocol.errors import Failure, StalledError
from vox_serving.protocol.record import Record
from vox_serving.protocol.reply import to_json
from vox_serving.service import MAX_SOCKETS, Service
from vox_tts import InvalidRequestError, UnavailableError
from vox_tts.narration.client import Client
from vox_tts.utils.offloading import offload

MAX_UTTERANCES = 16  # unfinished, on one connection
_SERVICE_RESTART = 1012  # the close code that asks a client to connect again
_LOGGED_REFUSALS = 10  # a client that streams its microphone would fill the log

Json = dict[str, Any]


class HangUp(BaseException):
    """The end of a connection. It is no `Exception`, since those are reported to the client, who stays connected."""


class Session(ABC):
    """One connection. Messages are handled in order, and whatever takes time runs among `tasks`."""

    def __init__(self, socket: WebSocket, service: Service) -> None:
        self.service = service
        self.pipeline = service.pipeline
        self.client = Client.in_conversation()
        self.tasks = asyncio.TaskGroup()
        self.record: Record = socket.scope["vox_record"]
        self._socket = socket
        self._idle = asyncio.timeout(None)
        self._jobs = 0  # under way; with any, the connection is not idle
        self._utterances = 0
        self._refusals = 0

    async def greet(self) -> None:  # noqa: B027
        """Send whatever comes first, once the connection is open."""

    @abstractmethod
    async def handle(self, message: Json) -> None:
        """Act on one message. What this raises is reported to the client."""

    @abstractmethod
    async def report(self, failure: Failure, message: Json) -> None:
        """Send an error event. `message` is the one that caused it, as far as it could be read."""

    @abstractmethod
    async def finish(self) -> None:
        """Return once all that was accepted has been spoken. This is called when the server is stopping."""

    def check_not_draining(self) -> None:
        if self.service.draining.is_set():
            raise UnavailableError("The server is stopping, and takes nothing new. Connect again.")

    async def run(self) -> None:
        """Accept the connection if there is a place for it, and serve it until either side ends it."""
        places = self.service.socket_places
        if places.locked():
            raise HTTPException(429, f"The server has {MAX_SOCKETS} WebSockets open.", {"retry-after": "5"})
        async with places:
            subprotocol = "realtime" if "realtime" in self._socket.scope["subprotocols"] else None
            await self._socket.accept(subprotocol)
            try:
                await self._converse()
            except* HangUp:
                pass
            finally:
                self.service.spool.release_message(self.client.id)

    async def send(self, event: Json | bytes) -> None:
        if isinstance(event, bytes):
            await self._or_hang_up(self._socket.send_bytes(event))
        else:
            await self._or_hang_up(self._socket.send_text(to_json(event)))

    async def close(self, reason: str = "", code: int = 1000) -> None:
        await self._or_hang_up(self._socket.close(code, reason))
        raise HangUp

    @contextmanager
    def working(self) -> Iterator[None]:
        """Suspend the idle timeout for a block."""
        self._count_jobs(+1)
        try:
            yield
        finally:
            self._count_jobs(-1)

    @contextmanager
    def utterance_record(self, delivery: str) -> Iterator[Record]:
        """Yield the record of an utterance or a bad message. It is counted and logged when the block ends."""
        self._utterances += 1
        record = Record(f"{self.record.request_id}.{self._utterances}", status=200, delivery=delivery)
        try:
            yield record
        except (HangUp, asyncio.CancelledError):
            record.causes.append("cancelled")
            raise
        finally:
            count_and_log(record, self._socket.scope, self.service.metrics)

    def refuse(self, error: Exception) -> Failure:
        """Count and log a bad message, and return what to tell the client."""
        self._refusals += 1
        if self._refusals > _LOGGED_REFUSALS:
            return Record(self.record.request_id).fail(error)
        with self.utterance_record(delivery="") as record:
            failure = record.fail(error)
            record.status = failure.status
        return failure

    async def _converse(self) -> None:
        try:
            async with self._idle, self.tasks:
                with self.working():
                    await self.greet()
                self.tasks.create_task(self._drain())
                while True:
                    await self._handle_frame(await self._socket.receive())
                    await asyncio.sleep(0)  # or a backlog of messages would hold the loop
        except TimeoutError:
            text = f"Nothing happened for {self.service.settings.idle_timeout:g} s (--idle-timeout)."
            await self.report(Failure(408, "idle_timeout", text), {})
            await self.close("idle_timeout")

    async def _drain(self) -> None:
        """Wait until the server is stopping; then finish, within `--drain-timeout`, and close."""
        await self.service.draining.wait()
        with self.working(), suppress(TimeoutError):
            async with asyncio.timeout(self.service.settings.drain_timeout):
                await self.finish()
        await self.close("The server is stopping.", _SERVICE_RESTART)

    async def _handle_frame(self, frame: Any) -> None:
        if frame["type"] == "websocket.disconnect":
            raise HangUp
        message: Json = {}
        with self.working():
            try:
                raw = frame.get("bytes") or (frame.get("text") or "").encode()
                message = await offload(parse_json, [raw], "message", unless=len(raw) <= BRIEF_BODY_BYTES)
                await self.handle(message)
            except Exception as error:
                await self.report(self.refuse(error), message)

    async def _or_hang_up(self, sending: Awaitable[None]) -> None:
        """Await a send, and end the connection if the client has stalled or left."""
        try:
            await sending
        except StalledError as error:
            self.record.fail(error)
            raise HangUp from None
        except (WebSocketDisconnect, RuntimeError):  # the latter once a close has been exchanged
            raise HangUp from None

    def _count_jobs(self, change: int) -> None:
        self._jobs += change
        deadline = None
        if not self._jobs:
            deadline = asyncio.get_running_loop().time() + self.service.settings.idle_timeout
        with suppress(RuntimeError):  # it has run out, and the jobs are being cancelled
            self._idle.reschedule(deadline)


def unknown_type(message: Json, known: str) -> InvalidRequestError:
    """Return the refusal of a message whose type is none of those that are `known`."""
    return InvalidRequestError(f"type is {message.get('type')!r:.60}, and this route takes {known}.", "type")
