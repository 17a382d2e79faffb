"""`--compile`, with the real compiler on the CPU, and with faulty ones."""

import pytest
import torch

from support import recording, relative_error
from vox_tts import SpeechRequest, Synthesizer
from vox_tts.voxcpm import fusion, graphs
from vox_tts.voxcpm.engine import VoxCpmEngine

REQUEST = SpeechRequest("Hello 你好。", ref_audio=recording(), ref_text="Hi.", seed=0, max_new_tokens=3)


def warm_up(function):
    """As CUDA's capture does, which is when a kernel meets its first input."""
    function()
    return function


@pytest.fixture
def speak_compiled(standin, monkeypatch):
    monkeypatch.setattr(graphs, "SPAN_BUCKETS", (2048,))
    monkeypatch.setattr(graphs, "PIECE_BUCKETS", (256,))

    def speak(before_speaking=lambda: None):
        engine = VoxCpmEngine(str(standin), device="cpu", max_streams=1, compile=True, capture=warm_up)
        with Synthesizer(engine) as tts:
            before_speaking()
            return tts.speak(REQUEST).samples, engine.status().details["kernels"]

    return speak


@pytest.mark.slow
def test_compiled_kernels_speak_as_plain_ones_and_no_request_waits_for_the_compiler(speak_compiled, tts, caplog):
    counters, graphs_when_warm = torch._dynamo.utils.counters["stats"], []
    samples, kernels = speak_compiled(lambda: graphs_when_warm.append(counters["unique_graphs"]))
    assert kernels == "compiled", caplog.text
    assert relative_error(samples, tts.speak(REQUEST).samples) < 1e-4
    assert counters["unique_graphs"] == graphs_when_warm[0] >= 4


def missing(kernel):
    raise RuntimeError("Cannot find a working triton installation.\nMore advice.")


def slightly_wrong(kernel):
    return (lambda *arguments: kernel(*arguments) * 1.001) if kernel.__name__ == "_snake" else kernel


def right_on_zeros(kernel):
    return (lambda velocities, cfg: kernel(velocities, 0 * cfg)) if kernel.__name__ == "_guide" else kernel


@pytest.mark.parametrize(
    ("compiler", "reason"),
    [(missing, "triton installation."), (slightly_wrong, "differs"), (right_on_zeros, "differs")],
)
def test_a_kernel_that_fails_is_reported_and_not_used(speak_compiled, tts, monkeypatch, caplog, compiler, reason):
    monkeypatch.setattr(fusion, "_compiled", compiler)
    samples, kernels = speak_compiled()
    assert relative_error(samples, tts.speak(REQUEST).samples) < 1e-5
    assert (kernels, caplog.text.count(reason)) == ("plain", 1)


def test_without_graphs_the_flag_says_that_it_is_ignored(standin, caplog):
    with Synthesizer.load(standin, device="cpu", timesteps=2, compile=True) as tts:
        assert tts._engine.status().details["kernels"] == "plain"
    assert "--compile is ignored" in caplog.text
