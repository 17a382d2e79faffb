import json
import subprocess
import sys
from pathlib import Path

import pytest

from helpers.wire import http, load, metric
from vox_serving.child_server import live_server

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("engine", ["voxcpm", pytest.param("piper", marks=pytest.mark.release)])
def test_schemathesis_finds_no_server_error(engine, terse_standin, tmp_path):
    model = "piper" if engine == "piper" else str(terse_standin)  # a runaway would rightly be a failure
    flags = ["--timesteps", "2", "--max-input-chars", "300", "--voices-dir", str(tmp_path / "voices")]
    with live_server("--model", model, *flags) as server:
        document = http.get(f"{server.url}/openapi.json").json()
        for body in ("SpeechBody", "BatchBody"):  # and so would noise or gibberish under verify
            del document["components"]["schemas"][body]["properties"]["verify"]
        (tmp_path / "openapi.json").write_text(json.dumps(document))
        command = [Path(sys.executable).with_name("schemathesis"), "run", "openapi.json", "--url", server.url]
        checks = "not_a_server_error,response_schema_conformance,content_type_conformance"
        options = ["--checks", checks, "--seed", "1", "--max-examples", "100", "--request-timeout", "120"]
        result = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + server.log.read_text()[-3000:]
        for status in ("200", "400"):
            assert metric(server, "vox_tts_requests_total", route="/v1/audio/speech", status=status) >= 10
        assert metric(server, "vox_tts_errors_total", cause="internal_error") == 0
        assert load(server) == (0, 0)
