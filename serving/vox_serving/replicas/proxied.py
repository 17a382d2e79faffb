"""Middleware that makes a request from Ray's proxy look like one from uvicorn."""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send

_ABNORMAL_CLOSURE = 1006  # a WebSocket's code for an end without a close frame


class Proxied:
    """Middleware that turns Ray's cancellation into a disconnect, and names the replica in each reply."""

    def __init__(self, app: ASGIApp, replica: str) -> None:
        self._app = app
        self._replica = replica.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return

        async def send_with_name(message: Message) -> None:
            if "headers" in message:
                headers = message["headers"]
                if scope["type"] == "http":  # the proxy adds a request id of its own
                    headers = [(name, value) for name, value in headers if name != b"x-request-id"]
                message["headers"] = [*headers, (b"x-replica", self._replica)]
            await send(message)

        # Ray tells of a hang-up by cancelling this task, which the app would take for the server's own shutdown.
        inbox = _Inbox(scope, receive)
        work = asyncio.ensure_future(self._app(scope, inbox.receive, send_with_name))
        try:
            await asyncio.shield(work)
        finally:
            inbox.close()
            await asyncio.wait([work])


class _Inbox:
    """The client's messages, and then its disconnect: when that arrives, or when the inbox is closed."""

    def __init__(self, scope: Scope, receive: Receive) -> None:
        self._disconnect: Message = {"type": f"{scope['type']}.disconnect", "code": _ABNORMAL_CLOSURE}
        self._messages: asyncio.Queue[Message] = asyncio.Queue()
        self._filling = asyncio.ensure_future(self._fill(receive))
        self._filling.add_done_callback(lambda _: self._messages.put_nowait(self._disconnect))

    async def receive(self) -> Message:
        message = await self._messages.get()
        if message is self._disconnect:
            self._messages.put_nowait(message)  # for whoever asks next
        return message

    def close(self) -> None:
        self._filling.cancel()

    async def _fill(self, receive: Receive) -> None:
        """Queue the client's messages up to its disconnect, whose details are kept."""
        while (message := await receive())["type"] != self._disconnect["type"]:
            self._messages.put_nowait(message)
        self._disconnect.update(message)
