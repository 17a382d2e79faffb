from itertools import pairwise

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from helpers.support import open_model, relative_error

FRAMES = 30  # more than the decoder looks back


@pytest.fixture(scope="module")
def model(standin):
    return open_model(standin)


@settings(max_examples=12)
@example(cuts={1, 2, 3, FRAMES - 1})  # pieces that are shorter than a layer's past
@given(cuts=st.sets(st.integers(1, FRAMES - 1), min_size=1, max_size=6))
@pytest.mark.parametrize(("name", "per_frame", "channels"), [("audio_encoder", 640, 1), ("audio_decoder", 1, 64)])
def test_any_chunking_equals_whole(model, name, per_frame, channels, cuts):
    network = getattr(model, name)
    signal = torch.randn(1, FRAMES * per_frame, channels, generator=torch.Generator().manual_seed(0))
    history = network.new_history(1)
    edges = [per_frame * cut for cut in (0, *sorted(cuts), FRAMES)]
    chunked = torch.cat([network(signal[:, start:end], history) for start, end in pairwise(edges)], 1)
    assert relative_error(chunked, network(signal, network.new_history(1))) < 1e-5
