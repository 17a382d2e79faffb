"""The trial's judgement of one case, with faults injected in place of the kernels."""

import pickle
from copy import copy
from itertools import count

import pytest
import torch

from helpers.interpreter import CPU, SHORT
from vox_tts.voxcpm.kernels import trial as trial_module
from vox_tts.voxcpm.kernels.cases import Case
from vox_tts.voxcpm.kernels.trial import Trial, triton
from vox_tts.voxcpm.kernels.verdict import TRY_AGAIN, Outcome, TrialRequest, fastest

CASE = Case("encoder", 4)


@pytest.fixture(scope="module")
def trial():
    return Trial(SHORT, CPU, torch.bfloat16)


@pytest.fixture
def inject(monkeypatch):
    """The fused form becomes the plain one, with `fault` applied to each result."""

    def fuse_with(fault):
        def fuse(plain, plan, launch=None, chain=()):
            model = copy(plain)
            if launch is None:
                model.patch_encoder = lambda *call: fault(plain.patch_encoder(*call))
                model.audio_decoder = copy(plain.audio_decoder)
                model.audio_decoder.layers = [*plain.audio_decoder.layers[:-1], Faulty(plain, fault)]
            return model

        monkeypatch.setattr(trial_module, "fuse", fuse)

    monkeypatch.setattr(trial_module, "best_times", lambda calls, device: [3.0, 2.0])
    return fuse_with


class Faulty:
    def __init__(self, plain, fault):
        self.layer, self.fault = plain.audio_decoder.layers[-1], fault
        self.past_shape = self.layer.past_shape

    def __call__(self, x, past):
        return self.fault(self.layer(x, past))


def raising(error):
    def fault(_):
        raise error

    return fault


def last_row_off(y):
    return torch.cat([y[:-1], 1.03 * y[-1:]])


def test_a_right_form_passes_with_its_figures(trial, inject):
    inject(lambda y: y)
    outcome = trial.judge(CASE, {})
    assert (outcome.fault, outcome.speed_up) == (None, 1.5)
    assert outcome.allowed_error == pytest.approx(1.5 * outcome.error)


@pytest.mark.parametrize(
    ("fault", "reason", "lasting"),
    [
        (last_row_off, "error is too large", True),
        (lambda y: last_row_off(y) if len(y) == 3 else y, "error is too large", True),
        (lambda y: last_row_off(y) if len(y) == 4 else y, "error is too large", True),
        (lambda y: y * torch.nan, "error is too large", True),
        (torch.nan_to_num, "NaN", True),
        (lambda y: y + 0 * y.sum(), "NaN", True),
        (raising(triton.OutOfResources(200_000, 101_376, "shared memory")), "more shared memory", True),
        (raising(triton.runtime.errors.PTXASError("failed\nno such target")), "compile (no such target)", True),
        (raising(RuntimeError("PassManager::run failed")), "compile (PassManager", True),
        (raising(triton.CompilationError(None, None, "no such type")), "compile (no such type)", True),
        (raising(torch.OutOfMemoryError()), "too little free memory", False),
        (raising(RuntimeError("Triton Error [CUDA]: out of memory")), "too little free memory", False),
    ],
)
def test_a_faulty_form_is_refused(trial, inject, fault, reason, lasting):
    inject(fault)
    outcome = trial.judge(CASE, {})
    assert reason in outcome.fault
    assert (outcome.lasting, outcome.speed_up) == (lasting, None)


@pytest.mark.parametrize(("fault", "passes"), [(None, True), ("too far", False), ("too short", False)])
def test_attention_is_tried_at_position_0_and_over_stale_nan(trial, inject, monkeypatch, fault, passes):
    def fuse(plain, plan):
        def faulty(lm):
            def run(x, positions, kv, *rest):
                end = int(positions) + 1
                if fault == "too far" and kv[..., end : end + 1, :].isnan().any():
                    x = x * torch.nan
                kv.nan_to_num_()
                return lm(x, positions, kv, *rest) * (1.1 if fault == "too short" and end == 1 else 1)

            return run

        model = copy(plain)
        model.backbone = copy(plain.backbone)
        model.backbone.base_lm, model.backbone.residual_lm = map(
            faulty, (plain.backbone.base_lm, plain.backbone.residual_lm)
        )
        return model

    monkeypatch.setattr(trial_module, "fuse", fuse)
    assert (trial.judge(Case("lm", 1), {}).fault is None) == passes


@pytest.mark.parametrize(("gain", "passes"), [(1.002, True), (1.004, False)])
def test_the_decoder_has_a_bound_of_its_own(trial, inject, gain, passes):
    inject(lambda y: gain * y)
    assert (trial.judge(Case("decoder", 1), {}).fault is None) == passes


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        (lambda y: y, 0),
        (raising(torch.AcceleratorError("CUDA error: an illegal memory access")), 1),
        (raising(OSError(28, "No space left on device")), TRY_AGAIN),
        (None, TRY_AGAIN),
    ],
    ids=["sound", "illegal access", "full disk", "no start"],
)
def test_the_exit_status_tells_a_kernels_fault_from_the_machines(trial, inject, monkeypatch, tmp_path, fault, status):
    inject(fault)
    monkeypatch.setattr(trial_module, "Trial", lambda *_: trial if fault else raising(RuntimeError("no Python.h"))(0))
    (tmp_path / "request").write_bytes(pickle.dumps(TrialRequest(SHORT, CPU, torch.bfloat16, {CASE: [{}]})))
    assert trial_module.main(tmp_path / "request", answer := tmp_path / "verdict") == status
    assert pickle.loads(answer.read_bytes())[CASE].speed_up == 1.5 if status == 0 else not answer.exists()


@pytest.mark.parametrize(
    ("speed_ups", "layout", "speed_up"),
    [([2, 3], 1, 3), ([3, 2], 0, 3), ([None, 0.5], 1, 0.5), ([None, None], 0, None)],
)
def test_the_fastest_sound_layout_is_chosen(trial, monkeypatch, speed_ups, layout, speed_up):
    monkeypatch.setattr(
        trial, "judge", lambda case, speed_up: Outcome(None if speed_up else "wrong", speed_up=speed_up)
    )
    outcome = fastest(trial.judge_layouts(CASE, speed_ups))
    assert (outcome.layout, outcome.speed_up) == (layout, speed_up)


def test_dependent_launch_can_change_the_layout_and_a_passing_fault_is_not_kept():
    folded, apart = Outcome(speed_up=2, chained_speed_up=1.5), Outcome(speed_up=2.5, chained_speed_up=1.1, layout=1)
    assert fastest([folded, apart]) == folded
    assert not fastest([Outcome("wrong"), Outcome("no memory", lasting=False)]).lasting


@pytest.mark.parametrize(("racy_call", "status", "gain"), [(None, 0, 1.5), (11, 1, None), (27, 1, None)])
def test_dependent_launch_must_give_the_same_bits_every_time(trial, monkeypatch, tmp_path, racy_call, status, gain):
    calls = count()

    def flip_a_bit(y):
        y.view(torch.int16)[-1, -1] ^= next(calls) == racy_call
        return y

    def fuse(plain, plan, launch=None, chain=()):
        model = copy(plain)
        if chain and launch is None:
            model.patch_encoder = lambda *call: flip_a_bit(plain.patch_encoder(*call))
        return model

    monkeypatch.setattr(trial_module, "fuse", fuse)
    monkeypatch.setattr(trial_module, "best_times", lambda calls, device: [3.0, 2.0])
    monkeypatch.setattr(trial_module, "Trial", lambda *_: trial)
    (tmp_path / "request").write_bytes(pickle.dumps(TrialRequest(SHORT, CPU, torch.bfloat16, {CASE: [{}]}, chain=True)))
    answer = tmp_path / "verdict"
    assert trial_module.main(tmp_path / "request", answer) == status
    outcome = pickle.loads(answer.read_bytes())[CASE]
    assert (outcome.fault, outcome.speed_up, outcome.chained_speed_up) == (None, 1.5, gain)
