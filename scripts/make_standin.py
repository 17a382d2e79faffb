"""Write a stand-in checkpoint: VoxCPM2's released layout, filled with seeded random weights.

A stand-in makes noise, not speech. It exists because two right implementations must turn it into the same
noise, and because at full size it is exactly as slow as the real model.

    python scripts/make_standin.py standins/tiny
    python scripts/make_standin.py standins/full --size full
"""

import argparse
import json
import math
import re
import string
import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that a bare checkout will do

import tokenizers
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from vox_tts.voxcpm.config import ModelConfig, parse_config
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.model.backbone import PATCH
from vox_tts.voxcpm.random_weights import RandomTensors, calibrate_vae
from vox_tts.voxcpm.state import Slots
from vox_tts.voxcpm.tokenizer import AUDIO_START

RELEASED_CONFIG = Path(__file__).with_name("voxcpm2_config.json")  # OpenBMB's file (OpenBMB, Apache-2.0)

ENGLISH = "the and is of to this that Hello world Good evening morning library opens tomorrow voice warm"
CHINESE = "你好 这是 一个 测试 程序 图书馆 明天 上午 开门 今天 天气 真好 温柔 女声 欢迎 使用 语音 世界"


def make_standin(folder: Path, size: str = "tiny", seed: int = 0, stop_rate: float = 0.15) -> None:
    """`stop_rate` is roughly the chance that a patch is the last; at 0 the model never stops."""
    document = config_document(size)
    config = parse_config(document)
    model_tensors, vae_tensors = RandomTensors(seed, torch.bfloat16), RandomTensors(seed + 1, torch.float32)
    with torch.inference_mode():
        # Building the model asks for every tensor that it needs, which is what invents them.
        model = Model(config, model_tensors.weights, vae_tensors.weights, timesteps=2)
        generator = torch.Generator().manual_seed(seed)
        _calibrate_stop_head(model, model_tensors.tensors, stop_rate, generator)
        calibrate_vae(config, vae_tensors, generator)

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(document, indent=2))
    save_file(model_tensors.tensors, folder / "model.safetensors")
    torch.save({"state_dict": vae_tensors.tensors | _training_tensors(config, vae_tensors)}, folder / "audiovae.pth")
    _write_tokenizer(folder)


def make_lora(folder: Path, standin: Path, rank: int = 4, alpha: int = 6, size: float = 0.1, seed: int = 0) -> None:
    """A LoRA as OpenBMB's trainer writes it. Each update's norm is about `size` times its weight's."""
    targets = ["q_proj", "v_proj", "o_proj", "up_proj", "down_proj"]  # some, not all, of each fused product
    stacks = rf"(base_lm|residual_lm|feat_decoder)\..*\.({'|'.join(targets)})"
    projections = r"(enc_to_lm|lm_to_dit|res_to_dit|fusion_concat)_proj"
    generator, tensors = torch.Generator().manual_seed(seed), {}
    for name, weight in sorted(load_file(standin / "model.safetensors").items()):
        if re.fullmatch(rf"({stacks}|{projections})\.weight", name):
            layer, (outputs, inputs) = name.removesuffix(".weight"), weight.shape
            tensors[f"{layer}.lora_A"] = torch.randn(rank, inputs, generator=generator) / math.sqrt(inputs)
            tensors[f"{layer}.lora_B"] = torch.randn(outputs, rank, generator=generator) * size * rank**0.5 / alpha
    enabled = dict.fromkeys(("enable_lm", "enable_dit", "enable_proj"), True)
    settings = {"r": rank, "alpha": alpha, "target_modules_lm": targets, "target_modules_dit": targets, **enabled}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "lora_config.json").write_text(json.dumps({"base_model": str(standin), "lora_config": settings}))
    save_file(tensors, folder / "lora_weights.safetensors")


def config_document(size: str) -> dict[str, Any]:
    document: dict[str, Any] = json.loads(RELEASED_CONFIG.read_text())
    if size == "tiny":
        # As awkward as the real one: heads that don't add up to the width, uneven RoPE, the same strides.
        lm = document["lm_config"]
        lm.update(hidden_size=48, intermediate_size=96, num_hidden_layers=3, num_attention_heads=4)
        lm.update(kv_channels=16, vocab_size=640)
        for factors in ("short_factor", "long_factor"):
            lm["rope_scaling"][factors] = lm["rope_scaling"][factors][::8]
        for stack in ("encoder_config", "dit_config"):
            document[stack].update(hidden_dim=32, ffn_dim=64, num_heads=6, num_layers=2, kv_channels=16)
        document.update(residual_lm_num_layers=2, scalar_quantization_latent_dim=16)
        document["audio_vae_config"].update(encoder_dim=4, decoder_dim=256)
    elif size == "small":
        # The narrowest that the fused kernels take, with the released heads.
        document["lm_config"].update(hidden_size=256, intermediate_size=256, num_hidden_layers=2, vocab_size=640)
        for stack in ("encoder_config", "dit_config"):
            document[stack].update(hidden_dim=128, ffn_dim=256, num_layers=2)
        document.update(residual_lm_num_layers=1)
        document["audio_vae_config"].update(encoder_dim=4, decoder_dim=1024)
    return document


def _calibrate_stop_head(model: Model, tensors: dict[str, Tensor], rate: float, generator: torch.Generator) -> None:
    """The head has no bias, so one hidden unit is held constant and made to serve as one."""
    streams, text, length, constant = 4, 8, 24, 8.0
    tokens = torch.randint(400, 500, (streams, length), generator=generator)
    tokens[:, text], tokens[:, text + 1 :] = AUDIO_START, PATCH
    patches = torch.randn(streams * length, *model.config.patch_shape, generator=generator).to(model.dtype)
    audio = model.patch_encoder(patches).unflatten(0, (streams, length))
    kv = Slots.allocate(model, streams).view(slice(None), length).kv
    semantic, _ = model.backbone(tokens, audio, torch.arange(length).expand(streams, -1), kv)
    margins = model.backbone.stop_margin(semantic[:, text + 1 :]).float()
    offset = margins.quantile(1 - rate).item() if rate else 1000

    tensors["stop_proj.weight"][0] = 0
    tensors["stop_proj.bias"][0] = constant
    tensors["stop_head.weight"][:, 0] = torch.tensor([offset / constant, 0])


def _training_tensors(config: ModelConfig, source: RandomTensors) -> dict[str, Tensor]:
    """What the released VAE file holds, though inference never reads it."""
    log_variance = {
        f"encoder.fc_logvar.{part}": source.tensors[f"encoder.fc_mu.{part}"].clone()
        for part in ("weight_g", "weight_v", "bias")
    }
    boundaries = torch.tensor(config.vae.rate_boundaries, dtype=torch.int32)
    return log_variance | {"decoder.sr_bin_boundaries": boundaries}


def _write_tokenizer(folder: Path) -> None:
    """SentencePiece-style BPE with byte fallback, and tokens for whole Chinese words."""
    control = {0: "<unk>", 1: "<s>", 2: "</s>", 101: "<|audio_start|>", 102: "<|audio_end|>"}
    control |= {103: "<|audio_prompt_start|>", 104: "<|audio_prompt_end|>"}
    tokens = [control.get(number, f"<unused{number}>") for number in range(105)]
    tokens += [f"<0x{byte:02X}>" for byte in range(256)]
    tokens += "▁" + string.ascii_letters + string.digits + string.punctuation + "，。！？的"
    tokens += CHINESE.replace(" ", "")
    merges = [
        (shorter, longer[-1])
        for word in [*("▁" + word for word in ENGLISH.split()), *CHINESE.split(), "<s>"]
        for shorter, longer in pairwise(word[:end] for end in range(1, len(word) + 1))
    ]
    # One of each kind that the split treats differently: a marked word, and a marked character.
    merges = [*dict.fromkeys(merges), ("▁", "你好"), ("▁", "图书馆"), ("▁", "的")]
    tokens += map("".join, merges)
    vocabulary = {token: number for number, token in enumerate(dict.fromkeys(tokens))}

    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    )
    normalizers = tokenizers.normalizers
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.add_special_tokens(list(control.values()))
    tokenizer.save(str(folder / "tokenizer.json"))
    special = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    (folder / "special_tokens_map.json").write_text(json.dumps(special))
    (folder / "tokenizer_config.json").write_text(json.dumps(special | {"tokenizer_class": "LlamaTokenizer"}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="a new or empty folder")
    parser.add_argument("--size", choices=["tiny", "small", "full"], default="tiny", help="full takes 5 GB")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--stop-rate", type=float, default=0.15, help="the chance that a patch is the last")
    args = parser.parse_args()
    if args.folder.exists() and (args.folder.is_file() or any(args.folder.iterdir())):
        parser.error(f"{args.folder} is not an empty folder, and a real checkpoint there would be lost")
    if not 0 <= args.stop_rate <= 1:
        parser.error("--stop-rate must be from 0 to 1")
    make_standin(args.folder, args.size, args.seed, args.stop_rate)
    print(f"Wrote a {args.size} stand-in to {args.folder}. It makes noise, not speech.")


if __name__ == "__main__":
    main()
