"""The server, as the page's user may call it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from urllib.parse import quote

import httpx

_TIMEOUT = httpx.Timeout(10, read=None, write=300)  # on a CPU, speech can take many minutes
_LOOPBACK = ("127.0.0.1", "::1", "localhost")

_tls = cache(httpx.create_ssl_context)  # making one reads every certificate


class ServerError(Exception):
    """In the server's own words, where it gave any."""


@dataclass(frozen=True)
class Client:
    """`key` is only ever what the user typed."""

    url: str
    key: str = field(default="", repr=False)

    async def health(self) -> dict[str, Any]:
        async with self._connect() as http:
            reply = await http.get("/health")
        try:
            health = dict(reply.json())
        except (ValueError, TypeError):
            health = {}
        if health.get("status") not in ("loading", "failed") and "fingerprint" not in health:
            raise ServerError("What answers at that address is not a vox-tts server.")
        return health

    async def voices(self) -> dict[str, Any]:
        return await self._call("GET", "voices")

    async def store_voice(self, fields: dict[str, object], clip: bytes | None = None) -> dict[str, Any]:
        if clip is None:
            return await self._call("POST", "voices", json=fields)
        return await self._call("POST", "voices", data=fields, files={"audio_sample": clip})

    async def delete_voice(self, name: str) -> None:
        await self._call("DELETE", f"voices/{quote(name, safe='').replace('.', '%2E')}")  # ".." is a name too

    async def transcribe(self, audio: bytes, language: str | None = None) -> str:
        reply = await self._call("POST", "transcriptions", data={"language": language}, files={"file": audio})
        return str(reply["text"])

    @asynccontextmanager
    async def speech(self, body: dict[str, object]) -> AsyncIterator[httpx.Response]:
        """Leaving the block hangs up, which frees the server's slot."""
        async with self._connect() as http, http.stream("POST", "/v1/audio/speech", json=body) as reply:
            yield await _accepted(reply)

    async def _call(self, method: str, route: str, **content: Any) -> dict[str, Any]:
        async with self._connect() as http:
            return dict((await _accepted(await http.request(method, f"/v1/audio/{route}", **content))).json())

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[httpx.AsyncClient]:
        if not (key := self.key.strip()).isprintable():
            raise ServerError("The API key must be one line of text.")
        try:
            async with httpx.AsyncClient(
                base_url=self.url,
                headers={b"authorization": f"Bearer {key}".encode()} if key else None,
                timeout=_TIMEOUT,
                verify=_tls(),
                trust_env=httpx.URL(self.url).host not in _LOOPBACK,  # a proxy can't reach this machine's loopback
            ) as http:
                yield http
        except httpx.HTTPError as error:
            raise ServerError(f"No answer from the server: {str(error) or type(error).__name__}") from error


async def _accepted(reply: httpx.Response) -> httpx.Response:
    if reply.is_success:
        return reply
    await reply.aread()
    try:
        message = reply.json()["error"]["message"]
    except (ValueError, KeyError, TypeError):  # a proxy's page
        message = f"The server answered {reply.status_code} {reply.reason_phrase}."
    raise ServerError(message)
