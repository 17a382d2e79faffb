"""Installed away from the checkout, with only the dependencies that the package declares."""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import httpx
import pytest

from live_server import live_server
from support import ONE_WORD, SENTENCE, read_audio

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

ROOT = Path(__file__).parents[2]


def test_a_wheel_and_a_git_url_both_speak(standin, tmp_path, error_rate):
    def run(*command):
        subprocess.run(command, check=True, cwd=tmp_path)

    def speak(model, text, *flags):
        with live_server("--model", model, *flags, program=tmp_path / "venv/bin/vox-tts") as server:
            body = {"input": text, "response_format": "wav", "seed": 0}
            return read_audio(httpx.post(f"{server.url}/v1/audio/speech", json=body, timeout=120).content)

    pip = tmp_path / "venv/bin/pip"
    run(sys.executable, "-m", "venv", "venv")
    run(sys.executable, "-m", "build", "--outdir", "dist", ROOT)
    run(pip, "install", "--quiet", f"torch=={version('torch').partition('+')[0]}", *tmp_path.glob("dist/*.whl"))
    assert speak(str(standin), "Hello 你好。")[0].std() > 0.03
    with pytest.raises(RuntimeError, match=r"\[piper\]"):
        speak("piper", "Hello.")
    with pytest.raises(RuntimeError, match=r"\[demo\]"):
        speak(str(standin), "Hello.", "--demo")

    run(pip, "uninstall", "--yes", "vox-tts")
    run(pip, "install", "--quiet", f"vox-tts[all] @ git+file://localhost{ROOT}")  # older pips want a host
    assert error_rate(SENTENCE, *speak("piper", SENTENCE, "--demo")) < ONE_WORD
