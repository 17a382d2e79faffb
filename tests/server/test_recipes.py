"""The manual's recipes, run as they are written there, with Piper's speech and a real Whisper."""

import asyncio
import json
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.info import Describe, Info
from wyoming.tts import Synthesize, SynthesizeChunk, SynthesizeStart, SynthesizeStop, SynthesizeVoice

from helpers.scripted import serving
from helpers.support import ONE_WORD, SENTENCE, decode, wait_until
from helpers.whispers import TINY
from vox_tts.asr.scoring import score
from vox_tts.engine import EngineConfig
from vox_tts.piper import PiperEngine

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def piper():
    with serving(PiperEngine(EngineConfig("piper")), asr_model=TINY) as running:
        yield running


@pytest.mark.slow
def test_an_interrupted_agent_keeps_what_was_heard(piper, error_rate, tmp_path):
    reply = f"{SENTENCE} We will begin with the history of the river, and go on to its bridges. Then we will eat."
    command = [sys.executable, ROOT / "demo/interrupt.py", reply, tmp_path / "heard.wav", "--after", "6"]
    kept = json.loads(subprocess.check_output([*command, "--url", piper.url]))["content"]
    assert reply.startswith(kept)
    assert len(SENTENCE) < len(kept) < reply.index("bridges")
    # Whisper may make something of the word that was cut.
    assert error_rate(kept, *decode((tmp_path / "heard.wav").read_bytes(), "wav")) < 2 * ONE_WORD


@pytest.fixture
def bridge(piper, tmp_path):
    """wyoming-openai pins its own `openai`, so it has its own environment. Gives its port."""
    if not (python := next(filter(None, map(shutil.which, ["python3.12", "python3.13", "python3.14"])), None)):
        pytest.skip("wyoming-openai needs Python 3.12 or later")
    subprocess.run([python, "-m", "venv", tmp_path], check=True)
    subprocess.run([tmp_path / "bin/pip", "install", "--quiet", "wyoming-openai"], check=True)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    recipe = re.search(r"(?s)python (-m wyoming_openai .*?)```", (ROOT / "docs/clients.md").read_text())[1]
    recipe = recipe.replace("http://127.0.0.1:8000", piper.url).replace("0.0.0.0:10300", f"127.0.0.1:{port}")

    def is_listening():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([tmp_path / "bin/python", *shlex.split(recipe.replace("\\\n", ""))]) as process:
        try:
            wait_until(is_listening)
            yield port
        finally:
            process.terminate()


async def ask(port, messages, last):
    async with AsyncTcpClient("127.0.0.1", port) as client:
        for message in messages:
            await client.write_event(message.event())
        events = [await client.read_event()]
        while events[-1].type != last:
            events.append(await client.read_event())
    return events


@pytest.mark.release
def test_home_assistants_client_speaks_and_listens(bridge):
    info = Info.from_event(asyncio.run(ask(bridge, [Describe()], "info"))[-1])
    voice = SynthesizeVoice(info.tts[0].voices[0].name)
    whole = [Synthesize(SENTENCE, voice)], "audio-stop"
    pieces = [SynthesizeChunk(piece) for piece in re.findall(r"\S+ ?", SENTENCE)]
    for messages, last in whole, ([SynthesizeStart(voice), *pieces, SynthesizeStop()], "synthesize-stopped"):
        events = asyncio.run(ask(bridge, messages, last))
        chunks = [AudioChunk.from_event(event) for event in events if AudioChunk.is_type(event.type)]
        speech = [AudioStart(chunks[0].rate, chunks[0].width, chunks[0].channels), *chunks, AudioStop()]
        heard = asyncio.run(ask(bridge, [Transcribe(info.asr[0].models[0].name, "en"), *speech], "transcript"))
        assert score(SENTENCE, Transcript.from_event(heard[-1]).text, "en").error_rate < ONE_WORD
