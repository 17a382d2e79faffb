"""`say --url`: a vox-tts server as an engine. Each segment is one request, so no limit on a request applies."""

import asyncio
import base64
import json
import logging
import math
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar
from urllib.parse import unquote

import httpx
import numpy as np

from vox_serving.client import ApiClient, NoAnswerError, StatusError, base_url
from vox_tts import InvalidRequestError, SynthesisError, UnavailableError, VoiceStore
from vox_tts.asr.recogniser import Recogniser
from vox_tts.asr.windows import TimeSpan
from vox_tts.audio.clips import MIN_SECONDS, accept, speech_seconds
from vox_tts.audio.decoding import Recording, decode, read_source
from vox_tts.audio.encoding import FORMATS, encode
from vox_tts.audio.mending import trim_and_gain
from vox_tts.casting import for_voice, is_own_voice
from vox_tts.engine import (
    AudioStream,
    Clip,
    Engine,
    EngineInfo,
    EngineStatus,
    Limits,
    NamedLora,
    Reference,
    Samples,
    Segment,
)
from vox_tts.errors import RunawayError, VerificationError, VoxError
from vox_tts.narration.cast import Cast
from vox_tts.narration.generation import Check
from vox_tts.narration.job import NarrationJob
from vox_tts.narration.speaker import Speaker
from vox_tts.narration.timing import Align
from vox_tts.pipeline import Pipeline
from vox_tts.request import DEFAULT_CFG, DEFAULT_VOICE, CloneMode, SpeechOptions
from vox_tts.speech import run_blocking
from vox_tts.text.inline_markup import escape
from vox_tts.text.pronouncing import Lexicon, Pronouncer
from vox_tts.text.segment import TextSegment
from vox_tts.voices.loras import chosen_lora, chosen_voice, find_lora
from vox_tts.voices.transcripts import is_auto, require_speech
from vox_tts.voices.voice import key_of

logger = logging.getLogger(__name__)

_BUSY_SECONDS = 1

Result = TypeVar("Result")


@dataclass(frozen=True)
class ServerVoice(Reference):
    """A voice of a mark or a LoRA. Its clip stays on the server, so its details stand as its `transcript`."""

    name: str = ""
    clone_mode: CloneMode | None = None  # as the user named it


class RemotePipeline(Pipeline):
    """A pipeline that leaves to a server its voices, its Whisper, and the rewriting of each segment's text."""

    def __init__(self, url: str, api_key: str, options: SpeechOptions, store: VoiceStore) -> None:
        self._server = RemoteEngine(ApiClient(base_url(url), api_key), options)
        self._given_options = options  # `own_options` takes the voice out
        super().__init__(self._server, store, Recogniser())

    async def own_options(self, options: SpeechOptions) -> SpeechOptions:
        options = replace(options, normalize=False, verify=False, language=None, pronunciations=None)
        if options.ref_audio is None:
            return replace(options, voice=DEFAULT_VOICE, model=None, clone_mode=None)
        if is_auto(options.ref_text):
            clip = read_source(options.ref_audio, "ref_audio")
            recording = accept(clip, "ref_audio")
            return replace(options, ref_text=require_speech(recording, await self._server.transcribe(clip)))
        return options

    def knows_voice(self, name: str) -> bool:
        return key_of(name) in map(key_of, self._server.voice_names)

    async def cast(self, options: SpeechOptions, leading_style: str) -> Cast:
        local = await super().cast(options, leading_style)
        own = local.own
        if options.ref_audio is None and chosen_lora(self.engine.info, self._given_options):
            own = self._server_speaker(self._given_options, own.seed)
        return Cast(own, self._named_speaker)

    def aligner(self, options: SpeechOptions) -> Align:
        return self._server.align

    async def verifier(self, job: NarrationJob) -> Check | None:
        return self._server.verify if self._given_options.verify else None

    async def _named_speaker(self, name: str) -> Speaker | None:
        if is_own_voice(name, self._given_options):
            return None
        if not self.knows_voice(name):
            names = ", ".join(self._server.voice_names[:50])
            raise InvalidRequestError(f"There is no voice {name!r}. The voices are {names}.")
        return self._server_speaker(for_voice(self._given_options, name), seed=0)

    def _server_speaker(self, options: SpeechOptions, seed: int) -> Speaker:
        """Return a speaker whose clip is on the server; or a LoRA without one, whose opening is made here."""
        info = self._server.served_info
        lora = chosen_lora(info, options)
        name = chosen_voice(info, options)
        stored = self._server.stored_voice(name)
        if find_lora(info, name) and not (stored or options.clone_mode):  # the server refuses a mode without a clip
            return Speaker(info, seed, None, lora)
        details = json.dumps([key_of(name), stored])
        voice = ServerVoice(Clip(np.empty(0, np.float32)), details, name=name, clone_mode=options.clone_mode)
        return Speaker(info, seed, voice, lora)


class RemoteEngine(Engine):
    """Speaks each segment through a server, with those of the `options` that only the server can honour.

    Attributes:
        served_info: That of the server's engine. `info` differs in that it can't clone, if the server has the voice.
    """

    plans_itself = True  # the server does

    def __init__(self, client: ApiClient, options: SpeechOptions) -> None:
        self._client = client
        self._voice = options.voice
        self._fields: dict[str, object] = {name: getattr(options, name) for name in ("normalize", "verify", "language")}
        self._own_voice: dict[str, object] = {}
        if options.ref_audio is None:
            self._own_voice = {"voice": options.voice, "clone_mode": options.clone_mode}
        self._pronunciations = options.pronunciations  # they win over the server's own, and its `verify` knows them
        self._pronouncer = Pronouncer(Lexicon(options.pronunciations or {}))
        self._unverified: dict[str, str] = {}  # the server's verdict on each text whose latest speech failed
        self._warned = {""}  # the server's warnings so far; a reply without any gives the empty one

        health = self._health()
        self.fingerprint = health.get("speech_fingerprint", "")
        info = {field.name: health[field.name] for field in fields(EngineInfo) if field.name in health}
        info["max_streams"] = max(1, health["max_streams"] * 3 // 4)  # others use it too
        info["limits"] = Limits(**health["limits"]) if health.get("limits") else None
        info["loras"] = tuple(NamedLora(lora["name"], lora["fingerprint"]) for lora in health.get("loras") or ())
        self.served_info = EngineInfo(**info)
        self.info = self.served_info
        is_named = key_of(options.voice) not in ("", DEFAULT_VOICE)
        if options.ref_audio is None and is_named and not chosen_lora(self.info, options):
            self.info = replace(self.info, clip_sample_rate=None)  # so that no opening replaces the server's voice

        if not run_blocking(self._call(client.accepts_key)):  # else its stored voices would seem not to exist
            raise SynthesisError("The server answered 401: it needs its API key, in --api-key or VOX_TTS_API_KEY.")
        voices = run_blocking(self._call(client.voices))
        self.voice_names = [voice if isinstance(voice, str) else voice["id"] for voice in voices["voices"]]
        self._stored_voices = voices["uploaded_voices"]

    async def start(self, segment: Segment, *, admitted: bool = False) -> AudioStream:
        return WholeSegment(self._speak(segment))

    def context(self, segment: Segment) -> Mapping[str, object]:
        """The respelled text stands for the pronunciations, so that a new entry spares the segments without it."""
        respelled = self._pronouncer.apply(segment.text)
        if segment.lora:  # its speaker is all in the segment
            return {**self._fields, "respelled": respelled}
        return {
            **self._fields,
            **self._own_voice,
            "stored_voice": self.stored_voice(self._voice),
            "respelled": respelled,
        }

    def status(self) -> EngineStatus:
        health = self._health()
        return EngineStatus(health["active_streams"], health["queued_requests"])

    def close(self) -> None:
        """Do nothing: no connection outlasts its segment."""

    def stored_voice(self, name: str) -> list[object]:
        """Return the details of the server's stored voice of that name, if any. They change when it is replaced."""
        return [voice for voice in self._stored_voices if key_of(voice["name"]) == key_of(name)]

    async def transcribe(self, audio: bytes) -> str:
        return await self._call(lambda: self._client.transcribe(audio))

    async def align(self, segment: TextSegment, recording: Recording) -> list[TimeSpan]:
        """Have the server time a segment's words. It rewrites the text as it did to speak it."""
        audio = await asyncio.to_thread(encode, recording.samples, FORMATS["flac"], recording.rate)
        rewriting = {name: self._fields[name] for name in ("language", "normalize")}
        rewriting["pronunciations"] = self._pronunciations
        words = await self._call(lambda: self._client.align(audio, segment.text, rewriting))
        return [TimeSpan(word["start_ms"] / 1000, word["end_ms"] / 1000) for word in words]

    async def verify(self, text: str, recording: Recording) -> None:
        """Raise the verdict that the server gave when it made this speech, if that was bad."""
        if text in self._unverified:
            raise VerificationError(self._unverified.pop(text))

    def _health(self) -> dict[str, Any]:
        health = run_blocking(self._call(self._client.health))
        if health["status"] != "ok":
            raise UnavailableError(f"The server at {self._client.url} is not ready: its status is {health['status']}.")
        return health

    async def _speak(self, segment: Segment) -> Samples:
        reference = segment.reference
        body = self._fields | {
            "input": escape(segment.text),  # it is clean already, and must not be taken for Markdown again
            "instructions": segment.style if self.info.follows_style else None,
            "seed": segment.seed if self.info.follows_seed else None,
            "cfg_value": None if segment.cfg == DEFAULT_CFG else segment.cfg,
            "pronunciations": self._pronunciations,
            "response_format": "wav",
        }
        lora = segment.lora
        body |= {"model": lora.name} if lora else self._own_voice
        if reference:
            body |= self._voice_fields(reference)
        try:
            reply = await self._call(lambda: self._download(body))
        except VerificationError as error:  # the server gives no audio then, and a book must have some
            reply = await self._call(lambda: self._download(body | {"verify": False}))
            self._unverified[segment.text] = str(error)
        if lora and unquote(reply.headers["x-model"]) != unquote(lora.name):  # an unknown `model` is no error there
            raise SynthesisError(f"The server no longer has the LoRA {lora.name}.")
        for warning in sorted(set(reply.headers.get("x-warning", "").split("; ")) - self._warned):
            self._warned.add(warning)
            if not (reference and warning.startswith("the clip")):  # a clip of ours is judged here
                logger.warning("%s", warning)
        samples = (await asyncio.to_thread(decode, reply.content)).samples
        info = self.served_info
        if reference and reference.is_opening and info.limits and info.clip_sample_rate:
            # The server raises a quiet opening as it would any clip, and the speech after it must not be louder.
            _, gain = trim_and_gain(reference.clip.samples, info.clip_sample_rate)
            samples = samples / np.float32(gain)
        return samples

    def _voice_fields(self, reference: Reference) -> dict[str, object]:
        if isinstance(reference, ServerVoice):
            return {"voice": reference.name, "clone_mode": reference.clone_mode}
        rate = self.served_info.clip_sample_rate
        assert rate, "only an engine that clones is given a reference"
        samples = reference.clip.samples
        seconds = speech_seconds(Recording(samples, rate))
        if seconds < MIN_SECONDS:  # an opening can be one word
            samples = np.tile(samples, math.ceil(MIN_SECONDS / seconds))
            reference = replace(reference, mode="reference", is_mode_named=True)
        return {
            "ref_audio": base64.b64encode(encode(samples, FORMATS["wav"], rate)).decode(),
            "ref_text": None if reference.mode == "reference" else reference.transcript,
            "clone_mode": reference.mode if reference.is_mode_named else None,
        }

    async def _download(self, body: Mapping[str, object]) -> httpx.Response:
        async with self._client.speech(body) as reply:
            await reply.aread()
            return reply

    async def _call(self, call: Callable[[], Awaitable[Result]]) -> Result:
        """Make a call, and repeat it for as long as the server is busy."""
        while True:
            try:
                return await call()
            except NoAnswerError as error:
                raise UnavailableError(f"Can't reach {self._client.url}. {error}") from error
            except StatusError as error:
                if error.status != 429:
                    raise _as_local(error) from error
            await asyncio.sleep(_BUSY_SECONDS)


def _as_local(error: StatusError) -> VoxError:
    """Return the error that an engine here would raise, so that a book treats both alike."""
    if error.code == "verification_failed":
        return VerificationError(str(error))
    message = f"The server answered {error.status}: {error}"
    if error.code == "runaway":
        return RunawayError(message)
    if error.status == 400:
        return InvalidRequestError(message, error.param)
    return SynthesisError(message)


class WholeSegment(AudioStream):
    """A segment that comes as one chunk. The work starts at the first read, and ends with that read's task."""

    def __init__(self, work: Coroutine[Any, Any, Samples]) -> None:
        self._work = [work]  # a list, since `pop` is atomic and `close` may come from any thread

    async def __anext__(self) -> Samples:
        if not self._work:
            raise StopAsyncIteration
        return await self._work.pop()

    def close(self) -> None:
        while self._work:
            self._work.pop().close()
