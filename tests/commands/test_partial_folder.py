"""A `.partial` folder that the first release with one left behind is still resumed from."""

from dataclasses import replace
from pathlib import Path
from shutil import copytree

import numpy as np
import pytest

from helpers.scripted import ScriptedEngine
from helpers.support import audio_file
from vox_serving.commands.say.journal import Journal
from vox_tts import SpeechRequest, Synthesizer

KEPT = Path(__file__).with_name("first-release.partial")
CLIP = audio_file(np.arange(32_000, dtype=np.int16) % 100 * 50, 16_000)
REQUESTS = [
    SpeechRequest("0.01"),
    SpeechRequest("0.02", instructions="calm", seed=7, cfg_value=1.5),
    SpeechRequest("0.03", ref_audio=CLIP, ref_text="Hello."),
    SpeechRequest("(warm) 0.04", ref_audio=CLIP, ref_text="Hello."),
]


class Cloning(ScriptedEngine):
    info = replace(ScriptedEngine.info, clip_sample_rate=16_000, timesteps=10, fingerprint="0123456789ab")


@pytest.mark.parametrize(("number", "asked"), list(enumerate(REQUESTS, 1)))
def test_its_segments_are_found_and_not_made_again(tmp_path, number, asked):
    engine, folder = Cloning(), copytree(KEPT, tmp_path / "out.wav.partial")
    journal = Journal(engine, folder, context="", seeded=asked.seed is not None)
    assert len(Synthesizer(journal).speak(asked).samples) == 480 * number
    assert engine.chunks_made == 0
