"""The VoxCPM2 `Engine`: checks each segment, and hands it to the worker, which runs what the loader builds."""

import asyncio
from dataclasses import replace

from vox_tts.engine import (
    AudioStream,
    Engine,
    EngineConfig,
    EngineStatus,
    Segment,
)
from vox_tts.errors import InvalidRequestError, NoRoomError
from vox_tts.voxcpm.channel import Channel
from vox_tts.voxcpm.device import is_out_of_memory
from vox_tts.voxcpm.graphs import Capture
from vox_tts.voxcpm.loader import Loader
from vox_tts.voxcpm.model.backbone import MAX_POSITIONS
from vox_tts.voxcpm.prompt import Prompt
from vox_tts.voxcpm.worker import Job, Worker

# The most room that a stream reserves for its speech: 40 s, twice the longest segment.
# OpenBMB's cap can be minutes in a script that takes three tokens a letter.
_AMPLE_PATCHES = 250


class VoxCpmEngine(Engine):
    """VoxCPM2 on one device, speaking many segments in one batch."""

    def __init__(self, config: EngineConfig, capture: Capture | None = None) -> None:
        """Load the model and warm it up. `capture` replaces CUDA's, to run the graph path without a GPU."""
        loader = Loader(config, capture)
        try:
            self._worker = Worker(loader.load, loader.load_again, loader.release, config.max_queue)
        except Exception as error:
            if is_out_of_memory(error):
                raise NoRoomError(loader.describe_shortage()) from error
            raise
        self._loader = loader
        self.info = loader.info
        self.asr_device = loader.asr_device

    async def start(self, segment: Segment, *, admitted: bool = False) -> AudioStream:
        prompt = await asyncio.to_thread(self._prompt_for, segment)
        _check_room(prompt, segment)
        await self.wake()
        channel = Channel()
        self._worker.submit(Job(segment, prompt, channel), admitted=admitted)
        return channel

    def unload(self) -> None:
        self._worker.unload()

    async def wake(self) -> None:
        waking = self._worker.wake()
        if waking:
            await asyncio.wrap_future(waking)

    def status(self) -> EngineStatus:
        return replace(self._worker.status(), details=self._loader.details)

    def close(self) -> None:
        self._worker.close()

    def _prompt_for(self, segment: Segment) -> Prompt:
        prompt = self._loader.prompt_for(segment)
        if segment.lora is None:
            return prompt
        return replace(prompt, lora=1 + self.info.loras.index(segment.lora))


def _check_room(prompt: Prompt, segment: Segment) -> None:
    """Refuse a prompt that leaves its stream no room for the speech, so that none but a runaway runs out midway."""
    speech = min(prompt.upstream_cap, _AMPLE_PATCHES, segment.max_patches or _AMPLE_PATCHES)
    if len(prompt.tokens) + speech <= MAX_POSITIONS:
        return
    voice = len(prompt.tokens) - prompt.text_tokens
    if voice > MAX_POSITIONS * 3 // 4:  # clips alone never take that many
        param = "ref_text"
        advice = "Send only the words that are spoken in ref_audio"
    elif len(segment.style) > len(segment.text):
        param = "instructions"
        advice = "Describe the voice in a few words"
    else:
        param = "input"
        advice = "Use a shorter reference"
    cloned = f", the reference {voice:,}" if segment.reference else ""
    raise InvalidRequestError(
        f"{param} is too long to fit: the text and its style take {prompt.text_tokens:,} positions{cloned} "
        f"and the speech up to {speech:,}, but a stream has {MAX_POSITIONS:,}. {advice}.",
        param,
    )
