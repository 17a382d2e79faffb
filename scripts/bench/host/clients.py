"""Clients that cost as little as they can, since they share the server's cores. Each request has its own connection."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from urllib.parse import urlsplit

from websockets.asyncio.client import ClientConnection, connect

from bench.subject import BenchmarkError

SPEECH = "/v1/audio/speech"
SPEED = 1.25  # what the delivery "speed" asks for


@asynccontextmanager
async def post(url: str, path: str, **fields: object) -> AsyncIterator[asyncio.StreamReader]:
    """Send the fields as JSON, and enter at the status line of a 200, which comes only once the server has audio."""
    address = urlsplit(url)
    body = json.dumps(fields).encode()
    reader, writer = await asyncio.open_connection(address.hostname, address.port, limit=2**20)
    try:
        head = f"POST {path} HTTP/1.1\r\nHost: {address.netloc}\r\nConnection: close\r\nContent-Length: {len(body)}"
        writer.write(f"{head}\r\n\r\n".encode() + body)
        status = await reader.readline()
        if not status.startswith(b"HTTP/1.1 200"):
            raise BenchmarkError(f"The server answered {status.decode().strip() or 'nothing'}.")
        yield reader
    finally:
        writer.close()


async def download(url: str, text: str, path: str = SPEECH, **fields: object) -> None:
    """Ask for speech over HTTP, and throw the reply away."""
    async with post(url, path, input=text, **fields) as reader:
        while await reader.read(2**20):
            pass


async def live(url: str, text: str) -> None:
    """Have the text spoken as one segment, on the live-text WebSocket."""
    async with _open_socket(url, f"{SPEECH}/stream") as socket:
        await socket.send(json.dumps({"type": "session.config", "stream_audio": True, "split_granularity": "none"}))
        await socket.send(json.dumps({"type": "input.text", "text": text}))
        await socket.send(json.dumps({"type": "input.done"}))
        await _read_until(socket, "session.done")


async def realtime(url: str, text: str, responses: int = 1, voice: str = "default") -> None:
    """Have the text spoken `responses` times at once, on the Realtime WebSocket."""
    response = {"input": [{"content": [{"text": text}]}], "audio": {"output": {"voice": voice}}}
    async with _open_socket(url, "/v1/realtime") as socket:
        for _ in range(responses):
            await socket.send(json.dumps({"type": "response.create", "response": response}))
        for _ in range(responses):
            await _read_until(socket, "response.done")


def _open_socket(url: str, path: str) -> connect:
    return connect(url.replace("http", "ws", 1) + path, compression=None, proxy=None, open_timeout=None)


async def _read_until(socket: ClientConnection, event_type: str) -> None:
    """Read up to an event of this type. It is known by its first bytes, since parsing each one would cost too much."""
    opening = json.dumps({"type": event_type}).removesuffix("}").encode()
    while True:
        message = await socket.recv(decode=False)
        if message.startswith(opening):
            return


# The ways to get speech, by name. Each takes the server's address and a text.
DELIVERIES: dict[str, Callable[[str, str], Awaitable[None]]] = {
    "pcm": partial(download, response_format="pcm"),
    "sse": partial(download, response_format="pcm", stream_format="sse"),
    "live": live,
    "realtime": realtime,
    "wav": partial(download, response_format="wav"),
    "speed": partial(download, response_format="pcm", speed=SPEED),
    "mp3": partial(download, response_format="mp3"),
    "opus": partial(download, response_format="opus"),
    "aac": partial(download, response_format="aac"),
}
