"""`Synthesizer`, the library's entry point: it speaks requests with any engine."""

import asyncio
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeGuard

from vox_tts import audiobook
from vox_tts.asr.extra import memory_reserve
from vox_tts.asr.recogniser import Recogniser
from vox_tts.engine import DEFAULT_MODEL, Engine, EngineConfig, Kernels, Quantization
from vox_tts.errors import LoadError
from vox_tts.live_speech import speak_live, stream_live
from vox_tts.loading import load_engine
from vox_tts.narration.client import Client
from vox_tts.pipeline import Pipeline
from vox_tts.request import Pieces, SpeechRequest
from vox_tts.speech import BlockingSpeechStream, Speech, SpeechStream, run_blocking
from vox_tts.text.pauses_and_voices import MarkReader
from vox_tts.text.segmenting import WholeText
from vox_tts.unloading import Unloader
from vox_tts.voices.loras import LoraArgument, parse_loras
from vox_tts.voices.store import VoiceStore
from vox_tts.voices.voice import Voice

Request = SpeechRequest[str | Pieces] | str | Pieces


class Synthesizer:
    """A loaded model that speaks requests, and batches those that overlap.

    Make one with `load`, and share it between threads or tasks. Each way of speaking takes a `SpeechRequest` or plain
    text, of any length, and raises `InvalidRequestError`, `BusyError` or `UnavailableError` before any audio is made.
    The text may be an iterable or async iterable of strings. What depends on that text is raised as it is spoken.

    Attributes:
        voices: The store in which a request's `voice` is looked up.
    """

    def __init__(
        self,
        engine: Engine,
        voices: VoiceStore | None = None,
        recogniser: Recogniser | None = None,
        unload_after: float | None = None,
    ) -> None:
        self._recogniser = recogniser or Recogniser()
        self.voices = voices or VoiceStore(recogniser=self._recogniser)
        self._engine = engine
        self._unloader = Unloader(engine, self._recogniser, unload_after)
        self._pipeline = Pipeline(engine, self.voices, self._recogniser, unloader=self._unloader)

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
        lora: LoraArgument = None,
        voices_dir: str | os.PathLike[str] | None = None,
        asr_model: str | os.PathLike[str] | None = None,
        kernels: Kernels = "auto",
        enforce_eager: bool = False,
        quantization: Quantization | None = None,
        asr_device: str = "auto",
        unload_after: float | None = None,
    ) -> Self:
        """Load and warm a model. The arguments are the flags of `vox-tts serve`.

        Raises:
            LoadError: With the cause, and the ways out.
            VoiceStoreError: A newer release wrote `voices_dir`.
        """
        if unload_after is not None and not unload_after > 0:
            raise LoadError(f"unload_after must be more than 0 seconds, not {unload_after}.")
        if isinstance(model, Path):
            model = str(model.absolute())  # so that it is not taken for a hub id
        recogniser = Recogniser(_path_or_none(asr_model), device, asr_device)
        voices = VoiceStore(voices_dir, recogniser=recogniser)
        loras = parse_loras(lora, model)
        config = EngineConfig(
            model,
            device=device,
            dtype=dtype,
            quantization=quantization,
            timesteps=timesteps,
            max_streams=max_streams,
            max_queue=max_queue,
            lora=loras.common,
            named_loras=loras.named,
            kernels=kernels,
            enforce_eager=enforce_eager,
            asr_device=asr_device,
            reserve=memory_reserve(),
        )
        return cls(load_engine(config), voices, recogniser, unload_after)

    def speak(self, request: Request) -> Speech:
        """Return the whole speech. A segment in which the model fails to stop is tried again, three times in all."""
        return run_blocking(self.aspeak(request))

    def stream(self, request: Request, *, realtime: bool = True) -> BlockingSpeechStream:
        """Return the speech in chunks, as it is made.

        With `realtime=False`, each segment comes only once it is complete, and so can always be tried again.
        That gives what `speak` does, without holding all of it.
        """
        return BlockingSpeechStream(run_blocking(self.astream(request, realtime=realtime)))

    def narrate(
        self, source: str | os.PathLike[str], output: str | os.PathLike[str], **options: Any
    ) -> audiobook.Report:
        """Read a book, a text or subtitles into one audio file, as `vox-tts say --file` does.

        The `options` are that command's flags, such as `voice`, `keep`, `loudness` and `subtitles`, and `progress`, a
        function that is given a `Progress`. `vox_tts.audiobook.narrate` describes them. The same call resumes a run
        that was stopped.
        """
        return audiobook.narrate(lambda: self._pipeline, source, output, **options)

    def design_voice(
        self, name: str, description: str, *, ref_text: str | None = None, seed: int | None = None
    ) -> Voice:
        """Speak `ref_text` or a stock line once, as described, and store that as a voice. The same name replaces."""
        return run_blocking(self.adesign_voice(name, description, ref_text=ref_text, seed=seed))

    async def aspeak(self, request: Request) -> Speech:
        """`speak`, for asyncio."""
        request = _as_request(request)
        if not _is_whole(request):
            return await speak_live(self._pipeline, request)
        speech = await self._pipeline.speak(request)
        if not request.word_timestamps:
            return speech
        marks = MarkReader(self._pipeline.voices.knows)
        text = await asyncio.to_thread(WholeText, request.input, request.inline_style, marks)
        return replace(speech, _text=text.paragraphs)

    async def astream(self, request: Request, *, realtime: bool = True) -> SpeechStream:
        """`stream`, for asyncio."""
        request = _as_request(request)
        if not _is_whole(request):
            return await stream_live(self._pipeline, request, realtime=realtime)
        return await self._pipeline.stream(request, Client(joins_chunks=False), realtime=realtime)

    async def adesign_voice(
        self, name: str, description: str, *, ref_text: str | None = None, seed: int | None = None
    ) -> Voice:
        """`design_voice`, for asyncio."""
        return await self._pipeline.voices.design(name, description, ref_text, seed)

    def close(self) -> None:
        """Stop the engine, failing the open streams. The models' memory is released."""
        self._unloader.close()
        self._engine.close()
        self._recogniser.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _as_request(request: Request) -> SpeechRequest[str | Pieces]:
    if isinstance(request, SpeechRequest):
        return request
    return SpeechRequest(request)


def _is_whole(request: SpeechRequest[str | Pieces]) -> TypeGuard[SpeechRequest[str]]:
    return isinstance(request.input, str)


def _path_or_none(path: str | os.PathLike[str] | None) -> str | None:
    return None if path is None else os.fspath(path)
