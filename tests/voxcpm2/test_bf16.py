"""bf16 on a CPU, with packed weights: how far a step is from fp32, beside the makers' bf16 step."""

import math
from contextlib import closing

import pytest
import torch
import torch.nn.functional as F

from helpers.support import open_engine, open_model, relative_error
from make_standin import make_lora, make_standin
from oracle import load_oracle
from vox_tts.voxcpm.device import release_memory
from vox_tts.voxcpm.kernels.random_networks import outputs
from vox_tts.voxcpm.lora import read_lora
from vox_tts.voxcpm.model import flow, linear
from vox_tts.voxcpm.model.backbone import PATCH
from vox_tts.voxcpm.state import allocate_kv

PROMPT = 6  # tokens before the step


@pytest.fixture(autouse=True)
def inference_mode(bf16_cpu):
    with torch.inference_mode():
        yield


def draw_streams(count):
    """Each one's prompt, and the patch that its step feeds back."""
    generator = torch.Generator().manual_seed(0)
    prompts = torch.randint(400, 600, (count, PROMPT), generator=generator)
    return prompts, torch.randn(count, 4, 64, generator=generator).bfloat16()


def our_step(model, prompts, patches):
    count, patches = len(prompts), patches.to(model.dtype)
    generators = (torch.Generator().manual_seed(seed) for seed in range(count))
    noise = torch.stack([torch.randn(64, 4, generator=each, dtype=torch.bfloat16).T for each in generators])
    tokens, positions = F.pad(prompts, (0, 1), value=PATCH), torch.arange(PROMPT + 1).expand(count, -1)
    audio, kv = model.patch_encoder(patches)[:, None], allocate_kv(model, count, span=PROMPT + 1)
    model.backbone(tokens[:, :-1], audio.expand(-1, PROMPT, -1), positions[:, :-1], kv)
    semantic, residual = (output[:, 0] for output in model.backbone(tokens[:, -1:], audio, positions[:, -1:], kv))
    patch = model.flow.solve(semantic, residual, patches, noise.to(model.dtype), torch.full((count,), 2.0))
    return {"base LM": semantic, "residual LM": residual, "patch": patch}


def makers_step(model, prompts, patches):
    streams, position = [], torch.tensor([PROMPT])
    for seed, (prompt, previous) in enumerate(zip(prompts[:, None], patches[:, None], strict=True)):
        text, cache = model.base_lm(model.base_lm.embed_tokens(prompt), is_causal=True)
        model.base_lm.kv_cache.fill_caches(cache)
        _, cache = model.residual_lm(model.fusion_concat_proj(F.pad(text, (0, text.shape[-1]))), is_causal=True)
        model.residual_lm.kv_cache.fill_caches(cache)

        audio = model.enc_to_lm_proj(model.feat_encoder(previous[None]))[:, 0]
        semantic = model.fsq_layer(model.base_lm.forward_step(audio, position))
        residual = model.residual_lm.forward_step(model.fusion_concat_proj(torch.cat([semantic, audio], -1)), position)
        conditions = torch.cat([model.lm_to_dit_proj(semantic), model.res_to_dit_proj(residual)], -1)
        torch.manual_seed(seed)
        streams.append((semantic, residual, model.feat_decoder(conditions, 10, 4, previous.mT, cfg_value=2.0).mT))
    return dict(zip(("base LM", "residual LM", "patch"), map(torch.cat, zip(*streams, strict=True)), strict=True))


def open_exact(folder, **options):
    """In fp32, but at bf16's times. Both bf16 runs share those bit for bit, and their error would hide all others."""
    grid, features = flow.time_grid, flow.time_features
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(flow, "time_grid", lambda timesteps, _, device: grid(timesteps, torch.bfloat16, device))
        patch.setattr(flow, "time_features", lambda t, width: features(t, width).float())
        return open_model(folder, **options)


def assert_no_further_from_fp32(folder, count):
    """The three models are in memory in turn."""
    streams = draw_streams(count)
    release_memory(torch.device("cpu"))  # at full size, 8 GB of what came before would stay
    exact = our_step(open_exact(folder), *streams)
    release_memory(torch.device("cpu"))
    ours = our_step(open_model(folder, torch.bfloat16), *streams)
    release_memory(torch.device("cpu"))
    makers = makers_step(load_oracle(folder, "bfloat16").tts_model, *streams)
    errors = {name: [relative_error(step[name], exact[name]) for step in (ours, makers)] for name in exact}
    print({name: [f"{error:.2e}" for error in pair] for name, pair in errors.items()})
    for name, (our_error, makers_error) in errors.items():
        assert 1e-3 < our_error <= makers_error < 0.1, name


def test_the_default_is_packed_bf16_with_the_vae_in_fp32(standin):
    with closing(open_engine(standin, timesteps=2)) as engine:
        assert engine.status().details["dtype"] == "bfloat16"
    model = open_model(standin, torch.bfloat16)
    assert model.flow.stack.blocks[0].gate_up.weight is None
    assert model.audio_decoder.layers[-1].taps.dtype == torch.float32


def test_a_step_is_no_further_from_fp32_than_the_makers_is(standin):
    assert_no_further_from_fp32(standin, count=64)


@pytest.mark.full_size
@pytest.mark.timeout(1800)
def test_the_same_at_full_size(tmp_path):
    make_standin(tmp_path, "full")
    try:
        assert_no_further_from_fp32(tmp_path, count=48)
    finally:
        (tmp_path / "model.safetensors").unlink()  # pytest keeps its last three folders


@pytest.mark.parametrize(
    ("size", "must_merge", "kept"),
    [(0.2, False, True), (0.001, False, True), (0.001, True, False)],
    ids=["large", "below bf16's rounding", "which merging would lose"],
)
@pytest.mark.slow
def test_a_lora_keeps_its_effect(standin, tmp_path, monkeypatch, size, must_merge, kept):
    """Network by network, since the quantiser would turn a small change into a few large ones, by chance."""
    make_lora(tmp_path, standin, size=size)
    with_and_without = [read_lora(str(tmp_path))], []
    exact = [open_exact(standin, loras=loras) for loras in with_and_without]
    if must_merge:
        monkeypatch.setattr(linear, "MERGE_TOLERANCE", math.inf)
    packed = [open_model(standin, torch.bfloat16, loras=loras) for loras in with_and_without]

    def change(models, network, rows):
        adapted, base = (outputs(model, network, rows)[0].float() for model in models)
        return adapted - base

    for network, rows in (("prefill", 1024), ("dit", 512)):
        wanted, actual = change(exact, network, rows), change(packed, network, rows)
        # Rounding is unrelated to the wanted change, so projecting on that leaves the share of it that is in effect.
        share = ((actual * wanted).sum() / wanted.square().sum()).item()
        print(f"{network}: {share:.3f}")
        assert (abs(share - 1) < 0.1) == kept, network
