"""The default number of streams."""

import json

import pytest
import torch

from make_standin import RELEASED_CONFIG
from vox_tts import Synthesizer
from vox_tts.asr.extra import memory_reserve
from vox_tts.voxcpm import memory
from vox_tts.voxcpm.config import parse_config
from vox_tts.voxcpm.engine import VoxCpmEngine
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.weights import Weights

GIB = 2**30
WEIGHTS_AND_CONTEXT = 5.5e9  # bytes: the released model in bf16, and what CUDA takes for itself


@pytest.fixture(scope="module")
def full_size():
    """The released model's shapes, without its memory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Weights, "_read_into", lambda self, tensor, name: tensor)
        patch.setattr(torch.Tensor, "tolist", lambda tensor: [0.0] * len(tensor))
        weights = [Weights(None, torch.device("meta"), dtype) for dtype in (torch.bfloat16, torch.float32)]
        return Model(parse_config(json.loads(RELEASED_CONFIG.read_text())), *weights, timesteps=2)


@pytest.mark.parametrize(("card_gib", "streams"), [(6, 1), (8, 3), (12, 46), (80, 66)])
def test_streams_follow_the_cards_memory_up_to_its_speed(full_size, monkeypatch, caplog, card_gib, streams):
    monkeypatch.setattr(memory, "free_bytes", lambda device: int(card_gib * GIB - WEIGHTS_AND_CONTEXT))
    monkeypatch.setattr(memory, "_useful_streams", lambda device: 66)
    assert memory.default_streams(full_size, memory_reserve()) == streams
    assert ("may run out of memory" in caplog.text) == (card_gib == 6)


@pytest.mark.parametrize(("free", "asked", "streams"), [(None, None, 4), (9e9, None, 4), (2.71e9, None, 2), (0, 6, 6)])
def test_the_library_leaves_room_for_the_recogniser_unless_told(standin, monkeypatch, free, asked, streams):
    monkeypatch.setattr(memory, "free_bytes", lambda device: free and int(free))
    with Synthesizer.load(standin, device="cpu", timesteps=2, max_streams=asked) as tts:
        assert tts._engine.info.max_streams == tts._engine._worker._scheduler._max_streams == streams


@pytest.mark.gpu
def test_a_gpu_sizes_itself(standin):
    engine = VoxCpmEngine(str(standin), device="cuda", timesteps=2)
    engine.close()
    assert engine.info.max_streams == torch.cuda.get_device_properties().multi_processor_count // 2
