"""Taking over from an interrupted run that split the text in another way: without `--keep`, or before headings did.

A file's name is a hash of its text and its voice, and an opening's voice is made of the files before it. So the only
way to tell what a folder holds is to go through that run again, with nothing made.
"""

import asyncio
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from vox_serving.commands.say.journal import Journal, identify, read_samples
from vox_tts import SynthesisError
from vox_tts.engine import Reference, Samples, Segment
from vox_tts.narration.cast import Cast
from vox_tts.narration.client import Client
from vox_tts.narration.speaker import Speaker
from vox_tts.pipeline import Pipeline
from vox_tts.request import SpeechOptions
from vox_tts.text.segmenting import WholeText


class Replay(Journal):
    speaker: Speaker
    found: dict[Hashable, Path]

    async def find_or_make(self, segment: Segment) -> Samples:
        if (path := self.path(segment)).exists():
            self.found[identify(segment)] = path
        if self.speaker.is_settled:
            return np.zeros(1, np.float32)
        if (samples := await asyncio.to_thread(read_samples, path)) is None:
            raise SynthesisError("The opening was never finished.")
        return samples


async def adopt(
    replay: Replay, pipeline: Pipeline, text: WholeText, options: SpeechOptions, cast: Cast
) -> tuple[dict[Hashable, Path], Reference | None]:
    """The files that `text` was spoken into, and their speaker's reference. `pipeline` runs on `replay`."""
    replay.found, replay.speaker = {}, Speaker(replay.info, cast.own.seed, cast.own.given)
    options = replace(options, verify=False, word_timestamps=False, speed=1, sample_rate=None)
    with suppress(SynthesisError):
        async with await pipeline.read(text, options, cast.led_by(replay.speaker), Client()) as stream:
            async for _ in stream:
                pass
        return replay.found, await replay.speaker.next_reference("")
    return {}, None
