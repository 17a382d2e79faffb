"""Metrics, the log, shutting down, and what the server does when its engine fails."""

import signal
import subprocess
import sys

import httpx
import pytest
import torch

from helpers.held import HELD_AT, RELEASE, held_server
from helpers.scripted import ScriptedEngine, serving
from helpers.support import open_engine, wait_until
from helpers.wire import events, http, load, metric, open_request, post
from vox_tts.voxcpm.runner import Runner

pytestmark = pytest.mark.slow

# The command, with a load that never gets past its last part, the warm-up step.
ENDLESS_LOAD = """
import sys, threading
from vox_serving.cli import main
from vox_tts.voxcpm.runner import Runner
Runner.launch = lambda runner: print("stuck", file=sys.stderr) or threading.Event().wait()
sys.exit(main())
"""


def test_metrics_count_what_happened():
    with serving(ScriptedEngine()) as server:
        post(server, input="2")
        post(server, input="1", response_format="mp3")
        post(server, input=" ")
        post(server, "/a/path/of/the/users")
        with pytest.raises(httpx.RemoteProtocolError):
            post(server, input="cut off", response_format="pcm", sample_rate=48_000)
        with open_request(server, input="hang", response_format="pcm"):
            wait_until(lambda: metric(server, "vox_tts_active_streams") == 1)
            assert metric(server, "vox_tts_audio_seconds_total") == pytest.approx(5)
        wait_until(lambda: metric(server, "vox_tts_errors_total", cause="client_disconnected") == 1)
        expected = [
            (4, "vox_tts_requests_total", {"route": "/v1/audio/speech", "status": "200"}),
            (1, "vox_tts_requests_total", {"route": "other", "status": "404"}),
            (1, "vox_tts_errors_total", {"cause": "invalid_request"}),
            (1, "vox_tts_errors_total", {"cause": "synthesis_failed"}),
            (3, "vox_tts_first_audio_seconds_count", {"delivery": "audio"}),
            (2, "vox_tts_real_time_factor_count", {}),
        ]
        assert [metric(server, name, **labels) for _, name, labels in expected] == [row[0] for row in expected]


def test_one_log_line_for_each_request_without_the_users_text(server):
    start = len(server.log.read_text())
    replies = [
        post(server, input="secret words", instructions="secret manner"),
        post(server, voice="secret voice"),
        post(server, "/v1/audio/speech?input=secret", seed="secret"),
        post(server, "/forged%0Aline"),
    ]
    ids = [reply.headers["x-request-id"] for reply in replies]
    wait_until(lambda: ids[-1] in server.log.read_text())
    lines = server.log.read_text()[start:].splitlines()[-4:]
    assert [request_id in line for request_id, line in zip(ids, lines, strict=True)] == [True] * 4
    assert "POST /v1/audio/speech 200" in lines[0]
    assert "audio_s=0.48" in lines[0]
    assert "error=invalid_request" in lines[1]
    assert "secret" not in server.log.read_text()


def test_sigterm_lets_open_and_queued_requests_finish(endless_standin):
    flags = ["--device", "cpu", "--timesteps", "2", "--max-streams", "1", "--drain-timeout", "3600"]
    with held_server("--model", str(endless_standin), *flags) as server:
        body = {"input": "Good evening, all.", "response_format": "pcm", "max_new_tokens": HELD_AT + 10}
        with (
            http.stream("POST", f"{server.url}/v1/audio/speech", json=body) as reply,
            open_request(server, **body) as queued,
        ):
            wait_until(lambda: metric(server, "vox_tts_queued_requests") == 1)
            server.process.send_signal(signal.SIGTERM)
            wait_until(lambda: "Finishing 2 open requests" in server.log.read_text())
            server.process.send_signal(RELEASE)
            assert len(reply.read()) == (HELD_AT + 10) * 7680
            assert queued.makefile("rb").read().endswith(b"\r\n0\r\n\r\n")
        assert server.process.wait() == 0


def test_a_drain_that_runs_out_of_time_fails_what_is_left(endless_standin):
    flags = ["--device", "cpu", "--timesteps", "100", "--drain-timeout", "1"]
    with held_server("--model", str(endless_standin), *flags) as server:
        with (
            http.stream("POST", f"{server.url}/v1/audio/speech", json={"input": "图" * 280, "stream": True}) as reply,
            open_request(server, input="图" * 280, response_format="wav") as whole,
        ):
            wait_until(lambda: load(server) == (2, 0))
            server.process.send_signal(signal.SIGTERM)
            lines = []
            with pytest.raises(httpx.RemoteProtocolError):
                lines.extend(reply.iter_lines())
            assert events("\n".join(lines))[-1]["error"]["code"] == "engine_unavailable"
            assert whole.recv(100).startswith(b"HTTP/1.1 503")
        assert server.process.wait() == 0
        assert "Traceback" not in server.log.read_text()


def test_a_second_ctrl_c_stops_at_once(endless_standin):
    flags = ["--device", "cpu", "--timesteps", "100", "--drain-timeout", "3600"]
    with held_server("--model", str(endless_standin), *flags) as server, open_request(server, input="图" * 280):
        wait_until(lambda: load(server) == (1, 0))
        server.process.send_signal(signal.SIGINT)
        wait_until(lambda: "Finishing" in server.log.read_text())
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait() == 0
        assert "error=engine_unavailable" in server.log.read_text()
        assert "Traceback" not in server.log.read_text()


def test_ctrl_c_while_loading_exits_cleanly(standin):
    command = [sys.executable, "-c", ENDLESS_LOAD, "serve", "--port", "0", "--model", standin, "--device", "cpu"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "Loading" in process.stderr.readline()
            assert "stuck\n" in process.stderr  # which reads up to that line
            process.send_signal(signal.SIGINT)
            assert (process.wait(60), process.stderr.read()) == (0, "")
        finally:
            process.kill()


def test_out_of_memory_is_survived_and_a_dead_worker_is_not_healthy(standin, monkeypatch):
    def failing_with(error):
        def fail(*_):
            raise error

        return fail

    with serving(open_engine(standin)) as server:
        for method, error in [
            ("launch", torch.OutOfMemoryError()),
            ("launch", torch.AcceleratorError("CUDA error: out of memory\nCUDA kernel errors might be asynchronous")),
            (
                "admit_together",
                RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
            ),
            ("admit_together", RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED")),
        ]:
            with monkeypatch.context() as patch:
                patch.setattr(Runner, method, failing_with(error))
                assert post(server).json()["error"]["code"] == "out_of_memory"
            assert (post(server).status_code, load(server)) == (200, (0, 0))

        monkeypatch.setattr(Runner, "launch", failing_with(RuntimeError("CUDA error: an illegal memory access")))
        assert post(server).status_code == 503
        health = http.get(f"{server.url}/health")
        assert (health.status_code, health.json()["status"]) == (503, "failed")
