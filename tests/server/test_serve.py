"""The command, its settings and `/health`."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile
from fastapi.testclient import TestClient

from helpers.support import VOX_TTS, open_engine
from helpers.wire import http
from vox_serving.app import create_app
from vox_serving.child_server import live_server
from vox_serving.cli import main
from vox_serving.service import Service
from vox_serving.settings import Settings

pytestmark = pytest.mark.slow


def run_serve(*flags, **environment):
    return subprocess.run([VOX_TTS, "serve", *flags], env=os.environ | environment, capture_output=True, text=True)


def test_health_shows_the_live_path(server):
    health = http.get(f"{server.url}/health").json()
    assert health.items() >= {"status": "ok", "model": "standin", "dtype": "float32", "execution": "eager"}.items()
    assert "cpu" in health["eager_reason"]
    assert (health["kernels"], health["kernels_reason"]) == ("plain", "the kernels need an NVIDIA GPU")


def test_nothing_is_healthy_before_loading_or_after_failing(standin):
    service = Service(Settings())
    client = TestClient(create_app(service))

    def statuses():
        speech = client.post("/v1/audio/speech", json={"input": "Hi.", "max_new_tokens": 1})
        return client.get("/health").status_code, speech.status_code

    assert statuses() == (503, 503)
    service.attach(open_engine(standin))
    assert statuses() == (200, 200)
    service.engine.close()
    assert statuses() == (503, 503)


def test_auto_says_what_it_chose_and_its_curl_line_works(tmp_path):
    with live_server("--model", "auto", "--device", "cpu") as server:
        log = server.log.read_text()
        subprocess.run(log[log.index("curl ") :].splitlines()[0], shell=True, cwd=tmp_path, check=True)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait() == 0
        assert "Traceback" not in server.log.read_text()
    assert "Chose piper" in log
    assert "--model openbmb/VoxCPM2" in log
    assert soundfile.info(tmp_path / "hello.wav").duration > 1


def test_flags_win_over_variables_and_a_name_stays_text(standin, tmp_path, monkeypatch):
    monkeypatch.setenv("VOX_TTS_MODEL", str(shutil.copytree(standin, tmp_path / "模型 1")))
    monkeypatch.setenv("VOX_TTS_MAX_STREAMS", "3")
    with live_server("--max-streams", "2") as server:
        health = http.get(f"{server.url}/health").json()
        reply = http.post(f"{server.url}/v1/audio/speech", json={"input": "Hi.", "max_new_tokens": 1})
    assert (health["model"], health["max_streams"]) == ("模型 1", 2)
    assert reply.headers["x-model"] == "%E6%A8%A1%E5%9E%8B 1"


def test_a_wrong_setting_is_named(monkeypatch, capsys):
    monkeypatch.setenv("VOX_TTS_MAX_QUEUE", "many")
    with pytest.raises(SystemExit, match="2"):
        main(["serve"])
    assert "--max-queue (or VOX_TTS_MAX_QUEUE) is 'many'" in capsys.readouterr().err


def test_a_wrong_lora_is_named_without_the_validators_words(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["serve", "--lora", "anna="])
    assert "is ['anna=']: --lora anna=: the folder is missing" in capsys.readouterr().err


def test_fused_kernels_say_what_they_lack(standin):
    result = run_serve("--model", str(standin), "--device", "cpu", "--port", "0", VOX_TTS_KERNELS="fused")
    assert result.returncode == 1
    assert "--kernels fused can't be used" in result.stderr
    assert "Traceback" not in result.stderr


def test_the_tuner_says_what_it_lacks(capsys):
    assert main(["tune", "--device", "cpu"]) == 1
    assert "need an NVIDIA GPU" in capsys.readouterr().err


def test_a_blank_key_is_refused(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["serve", "--api-key", " "])
    assert "--api-key (or VOX_TTS_API_KEY)" in capsys.readouterr().err


def test_a_port_in_use_is_named(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "--port", str(taken.getsockname()[1])]) == 1
    assert "Change --host or --port" in capsys.readouterr().err


def test_a_damaged_checkpoint_is_one_clear_error(standin, tmp_path):
    folder = shutil.copytree(standin, tmp_path / "model")
    os.truncate(folder / "model.safetensors", 100_000)
    result = run_serve("--model", str(folder), "--port", "0")
    assert result.returncode == 1
    assert "model.safetensors can't be read" in result.stderr
    assert "Traceback" not in result.stderr


def test_the_demo_client(piper_server, tmp_path):
    demo = Path(__file__).parents[2] / "demo" / "stream.py"
    subprocess.run([sys.executable, demo, "Good evening.", tmp_path / "out.wav", "--url", piper_server.url], check=True)
    assert 0.5 < soundfile.info(tmp_path / "out.wav").duration < 3
