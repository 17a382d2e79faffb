"""A vox-tts server as an engine: each segment is one request."""

import asyncio
import base64
import dataclasses
import json
import logging
import math
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, TypeVar

import httpx
import numpy as np

from vox_serving.client import ApiClient, NoAnswerError, StatusError, base_url
from vox_tts.asr.windows import Span
from vox_tts.audio.clips import MIN_SECONDS, accept, speech_seconds
from vox_tts.audio.decoding import Recording, decode, read_source
from vox_tts.audio.encoding import FORMATS, encode
from vox_tts.audio.mending import trim_and_gain
from vox_tts.engine import AudioStream, Clip, Engine, EngineInfo, EngineStatus, Limits, Reference, Samples, Segment
from vox_tts.errors import InvalidRequestError, SynthesisError, UnavailableError
from vox_tts.narration.speaker import Speaker
from vox_tts.request import DEFAULT_CFG, DEFAULT_VOICE, SpeechRequest
from vox_tts.speech import run_blocking
from vox_tts.text.markup import escape
from vox_tts.text.packing import TextSegment
from vox_tts.text.pronouncing import Lexicon, Pronouncer
from vox_tts.voices.transcripts import is_auto, require_speech
from vox_tts.voices.voice import key_of

logger = logging.getLogger(__name__)

_BUSY_SECONDS = 1

Result = TypeVar("Result")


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


@dataclasses.dataclass(frozen=True)
class ServerVoice(Reference):
    """One that a mark names. Its clip stays on the server, so its details stand as its `transcript`."""

    name: str = ""


def connect(url: str, api_key: str | None, request: SpeechRequest) -> tuple[Engine, SpeechRequest]:
    """Also gives the request, less what only the server can honour."""
    remote: dict[str, object] = {name: getattr(request, name) for name in ("normalize", "verify", "language")}
    local = dataclasses.replace(request, normalize=False, verify=False, language=None, pronunciations=None)
    if request.pronunciations:  # so that they win over the server's own, and its `verify` knows them
        remote["pronunciations"] = request.pronunciations
    if request.ref_audio is None:
        remote |= {"voice": request.voice, "clone_mode": request.clone_mode}
        local = dataclasses.replace(local, voice=DEFAULT_VOICE, clone_mode=None)
    engine = RemoteEngine(url, api_key, remote, request.voice)
    if request.ref_audio is not None and is_auto(request.ref_text):
        clip = read_source(request.ref_audio, "ref_audio")
        local = dataclasses.replace(local, ref_text=require_speech(accept(clip, "ref_audio"), engine.transcribe(clip)))
    return engine, local


class RemoteEngine(Engine):
    plans_itself = True  # the server does

    def __init__(self, url: str, api_key: str | None, fields: Mapping[str, Any], voice: str) -> None:
        """`fields` are sent with every segment: those that only the server can honour, such as its own voices."""
        self._client = ApiClient(base_url(url), api_key or "")
        self._fields, self._voice = fields, voice
        self.respell = Pronouncer(Lexicon(fields.get("pronunciations", {}))).apply
        self._warned: set[str] = set()
        health = self._health()
        has_voice = key_of(str(fields.get("voice", ""))) not in ("", DEFAULT_VOICE)
        self.info = EngineInfo(**{field.name: health.get(field.name) for field in dataclasses.fields(EngineInfo)})
        share = max(1, self.info.max_streams * 3 // 4)  # others use it too
        limits = Limits(**health["limits"]) if health.get("limits") else None
        self.info = dataclasses.replace(self.info, max_streams=share, limits=limits)
        if not run_blocking(self._call(self._client.accepts_key)):  # else its stored voices would seem not to exist
            raise SynthesisError("The server answered 401: it needs its API key, in --api-key or VOX_TTS_API_KEY.")
        self._voices = run_blocking(self._call(self._client.voices))
        if has_voice:  # so that no opening replaces it
            self.info = dataclasses.replace(self.info, clip_sample_rate=None)

    async def start(self, segment: Segment, *, admitted: bool = False) -> AudioStream:
        return WholeSegment(self._speak(segment))

    def status(self) -> EngineStatus:
        health = self._health()
        return EngineStatus(health["active_streams"], health["queued_requests"])

    def close(self) -> None:
        """No connection outlasts its segment."""

    def transcribe(self, audio: bytes) -> str:
        return run_blocking(self._call(lambda: self._client.transcribe(audio)))

    async def align(self, segment: TextSegment, recording: Recording) -> list[Span]:
        """The server rewrites the text as it did to speak it."""
        audio = await asyncio.to_thread(encode, recording.samples, FORMATS["flac"], recording.rate)
        fields = {name: self._fields.get(name) for name in ("language", "normalize", "pronunciations")}
        words = await self._call(lambda: self._client.align(audio, segment.text, fields))
        return [Span(word["start_ms"] / 1000, word["end_ms"] / 1000) for word in words]

    def context(self, without: str = "") -> str:
        """All that changes the speech, and that no segment shows."""
        fields = {name: value for name, value in self._fields.items() if name != without}
        return json.dumps([fields, self._details(self._voice)])

    def knows(self, name: str) -> bool:
        return key_of(name) in map(key_of, self._names())

    async def speaker(self, name: str) -> Speaker | None:
        """For a `Cast`."""
        if key_of(name) in (DEFAULT_VOICE, key_of(self._voice)):
            return None
        if not self.knows(name):
            raise InvalidRequestError(f"There is no voice {name!r}. The voices are {', '.join(self._names()[:50])}.")
        details = json.dumps([key_of(name), self._details(name)])
        return Speaker(self.info, 0, ServerVoice(Clip(np.empty(0, np.float32)), details, name=name))

    def _names(self) -> list[str]:
        return [voice if isinstance(voice, str) else voice["id"] for voice in self._voices["voices"]]

    def _details(self, name: str) -> list[object]:
        """Of the server's stored voice, if it has one of that name. They change when it is replaced."""
        return [voice for voice in self._voices["uploaded_voices"] if key_of(voice["name"]) == key_of(name)]

    def _health(self) -> Any:
        if (health := run_blocking(self._call(self._client.health)))["status"] != "ok":
            raise UnavailableError(f"The server at {self._client.url} is not ready: its status is {health['status']}.")
        return health

    async def _speak(self, segment: Segment) -> Samples:
        body = {
            **self._fields,
            **(self._voice_fields(segment.reference) if segment.reference else {}),
            "input": escape(segment.text),  # it is clean already, and must not be taken for Markdown again
            "instructions": segment.style if self.info.follows_style else None,
            "seed": segment.seed if self.info.follows_seed else None,
            "cfg_value": None if segment.cfg == DEFAULT_CFG else segment.cfg,
            "response_format": "wav",
        }
        reply = await self._call(lambda: self._download(body))
        for warning in sorted(set(reply.headers.get("x-warning", "").split("; ")) - self._warned - {""}):
            self._warned.add(warning)
            if not (segment.reference and warning.startswith("the clip")):  # a clip of ours is judged here
                logger.warning("%s", warning)
        samples = (await asyncio.to_thread(decode, reply.content)).samples
        return samples / np.float32(self._gain_on(segment.reference))

    def _gain_on(self, reference: Reference | None) -> float:
        """The server raises a quiet opening as it would any clip, and the speech after it must not be louder."""
        if not (reference and reference.is_opening and self.info.limits and self.info.clip_sample_rate):
            return 1
        return trim_and_gain(reference.clip.samples, self.info.clip_sample_rate)[1]

    async def _download(self, body: Mapping[str, object]) -> httpx.Response:
        async with self._client.speech(body) as reply:
            await reply.aread()
            return reply

    async def _call(self, call: Callable[[], Awaitable[Result]]) -> Result:
        """Waits for as long as the server is busy."""
        while True:
            try:
                return await call()
            except NoAnswerError as error:
                raise UnavailableError(f"Can't reach {self._client.url}. {error}") from error
            except StatusError as error:
                if error.status != 429:
                    raise SynthesisError(f"The server answered {error.status}: {error}") from error
            await asyncio.sleep(_BUSY_SECONDS)

    def _voice_fields(self, reference: Reference) -> dict[str, object]:
        if isinstance(reference, ServerVoice):
            return {"voice": reference.name, "clone_mode": None}
        rate = self.info.clip_sample_rate
        assert rate, "only an engine that clones is given a reference"
        samples = reference.clip.samples
        if (seconds := speech_seconds(Recording(samples, rate))) < MIN_SECONDS:  # an opening can be one word
            samples = np.tile(samples, math.ceil(MIN_SECONDS / seconds))
            reference = dataclasses.replace(reference, mode="reference", is_mode_named=True)
        return {
            "ref_audio": base64.b64encode(encode(samples, FORMATS["wav"], rate)).decode(),
            "ref_text": None if reference.mode == "reference" else reference.transcript,
            "clone_mode": reference.mode if reference.is_mode_named else None,
        }
