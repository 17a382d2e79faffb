"""Any OpenAI-compatible server, as a subject."""

import asyncio
import base64
import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any
from urllib.parse import SplitResult, urlsplit

from bench.subject import BenchmarkError, OnChunk, Speech, Subject, UnsupportedError, describe
from bench.workload import Request
from vox_tts.engine import PATCH_SECONDS

_SAMPLE_BYTES = 2
_READ_BYTES = 2**20
_MAX_AUDIO_SECONDS = 120  # three times the most that is ever asked for
_MAX_QUOTE = 200  # characters
_REFUSALS = (400, 413, 422)
_AUDIO_FILE_SIGNATURES = (b"RIFF", b"OggS", b"fLaC", b"ID3")


class _RefusedError(BenchmarkError):
    """The server understood the request, and won't do it."""


@dataclass(frozen=True)
class Address:
    """Where a server is, and what to ask it for."""

    url: str
    api_key: str | None = None
    model: str | None = None
    voice: str = "default"
    sample_rate: int | None = None  # Hz, for a server that names none
    timeout: float = 600  # seconds of silence


class RemoteServer(Subject):
    """A server, reached with `http.client` on a thread for each stream, so that little of the time is the client's."""

    def __init__(self, address: Address, max_streams: int) -> None:
        super().__init__()
        self._address = address
        self._sample_rate = address.sample_rate
        self._url = _parse_url(address.url)
        self._host = str(self._url.hostname)
        self._root = self._url.path.rstrip("/").removesuffix("/audio/speech").removesuffix("/v1") + "/v1"
        self._key = (address.api_key or "").strip()
        self._headers = _request_headers(self._key)
        self._model = address.model or self._only_model() or "tts-1"
        self._threads = ThreadPoolExecutor(max_streams)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def check(self, request: Request) -> None:
        """Speak once, so that a wrong address, key or voice ends the run before it starts."""
        with closing(self.connect()) as connection:
            reply = self._post(connection, self.body(request))
            named_rate = _named_rate(reply)
            reply.read(_MAX_AUDIO_SECONDS * 48_000 * _SAMPLE_BYTES)
        if not named_rate and not self._sample_rate:
            self._sample_rate = self._wav_rate(request)
            self.notes.add(f"Its pcm names no sample rate; its wav's {self._sample_rate} Hz is assumed.")

    def prepare(self, request: Request) -> Speech:
        body = self.body(request)

        def fetch(hear: OnChunk) -> None:
            try:
                with closing(self.connect()) as connection:
                    seconds = self.listen(connection, body, hear)
            except _RefusedError as error:
                if request.voice:
                    raise UnsupportedError(f"it refuses the clip: {error}") from error
                raise
            if seconds > (request.patches + 1) * PATCH_SECONDS:
                self.notes.add("It ignores max_new_tokens, so its figures are for longer speech.")

        return lambda hear: asyncio.get_running_loop().run_in_executor(self._threads, fetch, hear)

    def check_cloning(self, request: Request) -> None:
        """Send a clip that is not audio. A server that drops unknown fields would otherwise be the fastest cloner."""
        body = self.body(request, ref_audio=_data_url(b"not audio"))
        with closing(self.connect()) as connection:
            try:
                self.listen(connection, body, lambda _: True)
            except BenchmarkError:
                return
        raise UnsupportedError("it ignores ref_audio: it spoke when sent one that was not audio")

    def connect(self) -> HTTPConnection:
        """Return a new connection, which opens with its first request."""
        kind = HTTPSConnection if self._url.scheme == "https" else HTTPConnection
        return kind(self._host, self._url.port or kind.default_port, timeout=self._address.timeout)

    def body(self, request: Request, **overrides: object) -> bytes:
        """Return the JSON that asks for the request as streamed pcm. An override of None removes its field."""
        fields: dict[str, Any] = {
            "model": self._model,
            "voice": self._address.voice,
            "input": request.text,
            "response_format": "pcm",
            "stream": True,
            "stream_format": "audio",
            "seed": request.seed,
            "max_new_tokens": request.patches,
        }
        if request.voice:
            fields["ref_audio"] = _data_url(request.voice.wav())
            fields["ref_text"] = request.voice.transcript or None
        fields.update(overrides)
        given = {name: value for name, value in fields.items() if value is not None}
        return json.dumps(given).encode()

    def listen(self, connection: HTTPConnection, body: bytes, hear: OnChunk) -> float:
        """Send the body, pass on each piece of the reply as it arrives, and return the seconds of audio."""
        reply = self._post(connection, body)
        rate = _named_rate(reply) or self._sample_rate
        if not rate:
            raise BenchmarkError("the reply names no sample rate; give --sample-rate")
        if reply.length:
            self.notes.add("It sends its speech whole, so its first audio is also its last.")

        total_seconds = 0.0
        try:
            while data := reply.read1(_READ_BYTES):
                if total_seconds == 0 and data.startswith(_AUDIO_FILE_SIGNATURES):
                    raise BenchmarkError("it sent an audio file, though it was asked for pcm")
                seconds = len(data) / _SAMPLE_BYTES / rate
                total_seconds += seconds
                if total_seconds > _MAX_AUDIO_SECONDS:
                    raise BenchmarkError(f"it was still speaking after {_MAX_AUDIO_SECONDS} s")
                if not hear(seconds):
                    return total_seconds
            if reply.length:
                raise EOFError(f"{reply.length} bytes are missing")
        except (OSError, EOFError, HTTPException) as error:
            raise BenchmarkError(f"the reply broke off: {self._redact(describe(error))}") from error
        return total_seconds

    def _post(self, connection: HTTPConnection, body: bytes) -> HTTPResponse:
        """Ask for speech, and return the unread reply if it is audio."""
        try:
            connection.request("POST", f"{self._root}/audio/speech", body, self._headers)
            reply = connection.getresponse()
            content_type = reply.getheader("content-type", "")
            if reply.status == 200 and not content_type.startswith(("text/", "application/json")):
                return reply
            message = self._redact(reply.read(4096).decode(errors="replace"))
        except (OSError, HTTPException, UnicodeError) as error:
            raise BenchmarkError(f"no answer from the server: {self._redact(describe(error))}") from error
        if reply.status == 200:
            raise BenchmarkError(f"it sent {content_type}, though it was asked for pcm")
        if reply.status in _REFUSALS:
            raise _RefusedError(f"HTTP {reply.status}: {message}")
        raise BenchmarkError(f"HTTP {reply.status}: {message}")

    def _only_model(self) -> str | None:
        """Return the server's model, if it lists exactly one. Some servers insist on their own model's name."""
        with closing(self.connect()) as connection:
            try:
                connection.request("GET", f"{self._root}/models", headers=self._headers)
                listing = json.loads(connection.getresponse().read(_READ_BYTES))
                (model,) = listing["data"]
                return str(model["id"])
            except (OSError, HTTPException, ValueError, LookupError, TypeError):
                return None

    def _wav_rate(self, request: Request) -> int:
        """Ask for a short wav, and return the sample rate in its header."""
        body = self.body(replace(request, patches=1), response_format="wav", stream=None, stream_format=None)
        with closing(self.connect()) as connection, suppress(BenchmarkError):
            header = self._post(connection, body).read(4096)
            match = re.match(rb"RIFF.{4}WAVE.*?fmt .{8}(.{4})", header, re.DOTALL)
            if match:
                return int.from_bytes(match[1], "little")
        raise BenchmarkError("The server names no sample rate, in a header or in a wav. Give --sample-rate.")

    def _redact(self, message: str) -> str:
        """Make a message fit to publish: one short line, without the key or the host."""
        if self._key:
            message = message.replace(self._key, "KEY")
        message = message.replace(self._host, "HOST")
        return " ".join(message.split())[:_MAX_QUOTE]


def _parse_url(text: str) -> SplitResult:
    """Split an address that has a host. Its scheme may be left out."""
    if "://" not in text:
        text = f"http://{text}"
    try:
        url = urlsplit(text)
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError("it must look like http://127.0.0.1:8000")
    except ValueError as error:
        raise BenchmarkError(f"--url can't be used: {error}") from error
    return url


def _request_headers(key: str) -> dict[str, str]:
    if not (key.isascii() and key.isprintable()):
        raise BenchmarkError("--api-key holds characters that no header can carry.")
    headers = {"content-type": "application/json"}
    if key:
        headers["authorization"] = f"Bearer {key}"
    return headers


def _named_rate(reply: HTTPResponse) -> int | None:
    """Return the rate in a header such as `x-audio-sample-rate: 24000`, or `content-type: audio/pcm; rate=24000`."""
    headers = "\n".join(f"{name}: {value}" for name, value in reply.getheaders())
    match = re.search(r"(?:sample[-_]?rate: *|; *rate=)([1-9]\d{3,5})\b", headers, re.IGNORECASE)
    return int(match[1]) if match else None


def _data_url(clip: bytes) -> str:
    return f"data:audio/wav;base64,{base64.b64encode(clip).decode()}"
