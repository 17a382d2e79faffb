"""A comparison of each of our networks with the oracle's, run once on fixed inputs.

Whole runs can't be compared in bf16 or at full size, where one rounding tie in the quantiser sends them apart.
"""

import torch

from helpers.support import open_model, relative_error
from oracle import load_oracle
from vox_tts.voxcpm.device import release_memory
from vox_tts.voxcpm.state import allocate_kv

PROMPT = 12  # positions prefilled before the one that is decoded


@torch.inference_mode()
def part_errors(folder, dtype):
    """Return each network's relative L2 error. The two models are in memory in turn."""
    release_memory(torch.device("cpu"))  # at full size, 8 GB of what came before would stay
    ours = open_model(folder, getattr(torch, dtype))
    generator = torch.Generator().manual_seed(0)
    inputs = {
        "patches": torch.randn(2, 4, 64, generator=generator).to(ours.dtype),
        "hidden": torch.randn(1, PROMPT + 1, ours.config.base_lm.width, generator=generator).to(ours.dtype),
        "latents": torch.randn(1, 8, 64, generator=generator),
        "clip": 0.1 * torch.randn(1, 5120, 1, generator=generator),
    }
    actual = _our_parts(ours, **inputs)
    del ours
    release_memory(torch.device("cpu"))
    expected = _oracle_parts(load_oracle(folder, dtype).tts_model, **inputs)
    errors = {part: relative_error(actual[part], expected[part]) for part in expected}
    print({part: f"{error:.1e}" for part, error in errors.items()})
    return errors


def assert_parts_agree(folder, dtype):
    for part, error in part_errors(folder, dtype).items():
        # bf16 keeps 8 bits, and dozens of layers round in another order than the oracle's.
        exact = dtype == "float32" or part.startswith("audio")
        assert error < (1e-4 if exact else 5e-2), part


def _our_parts(model, patches, hidden, latents, clip):
    backbone = model.backbone
    kv = allocate_kv(model, 1)
    positions = torch.arange(PROMPT + 1)[None]
    layers = model.config.base_lm.layers
    noise = torch.randn(1, 64, 4, generator=torch.Generator().manual_seed(1), dtype=model.dtype).mT
    parts = {
        "patch encoder": model.patch_encoder(patches),
        "quantiser": backbone.quantize(hidden),
        "stop head": backbone.stop_margin(hidden[0]),
        "flow": model.flow.solve(hidden[:, 0], hidden[:, 1], patches[:1], noise, torch.tensor([2.0])),
        "audio encoder": model.audio_encoder(clip, model.audio_encoder.new_history(1)),
        "audio decoder": model.audio_decoder(latents, model.audio_decoder.new_history(1)),
    }
    for name, lm, cache in (("base", backbone.base_lm, kv[:layers]), ("residual", backbone.residual_lm, kv[layers:])):
        parts[f"{name} prefill"] = lm(hidden[:, :PROMPT], positions[:, :PROMPT], cache)
        parts[f"{name} decode"] = lm(hidden[:, PROMPT:], positions[:, PROMPT:], cache)[:, 0]
    return parts


def _oracle_parts(model, patches, hidden, latents, clip):
    conditions = torch.cat([model.lm_to_dit_proj(hidden[:, 0]), model.res_to_dit_proj(hidden[:, 1])], -1)
    stop_logits = model.stop_head(model.stop_actn(model.stop_proj(hidden[0])))
    torch.manual_seed(1)
    parts = {
        "flow": model.feat_decoder(conditions, 10, 4, patches[:1].mT, cfg_value=2.0).mT,
        "patch encoder": model.enc_to_lm_proj(model.feat_encoder(patches[None]))[0],
        "quantiser": model.fsq_layer(hidden),
        "stop head": stop_logits[:, 1] - stop_logits[:, 0],
        "audio encoder": model.audio_vae.encode(clip.mT, 16_000).mT,
        "audio decoder": model.audio_vae.decode(latents.mT).mT,
    }
    for name, lm in (("base", model.base_lm), ("residual", model.residual_lm)):
        parts[f"{name} prefill"], cache = lm(hidden[:, :PROMPT], is_causal=True)
        lm.kv_cache.fill_caches(cache)
        parts[f"{name} decode"] = lm.forward_step(hidden[:, PROMPT], torch.tensor([PROMPT]))
    return parts
