import subprocess
import sys
from pathlib import Path

import pytest

from live_server import live_server
from make_standin import make_standin
from wire import load, metric

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("engine", ["voxcpm", "piper"])
def test_schemathesis_finds_no_server_error(engine, tmp_path):
    # A stand-in that stops at once. The usual one sometimes runs away, which is rightly a failure.
    make_standin(standin := tmp_path / "standin", stop_rate=1)
    with live_server("--model", "piper" if engine == "piper" else str(standin), "--timesteps", "2") as server:
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
        checks = "not_a_server_error,response_schema_conformance,content_type_conformance"
        options = ["--checks", checks, "--seed", "1", "--max-examples", "100", "--request-timeout", "120"]
        result = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + server.log.read_text()[-3000:]
        for status in ("200", "400"):
            assert metric(server, "vox_tts_requests_total", route="/v1/audio/speech", status=status) >= 10
        assert metric(server, "vox_tts_errors_total", cause="internal_error") == 0
        assert load(server) == (0, 0)
