"""Our engine, as a subject.

With `--beside`, this file runs on an earlier commit's library, so it may use only names that those have too.
"""

from dataclasses import replace
from itertools import cycle

from bench.subject import OnChunk, Speech, Subject
from bench.workload import Request, Voice
from vox_tts.engine import Clip, EngineConfig, Reference, Segment
from vox_tts.voxcpm.engine import VoxCpmEngine


class Ours(Subject):
    """The VoxCPM2 engine in this process, with no server or pipeline before it."""

    def __init__(self, config: EngineConfig, max_streams: int) -> None:
        super().__init__()
        # With a queue, since a stream that was hung up on holds its slot until the next step.
        self._engine = VoxCpmEngine(replace(config, max_streams=max_streams, max_queue=max_streams))
        self._loras = cycle(self._engine.info.loras if config.named_loras else [None])
        details = self._engine.status().details
        self.notes.add("; ".join(f"{key}: {value}" for key, value in details.items() if value is not None))

    def prepare(self, request: Request) -> Speech:
        reference = _reference(request.voice)
        segment = Segment(request.text, reference=reference, seed=request.seed, max_patches=request.patches)
        lora = next(self._loras)
        if lora:
            segment = replace(segment, lora=lora)

        async def speak(hear: OnChunk) -> None:
            stream = await self._engine.start(segment)
            try:
                async for samples in stream:
                    if not hear(len(samples) / self._engine.info.sample_rate):
                        break
            finally:
                stream.close()

        return speak

    def close(self) -> None:
        self._engine.close()


def _reference(voice: Voice | None) -> Reference | None:
    if voice is None:
        return None
    clip = Clip(voice.samples())
    _ = clip.digest  # computed before the clock starts, since a stored voice has its digest already
    return Reference(clip, voice.transcript, "both" if voice.transcript else "reference")
