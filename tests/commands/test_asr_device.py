"""`--asr-device` reaches Whisper from each command that takes it. A device that doesn't exist shows that."""

from pathlib import Path

import pytest

from helpers.support import recording
from vox_serving.cli import main

SAY = ["say", "Hello.", "-o", "out.wav"]


@pytest.mark.usefixtures("humming_model")
@pytest.mark.parametrize("command", [[*SAY, "--ref-audio"], ["voices", "add", "anna"]], ids=["say", "voices"])
def test_a_clip_is_transcribed_on_it(command, capsys):
    Path("clip.wav").write_bytes(recording())
    assert main([*command, "clip.wav", "--ref-text", "auto", "--voices-dir", "voices", "--asr-device", "gpu"]) == 1
    assert "not 'gpu'). Choose another with --asr-device." in capsys.readouterr().err


def test_the_engine_plans_with_it(capsys):
    assert main([*SAY, "--model", "piper", "--asr-device", "gpu"]) == 1
    assert "--asr-device can't be used" in capsys.readouterr().err
