import subprocess
import sys
from pathlib import Path

import pytest
import torch

import gpu_check
from support import open_model
from vox_tts.voxcpm import graphs
from vox_tts.voxcpm.state import Slots
from vox_tts.voxcpm.tokenizer import Tokenizer

SCRIPTS = Path(__file__).parents[2] / "scripts"

# Runs a script where only torch, numpy, safetensors and tokenizers are installed.
BARE = """
import runpy, sys
for name in "av soxr soundfile pydantic fastapi huggingface_hub transformers piper".split():
    sys.modules[name] = None
sys.argv.pop(0)
sys.path.insert(0, sys.argv[0].rpartition("/")[0])
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def run_bare(script, *arguments):
    command = [sys.executable, "-c", BARE, SCRIPTS / script, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_standin_maker_is_seeded_needs_little_and_overwrites_nothing(standin, tmp_path):
    result = run_bare("make_standin.py", tmp_path, "--stop-rate", "0.1")
    assert result.returncode == 0, result.stderr
    assert "not an empty folder" in run_bare("make_standin.py", tmp_path, "--seed", "1").stderr
    assert (tmp_path / "model.safetensors").read_bytes() == (standin / "model.safetensors").read_bytes()


def test_the_gpu_check_never_passes_without_a_gpu():
    result = run_bare("gpu_check.py", "--device", "cuda:99")
    assert (result.returncode, result.stderr[:19]) == (2, "Nothing was checked")


@pytest.fixture
def failures(standin, monkeypatch):
    """The GPU check's own logic, on the CPU."""
    for module in (graphs, gpu_check):
        monkeypatch.setattr(module, "SPAN_BUCKETS", (2048,))

    @torch.inference_mode()
    def run(capture, streams):
        model, tokenizer = open_model(standin, timesteps=2), Tokenizer(standin / "tokenizer.json")
        findings = list(gpu_check.check(model, tokenizer, streams, lambda: capture))
        return {finding.text.partition(",")[0].partition(":")[0] for finding in findings if not finding.passed}

    return run


def test_the_gpu_check_passes_right_graphs(failures, record):
    assert failures(record, streams=1) == failures(lambda function: function, streams=4) == set()


def test_the_gpu_check_fails_graphs_that_fell_back(failures):
    assert failures(lambda function: lambda: None, streams=1) == {"capture and start-up check", "the runner's path"}


def test_the_gpu_check_fails_rows_that_lose_their_state(failures, monkeypatch):
    monkeypatch.setattr(Slots, "copy_from", lambda self, source: None)
    assert failures(lambda function: function, streams=2) == {"batched against solo"}


@pytest.mark.gpu
def test_the_gpu_check_passes(standin):
    result = run_bare("gpu_check.py", "--model", standin)
    assert result.returncode == 0, result.stdout + result.stderr
