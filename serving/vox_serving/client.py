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

_QUICK_SECONDS = 10  # for connecting, and for what a server answers without its model
_LOOPBACK = ("127.0.0.1", "::1", "localhost")

_tls = cache(httpx.create_ssl_context)  # making one reads every certificate


class ServerError(VoxError):
    """A call that failed, in the server's own words where it gave any.

    The message never holds the server's address, which the demo must not show.
    """


class NoAnswerError(ServerError):
    """The connection failed or broke. Its cause is httpx's error."""


class StatusError(ServerError):
    """The server answered with an error, or with a web page.

    `param` is the field to change, and `code` the kind of failure, where the server names them.
    `raw_text` is the message, or else the start of the body, which may be a proxy's and hold the server's address.
    """

    def __init__(
        self, status: int, message: str, raw_text: str, param: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.raw_text = raw_text
        self.param = param
        self.code = code


def base_url(url: str) -> str:
    """Return a server's base URL, from its address with or without the scheme, `/v1` and the route."""
    if "://" not in url:
        url = f"http://{url}"
    url = url.rstrip("/").removesuffix("/audio/speech").removesuffix("/v1")
    try:
        httpx.URL(url)
    except (httpx.InvalidURL, UnicodeError) as error:
        raise LoadError(f"--url is not an address: {error}") from error
    return url


@dataclass(frozen=True)
class ApiClient:
    """A client of one server. Each call has a connection of its own, so none goes stale while its caller is busy."""

    url: str  # a `base_url`
    key: str = field(default="", repr=False)
    timeout: float | None = None  # seconds of silence; on a CPU, speech can take many minutes

    async def health(self) -> dict[str, Any]:
        """Return the server's `/health`, also while it loads and after it has failed."""
        async with self._connect() as http:
            reply = await http.get("/health", timeout=_QUICK_SECONDS)
        with suppress(ValueError, TypeError):
            health = dict(reply.json())
            if health.get("status") in ("loading", "failed") or "fingerprint" in health:
                return health
        raise ServerError("What answers at that address is not a vox-tts server.")

    async def models(self) -> dict[str, Any]:
        return await self._call("GET", "models", timeout=_QUICK_SECONDS)

    async def accepts_key(self) -> bool:
        """Whether the server takes this client's key, as one without a key of its own does."""
        health = await self.health()
        if health.get("needs_key") is False:
            return True
        try:
            await self._call("GET", "models/any", timeout=_QUICK_SECONDS)  # the least work that needs the key
        except StatusError as error:
            if error.status == 401:
                return False
            raise
        return True

    async def voices(self) -> dict[str, Any]:
        return await self._call("GET", "audio/voices")

    async def store_voice(self, fields: dict[str, object], clip: bytes | None = None) -> dict[str, Any]:
        """Store a clip as a voice, or without one design a voice from the fields."""
        if clip is None:
            return await self._call("POST", "audio/voices", json=fields)
        return await self._call("POST", "audio/voices", data=fields, files={"audio_sample": clip})

    async def delete_voice(self, name: str) -> None:
        escaped = quote(name, safe="").replace(".", "%2E")  # ".." is a name too
        await self._call("DELETE", f"audio/voices/{escaped}")

    async def transcribe(self, audio: bytes, language: str | None = None) -> str:
        reply = await self._call("POST", "audio/transcriptions", data={"language": language}, files={"file": audio})
        return str(reply["text"])

    async def align(self, audio: bytes, text: str, fields: Mapping[str, object]) -> list[dict[str, Any]]:
        """Return the timed words of `text`, which `audio` says."""
        body = {"audio": base64.b64encode(audio).decode(), "text": text, **fields}
        reply = await self._call("POST", "audio/alignments", json=body)
        return list(reply["words"])

    @asynccontextmanager
    async def speech(self, body: Mapping[str, object]) -> AsyncIterator[httpx.Response]:
        """Ask for speech, and yield the reply with its body unread.

        Fields that are None are left out. Leaving the block hangs up, which frees the server's slot.
        """
        content = json.dumps({name: value for name, value in body.items() if value is not None})
        headers = {"content-type": "application/json"}
        async with (
            self._connect() as http,
            http.stream("POST", "/v1/audio/speech", content=content, headers=headers) as reply,
        ):
            await _raise_if_refused(reply)
            yield reply

    async def _call(self, method: str, route: str, **options: Any) -> dict[str, Any]:
        """Call a route under `/v1`, and return its JSON. The options are httpx's."""
        async with self._connect() as http:
            reply = await http.request(method, f"/v1/{route}", **options)
            await _raise_if_refused(reply)
            return dict(reply.json())

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[httpx.AsyncClient]:
        """Yield an httpx client, and turn its errors into `NoAnswerError`."""
        key = self.key.strip()
        if not key.isprintable():
            raise ServerError("The API key must be one line of text.")
        headers = {}
        if key:
            headers[b"authorization"] = f"Bearer {key}".encode()
        try:
            async with httpx.AsyncClient(
                base_url=self.url,
                headers=headers,
                timeout=httpx.Timeout(self.timeout, connect=_QUICK_SECONDS, write=self.timeout or 300),
                verify=_tls(),
                trust_env=httpx.URL(self.url).host not in _LOOPBACK,  # a proxy can't reach this machine's loopback
            ) as http:
                yield http
        except httpx.HTTPError as error:
            cause = str(error) or type(error).__name__
            raise NoAnswerError(f"No answer from the server: {cause}") from error


async def _raise_if_refused(reply: httpx.Response) -> None:
    """Raise `StatusError` for an error reply, and for a web page."""
    is_page = reply.headers.get("content-type", "").startswith("text/html")
    if reply.is_success and not is_page:
        return
    status = reply.status_code
    start = await anext(reply.aiter_bytes(2**16), b"")
    body = start.decode(errors="replace")
    message, details = _read_error(body)
    if message:
        raise StatusError(status, message, message, details.get("param"), details.get("code"))
    what = "A web page came instead of the API's reply" if is_page else "The server refused"
    raise StatusError(status, f"{what}: {status} {reply.reason_phrase}.", body or reply.reason_phrase)


def _read_error(body: str) -> tuple[str, dict[str, str]]:
    """Return the message of an error in OpenAI's or FastAPI's shape, and the strings beside it. Others have none."""
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        return "", {}
    details = {}
    for key in ("detail", "error", "message"):  # each may hold the next
        if isinstance(found, dict):
            details = {name: value for name, value in found.items() if isinstance(value, str)}
            found = found.get(key, found)
    if not isinstance(found, str):
        return "", {}
    return found, details
