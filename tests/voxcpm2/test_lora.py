"""LoRAs, and the fingerprint that tells sets of weights apart."""

import asyncio
import json
import logging
import shutil
from contextlib import closing

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from helpers.support import PATCH_SAMPLES, open_engine, relative_error
from make_standin import make_lora
from oracle import load_oracle
from vox_tts.engine import Segment
from vox_tts.errors import LoadError
from vox_tts.voxcpm import graphs
from vox_tts.voxcpm.lora import read_lora
from vox_tts.voxcpm.model import linear, products
from vox_tts.voxcpm.weights import Update, Weights, fingerprint

TEXT, SEED, TIMESTEPS = "Hello world.", 4, 3  # a seed that the stop head ends after 9 patches
CONFIG, WEIGHTS = "lora_config.json", "lora_weights.safetensors"
LAYER = "base_lm.layers.0.self_attn.q_proj"  # 48 inputs, 64 outputs
A, B = f"{LAYER}.lora_A", f"{LAYER}.lora_B"

has_fbgemm = products.works(products.Fbgemm, torch.float32)
needs_fbgemm = pytest.mark.skipif(not has_fbgemm, reason="this build of torch has no FBGEMM")


@pytest.fixture
def lora(standin, tmp_path):
    make_lora(tmp_path / "narrator", standin)
    return tmp_path / "narrator"


@pytest.fixture(scope="module")
def expected(standin, tmp_path_factory):
    """The makers' waveform with the same LoRA."""
    folder = tmp_path_factory.mktemp("lora")
    make_lora(folder, standin)
    oracle = load_oracle(standin, "float32", lora=folder)
    torch.manual_seed(SEED)
    return oracle.generate(TEXT, retry_badcase=False, inference_timesteps=TIMESTEPS)


def load(model, lora=None, device="cpu", **options):
    lora = lora and str(lora)
    return closing(open_engine(model, lora=lora, device=device, timesteps=TIMESTEPS, max_streams=1, **options))


def speak(engine, **options):
    async def collect():
        return np.concatenate([chunk async for chunk in await engine.start(Segment(TEXT, seed=SEED, **options))])

    return asyncio.run(collect())


def info(model, lora=None, **options):
    with load(model, lora, **options) as engine:
        return engine.info


@pytest.mark.parametrize(
    ("fbgemm", "outcome"),
    [(False, "39 layers merged, 0 kept apart"), pytest.param(True, "0 layers merged, 39 kept", marks=needs_fbgemm)],
    ids=["merged", "apart"],
)
def test_speech_matches_the_oracle(standin, lora, expected, monkeypatch, caplog, fbgemm, outcome):
    if not fbgemm:
        monkeypatch.setattr(products, "fits_fp16", lambda weight: False)  # as for a checkpoint saved in fp32
    with caplog.at_level(logging.INFO, "vox_tts"), load(standin, lora) as engine:
        assert relative_error(speak(engine), expected) < 1e-4
    assert f"LoRA narrator: {outcome}" in caplog.text
    assert engine.info.model == "standin+narrator"


def test_the_base_model_speaks_otherwise(standin, expected):
    with load(standin) as engine:
        assert relative_error(speak(engine, max_patches=4), expected[: 4 * PATCH_SAMPLES]) > 0.1


@pytest.mark.slow
def test_factors_that_are_kept_apart_replay_in_a_graph(standin, lora, expected, record, monkeypatch, caplog):
    monkeypatch.setattr(graphs, "SPAN_BUCKETS", graphs.SPAN_BUCKETS[:1])
    # The product that bf16 uses, at a precision that can be checked.
    monkeypatch.setattr(linear, "MERGE_TOLERANCE", -1)
    with caplog.at_level(logging.INFO, "vox_tts"), load(standin, lora, capture=record) as engine:
        assert relative_error(speak(engine), expected) < 1e-4
    assert engine.status().details["execution"] == "cuda_graphs"
    assert ": 0 layers merged" in caplog.text


@pytest.mark.gpu
def test_cuda_graphs_capture_factors_that_are_kept_apart(standin, tmp_path, caplog):
    make_lora(tmp_path, standin, size=0.01)
    with caplog.at_level(logging.INFO, "vox_tts"), load(standin, tmp_path, "cuda", dtype="bfloat16") as engine:
        assert engine.status().details["eager_reason"] is None
    assert ": 0 layers merged" in caplog.text


@pytest.mark.parametrize("place", ["cpu", "packed", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("size", "merged"), [(0.2, True), (0.01, False), (0.001, False)])
def test_bf16_keeps_an_update_of_any_size(bf16_cpu, place, size, merged):
    device = "cuda" if place == "cuda" else "cpu"
    generator = torch.Generator().manual_seed(0)
    shapes = (32, 32), (4, 32), (32, 4), (50_000, 32)
    weight, a, b, x = (torch.randn(shape, generator=generator) for shape in shapes)
    weight, x = weight.bfloat16(), x.bfloat16()
    update = Update(a, b * size * weight.float().norm() / (b @ a).norm())
    y = linear.Linear(weight.to(device), None, [[update]], pack=place == "packed")(x.to(device)).cpu()
    # Fitted over many inputs, the outputs' own rounding averages out, and leaves the weight that is in effect.
    in_effect = torch.linalg.lstsq(x.double(), y.double()).solution.T
    assert relative_error(in_effect - weight.double(), update.b @ update.a) < 0.06
    assert update.merged is merged


def edit_tensors(change):
    return lambda folder: save_file(change(load_file(folder / WEIGHTS)), folder / WEIGHTS)


def put_tensors(new):
    return edit_tensors(lambda tensors: {name: value for name, value in (tensors | new).items() if value is not None})


def put_pair(layer, inputs, outputs):
    return put_tensors({f"{layer}.lora_A": torch.ones(4, inputs), f"{layer}.lora_B": torch.ones(outputs, 4)})


def put_config(**settings):
    return lambda folder: (folder / CONFIG).write_text(json.dumps({"lora_config": settings}))


def as_ckpt(wrap):
    def convert(folder):
        torch.save(wrap(load_file(folder / WEIGHTS)), folder / "lora_weights.ckpt")
        (folder / WEIGHTS).unlink()

    return convert


def compiled(tensors):
    return {name.replace(".estimator.", ".estimator._orig_mod."): value for name, value in tensors.items()}


SAME_LORA = {
    "the weights file": lambda folder: folder / WEIGHTS,
    "the JSON file": lambda folder: folder / CONFIG,
    "a renamed weights file": lambda folder: (folder / WEIGHTS).rename(folder / "best.safetensors"),
    "a BOM": lambda folder: (folder / CONFIG).write_text((folder / CONFIG).read_text(), "utf-8-sig"),
    "a ckpt": as_ckpt(lambda tensors: {"state_dict": tensors}),
    "a bare ckpt of parameters": as_ckpt(lambda tensors: {k: torch.nn.Parameter(v) for k, v in tensors.items()}),
    "compiled keys": edit_tensors(compiled),
}


@pytest.mark.parametrize("spelling", SAME_LORA)
def test_other_spellings_are_the_same_lora(lora, spelling):
    original, result = read_lora(str(lora)), SAME_LORA[spelling](lora)
    respelled = read_lora(str(result if isinstance(result, type(lora)) else lora))
    torch.testing.assert_close(respelled.tensors, original.tensors, rtol=0, atol=0)
    assert fingerprint(respelled.tensors) == fingerprint(original.tensors)
    assert respelled.name == "narrator"


REFUSALS = [
    (shutil.rmtree, "There is no LoRA folder or file .*narrator"),
    (lambda folder: (folder / CONFIG).unlink(), "has no lora_config.json, so it is not a whole LoRA"),
    (lambda folder: (folder / CONFIG).write_text("{"), "lora_config.json is not readable JSON"),
    (lambda folder: (folder / CONFIG).write_text("[]"), "must give both r and alpha"),
    (put_config(r=4), "must give both r and alpha"),
    (put_config(alpha=6), "must give both r and alpha"),
    (put_config(r=0, alpha=6), "not 0 and 6"),
    (put_config(r="4", alpha=6), "not '4' and 6"),
    (put_config(r=4, alpha=None), "not 4 and None"),
    (put_config(r=4, alpha=float("nan")), "not 4 and nan"),
    (put_config(r=8, alpha=6), "gives the rank r = 8"),
    (lambda folder: (folder / WEIGHTS).unlink(), "has no lora_weights.safetensors or lora_weights.ckpt"),
    (lambda folder: (folder / WEIGHTS).write_bytes(b"cut"), "can't be read as tensors"),
    (as_ckpt(lambda tensors: {"state_dict": tensors, "code": print}), "holds more than tensors"),
    (edit_tensors(lambda tensors: {}), "holds no LoRA"),
    (edit_tensors(lambda tensors: {f"{name}.weight": value for name, value in tensors.items()}), "holds no LoRA"),
    (put_tensors({"stop_head.weight": torch.ones(2, 48)}), "holds stop_head.weight, which is no part of a LoRA"),
    (put_tensors({A: None}), f"half of a pair: {A} is missing"),
    (put_tensors({B: None}), f"half of a pair: {B} is missing"),
    (put_tensors({A: torch.ones(4)}), r"the shapes \[4\] and \[64, 4\]"),
    (put_tensors({B: torch.ones(4, 64)}), r"the shapes \[4, 48\] and \[4, 64\]"),
    (put_tensors({B: torch.full((64, 4), torch.nan)}), f"{B} holds NaN"),
    (put_tensors({A: torch.ones(4, 48, dtype=torch.int8)}), f"{A} is torch.int8"),
    (put_pair(LAYER, 1024, 1024), r"another model: .*q_proj has the shape \[1024, 1024\] there, and \[64, 48\] here"),
    (put_pair("base_lm.layers.9.mlp.up_proj", 48, 96), "layers.9.mlp.up_proj, which this model does not have"),
]


@pytest.mark.parametrize(("damage", "message"), REFUSALS, ids=[message for _, message in REFUSALS])
def test_a_bad_lora_is_refused_before_any_weight_is_loaded(standin, lora, monkeypatch, damage, message):
    damage(lora)
    monkeypatch.delattr(Weights, "get")
    with pytest.raises(LoadError, match=message):
        load(standin, lora)


def test_an_update_that_no_layer_takes_is_refused(standin, lora):
    put_pair("base_lm.embed_tokens", 48, 640)(lora)
    with pytest.raises(LoadError, match="embed_tokens, which is not a dense layer"):
        load(standin, lora)


def test_fingerprints_never_change(tmp_path):
    """They name folders on users' disks."""
    tensors = {"long": torch.arange(3000.0).view(3, -1), "short": torch.ones(2).bfloat16(), "one": torch.tensor(7)}
    assert fingerprint(tensors | {"empty": torch.ones(0)}) == "321a86ef567e"
    put_config(r=2, alpha=3)(tmp_path)
    save_file({A: torch.arange(6.0).view(2, 3), B: torch.arange(8.0).view(4, 2)}, tmp_path / WEIGHTS)
    assert fingerprint(tensors | read_lora(str(tmp_path)).tensors) == "8e65144276e8"


def test_the_fingerprint_follows_the_weights_alone(standin, lora, tmp_path):
    base, adapted = info(standin).fingerprint, info(standin, lora).fingerprint
    copy = shutil.copytree(standin, tmp_path / "copy")
    tensors = {name: value.float() for name, value in load_file(standin / "model.safetensors").items()}
    save_file(tensors, copy / "model.safetensors", metadata={"saved": "again"})
    assert info(copy, dtype="bfloat16").fingerprint == base
    assert info(copy, shutil.copytree(lora, tmp_path / "renamed")).fingerprint == adapted

    tensors["stop_proj.bias"] += 0.01
    save_file(tensors, copy / "model.safetensors")
    put_config(r=4, alpha=5)(lora)
    make_lora(tmp_path / "other", standin, seed=1)
    others = info(copy), info(standin, lora), info(standin, tmp_path / "other")
    assert len({base, adapted, *(other.fingerprint for other in others)}) == 5
