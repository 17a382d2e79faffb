"""How many windows Whisper takes at once on a GPU."""

import weakref
from copy import copy

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from vox_tts.asr.extra import RESERVE_BYTES
from vox_tts.asr.transcriber import gpu_batch_size
from vox_tts.asr.whisper_models import open_whisper


class PeakValues(TorchDispatchMode):
    """The most values that new tensors have held at once."""

    def __init__(self):
        super().__init__()
        self.peak, self._live = 0, weakref.WeakKeyDictionary()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        given = {leaf.untyped_storage() for leaf in tree_leaves(args) if isinstance(leaf, torch.Tensor)}
        for leaf in tree_leaves(result):
            if isinstance(leaf, torch.Tensor) and (storage := leaf.untyped_storage()) not in given:
                self._live[storage] = storage.nbytes() // leaf.element_size()
        self.peak = max(self.peak, sum(self._live.values()))
        return result


@pytest.fixture(scope="module")
def checkpoint():
    return open_whisper("openai/whisper-tiny", torch.device("cpu"), torch.float32)


@torch.no_grad()
def test_the_bound_on_a_window_holds_and_is_close(checkpoint):
    with (
        PeakValues() as seen,
        checkpoint.decoding(checkpoint.encode(torch.zeros(2, checkpoint.mel_bins, 3000))) as (step, keep),
    ):
        step(torch.zeros(2, checkpoint.context, dtype=torch.long))
        keep([1])
    assert 0.4 < seen.peak / 2 / checkpoint.window_values <= 1


@pytest.mark.parametrize(("free", "windows"), [(0, 4), (0.8e9, 4), (2.8e9, 9), (60e9, 16)])
def test_the_default_recogniser_stays_within_its_reserve_unless_there_is_plenty(checkpoint, free, windows):
    turbo = copy(checkpoint)  # with the sizes of large-v3-turbo
    turbo.width = 1280
    turbo.decoder_layers = 4
    turbo.weight_bytes = 2 * 809 * 10**6
    assert gpu_batch_size(turbo, int(free)) == windows
    assert turbo.weight_bytes + 4 * 2 * turbo.window_values <= RESERVE_BYTES
