import json
import logging

import pytest

from helpers.support import wait_until
from helpers.wire import http, post
from vox_serving.child_server import live_server


@pytest.mark.slow
def test_json_lines_have_the_requests_fields_and_debug_adds_the_polls():
    with live_server("--model", "piper", "--log-format", "json", "--log-level", "DEBUG") as server:
        http.get(f"{server.url}/health")
        post(server, input="Hello.", headers={"x-request-id": 'trace "7"'})
        wait_until(lambda: "trace" in server.log.read_text())
        poll, speech = (json.loads(line) for line in server.log.read_text().splitlines() if '"path"' in line)
    assert (poll["level"], poll["path"]) == ("DEBUG", "/health")
    assert {"level": "INFO", "id": 'trace "7"', "status": 200, "characters": 6}.items() <= speech.items()
    assert {"timestamp", "logger", "message", "ms", "audio_s"} <= speech.keys()


def test_a_higher_level_leaves_out_requests(monkeypatch):
    monkeypatch.setenv("VOX_TTS_LOG_LEVEL", "warning")
    with live_server("--model", "piper") as server:
        assert post(server).status_code == 200
        server.process.terminate()
        server.process.wait()
        assert "INFO" not in server.log.read_text()


def test_only_a_poll_that_fails_is_logged(scripted, caplog):
    caplog.set_level(logging.INFO, "vox_serving")
    for method, path in ("GET", "/health"), ("GET", "/metrics"), ("POST", "/health"):
        http.request(method, scripted.url + path)
    wait_until(lambda: "POST /health 405" in caplog.text)
    assert "GET" not in caplog.text


@pytest.mark.parametrize(
    ("sent", "is_kept"), [(b"trace-7", True), (b"a error=forged", True), (b"x" * 129, False), (b"caf\xe9", False)]
)
def test_a_callers_id_is_kept_if_it_is_short_and_printable(scripted, caplog, sent, is_kept):
    caplog.set_level(logging.INFO, "vox_serving")
    answered = http.get(f"{scripted.url}/v1/models", headers={"x-request-id": sent}).headers["x-request-id"]
    assert answered == sent.decode() if is_kept else answered.startswith("req_")
    wait_until(lambda: any(getattr(entry, "id", None) == answered for entry in caplog.records))
    assert " error=" not in caplog.text
