"""The public entry: a request in, speech out, over any engine."""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from vox_tts.asr.extra import check_installed, memory_reserve
from vox_tts.asr.recogniser import Recogniser
from vox_tts.audio.shaping import Shaper
from vox_tts.engine import Engine, Reference, Segment
from vox_tts.errors import InvalidRequestError
from vox_tts.loading import DEFAULT_MODEL, load_engine
from vox_tts.narration.narrator import Narrator
from vox_tts.narration.take import Studio
from vox_tts.narration.verifying import verifier
from vox_tts.offloading import offload
from vox_tts.request import DEFAULT_CFG, CloneMode, SpeechRequest, spoken_text, style_of, transcript_of
from vox_tts.speech import BlockingSpeechStream, Speech, SpeechStream, run_blocking
from vox_tts.text import normalizing
from vox_tts.text.segmenting import Passage, Segmenter
from vox_tts.voices.casting import Casting
from vox_tts.voices.design import BUILT_IN
from vox_tts.voices.store import VoiceStore
from vox_tts.voices.voice import Voice, key_of

_BRIEF_CHARACTERS = 400  # cleaned and split in half a millisecond


class Synthesizer:
    """Speaks requests, batching those that overlap. Make one with `load`, and share it between threads or tasks.

    Each way of speaking takes a `SpeechRequest` or plain text, of any length, and raises `InvalidRequestError`,
    `BusyError` or `UnavailableError` before any audio is made.

    Attributes:
        voices: The store in which a request's `voice` is looked up.
    """

    def __init__(
        self,
        engine: Engine,
        voices: VoiceStore | None = None,
        recogniser: Recogniser | None = None,
        transcript_mode: CloneMode = "both",
    ) -> None:
        self._recogniser = recogniser or Recogniser()
        self.voices = voices or VoiceStore(recogniser=self._recogniser)
        self._engine = engine
        self._studio = Studio(engine)
        self._casting = Casting(engine.info, self.voices, self._recogniser, self.aspeak, transcript_mode)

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
        lora: str | os.PathLike[str] | None = None,
        voices_dir: str | os.PathLike[str] | None = None,
        asr_model: str | os.PathLike[str] | None = None,
        compile: bool = False,
    ) -> Self:
        """Load and warm a model. The arguments are the flags of `vox-tts serve`.

        Raises:
            LoadError: With the cause, and the ways out.
            VoiceStoreError: A newer release wrote `voices_dir`.
        """
        recogniser = Recogniser(None if asr_model is None else os.fspath(asr_model), device)
        voices = VoiceStore(voices_dir, recogniser=recogniser)
        engine = load_engine(
            str(model.absolute()) if isinstance(model, Path) else model,
            device=device,
            dtype=dtype,
            timesteps=timesteps,
            max_streams=max_streams,
            max_queue=max_queue,
            lora=None if lora is None else os.fspath(lora),
            compile=compile,
            reserve=memory_reserve(),
        )
        return cls(engine, voices, recogniser)

    def speak(self, request: SpeechRequest | str) -> Speech:
        """The whole speech. A segment in which the model fails to stop is tried again, three times in all."""
        return run_blocking(self.aspeak(request))

    def stream(self, request: SpeechRequest | str, *, realtime: bool = True) -> BlockingSpeechStream:
        """The speech in chunks, as it is made.

        With `realtime=False`, each segment comes only once it is complete, and so can always be tried again.
        That gives what `speak` does, without holding all of it.
        """
        return BlockingSpeechStream(run_blocking(self.astream(request, realtime=realtime)))

    def design_voice(
        self, name: str, description: str, *, ref_text: str | None = None, seed: int | None = None
    ) -> Voice:
        """Speak `ref_text` or a stock line once, as described, and store that as a voice. The same name replaces."""
        return run_blocking(self.adesign_voice(name, description, ref_text=ref_text, seed=seed))

    async def aspeak(self, request: SpeechRequest | str) -> Speech:
        """`speak`, for asyncio."""
        async with await self.astream(request, realtime=False) as stream:
            chunks = [chunk async for chunk in stream]
        samples = await asyncio.to_thread(np.concatenate, chunks)
        return Speech(samples, stream.sample_rate, stream.seed, stream.warnings)

    async def astream(self, request: SpeechRequest | str, *, realtime: bool = True) -> SpeechStream:
        """`stream`, for asyncio."""
        request = request if isinstance(request, SpeechRequest) else SpeechRequest(request)
        info = self._engine.info
        sample_rate, speed = int(request.sample_rate or info.sample_rate), float(request.speed)
        is_brief = len(request.input) <= _BRIEF_CHARACTERS and not (request.normalize or request.verify)
        passages, skipped_lines = await offload(self._passages_of, request, unless=is_brief)
        shaper = await offload(Shaper, info.sample_rate, sample_rate, speed, unless=speed == 1)
        manner = Segment(
            text="",
            style=style_of(request),
            reference=await self._casting.reference_for(request),
            # 32 bits, so that a seed survives a trip through JavaScript; torch's generator reads no more.
            seed=secrets.randbits(32) if request.seed is None else int(request.seed),
            cfg=DEFAULT_CFG if request.cfg_value is None else float(request.cfg_value),
            max_patches=request.max_new_tokens,
        )
        check = await verifier(self._recogniser, request.language, info.language) if request.verify else None
        narrator = Narrator(self._studio, manner, check, listening_speed=speed if realtime else None)
        await narrator.begin(_as_spoken(passages, request))
        seed = manner.seed if info.follows_seed else None
        warnings = self._warnings_for(request, manner.reference, skipped_lines)
        return SpeechStream(narrator, shaper, sample_rate, seed, warnings)

    async def adesign_voice(
        self, name: str, description: str, *, ref_text: str | None = None, seed: int | None = None
    ) -> Voice:
        """`design_voice`, for asyncio."""
        return await self._casting.design(name, description, ref_text, seed)

    def close(self) -> None:
        """Stop the engine, failing the open streams. The models' memory is released."""
        self._engine.close()
        self._recogniser.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _passages_of(self, request: SpeechRequest) -> tuple[list[Passage], int]:
        """Also the number of lines of code that were left out."""
        if request.normalize:
            normalizing.check_available()
        if request.verify:
            check_installed("verify", "verify")
        segmenter = Segmenter()
        if not (passages := segmenter.feed(spoken_text(request)) + segmenter.finish()):
            raise InvalidRequestError("input has no words to speak, only markup, code, emoji or punctuation.", "input")
        for passage in passages:
            self._engine.check(passage.text)
        return passages, segmenter.skipped_lines

    def _warnings_for(self, request: SpeechRequest, reference: Reference | None, skipped_lines: int) -> tuple[str, ...]:
        info = self._engine.info
        unseeded = not info.follows_seed
        checks = {
            f"fenced code in input is not spoken: {skipped_lines} lines": skipped_lines,
            "seed is ignored: this model has none": unseeded and request.seed is not None,
            "cfg_value is ignored: this model has no guidance": unseeded and request.cfg_value is not None,
            "instructions and a leading (description) are ignored: this model has no styles": (
                not info.follows_style and style_of(request)
            ),
            "voice is ignored: this model has one voice": not reference and key_of(request.voice) in BUILT_IN,
            "ref_text is ignored: clone_mode reference uses the audio alone": (
                reference and reference.mode == "reference" and transcript_of(request)
            ),
            "language is ignored: only normalize and verify need the hint": (
                request.language and not (request.normalize or request.verify)
            ),
            "normalize is ignored: it knows only Chinese and English": (
                request.normalize and request.language and not normalizing.covers(request.language)
            ),
        }
        advice = reference.clip.advice if reference else ()
        return (*(warning for warning, applies in checks.items() if applies), *advice)


async def _as_spoken(passages: list[Passage], request: SpeechRequest) -> AsyncIterator[Passage]:
    """Normalised one at a time, so that the first audio doesn't wait for the last sentence."""
    for passage in passages:
        if request.normalize:
            text = await asyncio.to_thread(normalizing.normalize, passage.text, request.language)
            passage = replace(passage, text=text)
        yield passage
