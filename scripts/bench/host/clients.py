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


@asynccontextmanager
async def post(url: str, path: str, **fields: object) -> AsyncIterator[asyncio.StreamReader]:
    """Enters with the first bytes of a 200, which the server sends only once it has audio."""
    address, body = urlsplit(url), json.dumps(fields).encode()
    reader, writer = await asyncio.open_connection(address.hostname, address.port, limit=2**20)
    try:
        head = f"POST {path} HTTP/1.1\r\nHost: {address.netloc}\r\nConnection: close\r\nContent-Length: {len(body)}"
        writer.write(f"{head}\r\n\r\n".encode() + body)
        if not (status := await reader.readline()).startswith(b"HTTP/1.1 200"):
            raise BenchmarkError(f"The server answered {status.decode().strip() or 'nothing'}.")
        yield reader
    finally:
        writer.close()


async def download(url: str, text: str, path: str = SPEECH, **fields: object) -> None:
    async with post(url, path, input=text, **fields) as reader:
        while await reader.read(2**20):
            pass


async def live(url: str, text: str) -> None:
    async with _open(url, f"{SPEECH}/stream") as socket:
        await socket.send(json.dumps({"type": "session.config", "stream_audio": True, "split_granularity": "none"}))
        await socket.send(json.dumps({"type": "input.text", "text": text}))
        await socket.send(json.dumps({"type": "input.done"}))
        await _until(socket, "session.done")


async def realtime(url: str, text: str, responses: int = 1, voice: str = "default") -> None:
    response = {"input": [{"content": [{"text": text}]}], "audio": {"output": {"voice": voice}}}
    async with _open(url, "/v1/realtime") as socket:
        for _ in range(responses):
            await socket.send(json.dumps({"type": "response.create", "response": response}))
        for _ in range(responses):
            await _until(socket, "response.done")


def _open(url: str, path: str) -> connect:
    return connect(url.replace("http", "ws", 1) + path, compression=None, proxy=None, open_timeout=None)


async def _until(socket: ClientConnection, kind: str) -> None:
    opening = json.dumps({"type": kind}).removesuffix("}").encode()
    while not (await socket.recv(decode=False)).startswith(opening):
        pass


DELIVERIES: dict[str, Callable[[str, str], Awaitable[None]]] = {
    "pcm": partial(download, response_format="pcm"),
    "sse": partial(download, response_format="pcm", stream_format="sse"),
    "live": live,
    "realtime": realtime,
    "wav": partial(download, response_format="wav"),
    "speed": partial(download, response_format="pcm", speed=1.25),
    "mp3": partial(download, response_format="mp3"),
    "opus": partial(download, response_format="opus"),
    "aac": partial(download, response_format="aac"),
}
