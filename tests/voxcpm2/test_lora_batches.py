"""Named LoRAs in one batch, and int8 beneath them."""

import asyncio
import random
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from helpers.support import PATCH_SAMPLES, open_engine, open_model, reachable, read_audio, recording, relative_error
from make_standin import make_lora
from oracle import load_oracle
from vox_tts.engine import Clip, Reference, Segment
from vox_tts.errors import LoadError
from vox_tts.voxcpm import graphs
from vox_tts.voxcpm.lora import read_loras
from vox_tts.voxcpm.model.int8 import Int8

TEXT, SEED, TIMESTEPS, PATCHES = "Hello world.", 4, 3, 3
WEIGHTS = "lora_weights.safetensors"
CLIP = recording(8 * 2560)
CLONED = Reference(Clip(read_audio(CLIP)[0]), "Good evening. ", "both")


@pytest.fixture(scope="module")
def cast(standin, tmp_path_factory):
    """Between them they adapt every kind of layer that OpenBMB's trainer can, and share only a few."""
    folder = tmp_path_factory.mktemp("cast")
    make_lora(folder / "anna", standin)
    others = ("q_proj", "k_proj", "gate_proj", "in_proj", "cond_proj", "out_proj", "linear_1", "linear_2")
    make_lora(folder / "bob", standin, rank=33, alpha=20, seed=1, targets=others)
    return {name: str(folder / name) for name in ("anna", "bob")}


def makers_speech(standin, lora, clip_file):
    """The plain and the cloned speech of OpenBMB's package."""
    oracle = load_oracle(standin, "float32", lora=lora)
    clip_file.write_bytes(CLIP)
    cloned = {"reference_wav_path": clip_file, "prompt_wav_path": clip_file, "prompt_text": CLONED.transcript}
    speech = []
    for options in ({}, {name: str(value) for name, value in cloned.items()}):
        torch.manual_seed(SEED)
        speech.append(
            oracle.generate(TEXT, retry_badcase=False, inference_timesteps=TIMESTEPS, max_len=PATCHES, **options)
        )
    return speech


@pytest.fixture(scope="module")
def expected(standin, cast, tmp_path_factory):
    clip_file = tmp_path_factory.mktemp("clip") / "clip.wav"
    folders = {None: None} | {name: Path(folder) for name, folder in cast.items()}
    return {name: makers_speech(standin, folder, clip_file) for name, folder in folders.items()}


def load(model, **options):
    return closing(open_engine(model, timesteps=TIMESTEPS, **{"max_streams": 4} | options))


def speak_together(engine, requests):
    """Each request is a LoRA's name or None, and whether it clones."""
    loras = {lora.name: lora for lora in engine.info.loras} | {None: None}

    async def speak(name, clones):
        segment = Segment(TEXT, reference=CLONED if clones else None, seed=SEED, max_patches=PATCHES, lora=loras[name])
        return np.concatenate([chunk async for chunk in await engine.start(segment)])

    async def together():
        return await asyncio.gather(*(speak(*request) for request in requests))

    return asyncio.run(together())


def check_mixture(engine, expected):
    """More requests than slots, in a seeded order. All clone one clip, so a shared cache would show."""
    requests = [(name, clones) for name in expected for clones in (False, True, True)]
    random.Random(0).shuffle(requests)
    for (name, clones), speech in zip(requests, speak_together(engine, requests), strict=True):
        assert relative_error(speech, expected[name][clones]) < 1e-4, (name, clones)


@pytest.fixture(params=["packed", "as on a GPU"])
def either_way(request):
    if request.param != "packed":
        request.getfixturevalue("unpacked")


def test_each_matches_the_oracle_whatever_its_neighbours(standin, cast, expected, either_way):
    assert relative_error(expected["anna"][0], expected[None][0]) > 0.1
    assert relative_error(expected["bob"][0], expected["anna"][0]) > 0.1
    with load(standin, named_loras=cast) as engine:
        check_mixture(engine, expected)
    assert engine.info.model == "standin"


@pytest.mark.slow
def test_one_graph_serves_any_mixture_in_int8_too(standin, cast, record, monkeypatch):
    monkeypatch.setattr(graphs, "SPAN_BUCKETS", graphs.SPAN_BUCKETS[:1])
    monkeypatch.setattr(graphs, "row_buckets", lambda rows: [rows])
    with load(standin, named_loras=cast, quantization="int8") as eager:
        alone = {
            name: [speak_together(eager, [(name, clones)])[0] for clones in (False, True)] for name in (None, *cast)
        }
    with load(standin, named_loras=cast, quantization="int8", capture=record) as engine:
        assert engine.status().details["execution"] == engine.status().details["prefill"] == "cuda_graphs"
        check_mixture(engine, alone)


def test_int8_speaks_as_the_oracle_does_with_the_lms_weights_rounded(standin, cast, expected, tmp_path):
    rounded = shutil.copytree(standin, tmp_path / "rounded")
    tensors = {name: value.float() for name, value in load_file(standin / "model.safetensors").items()}
    stacked = [("self_attn", "qkv"), ("self_attn", "o"), ("mlp", ("gate", "up")), ("mlp", ("down",))]
    for block in {name.partition(".mlp.")[0] for name in tensors if "_lm.layers" in name and ".mlp." in name}:
        for module, layers in stacked:
            names = [f"{block}.{module}.{layer}_proj.weight" for layer in layers]
            weight = torch.cat([tensors[name] for name in names])
            widened = Int8(weight, None)(torch.eye(weight.shape[1])).T
            parts = widened.split([len(tensors[name]) for name in names])
            tensors |= {name: part.contiguous() for name, part in zip(names, parts, strict=True)}
    save_file(tensors, rounded / "model.safetensors")
    wanted = makers_speech(rounded, Path(cast["anna"]), tmp_path / "clip.wav")

    with load(standin, lora=cast["anna"], quantization="int8") as engine:
        for speech, oracles in zip(speak_together(engine, [(None, False), (None, True)]), wanted, strict=True):
            assert relative_error(speech, oracles) < 1e-4
    assert relative_error(wanted[0], expected["anna"][0]) > 1e-3


def test_a_named_lora_adds_to_the_one_for_every_request(standin, cast, expected, tmp_path, either_way):
    make_lora(tmp_path / "carl", standin, seed=2)
    make_lora(tmp_path / "both", standin, rank=8, alpha=12)  # for its settings, which scale as the others' do
    anna, carl = load_file(f"{cast['anna']}/{WEIGHTS}"), load_file(tmp_path / "carl" / WEIGHTS)
    joined = {name: torch.cat([anna[name], carl[name]], int(name.endswith("B"))) for name in anna}
    save_file(joined, tmp_path / "both" / WEIGHTS)
    with load(standin, lora=str(tmp_path / "both")) as engine:
        (with_both,) = speak_together(engine, [(None, False)])

    with load(standin, lora=cast["anna"], named_loras={"carl": str(tmp_path / "carl")}) as engine:
        plain, named = speak_together(engine, [(None, False), ("carl", False)])
    assert relative_error(plain, expected["anna"][0]) < 1e-4
    assert relative_error(named, with_both) < 1e-4
    assert engine.info.fingerprint != engine.info.loras[0].fingerprint


def test_a_lora_that_overflows_spoils_only_its_own_streams(standin, cast, expected, tmp_path, either_way):
    wild = shutil.copytree(cast["anna"], tmp_path / "wild")
    tensors = load_file(wild / WEIGHTS)
    save_file(tensors | {name: value.sign() * 3e38 for name, value in tensors.items() if "_A" in name}, wild / WEIGHTS)
    with load(standin, named_loras=cast | {"wild": str(wild)}) as engine:
        spoilt, sound = speak_together(engine, [("wild", False), ("bob", False)])
        (after,) = speak_together(engine, [(None, False)])
    assert np.isnan(spoilt).any()
    assert len(sound) == PATCHES * PATCH_SAMPLES
    assert relative_error(sound, expected["bob"][0]) < 1e-4
    assert relative_error(after, expected[None][0]) < 1e-4


def test_sixteen_add_only_their_own_size(small_standin, tmp_path):
    folders = {}
    for number, targets in enumerate([("q_proj", "v_proj"), ("o_proj", "up_proj"), ("k_proj",), ("down_proj",)]):
        make_lora(tmp_path / str(number), small_standin, rank=32, targets=targets)
        folders |= {f"{number} {copy}": str(tmp_path / str(number)) for copy in range(4)}
    loras = read_loras(None, folders)

    def size(loras):
        tensors = reachable(open_model(small_standin, timesteps=2, loras=loras, pack=False))
        storages = {tensor.untyped_storage().data_ptr(): tensor.untyped_storage().nbytes() for tensor in tensors}
        return sum(storages.values())

    own = sum(tensor.nbytes for lora in loras for tensor in lora.tensors.values())
    assert own <= size(loras) - size([]) < 1.01 * own


def test_one_that_does_not_fit_stops_the_start_by_name(standin, small_standin, cast, tmp_path):
    make_lora(tmp_path, small_standin)
    with pytest.raises(LoadError, match=r"The LoRA carl can't be used.*made for another model"):
        load(standin, named_loras=cast | {"carl": str(tmp_path)})
