"""Planning memory from config.json. The cards are pretended, and every size is computed."""

import json
import platform
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from count_operators import DEVICE, counting
from make_standin import RELEASED_CONFIG, make_lora
from vox_tts import LoadError, Synthesizer
from vox_tts.asr.extra import RESERVE_BYTES
from vox_tts.engine import EngineConfig
from vox_tts.utils import hub
from vox_tts.voxcpm import memory
from vox_tts.voxcpm.config import parse_config
from vox_tts.voxcpm.fitting import Footprint, place_whisper
from vox_tts.voxcpm.lora import read_loras
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.state import allocate_kv
from vox_tts.voxcpm.weights import Weights

CONFIG = parse_config(json.loads(RELEASED_CONFIG.read_text()))
CUDA = torch.device("cuda:0")
TAKEN = 1.3e9  # bytes, by the driver, the CUDA context and a desktop, as the manual assumes


def free_on(card_gib):
    return int(card_gib * 2**30 - TAKEN)


class DownloadBeganError(Exception):
    pass


@pytest.fixture
def card(monkeypatch):
    """A Linux machine's GPU, and a hub that serves the released config.json but stops at any other file."""
    card = SimpleNamespace(free=0, capability=(8, 9), is_integrated=False, multi_processor_count=24)

    def download(repo, *names):
        if names != ("config.json",):
            raise DownloadBeganError
        return RELEASED_CONFIG

    monkeypatch.setattr(hub, "download", download)
    monkeypatch.setattr(platform, "system", lambda: "Linux")
    monkeypatch.setattr(platform, "release", lambda: "6.8.0")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "init", lambda: None)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: card.capability)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: card)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (card.free, 0))
    return card


def held_bytes(thing, seen):
    """Return the bytes of the storages that can be reached from `thing`."""
    if isinstance(thing, torch.Tensor):
        thing = thing.untyped_storage()
    if id(thing) in seen:
        return 0
    seen[id(thing)] = thing
    if isinstance(thing, torch.UntypedStorage):
        return thing.nbytes()
    parts = thing if isinstance(thing, list | tuple) else getattr(thing, "__dict__", {}).values()
    return sum(held_bytes(part, seen) for part in parts)


@pytest.mark.parametrize(("dtype", "is_quantized"), [(torch.float32, False), (torch.bfloat16, True)])
def test_the_computed_sizes_are_just_below_those_of_a_built_model(dtype, is_quantized):
    config = replace(
        CONFIG, base_lm=replace(CONFIG.base_lm, layers=1), residual_lm=replace(CONFIG.residual_lm, layers=1)
    )

    def weights(dtype):
        return Weights(lambda name, shape: torch.empty(shape, dtype=dtype, device=DEVICE), DEVICE, dtype)

    with counting():
        model = Model(config, weights(dtype), weights(torch.float32), 2, is_quantized)
    footprint = Footprint(config, dtype, is_quantized)
    assert 0.99 < footprint.weight_bytes / held_bytes(model, {}) <= 1
    assert footprint.slot_bytes == allocate_kv(model, 1).nbytes


def test_named_loras_count_at_their_own_size(standin, tmp_path):
    make_lora(tmp_path, standin)
    loras = read_loras(str(tmp_path), {"anna": str(tmp_path), "ben": str(tmp_path)})
    sizes = [Footprint.of(CONFIG, CUDA, torch.float32, False, some).weight_bytes for some in (loras, [])]
    assert sizes[0] - sizes[1] == 2 * sum(factor.nbytes for factor in loras[0].tensors.values())


@pytest.mark.parametrize(
    ("card_gib", "is_quantized", "whisper", "streams"),
    [(6, True, "cpu", 13), (8, False, "cpu", 18), (8, True, "cpu", 34), (10, False, "cuda:0", 19)],
)
def test_the_manuals_table_of_cards(card, card_gib, is_quantized, whisper, streams):
    footprint = Footprint(CONFIG, torch.bfloat16, is_quantized)
    free = free_on(card_gib)
    assert place_whisper(footprint, CUDA, free, EngineConfig(reserve=RESERVE_BYTES)) == whisper
    assert footprint.streams_in(free if whisper == "cpu" else free - RESERVE_BYTES) == streams
    assert memory.most_streams(CUDA) == 16  # even with the few multiprocessors of such a card


@pytest.mark.parametrize(
    ("card_gib", "options", "whisper"),
    [(8, {"asr_device": "cuda"}, "cuda:0"), (80, {"asr_device": "cpu"}, "cpu"), (12, {"max_streams": 48}, "cpu")],
)
def test_whispers_device_follows_the_flags(card, card_gib, options, whisper):
    config = EngineConfig(reserve=RESERVE_BYTES, **options)
    assert place_whisper(Footprint(CONFIG, torch.bfloat16), CUDA, free_on(card_gib), config) == whisper


@pytest.mark.parametrize(
    ("free", "capability", "options", "ways"),
    [
        (4.5e9, (8, 6), {}, "--quantization int8; or --device cpu.*1.1 GB more"),
        (3e9, (8, 6), {}, "--device cpu.*2.6 GB more"),
        (7e9, (7, 5), {}, "--quantization int8; or --dtype bfloat16; or --dtype bfloat16 --quantization int8; or"),
        (7e9, (8, 6), {"max_streams": 40}, "--max-streams 15; or --quantization int8 --max-streams 31; or"),
    ],
)
def test_a_card_that_is_too_small_is_told_what_would_fit_before_any_download(card, free, capability, options, ways):
    card.free = int(free)
    card.capability = capability
    with pytest.raises(LoadError, match=f"cuda:0 has too little free memory.* It would fit with {ways}") as refusal:
        Synthesizer.load(**options)
    assert "HF_ENDPOINT" not in str(refusal.value)


@pytest.mark.parametrize("excuse", ["the weights fit", "integrated", "WSL"])
def test_a_start_that_may_work_is_only_warned(card, monkeypatch, caplog, excuse):
    card.free = int(5.1e9 if excuse == "the weights fit" else 2e9)
    card.is_integrated = excuse == "integrated"
    monkeypatch.setattr(memory, "available_bytes", lambda: card.free)
    if excuse == "WSL":
        monkeypatch.setattr(platform, "release", lambda: "5.15.167.4-microsoft-standard-WSL2")
    with pytest.raises(DownloadBeganError):
        Synthesizer.load()
    assert "Trying all the same" in caplog.text


@pytest.mark.parametrize(("is_integrated", "free"), [(True, 90e9), (False, 2e9)])
def test_an_integrated_gpu_can_have_the_page_cache(card, monkeypatch, is_integrated, free):
    card.free = int(2e9)
    card.is_integrated = is_integrated
    monkeypatch.setattr(memory, "available_bytes", lambda: int(90e9))
    assert memory.free_bytes(CUDA) == free


def test_a_card_without_room_for_a_context_is_refused_likewise(card, monkeypatch):
    def full(device):
        raise torch.AcceleratorError("CUDA error: out of memory")

    monkeypatch.setattr(torch.cuda, "mem_get_info", full)
    with pytest.raises(LoadError, match=r"too little free memory: 0\.0 GB"):
        Synthesizer.load()


@pytest.mark.parametrize(
    ("options", "message"), [({"asr_device": "gpu"}, "--asr-device.*'gpu'"), ({"unload_after": 0}, "more than 0")]
)
def test_bad_options_stop_the_start(options, message):
    with pytest.raises(LoadError, match=message):
        Synthesizer.load("piper", **options)
