"""Encoding a reference clip into what the language models and the audio decoder need of it."""

from collections.abc import Generator
from dataclasses import dataclass

import torch
from torch import Tensor

from vox_tts.voxcpm.device import upload
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.prompt import PaddedClip

PIECE_PATCHES = 16  # encoded at a time; a whole 60 s clip would take 0.5 GB for each activation
_PATCH_COST = 4  # of encoding a patch, in prompt positions: it is twice the arithmetic of one, and mostly in fp32
_PRIMING_PATCHES = 3  # decoded unheard, so that speech which continues the clip doesn't start cold


@dataclass(frozen=True)
class EncodedClip:
    """A clip's embeddings for the prompt, and the state from which speech can continue it."""

    embeddings: Tensor  # [patches, C]
    last_patch: Tensor  # [1, frames, latent]
    history: Tensor  # [1, N]: the audio decoder's, at the clip's end

    @property
    def nbytes(self) -> int:
        return self.embeddings.nbytes + self.last_patch.nbytes + self.history.nbytes


def encode_clip(model: Model, clip: PaddedClip, lora: int = 0) -> Generator[int, None, EncodedClip]:
    """Encode the clip a piece at a time. Before each piece it pauses, and yields the cost in prompt positions."""
    samples_per_patch = model.config.input_samples_per_patch
    history = model.audio_encoder.new_history(1)
    loras = torch.full((1,), lora, device=model.device) if model.named_loras else None
    patches = []
    embeddings = []
    for piece in torch.from_numpy(clip.samples()).split(PIECE_PATCHES * samples_per_patch):
        yield _PATCH_COST * len(piece) // samples_per_patch
        samples = upload(piece.numpy(), history.new_empty(len(piece)))
        latents = model.audio_encoder(samples[None, :, None], history)
        latents = latents.view(-1, *model.config.patch_shape).to(model.dtype)
        patches.append(latents)
        embeddings.append(model.patch_encoder(latents, loras))

    tail = torch.cat(patches)[-_PRIMING_PATCHES:]
    history = model.audio_decoder.new_history(1)
    model.audio_decoder(tail.flatten(0, 1)[None].float(), history)
    return EncodedClip(torch.cat(embeddings), last_patch=tail[-1:].clone(), history=history)
