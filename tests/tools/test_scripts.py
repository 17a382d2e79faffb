import subprocess
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import gpu_check
from helpers.support import open_model
from make_standin import make_loras
from vox_tts.voxcpm import graphs
from vox_tts.voxcpm.kernels.cases import CASES, Case
from vox_tts.voxcpm.kernels.verdict import Outcome
from vox_tts.voxcpm.lora import read_loras
from vox_tts.voxcpm.state import Slots
from vox_tts.voxcpm.tokenizer import Tokenizer
from vox_tts.voxcpm.weights import find_checkpoint

SCRIPTS = Path(__file__).parents[2] / "scripts"

# Runs a script where only torch, numpy, safetensors and tokenizers are installed.
BARE = """
import runpy, sys
for name in "av soxr soundfile pydantic fastapi huggingface_hub transformers piper platformdirs".split():
    sys.modules[name] = None
sys.argv.pop(0)
sys.path.insert(0, sys.argv[0].rpartition("/")[0])
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def run_bare(script, *arguments):
    command = [sys.executable, "-c", BARE, SCRIPTS / script, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.slow
def test_the_standin_maker_is_seeded_needs_little_and_overwrites_nothing(standin, tmp_path):
    result = run_bare("make_standin.py", tmp_path, "--stop-rate", "0.1")
    assert result.returncode == 0, result.stderr
    assert "not an empty folder" in run_bare("make_standin.py", tmp_path, "--seed", "1").stderr
    assert (tmp_path / "model.safetensors").read_bytes() == (standin / "model.safetensors").read_bytes()


def test_the_kernels_and_their_tuner_need_as_little():
    pytest.importorskip("triton")
    program = BARE.partition("sys.argv")[0] + "import vox_tts.voxcpm.engine, vox_tts.voxcpm.kernels.tuner"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_the_gpu_check_never_passes_without_a_gpu():
    result = run_bare("gpu_check.py", "--device", "cuda:99")
    assert (result.returncode, result.stderr[:19]) == (2, "Nothing was checked")


@pytest.fixture
def failures(standin, monkeypatch):
    """The GPU check's own logic, on the CPU."""
    monkeypatch.setattr(graphs, "SPAN_BUCKETS", (2048,))

    @torch.inference_mode()
    def run(capture, streams):
        model, tokenizer = open_model(standin, timesteps=2), Tokenizer(standin / "tokenizer.json")
        findings = list(gpu_check.check(model, tokenizer, streams, lambda: capture))
        return {finding.text.partition(",")[0].partition(":")[0] for finding in findings if not finding.passed}

    return run


@pytest.mark.slow
def test_the_gpu_check_passes_right_graphs(failures, record):
    assert failures(record, streams=1) == failures(lambda function: function, streams=4) == set()


def test_the_gpu_check_fails_graphs_that_fell_back(failures):
    assert failures(lambda function: lambda: None, streams=1) == {"capture and start-up check", "the runner's path"}


def test_the_gpu_check_fails_rows_that_lose_their_state(failures, monkeypatch):
    monkeypatch.setattr(Slots, "move", lambda *_: None)
    assert failures(lambda function: function, streams=2) == {"batched against solo"}


@torch.inference_mode()
@pytest.mark.slow
def test_the_gpu_check_runs_a_setting_through_and_reports_the_trial(standin, monkeypatch, tmp_path):
    verdict = {Case("dit", 1): Outcome(error=1e-3, allowed_error=2e-3, speed_up=2), Case("lm", 2): Outcome("a fault")}
    choose = gpu_check.choose
    monkeypatch.setattr(gpu_check, "choose", lambda *setting: replace(choose(*setting), verdict=verdict))
    args = Namespace(max_streams=2, enforce_eager=True, profile=True, quantization="int8")
    loras = read_loras(None, make_loras(tmp_path, standin, 2))

    def failures(kernels):
        checkpoint, cpu = find_checkpoint(str(standin)), torch.device("cpu")
        findings = gpu_check.check_setting(checkpoint, loras, cpu, torch.float32, kernels, args)
        return [finding.text for finding in findings if not finding.passed]

    assert failures("plain") == ["kernels' trial, lm at 2 rows: a fault"]
    assert failures("auto")[1:] == ["kernels: plain (the kernels need an NVIDIA GPU)"]
    assert "can't be used" in failures("fused")[-1]


@torch.inference_mode()
def test_the_gpu_check_names_a_network_that_differs_on_the_checkpoints_weights(standin):
    plain, other = (open_model(standin, timesteps=2) for _ in range(2))
    other.flow.stack.norm.weight.mul_(2)
    findings = gpu_check.check_networks(other, plain, dict.fromkeys(CASES))
    assert [found.text.partition(":")[0] for found in findings if not found.passed] == [
        "fused against plain, dit at 1 rows"
    ]


@torch.inference_mode()
def test_the_gpu_check_notices_one_bit_that_chaining_changes(standin):
    model, other = (open_model(standin, timesteps=2) for _ in range(2))
    assert all(found.passed for found in gpu_check.check_chaining(model, other, 1, lambda function: function))
    other.flow.stack.norm.weight[0] *= 1 + 2**-20
    assert not any(found.passed for found in gpu_check.check_chaining(model, other, 1, lambda function: function))


@pytest.mark.gpu
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("flags", ["", "--quantization int8 --loras 4"])
def test_the_gpu_check_passes(small_standin, monkeypatch, flags):
    monkeypatch.delenv("TRITON_INTERPRET")
    result = run_bare("gpu_check.py", "--model", small_standin, *flags.split())
    assert result.returncode == 0, result.stdout + result.stderr
