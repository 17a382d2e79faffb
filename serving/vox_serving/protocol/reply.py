"""A response that does its work while it is sent, so that a hang-up cancels the work at any stage."""

import asyncio
import json
import string
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from urllib.parse import quote

from fastapi import Response
from pybase64 import b64encode_as_string
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

EVENT_STREAM = "text/event-stream"

_WRITE_BYTES = 2**16  # the server buffers a whole write, however large, for a client that isn't reading


@dataclass(frozen=True)
class Head:
    """The headers of a 200. Those whose value is None or empty are left out."""

    headers: Mapping[str, object]


Parts = AsyncGenerator[Head | bytes]


class Reply(Response):
    """A response that sends a `Head` and then bytes. What is raised before the head becomes an ordinary error reply."""

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self._parts = parts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        work = asyncio.ensure_future(self._send_parts(send))
        hang_up = asyncio.ensure_future(receive())  # the body has been read, so only a disconnect is left
        try:
            await asyncio.wait([work, hang_up], return_when=asyncio.FIRST_COMPLETED)
            if not work.done():
                raise ClientDisconnect
            work.result()
        finally:
            work.cancel()
            hang_up.cancel()
            del work  # else its error's traceback leads back to it, and the cycle keeps the unsent audio alive

    async def _send_parts(self, send: Send) -> None:
        async with aclosing(self._parts) as parts:
            async for part in parts:
                if isinstance(part, Head):
                    await send({"type": "http.response.start", "status": 200, "headers": _encode(part.headers)})
                    continue
                for start in range(0, len(part), _WRITE_BYTES):
                    body = part[start : start + _WRITE_BYTES]
                    await send({"type": "http.response.body", "body": body, "more_body": True})
        await send({"type": "http.response.body"})


async def interleaved(*sources: AsyncIterator[bytes]) -> AsyncGenerator[bytes]:
    """Yield each source's parts as they come. Of those that are ready together, the earlier source's go first."""
    reads = {source: asyncio.ensure_future(anext(source, None)) for source in sources}
    try:
        while reads:
            await asyncio.wait(reads.values(), return_when=asyncio.FIRST_COMPLETED)
            source = next(source for source, read in reads.items() if read.done())
            part = reads[source].result()
            if part is None:
                del reads[source]
            else:
                yield part
                reads[source] = asyncio.ensure_future(anext(source, None))
    finally:
        for read in reads.values():
            read.cancel()


def event(kind: str, **fields: object) -> bytes:
    """Return one server-sent event."""
    data = to_json({"type": kind, **fields})
    return f"data: {data}\n\n".encode()


def to_json(fields: Mapping[str, object]) -> str:
    """Return the fields as a JSON object, with bytes in base64 after the others, of which there must be one.

    Base64 needs no escaping, so it is added afterwards: `json` would spend a fifth of a chunk's cost to find that out.
    """
    plain = {}
    audio = []
    for name, value in fields.items():
        if isinstance(value, bytes):
            audio.append(f', "{name}": "{b64encode_as_string(value)}"')
        else:
            plain[name] = value
    opening = json.dumps(plain).removesuffix("}")
    return "".join([opening, *audio, "}"])


def _encode(headers: Mapping[str, object]) -> list[tuple[bytes, bytes]]:
    """Return the headers as ASGI takes them.

    Values are percent-encoded outside printable ASCII: a model is named after its folder, which can be any text.
    """
    encoded = []
    for name, value in headers.items():
        if value not in (None, ""):
            text = quote(str(value).strip(), safe=string.punctuation + " ")
            encoded.append((name.encode(), text.encode()))
    return encoded
