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
from collections.abc import Sequence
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

# The words that a stand-in's tokenizer knows whole.
ENGLISH = "the and is of to this that Hello world Good evening morning library opens tomorrow voice warm"
CHINESE = "你好 这是 一个 测试 程序 图书馆 明天 上午 开门 今天 天气 真好 温柔 女声 欢迎 使用 语音 世界"

_SOME_TARGETS = ("q_proj", "v_proj", "o_proj", "up_proj", "down_proj")  # some, not all, of each fused product

_CONTROL_TOKENS = {
    0: "<unk>",
    1: "<s>",
    2: "</s>",
    101: "<|audio_start|>",
    102: "<|audio_end|>",
    103: "<|audio_prompt_start|>",
    104: "<|audio_prompt_end|>",
}


def make_standin(folder: Path, size: str = "tiny", seed: int = 0, stop_rate: float = 0.15) -> None:
    """Write a stand-in. `stop_rate` is roughly the chance that a patch is the last; at 0 the model never stops."""
    document = config_document(size)
    config = parse_config(document)
    model_tensors = RandomTensors(seed, torch.bfloat16)
    vae_tensors = RandomTensors(seed + 1, torch.float32)
    with torch.inference_mode():
        # Building the model asks for every tensor that it needs, which is what invents them.
        model = Model(config, model_tensors.weights, vae_tensors.weights, timesteps=2)
        generator = torch.Generator().manual_seed(seed)
        _calibrate_stop_head(model, model_tensors.tensors, stop_rate, generator)
        calibrate_vae(config, vae_tensors, generator)

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(document, indent=2))
    save_file(model_tensors.tensors, folder / "model.safetensors")
    vae_state = vae_tensors.tensors | _training_tensors(config, vae_tensors)
    torch.save({"state_dict": vae_state}, folder / "audiovae.pth")
    _write_tokenizer(folder)


def make_lora(
    folder: Path,
    standin: Path,
    rank: int = 4,
    alpha: int = 6,
    size: float = 0.1,
    seed: int = 0,
    targets: Sequence[str] = _SOME_TARGETS,
) -> None:
    """Write a LoRA as OpenBMB's trainer does. Each update's norm is about `size` times its weight's.

    It adapts the projections, and the layers of the LMs and the DiT whose own name is among the `targets`.
    """
    stacks = rf"(base_lm|residual_lm|feat_decoder)\..*\.({'|'.join(targets)})"
    projections = r"(enc_to_lm|lm_to_dit|res_to_dit|fusion_concat)_proj"
    generator = torch.Generator().manual_seed(seed)
    tensors = {}
    for name, weight in sorted(load_file(standin / "model.safetensors").items()):
        if re.fullmatch(rf"({stacks}|{projections})\.weight", name):
            layer = name.removesuffix(".weight")
            outputs, inputs = weight.shape
            tensors[f"{layer}.lora_A"] = torch.randn(rank, inputs, generator=generator) / math.sqrt(inputs)
            tensors[f"{layer}.lora_B"] = torch.randn(outputs, rank, generator=generator) * size * rank**0.5 / alpha
    settings = {
        "r": rank,
        "alpha": alpha,
        "target_modules_lm": targets,
        "target_modules_dit": targets,
        "enable_lm": True,
        "enable_dit": True,
        "enable_proj": True,
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "lora_config.json").write_text(json.dumps({"base_model": str(standin), "lora_config": settings}))
    save_file(tensors, folder / "lora_weights.safetensors")


def make_loras(folder: Path, standin: Path, count: int) -> dict[str, str]:
    """Write LoRAs of rank 32 on the attention's layers, as the trainer's recipe has them. Returns their folders."""
    folders = {}
    for number in range(1, 1 + count):
        name = f"lora-{number}"
        make_lora(folder / name, standin, rank=32, seed=number, targets=("q_proj", "k_proj", "v_proj", "o_proj"))
        folders[name] = str(folder / name)
    return folders


def config_document(size: str) -> dict[str, Any]:
    """Return the contents of `config.json`: the released ones, shrunk if `size` is "tiny" or "small"."""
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
    """Shift the stop head's margin, so that it stops at this `rate` of the patches of some random streams.

    The head has no bias, so one hidden unit is held constant and made to serve as one.
    """
    margins = _sample_stop_margins(model, generator)
    offset = margins.quantile(1 - rate).item() if rate else 1000
    constant = 8.0
    tensors["stop_proj.weight"][0] = 0
    tensors["stop_proj.bias"][0] = constant
    tensors["stop_head.weight"][:, 0] = torch.tensor([offset / constant, 0])


def _sample_stop_margins(model: Model, generator: torch.Generator) -> Tensor:
    """Run the language models over random text and then random audio, and return the margins: [streams, patches]."""
    streams = 4
    length = 24
    text_length = 8
    audio_from = text_length + 1
    tokens = torch.randint(400, 500, (streams, length), generator=generator)
    tokens[:, text_length] = AUDIO_START
    tokens[:, audio_from:] = PATCH
    patches = torch.randn(streams * length, *model.config.patch_shape, generator=generator).to(model.dtype)
    audio = model.patch_encoder(patches).unflatten(0, (streams, length))
    positions = torch.arange(length).expand(streams, -1)
    kv = Slots.allocate(model, streams).view(slice(None), length).kv
    semantic, _ = model.backbone(tokens, audio, positions, kv)
    return model.backbone.stop_margin(semantic[:, audio_from:]).float()


def _training_tensors(config: ModelConfig, source: RandomTensors) -> dict[str, Tensor]:
    """Return the tensors that the released VAE file holds, though inference never reads them."""
    tensors = {}
    for part in ("weight_g", "weight_v", "bias"):
        tensors[f"encoder.fc_logvar.{part}"] = source.tensors[f"encoder.fc_mu.{part}"].clone()
    tensors["decoder.sr_bin_boundaries"] = torch.tensor(config.vae.rate_boundaries, dtype=torch.int32)
    return tensors


def _merges() -> list[tuple[str, str]]:
    """Return the BPE merges that build each known word, a character at a time."""
    marked_english = ["▁" + word for word in ENGLISH.split()]
    merges = []
    for word in [*marked_english, *CHINESE.split(), "<s>"]:
        for end in range(1, len(word)):
            merge = (word[:end], word[end])
            if merge not in merges:
                merges.append(merge)
    # One of each kind that the split treats differently: a marked word, and a marked character.
    merges += [("▁", "你好"), ("▁", "图书馆"), ("▁", "的")]
    return merges


def _write_tokenizer(folder: Path) -> None:
    """Write a SentencePiece-style BPE with byte fallback, and tokens for whole Chinese words."""
    merges = _merges()
    tokens = [_CONTROL_TOKENS.get(number, f"<unused{number}>") for number in range(max(_CONTROL_TOKENS) + 1)]
    tokens.extend(f"<0x{byte:02X}>" for byte in range(256))
    characters = (
        "▁" + string.ascii_letters + string.digits + string.punctuation + "，。！？的" + CHINESE.replace(" ", "")
    )
    tokens.extend(characters)
    tokens.extend(left + right for left, right in merges)
    vocabulary = {token: number for number, token in enumerate(dict.fromkeys(tokens))}

    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    )
    normalizers = tokenizers.normalizers
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.add_special_tokens(list(_CONTROL_TOKENS.values()))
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
