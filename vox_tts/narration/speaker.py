"""Who is speaking: a seed and a reference, which may outlast a request."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from vox_tts.engine import EngineInfo, NamedLora, Reference
from vox_tts.narration.generation import Generation
from vox_tts.narration.opening import Opening
from vox_tts.narration.pauses import with_little_leading_quiet


class Speaker:
    """A seed and a reference. Without one, its first segments become its reference, and so run one at a time.

    Attributes:
        given: The reference that it was made with.
        lora: The LoRA that speaks for it, or None for the base model.
        model: The name of that LoRA or model.
        on_opening: Is given the opening once that is complete, in a thread, before any segment is cloned from it.
    """

    def __init__(self, info: EngineInfo, seed: int, reference: Reference | None, lora: NamedLora | None = None) -> None:
        self.seed = seed
        self.given = reference
        self.lora = lora
        self.model = lora.name if lora else info.model
        self.on_opening: Callable[[Reference], None] | None = None
        self._reference = reference
        self._rate = info.sample_rate
        self._opening: Opening | None = None  # until it is complete
        if reference is None and info.clip_sample_rate:
            self._opening = Opening(info.sample_rate, info.clip_sample_rate)
        self._pending: Generation | None = None  # the one that goes into the opening next
        self._adding: asyncio.Task[None] | None = None

    @property
    def is_settled(self) -> bool:
        """Whether its reference is final."""
        return self._opening is None

    def sounds_like(self, other: "Speaker") -> bool:
        """Whether both are the own voice of one LoRA's weights, under whichever names."""
        if self.given or other.given or not (self.lora and other.lora):
            return False
        return self.lora.fingerprint == other.lora.fingerprint

    def resume(self, opening: Reference) -> None:
        """Take the opening of an earlier run, before saying anything."""
        self._reference = opening
        self._opening = None

    async def next_reference(self, style: str) -> Reference | None:
        """Return the next segment's reference, once the segment that it depends on has ended.

        Call `began` before awaiting anything else.
        """
        while self._opening and self._pending:
            if self._adding is None:
                self._adding = asyncio.create_task(self._add(self._opening, self._pending))
            await asyncio.shield(self._adding)  # others may be waiting for it too
            if self.on_opening and self.is_settled and self._reference:
                await asyncio.to_thread(self.on_opening, self._reference)
        if style and self._reference and self._reference.mode != "reference":  # the style would be read aloud
            return replace(self._reference, transcript="", mode="reference")
        return self._reference

    def began(self, generation: Generation) -> None:
        """Note a segment of this speaker's, which an unfinished opening will take in."""
        if self._opening:
            self._pending = generation

    async def _add(self, opening: Opening, generation: Generation) -> None:
        await asyncio.wait([generation.task])
        # An interrupted one counts too: the listener knows that voice.
        if generation.chunks and (generation.is_heard or not generation.failed):
            is_cut = generation.failed or generation.reached_limit or generation.is_unverified
            samples = generation.samples()
            if generation.source.pause_before is not None:  # as in earlier releases, which named files after the clip
                samples = with_little_leading_quiet(samples, self._rate)
            opening.add(samples, generation.source.text, generation.source.ending, is_cut=is_cut)
            self._reference = await asyncio.to_thread(opening.reference)
        if opening.is_complete:
            self._opening = None
        self._pending = None
        self._adding = None
