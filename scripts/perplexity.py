"""Measure what `--quantization int8` costs a trained language model, at several group sizes.

    python scripts/perplexity.py book.txt

A stand-in's random weights have no outliers, so they say nothing about a group size. This puts the layers of a small
Llama through the engine's own quantiser, and prints its perplexity on the text and how far its predictions moved.
"""

import argparse
import copy
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that a bare checkout will do

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

from vox_tts.voxcpm.model.int8 import GROUP_SIZE, quantize

_WINDOW = 1024  # tokens; each window is read with no context from the last

# A layer's dense weights, stacked as the engine stacks them.
_STACKS = (
    ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    ("self_attn.o_proj",),
    ("mlp.gate_proj", "mlp.up_proj"),
    ("mlp.down_proj",),
)


@torch.no_grad()
def quantized(model: Any, group_size: int) -> Any:
    """Return a copy of the model, with the weights that its layers would have in int8."""
    model = copy.deepcopy(model)
    for layer in model.model.layers:
        for names in _STACKS:
            weights = [layer.get_submodule(name).weight for name in names]
            values, scales = quantize(torch.cat(weights), group_size)
            rows = (values * scales).flatten(0, 1)
            for weight in weights:
                weight.copy_(rows[: len(weight)])
                rows = rows[len(weight) :]
    return model


@torch.no_grad()
def compare(models: Sequence[Any], tokens: Tensor) -> list[tuple[float, float]]:
    """Return each model's perplexity, and its KL divergence from the first in nats a token."""
    losses = [0.0] * len(models)
    divergences = [0.0] * len(models)
    for window, targets in zip(tokens[:-1].split(_WINDOW), tokens[1:].split(_WINDOW), strict=True):
        for index, model in enumerate(models):
            predicted = model(window[None]).logits[0].log_softmax(-1)
            if index == 0:
                original = predicted
            losses[index] += F.nll_loss(predicted, targets, reduction="sum").item()
            divergences[index] += F.kl_div(predicted, original, reduction="sum", log_target=True).item()
    count = len(tokens) - 1
    return [(math.exp(loss / count), divergence / count) for loss, divergence in zip(losses, divergences, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("text", type=Path, help="a file of prose, in UTF-8")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a Llama's hub id or folder")
    parser.add_argument("--tokens", type=int, default=20 * _WINDOW, help="how many to predict, from the text's start")
    parser.add_argument("--group-sizes", type=int, nargs="+", default=[GROUP_SIZE // 2, GROUP_SIZE, GROUP_SIZE * 2])
    args = parser.parse_args()
    if min(args.tokens, *args.group_sizes) < 1:
        parser.error("--tokens and --group-sizes must be at least 1.")
    try:
        text = args.text.read_text(encoding="utf-8")
    except (OSError, UnicodeError) as error:
        parser.error(f"{args.text} can't be read: {error}")

    tokenizer = AutoTokenizer.from_pretrained(args.model)
    tokens = torch.tensor(tokenizer.encode(text, truncation=True, max_length=args.tokens + 1))
    if len(tokens) < 2:
        parser.error(f"{args.text} has fewer than two tokens.")
    model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    copies = [quantized(model, size) for size in args.group_sizes]
    (before, _), *results = compare([model, *copies], tokens)

    print(f"{args.model}, on {len(tokens) - 1} tokens of {args.text.name}\n")
    print("| Group size | Perplexity | Change | KL divergence, nats |\n|---|---|---|---|")
    print(f"| Not quantised | {before:.3f} | | |")
    for size, (after, divergence) in zip(args.group_sizes, results, strict=True):
        print(f"| {size} | {after:.3f} | {100 * (after / before - 1):+.2f} % | {divergence:.5f} |")


if __name__ == "__main__":
    main()
