"""A reference clip, as the language models and the audio decoder need it."""

from collections.abc import Generator
from dataclasses import dataclass

import torch
from torch import Tensor

from vox_tts.voxcpm.device import upload
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.prompt import PaddedClip

PIECE_PATCHES = 16  # encoded at a time; a whole 60 s clip would take 0.5 GB for each activation
_PATCH_COST = 4  # in prompt positions: twice the arithmetic of one, and most of it in fp32
_PRIMING_PATCHES = 3  # decoded unheard, so that speech which continues the clip doesn't start cold


@dataclass(frozen=True)
class EncodedClip:
    embeddings: Tensor  # [N, C]
    last_patch: Tensor  # [1, frames, latent]
    history: Tensor  # [1, N]: the audio decoder's, at the clip's end

    @property
    def nbytes(self) -> int:
        return self.embeddings.nbytes + self.last_patch.nbytes + self.history.nbytes


def encode_clip(model: Model, clip: PaddedClip) -> Generator[int, None, EncodedClip]:
    """Pauses before each piece of the work, and yields its cost."""
    per_patch, history = model.config.input_samples_per_patch, model.audio_encoder.new_history(1)
    patches, embeddings = [], []
    for piece in torch.from_numpy(clip.samples()).split(PIECE_PATCHES * per_patch):
        yield _PATCH_COST * len(piece) // per_patch
        samples = upload(piece.numpy(), history.new_empty(len(piece)))[None, :, None]
        patches.append(model.audio_encoder(samples, history).view(-1, *model.config.patch_shape).to(model.dtype))
        embeddings.append(model.patch_encoder(patches[-1]))
    tail, history = torch.cat(patches)[-_PRIMING_PATCHES:], model.audio_decoder.new_history(1)
    model.audio_decoder(tail.flatten(0, 1)[None].float(), history)
    return EncodedClip(torch.cat(embeddings), tail[-1:].clone(), history)
