"""The client of the HTTP API that `say --url`, the round trip and the demo share. It imports none of the server."""

import base64
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from urllib.parse import quote

import httpx

from vox_tts.errors import LoadError, VoxError

_PROMPT_SECONDS = 10  # for connecting, and for what a server answers without its model
_LOOPBACK = ("127.0.0.1", "::1", "localhost")

_tls = cache(httpx.create_ssl_context)  # making one reads every certificate


class ServerError(VoxError):
    """In the server's own words, where it gave any. They never hold its address, which the demo must not show."""


class NoAnswerError(ServerError):
    """The connection failed or broke. Its cause is httpx's error."""


class StatusError(ServerError):
    """`param` is the field to change, where the server names one.

    `words` is the message, or else the start of the body, which may be a proxy's and hold the server's address.
    """

    def __init__(self, status: int, message: str, words: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.words = words
        self.param = param


def base_url(url: str) -> str:
    """From a server's address as people give it: with or without its scheme, `/v1` and the route."""
    url = (url if "://" in url else f"http://{url}").rstrip("/").removesuffix("/audio/speech").removesuffix("/v1")
    try:
        httpx.URL(url)
    except (httpx.InvalidURL, UnicodeError) as error:
        raise LoadError(f"--url is not an address: {error}") from error
    return url


@dataclass(frozen=True)
class ApiClient:
    """Each call has a connection of its own, so none goes stale while its caller is busy."""

    url: str  # a `base_url`
    key: str = field(default="", repr=False)
    timeout: float | None = None  # seconds of silence; on a CPU, speech can take many minutes

    async def health(self) -> dict[str, Any]:
        async with self._connect() as http:
            reply = await http.get("/health", timeout=_PROMPT_SECONDS)
        with suppress(ValueError, TypeError):
            if (health := dict(reply.json())).get("status") in ("loading", "failed") or "fingerprint" in health:
                return health
        raise ServerError("What answers at that address is not a vox-tts server.")

    async def models(self) -> dict[str, Any]:
        return await self._call("GET", "models", timeout=_PROMPT_SECONDS)

    async def accepts_key(self) -> bool:
        """Whether the server takes this client's key, as one without a key of its own does."""
        if (await self.health()).get("needs_key") is False:
            return True
        try:
            await self._call("GET", "models/any", timeout=_PROMPT_SECONDS)  # the least work that needs the key
        except StatusError as error:
            if error.status == 401:
                return False
            raise
        return True

    async def voices(self) -> dict[str, Any]:
        return await self._call("GET", "audio/voices")

    async def store_voice(self, fields: dict[str, object], clip: bytes | None = None) -> dict[str, Any]:
        if clip is None:
            return await self._call("POST", "audio/voices", json=fields)
        return await self._call("POST", "audio/voices", data=fields, files={"audio_sample": clip})

    async def delete_voice(self, name: str) -> None:
        await self._call("DELETE", f"audio/voices/{quote(name, safe='').replace('.', '%2E')}")  # ".." is a name too

    async def transcribe(self, audio: bytes, language: str | None = None) -> str:
        reply = await self._call("POST", "audio/transcriptions", data={"language": language}, files={"file": audio})
        return str(reply["text"])

    async def align(self, audio: bytes, text: str, fields: Mapping[str, object]) -> list[dict[str, Any]]:
        body = {"audio": base64.b64encode(audio).decode(), "text": text, **fields}
        return list((await self._call("POST", "audio/alignments", json=body))["words"])

    @asynccontextmanager
    async def speech(self, body: Mapping[str, object]) -> AsyncIterator[httpx.Response]:
        """Fields that are None are left out. Leaving the block hangs up, which frees the server's slot."""
        text = json.dumps({name: value for name, value in body.items() if value is not None})
        content: Any = {"content": text, "headers": {"content-type": "application/json"}}
        async with self._connect() as http, http.stream("POST", "/v1/audio/speech", **content) as reply:
            yield await _accepted(reply)

    async def _call(self, method: str, route: str, **content: Any) -> dict[str, Any]:
        async with self._connect() as http:
            return dict((await _accepted(await http.request(method, f"/v1/{route}", **content))).json())

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[httpx.AsyncClient]:
        if not (key := self.key.strip()).isprintable():
            raise ServerError("The API key must be one line of text.")
        try:
            async with httpx.AsyncClient(
                base_url=self.url,
                headers={b"authorization": f"Bearer {key}".encode()} if key else None,
                timeout=httpx.Timeout(self.timeout, connect=_PROMPT_SECONDS, write=self.timeout or 300),
                verify=_tls(),
                trust_env=httpx.URL(self.url).host not in _LOOPBACK,  # a proxy can't reach this machine's loopback
            ) as http:
                yield http
        except httpx.HTTPError as error:
            raise NoAnswerError(f"No answer from the server: {str(error) or type(error).__name__}") from error


async def _accepted(reply: httpx.Response) -> httpx.Response:
    """Or raises the message in OpenAI's or FastAPI's error."""
    is_page = reply.headers.get("content-type", "").startswith("text/html")
    if reply.is_success and not is_page:
        return reply
    status, body = reply.status_code, (await anext(reply.aiter_bytes(2**16), b"")).decode(errors="replace")
    found: Any = None
    with suppress(ValueError, RecursionError):
        found = json.loads(body)
    param = None
    for key in ("detail", "error", "message"):
        if isinstance(found, dict):
            param, found = found.get("param"), found.get(key, found)
    if found and isinstance(found, str):
        raise StatusError(status, found, found, param if isinstance(param, str) else None)
    what = "A web page came instead of the API's reply" if is_page else "The server refused"
    raise StatusError(status, f"{what}: {status} {reply.reason_phrase}.", body or reply.reason_phrase)
