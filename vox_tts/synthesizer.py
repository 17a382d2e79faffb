"""The public entry: a request in, speech out, over any engine."""

import asyncio
import hashlib
import logging
import secrets
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from vox_tts.audio.clips import ClipReader
from vox_tts.audio.shaping import Shaper
from vox_tts.engine import Engine, Reference, Segment
from vox_tts.errors import InvalidRequestError, RunawayError
from vox_tts.loading import DEFAULT_MODEL, load_engine
from vox_tts.request import DEFAULT_CFG, SpeechRequest, clone_mode_of, spoken_text, style_of, transcript_of
from vox_tts.speech import BlockingSpeechStream, Speech, SpeechStream, run_blocking

logger = logging.getLogger(__name__)

OPENAI_VOICES = (
    *("alloy", "ash", "ballad", "cedar", "coral", "echo", "fable"),
    *("marin", "nova", "onyx", "sage", "shimmer", "verse"),
)

VOICES = ("default", *OPENAI_VOICES)

_TRIES = 3


class Synthesizer:
    """Speaks requests, batching those that overlap. Make one with `load`, and share it between threads or tasks.

    Each way of speaking takes a `SpeechRequest` or plain text, and raises `InvalidRequestError`, `BusyError`
    or `UnavailableError` before any audio is made.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._clips = ClipReader(rate) if (rate := engine.info.clip_sample_rate) else None

    @classmethod
    def load(
        cls,
        model: str | Path = DEFAULT_MODEL,
        *,
        device: str = "auto",
        dtype: str = "auto",
        timesteps: int = 10,
        max_streams: int | None = None,
        max_queue: int = 64,
    ) -> Self:
        """Load and warm a model. The arguments are the flags of `vox-tts serve`.

        Raises:
            LoadError: With the cause, and the ways out.
        """
        name = str(model.absolute()) if isinstance(model, Path) else model
        return cls(
            load_engine(
                name,
                device=device,
                dtype=dtype,
                timesteps=timesteps,
                max_streams=max_streams,
                max_queue=max_queue,
            )
        )

    def speak(self, request: SpeechRequest | str) -> Speech:
        """The whole speech. If the model fails to stop, it is tried again, three times in all."""
        return run_blocking(self.aspeak(request))

    def stream(self, request: SpeechRequest | str) -> BlockingSpeechStream:
        """The speech in chunks, as it is made."""
        return BlockingSpeechStream(run_blocking(self.astream(request)))

    async def aspeak(self, request: SpeechRequest | str) -> Speech:
        """`speak`, for asyncio."""
        request = _as_request(request)
        segment = await self._segment_for(request)
        attempt = 0
        while True:
            try:
                async with await self._start(request, segment, attempt) as stream:
                    samples = np.concatenate([chunk async for chunk in stream])
                    return Speech(samples, stream.sample_rate, stream.seed, stream.warnings)
            except RunawayError:
                attempt += 1
                if attempt == _TRIES:
                    raise
                logger.warning("The model did not stop speaking; trying again with another seed")

    async def astream(self, request: SpeechRequest | str) -> SpeechStream:
        """`stream`, for asyncio."""
        request = _as_request(request)
        return await self._start(request, await self._segment_for(request), attempt=0)

    def close(self) -> None:
        """Stop the engine, failing the open streams. VoxCPM2's memory is released."""
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _start(self, request: SpeechRequest, segment: Segment, attempt: int) -> SpeechStream:
        info = self._engine.info
        seeded = replace(segment, seed=derive_seed(segment.seed, attempt))
        sample_rate = int(request.sample_rate or info.sample_rate)
        shaper = await asyncio.to_thread(Shaper, info.sample_rate, sample_rate, float(request.speed))
        return SpeechStream(
            await self._engine.start(seeded, admitted=attempt > 0),
            shaper,
            sample_rate,
            seed=segment.seed if info.follows_seed else None,
            warnings=self._warnings_for(request),
        )

    async def _segment_for(self, request: SpeechRequest) -> Segment:
        reference = None
        if request.ref_audio is not None:
            if self._clips is None:
                raise InvalidRequestError(
                    f"{self._engine.info.model} can't clone a voice. Leave out ref_audio, or serve VoxCPM2 with "
                    f"--model {DEFAULT_MODEL}.",
                    "ref_audio",
                )
            clip = await self._clips.read(request.ref_audio)
            reference = Reference(clip, transcript_of(request), clone_mode_of(request))
        elif _voice_of(request) not in VOICES:
            raise InvalidRequestError(
                f"There is no voice {request.voice[:100]!r}. The voices are {', '.join(VOICES)}.",
                "voice",
            )
        return Segment(
            text=spoken_text(request),
            style=style_of(request),
            reference=reference,
            # 32 bits, so that a seed survives a trip through JavaScript; torch's generator reads no more.
            seed=secrets.randbits(32) if request.seed is None else int(request.seed),
            cfg=DEFAULT_CFG if request.cfg_value is None else float(request.cfg_value),
            max_patches=request.max_new_tokens,
        )

    def _warnings_for(self, request: SpeechRequest) -> tuple[str, ...]:
        info, cloned = self._engine.info, request.ref_audio is not None
        unseeded = not info.follows_seed
        checks = {
            "seed is ignored: this model has none": unseeded and request.seed is not None,
            "cfg_value is ignored: this model has no guidance": unseeded and request.cfg_value is not None,
            "instructions and a leading (description) are ignored: this model has no styles": (
                not info.follows_style and style_of(request)
            ),
            "voice is ignored: OpenAI's names all mean the default voice": (
                not cloned and _voice_of(request) in OPENAI_VOICES
            ),
            "ref_text is ignored: clone_mode reference uses the audio alone": (
                transcript_of(request) and clone_mode_of(request) == "reference"
            ),
        }
        return tuple(warning for warning, applies in checks.items() if applies)


def derive_seed(seed: int, attempt: int) -> int:
    """A retry's seed follows from the request's, so the request's seed still repeats the result."""
    return int.from_bytes(hashlib.sha256(f"{seed}/{attempt}".encode()).digest()[:4]) if attempt else seed


def _as_request(request: SpeechRequest | str) -> SpeechRequest:
    return request if isinstance(request, SpeechRequest) else SpeechRequest(request)


def _voice_of(request: SpeechRequest) -> str:
    return request.voice.strip().casefold() or "default"
