"""A vox-tts server as an engine: each segment is one request."""

import asyncio
import base64
import logging
from collections.abc import Coroutine, Mapping
from functools import partial
from typing import Any

import httpx
import numpy as np

from vox_tts.audio.clips import MIN_SECONDS
from vox_tts.audio.decoding import decode
from vox_tts.audio.encoding import FORMATS, encode
from vox_tts.engine import AudioStream, Engine, EngineInfo, EngineStatus, Reference, Samples, Segment
from vox_tts.errors import LoadError, SynthesisError, UnavailableError
from vox_tts.request import DEFAULT_CFG, DEFAULT_VOICE
from vox_tts.speech import run_blocking
from vox_tts.text.markup import escape
from vox_tts.voices.voice import key_of

logger = logging.getLogger(__name__)

_BUSY_SECONDS = 1
_TIMEOUT = httpx.Timeout(10, read=None, write=300)  # on a CPU, a segment can wait and take many minutes


class WholeSegment(AudioStream):
    """A segment that comes as one chunk. The work starts at the first read, and ends with that read's task."""

    def __init__(self, work: Coroutine[Any, Any, Samples]) -> None:
        self._work = [work]

    async def __anext__(self) -> Samples:
        if not self._work:
            raise StopAsyncIteration
        return await self._work.pop()

    def close(self) -> None:
        while self._work:
            self._work.pop().close()


class RemoteEngine(Engine):
    def __init__(self, url: str, api_key: str | None, fields: Mapping[str, object]) -> None:
        """`fields` are sent with every segment: those that only the server can honour, such as its own voices."""
        self._url = base_url(url)
        self._fields = fields
        self._headers = {"authorization": f"Bearer {api_key}"} if api_key else {}
        self._tls = httpx.create_ssl_context()
        self._warned: set[str] = set()
        health = self._health()
        has_voice = key_of(str(fields.get("voice", ""))) not in ("", DEFAULT_VOICE)
        self.info = EngineInfo(
            model=health["model"],
            sample_rate=health["sample_rate"],
            clip_sample_rate=None if has_voice else health["clip_sample_rate"],  # so that no opening replaces it
            follows_style=health["follows_style"],
            follows_seed=health["follows_seed"],
            timesteps=health["timesteps"],
            max_streams=health["max_streams"],
            fingerprint=health["fingerprint"],
        )

    async def start(self, segment: Segment, *, admitted: bool = False) -> AudioStream:
        return WholeSegment(self._speak(segment))

    def status(self) -> EngineStatus:
        health = self._health()
        return EngineStatus(health["active_streams"], health["queued_requests"])

    def close(self) -> None:
        """No connection outlasts its segment."""

    def transcribe(self, audio: bytes) -> str:
        return str(run_blocking(self._call("POST", "transcriptions", files={"file": audio})).json()["text"])

    def voice_details(self, name: str) -> list[object]:
        """Of the server's stored voice, if it has one of that name. They change when it is replaced."""
        stored = run_blocking(self._call("GET", "voices")).json()["uploaded_voices"]
        return [voice for voice in stored if key_of(voice["name"]) == key_of(name)]

    def _health(self) -> dict[str, Any]:
        try:
            reply = httpx.get(f"{self._url}/health", headers=self._headers, verify=self._tls)
            health: dict[str, Any] = reply.json()
            state = health["status"]
        except httpx.HTTPError as error:
            raise LoadError(f"Can't reach {self._url}: {error}") from error
        except (ValueError, KeyError, TypeError):
            health, state = {}, "ok"
        if state in ("loading", "failed"):
            raise UnavailableError(f"The server at {self._url} is not ready: its status is {state}.")
        if "fingerprint" not in health:
            raise LoadError(f"{self._url} is not a vox-tts server.")
        return health

    async def _speak(self, segment: Segment) -> Samples:
        body = {
            **self._fields,
            **(self._cloning(segment.reference) if segment.reference else {}),
            "input": escape(segment.text),  # it is clean already, and must not be taken for Markdown again
            "instructions": segment.style if self.info.follows_style else None,
            "seed": segment.seed if self.info.follows_seed else None,
            "cfg_value": None if segment.cfg == DEFAULT_CFG else segment.cfg,
            "response_format": "wav",
        }
        reply = await self._call("POST", "speech", json=body)
        for warning in sorted(set(reply.headers.get("x-warning", "").split("; ")) - self._warned - {""}):
            self._warned.add(warning)
            if not (segment.reference and warning.startswith("the clip")):  # a clip of ours is judged here
                logger.warning("%s", warning)
        return (await asyncio.to_thread(decode, reply.content)).samples

    async def _call(self, method: str, route: str, **content: Any) -> httpx.Response:
        """Waits for as long as the server is busy."""
        try:
            async with httpx.AsyncClient(headers=self._headers, timeout=_TIMEOUT, verify=self._tls) as client:
                send = partial(client.request, method, f"{self._url}/v1/audio/{route}", **content)
                reply = await send()
                while reply.status_code == 429:
                    await asyncio.sleep(_BUSY_SECONDS)
                    reply = await send()
        except httpx.HTTPError as error:
            raise UnavailableError(f"Lost the server at {self._url}: {str(error) or type(error).__name__}") from error
        if not reply.is_success:
            raise SynthesisError(f"The server answered {reply.status_code}: {_message(reply)}")
        return reply

    def _cloning(self, reference: Reference) -> dict[str, object]:
        rate = self.info.clip_sample_rate
        assert rate, "only an engine that clones is given a reference"
        samples = reference.clip.samples
        samples = np.pad(samples, (max(0, MIN_SECONDS * rate - len(samples)), 0))  # an opening can be one word
        return {
            "ref_audio": base64.b64encode(encode(samples, FORMATS["wav"], rate)).decode(),
            "ref_text": None if reference.mode == "reference" else reference.transcript,
            "clone_mode": reference.mode,
        }


def base_url(url: str) -> str:
    """From a server's address as people give it: with or without its scheme, and `/v1`."""
    url = (url if "://" in url else f"http://{url}").rstrip("/").removesuffix("/v1")
    try:
        httpx.URL(url)
    except httpx.InvalidURL as error:
        raise LoadError(f"--url is not an address: {error}") from error
    return url


def _message(reply: httpx.Response) -> str:
    try:
        return str(reply.json()["error"]["message"])
    except (ValueError, KeyError, TypeError):  # a proxy's page
        return reply.reason_phrase
