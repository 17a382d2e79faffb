"""OpenBMB's `voxcpm` package, as a subject."""

from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from bench.subject import OnChunk, Speech, Subject
from bench.workload import Request, Voice


class Makers(Subject):
    """The model's makers' package, in this process. Each voice gets its own prompt cache, its fastest route."""

    batches = False

    def __init__(self, oracle: Any, timesteps: int, scratch: Path) -> None:
        super().__init__()
        self._model = oracle.tts_model
        self._timesteps = timesteps
        self._scratch = scratch
        self._prompt_caches: dict[Voice, object] = {}
        if str(self._model.device).startswith("cuda"):
            self.notes.add("Without torch.compile, which the package would use on CUDA by default.")

    def prepare(self, request: Request) -> Speech:
        if request.voice:  # they read clips only from files
            self._clip_path(request.voice).write_bytes(request.voice.wav())

        async def speak(hear: OnChunk) -> None:
            # Never awaits, so a wave's requests run one after another, as the package's single KV cache demands.
            torch.manual_seed(request.seed)
            chunks = self._model.generate_with_prompt_cache_streaming(
                target_text=request.text,
                prompt_cache=self._prompt_cache(request.voice),
                max_len=request.patches,
                inference_timesteps=self._timesteps,
            )
            with closing(chunks):
                for audio, *_ in chunks:
                    if not hear(audio.shape[-1] / self._model.sample_rate):
                        break

        return speak

    def _prompt_cache(self, voice: Voice | None) -> object:
        """Return the voice's prompt cache, which is built on its first use."""
        if voice is None:
            return None
        if voice not in self._prompt_caches:
            clip = str(self._clip_path(voice))
            arguments = {"reference_wav_path": clip}
            if voice.transcript:
                arguments.update(prompt_wav_path=clip, prompt_text=voice.transcript)
            with torch.inference_mode():
                self._prompt_caches[voice] = self._model.build_prompt_cache(**arguments)
        return self._prompt_caches[voice]

    def _clip_path(self, voice: Voice) -> Path:
        return self._scratch / f"{voice.seed}.wav"
