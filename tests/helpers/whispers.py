"""Checkpoints in the shapes that people bring, all made from openai/whisper-tiny, so that each really hears.

`EvenRecogniser` is for tests of what becomes of word times, which need them to be known.
"""

import json
import math
import re
from itertools import pairwise

import numpy as np
import torch
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration, WhisperTokenizer

from vox_tts import RecogniserError
from vox_tts.asr.recogniser import Recogniser
from vox_tts.asr.windows import TimeSpan

TINY = "openai/whisper-tiny"

_OPENAI_NAMES = {
    r"\.layers\.": ".blocks.",
    r"self_attn": "attn",
    r"encoder_attn": "cross_attn",
    r"attn_layer_norm": "attn_ln",
    r"final_layer_norm": "mlp_ln",
    r"^encoder\.layer_norm": "encoder.ln_post",
    r"^decoder\.layer_norm": "decoder.ln",
    r"q_proj": "query",
    r"k_proj": "key",
    r"v_proj": "value",
    r"out_proj": "out",
    r"fc1": "mlp.0",
    r"fc2": "mlp.2",
    r"embed_tokens": "token_embedding",
    r"embed_positions\.weight": "positional_embedding",
}


class EvenRecogniser(Recogniser):
    """It spreads a recording's words evenly over it, and fails after so many `calls`."""

    def __init__(self, calls=math.inf):
        super().__init__()
        self.calls_left = calls

    async def aalign(self, recording, words, language=None):
        self.calls_left -= 1
        if self.calls_left < 0:
            raise RecogniserError("The test's fault.")
        edges = np.linspace(0, recording.seconds, len(words) + 1)
        return [TimeSpan(start, end) for start, end in pairwise(edges)]


@torch.no_grad()
def fine_tuned(folder, *changes):
    model = WhisperForConditionalGeneration.from_pretrained(TINY)
    tokenizer = WhisperTokenizer.from_pretrained(TINY)
    for change in changes:
        change(model, tokenizer)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def with_128_mel_bins(model, _):
    """Each of the 80 bins becomes the mean of the narrower bins that it overlaps."""
    wide, narrow = (WhisperFeatureExtractor(bins).mel_filters for bins in (80, 128))  # [frequencies, bins]
    overlap = wide.T @ narrow
    mixing = torch.from_numpy((overlap / overlap.sum(axis=1, keepdims=True)).astype(np.float32))
    convolution = model.model.encoder.conv1
    convolution.weight = torch.nn.Parameter(torch.einsum("owk,wn->onk", convolution.weight, mixing).contiguous())
    model.config.num_mel_bins = 128


def without_timestamps(model, tokenizer):
    model.resize_token_embeddings(tokenizer.convert_tokens_to_ids("<|notimestamps|>") + 1)


def with_a_short_context(model, _):
    positions = model.model.decoder.embed_positions
    positions.weight = torch.nn.Parameter(positions.weight[:32].clone())
    model.config.max_target_positions = 32


def only_saying(token):
    def change(model, tokenizer):
        decoder = model.model.decoder
        embedding = decoder.embed_tokens.weight[tokenizer.convert_tokens_to_ids(token)]
        decoder.layer_norm.weight.zero_()
        decoder.layer_norm.bias.copy_(embedding.mul_(100))

    return change


def overflowing(model, _):
    model.model.encoder.conv1.bias.fill_(torch.nan)


def force_translation_from_german(folder):
    """As transformers wrote it before there were generation configs."""
    (folder / "generation_config.json").unlink()
    config = json.loads((folder / "config.json").read_text())
    config["forced_decoder_ids"] = [[1, 50261], [2, 50358]]
    (folder / "config.json").write_text(json.dumps(config))


def as_pt(path):
    model = WhisperForConditionalGeneration.from_pretrained(TINY)
    config = model.config
    weights = {}
    for name, weight in model.model.state_dict().items():
        for ours, theirs in _OPENAI_NAMES.items():
            name = re.sub(ours, theirs, name)
        weights[name] = weight
    dims = {
        "n_mels": config.num_mel_bins,
        "n_vocab": config.vocab_size,
        "n_audio_ctx": config.max_source_positions,
        "n_audio_state": config.d_model,
        "n_audio_head": config.encoder_attention_heads,
        "n_audio_layer": config.encoder_layers,
        "n_text_ctx": config.max_target_positions,
        "n_text_state": config.d_model,
        "n_text_head": config.decoder_attention_heads,
        "n_text_layer": config.decoder_layers,
    }
    torch.save({"dims": dims, "model_state_dict": weights}, path)
    return str(path)
