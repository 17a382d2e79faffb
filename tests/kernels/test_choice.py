"""`--kernels` on a pretended card, with verdicts made up."""

import sys
from dataclasses import replace
from functools import partial

import pytest
import torch

from helpers.interpreter import CPU, SMALL, interpreter
from make_standin import config_document
from vox_tts import LoadError
from vox_tts.voxcpm.config import parse_config
from vox_tts.voxcpm.kernels import choice, tuner
from vox_tts.voxcpm.kernels.cards import CARDS, Card
from vox_tts.voxcpm.kernels.cases import CASES, Case
from vox_tts.voxcpm.kernels.tiles import ProductTile, first_layout, layouts, shapes
from vox_tts.voxcpm.kernels.verdict import Outcome

GPU, BF16 = torch.device("cuda"), torch.bfloat16
FAST, SLOW, WRONG = Outcome(speed_up=1.4), Outcome(speed_up=0.9), Outcome("their error is too large")


choose = partial(choice.choose, streams=128)


@pytest.fixture(autouse=True)
def outcomes(monkeypatch, tmp_path):
    """By case; the rest are right and fast."""
    found = {}
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    monkeypatch.setenv("CC", "cc")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    monkeypatch.setattr(Card, "of", lambda device: CARDS["H100"])
    monkeypatch.setattr(choice, "recall_or_try", lambda request, card: {c: found.get(c, FAST) for c in request.layouts})
    return found


@pytest.mark.parametrize("size", ["small", "full"])
def test_kernels_that_are_right_and_fast_are_all_used(size):
    chosen = choose("auto", parse_config(config_document(size)), GPU, BF16)
    assert (chosen.name, chosen.reason, tuple(chosen.plan)) == ("fused", None, CASES)


def test_each_case_must_earn_its_place(outcomes):
    outcomes |= {Case("dit", rows): SLOW for rows in (1, 64, 128)} | {c: WRONG for c in CASES if c.network == "decoder"}
    chosen = choose("auto", SMALL, GPU, BF16)
    assert (chosen.name, set(chosen.plan)) == ("mixed", set(CASES) - set(outcomes))
    assert chosen.reason == (
        "dit at 1 and 33 or more rows: the plain operators are faster; "
        "decoder: the kernels are not trusted, as their error is too large"
    )


def test_the_trial_chooses_the_layout_and_the_launch(outcomes):
    apart, gains, loses, saved = (Case("dit", rows) for rows in (1, 2, 4, 8))
    outcomes[apart] = replace(FAST, layout=1)
    outcomes[gains] = replace(FAST, chained_speed_up=1.2)
    outcomes[loses] = replace(FAST, chained_speed_up=0.6)
    outcomes[saved] = replace(SLOW, chained_speed_up=1.2)
    full = parse_config(config_document("full"))
    chosen = choose("auto", full, GPU, BF16)
    assert (chosen.name, chosen.chain) == ("fused", {gains, saved})
    assert chosen.plan[apart] == layouts(full, apart, CARDS["H100"])[1] != first_layout(full, apart)


def test_dependent_launch_is_tried_from_hopper_on(monkeypatch):
    tried = {}
    monkeypatch.setattr(choice, "recall_or_try", lambda request, card: tried.update({card.name: request.chain}) or {})
    for card in CARDS.values():
        monkeypatch.setattr(Card, "of", lambda device, card=card: card)
        choose("auto", SMALL, GPU, BF16)
    assert [name for name, chain in tried.items() if chain] == ["H100", "B200", "RTX 5090"]


def test_fused_insists_on_slow_kernels_but_not_on_wrong_ones(outcomes):
    outcomes[Case("lm", 8)] = SLOW
    assert choose("fused", SMALL, GPU, BF16).name == "fused"
    outcomes[Case("lm", 16)] = WRONG
    with pytest.raises(LoadError, match=r"lm at 9-16 rows: .* error is too large"):
        choose("fused", SMALL, GPU, BF16)


def test_batches_that_the_engine_cannot_have_are_not_tried(outcomes):
    outcomes[Case("dit", 8)] = WRONG
    chosen = choose("fused", SMALL, GPU, BF16, streams=3)
    assert {case.network: case.rows for case in chosen.plan} == {
        "encoder": 16,
        "lm": 4,
        "prefill": 256,
        "dit": 4,
        "decoder": 4,
    }


def without_compiler(patch):
    patch.delenv("CC")
    patch.setenv("PATH", "")


@pytest.mark.parametrize(
    ("change", "setting", "reason"),
    [
        (lambda patch: patch.setitem(sys.modules, "triton", None), {}, "Triton can't be imported"),
        (lambda patch: patch.setattr("triton.__version__", "3.5.1"), {}, "Triton 3.6 or later"),
        (without_compiler, {}, "C compiler"),
        (lambda patch: patch.setattr("sysconfig.get_path", lambda name: "/nowhere"), {}, "install python3."),
        (lambda patch: patch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5)), {}, "Ampere"),
        (lambda patch: patch.setattr("torch.version.hip", "7.0"), {}, "NVIDIA"),
        (lambda patch: patch.setenv("TRITON_INTERPRET", "1"), {}, "TRITON_INTERPRET"),
        (lambda patch: None, {"dtype": torch.float32}, "bfloat16"),
        (lambda patch: None, {"device": CPU}, "NVIDIA GPU"),
        (lambda patch: None, {"device": torch.device("mps")}, "NVIDIA GPU"),
        (lambda patch: None, {"config": parse_config(config_document("tiny"))}, "widths"),
    ],
)
def test_auto_falls_back_and_fused_fails_with_the_same_cause(monkeypatch, change, setting, reason):
    change(monkeypatch)
    monkeypatch.setattr(choice, "recall_or_try", None)
    setting = {"config": SMALL, "device": GPU, "dtype": BF16} | setting
    chosen = choose("auto", **setting)
    assert (chosen.name, reason in chosen.reason) == ("plain", True)
    with pytest.raises(LoadError, match=reason):
        choose("fused", **setting)


def test_a_width_costs_only_its_own_network():
    chosen = choose("auto", replace(SMALL, dit=replace(SMALL.dit, width=192)), GPU, BF16)
    assert chosen.reason == "dit: the kernels don't take this model's widths"
    assert {case.network for case in chosen.plan} == {"encoder", "lm", "prefill", "decoder"}


def test_only_fused_asks_for_the_interpreter(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    names = [choose(kernels, SMALL, CPU, torch.float32).name for kernels in ("fused", "auto", "plain")]
    assert names == ["fused", "plain", "plain"]
    with pytest.raises(LoadError, match="float32"):
        choose("fused", SMALL, CPU, BF16)


class Stopwatch:
    """In place of the trial: products are faster the nearer they are to a depth of 32, until 16 won't launch."""

    def __init__(self, config, device, dtype):
        self.plain = None

    def compile(self, candidates):
        pass

    def time(self, case, models):
        return [1 + sum(t.depth if isinstance(t, ProductTile) else 999 for t in tiles.values()) for tiles in models]

    def judge_layouts(self, case, layouts):
        return [FAST]

    def judge(self, case, tiles):
        return WRONG if case.network == "prefill" and tiles != first_layout(SMALL, case) else FAST


@pytest.fixture
def tuned(monkeypatch):
    def launch(tiles, network, rows):
        if any(getattr(tile, "depth", 0) == 16 for tile in tiles.values()):
            raise interpreter.triton.OutOfResources(2, 1, "shared memory")

    monkeypatch.setattr(tuner, "Trial", Stopwatch)
    monkeypatch.setattr(tuner, "GAIN", 1)
    monkeypatch.setattr(tuner, "fuse", lambda plain, plan: next(iter(plan.values())))
    monkeypatch.setattr(tuner, "outputs", launch)
    return tuner.tune(SMALL, GPU, streams=128)


def test_the_server_uses_the_tuners_tiles_on_that_card_alone(tuned, monkeypatch):
    for case, tiles in choose("auto", SMALL, GPU, BF16).plan.items():
        assert all(shape.takes(tiles[name]) for name, shape in shapes(SMALL, case).items())
        if case.network == "prefill":
            assert tiles == first_layout(SMALL, case), "its fastest tiles were wrong"
        else:
            assert {tile.depth for tile in tiles.values() if isinstance(tile, ProductTile)} == {32}
    monkeypatch.setattr(Card, "of", lambda device: CARDS["A100"])
    assert choose("auto", SMALL, GPU, BF16).plan == {case: first_layout(SMALL, case, CARDS["A100"]) for case in CASES}


@pytest.mark.parametrize(
    ("old", "new"), [('"depth": 32', '"depth": 48'), ('"depth": 32', '"depth": "32"'), ("qkv", "q"), ("{", "[")]
)
def test_tiles_that_do_not_fit_are_ignored_with_a_warning(tuned, caplog, old, new):
    tuned.write_text(tuned.read_text().replace(old, new))
    assert choose("auto", SMALL, GPU, BF16).plan == {case: first_layout(SMALL, case) for case in CASES}
    assert "Ignoring the tuned tiles" in caplog.text
