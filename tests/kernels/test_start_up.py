"""The engine around the kernels: its graphs, its falling back, and what it reports."""

import logging
from contextlib import closing
from copy import copy

import pytest
import torch

import count_operators
from helpers.support import open_engine, open_model, relative_error
from make_standin import make_lora
from vox_tts import LoadError, SpeechRequest, Synthesizer
from vox_tts.voxcpm import graphs, loader
from vox_tts.voxcpm.kernels.cases import CASES, Case
from vox_tts.voxcpm.kernels.choice import Choice
from vox_tts.voxcpm.kernels.tiles import for_interpreter
from vox_tts.voxcpm.state import Slots

networks = pytest.importorskip("vox_tts.voxcpm.kernels.networks", reason="Triton is for Linux only")

REQUEST = SpeechRequest("Hello world.", seed=0, max_new_tokens=2)


@pytest.fixture
def start(standin, monkeypatch):
    """An engine whose kernels have passed their trial, and are the plain decoder with `fault` applied."""
    monkeypatch.setattr(graphs, "SPAN_BUCKETS", (2048,))
    monkeypatch.setattr(graphs, "PIECE_BUCKETS", (256,))

    def start(fault=sound, chained_fault=None, **options):
        choice = Choice(dict.fromkeys(CASES), chain=frozenset([Case("dit", 1)] if chained_fault else []))
        monkeypatch.setattr(loader, "choose", lambda *_: choice)

        def fuse(plain, plan, chain):
            model, change = copy(plain), chained_fault if chain else fault
            model.audio_decoder = lambda x, history: change(plain.audio_decoder(x, history))
            model.audio_decoder.new_history = plain.audio_decoder.new_history
            return model

        monkeypatch.setattr(networks, "fuse", fuse)
        options = {"capture": lambda function: function} | options
        return open_engine(standin, max_streams=1, **options)

    return start


def details(engine, *keys):
    with closing(engine):
        return [engine.status().details[key] for key in keys]


def sound(audio):
    return audio


def unsteady(audio):
    return audio * torch.rand(())


def failing(audio):
    raise RuntimeError("Triton Error [CUDA]: no kernel image is available\nfor this device")


FAULTS = [(unsteady, "differs from the eager step"), (failing, "no kernel image"), (lambda a: a / 0 * 0, "nan")]


def test_sound_kernels_are_reported(start, caplog):
    with caplog.at_level(logging.INFO, "vox_tts"):
        assert details(start(), "kernels", "kernels_reason", "execution") == ["fused", None, "cuda_graphs"]
    assert "Kernels: fused" in caplog.text


@pytest.mark.parametrize(("fault", "reason"), FAULTS)
def test_kernels_that_fail_at_start_up_give_way_to_the_plain_model_in_graphs(start, tts, caplog, fault, reason):
    with caplog.at_level(logging.INFO, "vox_tts"), Synthesizer(engine := start(fault)) as fallen_back:
        assert relative_error(fallen_back.speak(REQUEST).samples, tts.speak(REQUEST).samples) < 1e-4
    kernels, why, execution = details(engine, "kernels", "kernels_reason", "execution")
    assert (kernels, execution, reason in why) == ("plain", "cuda_graphs", True)
    assert f"Kernels: plain ({why})" in caplog.text


def test_kernels_that_gave_way_leave_no_mark_that_waking_would_lose(start, monkeypatch):
    def rounding_and_failing(choice, plain):
        if choice.plan:
            networks._round_matrices(plain.audio_decoder)  # as `fuse` does in bf16
            failing(None)
        return plain

    monkeypatch.setattr(Choice, "apply", rounding_and_failing)
    with Synthesizer(engine := start(timesteps=2, enforce_eager=True)) as fallen_back:
        before = fallen_back.speak(REQUEST).samples
        engine.unload()
        assert relative_error(fallen_back.speak(REQUEST).samples, before) == 0


@pytest.mark.parametrize(("fault", "reason"), FAULTS)
def test_fused_fails_instead(start, fault, reason):
    with pytest.raises(LoadError, match=f"--kernels fused can't be used: .*{reason}"):
        start(fault, kernels="fused")


@pytest.mark.parametrize(
    ("chained_fault", "fault", "kernels", "expected"),
    [
        (sound, sound, "auto", ["fused", "dit at 1 rows"]),
        (unsteady, sound, "fused", ["fused", None]),
        (failing, failing, "auto", ["plain", None]),
    ],
)
def test_dependent_launch_is_given_up_before_the_kernels_are(start, chained_fault, fault, kernels, expected):
    assert details(start(fault, chained_fault, kernels=kernels), "kernels", "dependent_launch") == expected


def test_kernels_that_spoil_the_device_are_named(start, monkeypatch):
    def spoil(*_):
        monkeypatch.setattr(Slots, "allocate", spoil)  # every later call fails in the same way
        raise torch.AcceleratorError("CUDA error: an illegal memory access")

    with pytest.raises(LoadError, match=r"illegal memory access.* --kernels plain"):
        start(spoil)


def test_enforce_eager_captures_nothing_and_keeps_the_kernels(start):
    engine = start(enforce_eager=True, capture=pytest.fail)
    found = details(engine, "kernels", "execution", "prefill", "eager_reason")
    assert found == ["fused", "eager", "eager", "--enforce-eager was given"]


@pytest.mark.parametrize(("target", "reason"), [("q_proj", None), ("in_proj", "dit: a LoRA adapts its in_proj")])
def test_a_lora_keeps_the_kernels_unless_one_cannot_take_it(start, standin, tmp_path, target, reason):
    make_lora(tmp_path, standin, targets=[target])
    engine = start(named_loras={"anna": str(tmp_path)})
    assert details(engine, "kernels", "kernels_reason") == ["mixed" if reason else "fused", reason]


def test_the_library_passes_on_its_choice_of_kernels_and_checks_it(standin, caplog):
    with caplog.at_level(logging.INFO, "vox_tts"):
        Synthesizer.load(standin, device="cpu", timesteps=2, kernels="plain").close()
    assert "Kernels: plain (--kernels plain was given)" in caplog.text
    for model, kernels, message in [(standin, "fast", "auto, fused or plain"), ("piper", "fused", "needs VoxCPM2")]:
        with pytest.raises(LoadError, match=message):
            Synthesizer.load(model, kernels=kernels)


@torch.inference_mode()
@pytest.mark.slow
def test_only_plain_attention_has_a_graph_for_each_span(small_standin):
    plain, captured = open_model(small_standin, timesteps=2, pack=False), []
    model = networks.fuse(plain, {(case := Case("lm", 2)): for_interpreter(plain.config, case)})

    def capture(function):
        captured.append((len(function.args[0]), function.args[0].kv.shape[-2]))
        return function

    assert graphs.StepGraphs(model, Slots.allocate(model, 3), capture).eager_reason is None
    assert set(captured) == {(rows, span) for rows in (1, 3) for span in graphs.SPAN_BUCKETS} | {(2, 2048)}


@pytest.mark.parametrize("streams", [1, 64])
def test_a_step_is_at_most_950_kernels_and_a_layer_is_5(streams):
    model = count_operators.pretend_runner("full", 10, 1, graphs=False, kernels="fused").model
    with count_operators.counting():
        slots, x = Slots.allocate(model, streams), torch.empty(streams, 1, 2048, dtype=model.dtype, device="meta")
    with count_operators.counting() as whole:
        graphs.step(model, slots)
    with count_operators.counting() as lm:
        model.backbone.base_lm(x, slots.position[:, None], slots.kv)
    assert (800 < whole.work.total() <= 950, whole.syncs) == (True, {})
    assert lm.work.total() == 1 + 5 * 28 + 1
