"""The warm-up, which runs every shape that a request can bring, so that no stream waits for a shape's first use.

On a GPU, that is when Triton compiles a kernel, cuDNN plans a convolution and the libraries take their workspaces.
"""

import numpy as np

from vox_tts.engine import Clip
from vox_tts.voxcpm.clips import PIECE_PATCHES, encode_clip
from vox_tts.voxcpm.graphs import PIECE_BUCKETS, row_buckets
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.model.backbone import MAX_POSITIONS
from vox_tts.voxcpm.prompt import PaddedClip
from vox_tts.voxcpm.state import PrefillBuffers, Slots, allocate_kv
from vox_tts.voxcpm.step import prefill, step


def warm_up(model: Model, streams: int) -> None:
    """Run every shape of a prompt, and a step of each bucket up to `streams`."""
    warm_prompts(model)
    slots = Slots.allocate(model, streams)
    for rows in row_buckets(streams):
        step(model, slots.view(slice(rows), MAX_POSITIONS))


def warm_prompts(model: Model) -> None:
    """Encode a clip's piece of each length, and prefill a pass of each size."""
    for patches in range(1, PIECE_PATCHES + 1):  # a clip's last piece can have any length
        clip = PaddedClip(silence(model, patches), left=0, right=0)
        list(encode_clip(model, clip))  # which runs the generator to its end
    pieces = PrefillBuffers.allocate(model, max(PIECE_BUCKETS), allocate_kv(model, 1))
    prefill(model, pieces.view(slice(1), MAX_POSITIONS, blocks=1))
    for length in PIECE_BUCKETS:
        prefill(model, pieces.view(slice(length), MAX_POSITIONS))


def silence(model: Model, patches: int) -> Clip:
    """Return a silent clip that is so many patches long."""
    return Clip(np.zeros(patches * model.config.input_samples_per_patch, np.float32))
