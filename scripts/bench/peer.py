"""Any OpenAI-compatible server. The client is `http.client`, so that little of what is timed is the client's."""

import asyncio
import base64
import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

from bench.subject import BenchmarkError, OnChunk, Speech, Subject, UnsupportedError, describe
from bench.workload import Request
from vox_tts.engine import PATCH_SECONDS

_SAMPLE_BYTES = 2
_READ_BYTES = 2**20
_MAX_AUDIO_SECONDS = 120  # three times the most that is ever asked for
_MAX_QUOTE = 200
_CONTAINERS = (b"RIFF", b"OggS", b"fLaC", b"ID3")


class _RefusedError(BenchmarkError):
    """The server understood the request, and won't do it."""


@dataclass(frozen=True)
class Address:
    url: str
    api_key: str | None = None
    model: str | None = None
    voice: str = "default"
    sample_rate: int | None = None  # Hz, for a server that names none
    timeout: float = 600  # seconds of silence


class Peer(Subject):
    def __init__(self, address: Address, max_streams: int) -> None:
        super().__init__()
        self._address = address
        self._sample_rate = address.sample_rate
        try:
            self._url = urlsplit(address.url if "://" in address.url else f"http://{address.url}")
            if self._url.scheme not in ("http", "https") or not self._url.hostname or self._url.port == 0:
                raise ValueError("it must look like http://127.0.0.1:8000")
        except ValueError as error:
            raise BenchmarkError(f"--url can't be used: {error}") from error
        self._host = self._url.hostname
        self._root = self._url.path.rstrip("/").removesuffix("/audio/speech").removesuffix("/v1") + "/v1"
        self._headers = {"content-type": "application/json"}
        if key := (address.api_key or "").strip():
            if not (key.isascii() and key.isprintable()):
                raise BenchmarkError("--api-key holds characters that no header can carry.")
            self._headers["authorization"] = f"Bearer {key}"
        self._model = address.model or self._only_model() or "tts-1"
        self._threads = ThreadPoolExecutor(max_streams)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def check(self, request: Request) -> None:
        """Speak once, so that a wrong address, key or voice ends the run before it starts."""
        with closing(self.connect()) as connection:
            reply = self._post(connection, self.body(request))
            named = _named_rate(reply)
            reply.read(_MAX_AUDIO_SECONDS * 48_000 * _SAMPLE_BYTES)
        if not named and not self._sample_rate:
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
        """A server that drops unknown fields would otherwise be the fastest cloner of all."""
        with closing(self.connect()) as connection:
            try:
                self.listen(connection, self.body(request, ref_audio=_data_url(b"not audio")), lambda _: True)
            except BenchmarkError:
                return
        raise UnsupportedError("it ignores ref_audio: it spoke when sent one that was not audio")

    def connect(self) -> HTTPConnection:
        kind = HTTPSConnection if self._url.scheme == "https" else HTTPConnection
        return kind(self._host, self._url.port or kind.default_port, timeout=self._address.timeout)

    def body(self, request: Request, **overrides: object) -> bytes:
        fields: dict[str, Any] = {"model": self._model, "voice": self._address.voice, "input": request.text}
        fields |= {"response_format": "pcm", "stream": True, "stream_format": "audio"}
        fields |= {"seed": request.seed, "max_new_tokens": request.patches}
        if voice := request.voice:
            fields |= {"ref_audio": _data_url(voice.wav()), "ref_text": voice.transcript or None}
        return json.dumps({key: value for key, value in (fields | overrides).items() if value is not None}).encode()

    def listen(self, connection: HTTPConnection, body: bytes, hear: OnChunk) -> float:
        """Pass on each piece of the reply as it arrives, and return the seconds of audio."""
        reply, seconds = self._post(connection, body), 0.0
        if not (rate := _named_rate(reply) or self._sample_rate):
            raise BenchmarkError("the reply names no sample rate; give --sample-rate")
        if reply.length:
            self.notes.add("It sends its speech whole, so its first audio is also its last.")
        try:
            while data := reply.read1(_READ_BYTES):
                if not seconds and data.startswith(_CONTAINERS):
                    raise BenchmarkError("it sent an audio file, though it was asked for pcm")
                seconds += (heard := len(data) / _SAMPLE_BYTES / rate)
                if seconds > _MAX_AUDIO_SECONDS:
                    raise BenchmarkError(f"it was still speaking after {_MAX_AUDIO_SECONDS} s")
                if not hear(heard):
                    return seconds
            if reply.length:
                raise EOFError(f"{reply.length} bytes are missing")
        except (OSError, EOFError, HTTPException) as error:
            raise BenchmarkError(f"the reply broke off: {self._quote(describe(error))}") from error
        return seconds

    def _post(self, connection: HTTPConnection, body: bytes) -> HTTPResponse:
        try:
            connection.request("POST", f"{self._root}/audio/speech", body, self._headers)
            reply = connection.getresponse()
            kind = reply.getheader("content-type", "")
            if reply.status == 200 and not kind.startswith(("text/", "application/json")):
                return reply
            words = self._quote(reply.read(4096).decode(errors="replace"))
        except (OSError, HTTPException, UnicodeError) as error:
            raise BenchmarkError(f"no answer from the server: {self._quote(describe(error))}") from error
        if reply.status == 200:
            raise BenchmarkError(f"it sent {kind}, though it was asked for pcm")
        raise (_RefusedError if reply.status in (400, 413, 422) else BenchmarkError)(f"HTTP {reply.status}: {words}")

    def _only_model(self) -> str | None:
        """Some servers insist on their own model's name."""
        with (
            closing(self.connect()) as connection,
            suppress(OSError, HTTPException, ValueError, LookupError, TypeError),
        ):
            connection.request("GET", f"{self._root}/models", headers=self._headers)
            (only,) = json.loads(connection.getresponse().read(_READ_BYTES))["data"]
            return str(only["id"])
        return None

    def _wav_rate(self, request: Request) -> int:
        body = self.body(replace(request, patches=1), response_format="wav", stream=None, stream_format=None)
        with closing(self.connect()) as connection, suppress(BenchmarkError):
            header = self._post(connection, body).read(4096)
            if found := re.match(rb"RIFF.{4}WAVE.*?fmt .{8}(.{4})", header, re.DOTALL):
                return int.from_bytes(found[1], "little")
        raise BenchmarkError("The server names no sample rate, in a header or in a wav. Give --sample-rate.")

    def _quote(self, words: str) -> str:
        """Fit to publish."""
        if key := (self._address.api_key or "").strip():
            words = words.replace(key, "KEY")
        return " ".join(words.replace(self._host, "HOST").split())[:_MAX_QUOTE]


def _named_rate(reply: HTTPResponse) -> int | None:
    """From a header such as `x-audio-sample-rate: 24000`, or `content-type: audio/pcm; rate=24000`."""
    headers = "\n".join(f"{name}: {value}" for name, value in reply.getheaders())
    found = re.search(r"(?:sample[-_]?rate: *|; *rate=)([1-9]\d{3,5})\b", headers, re.IGNORECASE)
    return int(found[1]) if found else None


def _data_url(clip: bytes) -> str:
    return f"data:audio/wav;base64,{base64.b64encode(clip).decode()}"
