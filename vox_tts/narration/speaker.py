"""Who is speaking: a seed and a reference, which may outlast a request."""

import asyncio
from dataclasses import replace

from vox_tts.engine import EngineInfo, Reference
from vox_tts.narration.generation import Generation
from vox_tts.narration.opening import Opening


class Speaker:
    """One that has no reference gets it from its own first segments, which therefore run one at a time."""

    def __init__(self, info: EngineInfo, seed: int, reference: Reference | None) -> None:
        self.seed = seed
        self.given = self._reference = reference
        clip_rate = None if reference else info.clip_sample_rate
        self._opening = Opening(info.sample_rate, clip_rate) if clip_rate else None
        self._pending: Generation | None = None
        self._adding: asyncio.Task[None] | None = None

    @property
    def is_settled(self) -> bool:
        return self._opening is None

    async def next_reference(self, style: str) -> Reference | None:
        """Waits for the generation that it depends on. Call `began` before awaiting anything else."""
        while self._opening and self._pending:
            self._adding = self._adding or asyncio.create_task(self._add(self._opening, self._pending))
            await asyncio.shield(self._adding)  # others may be waiting for it too
        if style and self._reference and self._reference.mode != "reference":  # the style would be read aloud
            return replace(self._reference, transcript="", mode="reference")
        return self._reference

    def began(self, generation: Generation) -> None:
        self._pending = generation if self._opening else None

    async def _add(self, opening: Opening, generation: Generation) -> None:
        await asyncio.wait([generation.task])
        # An interrupted one counts too: the listener knows that voice.
        if generation.chunks and (generation.heard or not generation.failed):
            opening.add(generation)
            self._reference = await asyncio.to_thread(opening.reference)
        self._opening = None if opening.is_complete else opening
        self._pending = self._adding = None
