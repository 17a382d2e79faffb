"""The model's autoregressive half, which turns the text and the speech so far into the conditions of the next patch."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from vox_tts.voxcpm.config import ModelConfig
from vox_tts.voxcpm.model.linear import Linear
from vox_tts.voxcpm.model.transformer import CausalStack, FullStack
from vox_tts.voxcpm.weights import Weights

PATCH = -1  # in place of a token id: this position holds audio

# The length of a stream's KV cache, which is 75 MB in bf16.
# It has room for a 60 s clip twice over, its transcript and a segment's speech.
MAX_POSITIONS = 2048


class PatchEncoder:
    """The network that turns patches [N, frames, latent] into the embeddings [N, C] that the language models read."""

    def __init__(self, weights: Weights, config: ModelConfig) -> None:
        own = weights / "feat_encoder"
        width = config.encoder.width
        self._summary_token = own.get("special_token", 1, 1, 1, width)[0]
        self._project_in = Linear.load(own / "in_proj", config.vae.latent_size, width)
        self.stack = FullStack(own / "encoder", config.encoder, 1 + config.patch_frames)
        self._project_out = Linear.load(weights / "enc_to_lm_proj", width, config.base_lm.width)

    def __call__(self, patches: Tensor, loras: Tensor | None = None) -> Tensor:
        summary_tokens = self._summary_token.expand(len(patches), -1, -1)
        x = torch.cat([summary_tokens, self._project_in(patches, loras)], 1)
        summaries = self.stack(x, slice(0, 1), loras)[:, 0]
        return self._project_out(summaries, loras)


class Backbone:
    """The base LM, whose quantised output says what to say, and the residual LM, which adds how it sounds."""

    def __init__(self, weights: Weights, config: ModelConfig, quantize: bool = False) -> None:
        """With `quantize`, the two LMs' layers are kept in int8."""
        width = config.base_lm.width
        lms = replace(weights, quantize=quantize)
        self._base_layers = config.base_lm.layers
        self._embeddings = weights.get("base_lm.embed_tokens.weight", config.vocab_size, width)
        self.base_lm = CausalStack(lms / "base_lm", config.base_lm, MAX_POSITIONS)
        self._quantize_in = Linear.load(weights / "fsq_layer.in_proj", width, config.quantizer_size)
        self._quantize_out = Linear.load(weights / "fsq_layer.out_proj", config.quantizer_size, width)
        self._quantizer_scale = config.quantizer_scale
        self._fuse = Linear.load(weights / "fusion_concat_proj", 2 * width, width)
        self.residual_lm = CausalStack(lms / "residual_lm", config.residual_lm, MAX_POSITIONS)
        self._stop_hidden = Linear.load(weights / "stop_proj", width, width)
        self.stop_head = Linear.load(weights / "stop_head", width, 2, bias=False)

    def __call__(
        self,
        tokens: Tensor,
        audio: Tensor,
        positions: Tensor,
        kv: Tensor,
        rows: Tensor | None = None,
        loras: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Run both LMs, and return the base LM's semantic output and the residual LM's, each [B, T, C].

        Args:
            tokens: [B, T] ids, or PATCH.
            audio: [B, T, C] from the patch encoder; read only where the token is PATCH.
            positions: [B, T].
            kv: The base LM's layers and then the residual LM's; updated in place.
            rows: [B], each stream's row of `kv`; by default its own number. Several may continue one another in a row.
            loras: [B].
        """
        is_patch = (tokens == PATCH)[..., None]
        x = torch.where(is_patch, audio, F.embedding(tokens.clamp(min=0), self._embeddings))
        semantic = self.base_lm(x, positions, kv[: self._base_layers], rows, loras)
        semantic = torch.where(is_patch, self.quantize(semantic, loras), semantic)
        fused = self._fuse(torch.cat([semantic, audio.masked_fill(~is_patch, 0)], -1), loras)
        residual = self.residual_lm(fused, positions, kv[self._base_layers :], rows, loras)
        return semantic, residual

    def quantize(self, x: Tensor, loras: Tensor | None = None) -> Tensor:
        """Apply finite scalar quantisation: narrow `x`, round each value to one of a few levels, and widen it again."""
        levels = (self._quantize_in(x, loras).tanh() * self._quantizer_scale).round()
        return self._quantize_out(levels / self._quantizer_scale, loras)

    def stop_margin(self, semantic: Tensor, loras: Tensor | None = None) -> Tensor:
        """Return the stop margin [B], above zero if the patch that `semantic` [B, C] conditions is the last."""
        hidden = F.silu(self._stop_hidden(semantic, loras))
        go_on, stop = self.stop_head(hidden, loras).unbind(-1)
        return stop - go_on
