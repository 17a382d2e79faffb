"""Choosing a device and a dtype, and what is done on each kind. The GPUs are pretended."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.torch_version import TorchVersion

from count_operators import counting
from helpers.support import open_engine
from make_standin import config_document
from vox_tts import LoadError
from vox_tts.asr import recogniser, transcriber
from vox_tts.voxcpm import cross_check, loader
from vox_tts.voxcpm.config import parse_config
from vox_tts.voxcpm.device import claim_gpu, pick_device, pick_dtype, upload
from vox_tts.voxcpm.graphs import CudaCapture
from vox_tts.voxcpm.kernels.cases import Variant

CPU = torch.device("cpu")
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12020)."


def raising(message):
    def call(*_, **__):
        raise RuntimeError(message)

    return call


@pytest.fixture
def nvidia(monkeypatch):
    """The streams that threads have taken as their own."""
    streams = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "init", lambda: None)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    monkeypatch.setattr(torch.cuda, "Stream", lambda priority=0: SimpleNamespace(priority=priority))
    monkeypatch.setattr(torch.cuda, "set_stream", streams.append)
    return streams


@pytest.fixture
def apple(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.13.0"))
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 10**10)
    monkeypatch.setattr(torch.mps, "current_allocated_memory", lambda: 0)


@pytest.mark.parametrize(("capability", "dtype"), [((9, 0), torch.bfloat16), ((7, 5), torch.float32)])
def test_an_nvidia_gpu_runs_bf16_from_ampere_on(nvidia, monkeypatch, capability, dtype):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert (pick_device(), pick_dtype("auto", pick_device())) == (torch.device("cuda:0"), dtype)


@pytest.mark.parametrize(
    ("flags", "allowed", "dtype"),
    [
        ({"avx512_bf16": True}, "AVX512", torch.bfloat16),
        ({"avx512_bf16": True}, "AVX2", torch.float32),
        ({"avx512_bf16": False}, "AVX512", torch.float32),
        ({"architecture": "arm64", "bf16": True}, "DEFAULT", torch.float32),
    ],
)
def test_a_cpu_runs_bf16_where_it_has_the_instructions(monkeypatch, flags, allowed, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: flags)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: allowed)
    assert pick_dtype("auto", CPU) == dtype


def test_an_old_driver_is_named_with_the_way_out(nvidia, monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "init", raising(OLD_DRIVER))
    with pytest.raises(LoadError, match=r"too old.*Update the driver.*580.*setup\.sh"):
        pick_device("cuda")
    assert pick_device("auto") == CPU
    assert "Update the driver" in caplog.text


def test_so_is_a_card_that_the_build_has_no_kernels_for(nvidia, monkeypatch):
    monkeypatch.setattr(torch, "ones", raising("CUDA error: no kernel image is available for execution on the device"))
    with pytest.raises(LoadError, match=r"no kernel image.*setup\.sh"):
        claim_gpu(torch.device("cuda:0"))


def test_the_engines_stream_and_its_graphs_go_before_whispers(nvidia, monkeypatch):
    monkeypatch.setattr(torch, "ones", lambda *_, **__: None)
    monkeypatch.setattr(torch.cuda, "graph_pool_handle", lambda: None)
    monkeypatch.setattr(transcriber, "open_whisper", raising("far enough"))
    claim_gpu(torch.device("cuda:0"))
    hearing = recogniser.Recogniser(asr_device="cuda")
    for _ in range(2):  # a second load takes no second stream
        with pytest.raises(recogniser.RecogniserError, match="far enough"):
            hearing.knows("en")
    speech, whisper = nvidia
    monkeypatch.setattr(torch.cuda, "Stream", lambda priority=0: graph_priorities.append(priority))
    graph_priorities = []
    CudaCapture()
    assert graph_priorities == [speech.priority]
    assert speech.priority < whisper.priority


def test_an_upload_leaves_the_hosts_copy_to_numpy():
    """torch shares a copy of this size among its threads, which then spin."""
    source = np.arange(100_000).astype(np.uint8)
    for device, torch_calls in (("meta", {"copy_": 1}), ("cpu", {})):
        target = torch.empty(100_000, dtype=torch.uint8, device=device)
        with counting() as tally:
            upload(source, target)
        assert (tally.work, tally.syncs) == (torch_calls, {})
    assert np.array_equal(target, source)


def test_an_apple_gpu_runs_fp32_and_leaves_whisper_on_the_cpu(apple, monkeypatch):
    assert (pick_device().type, pick_dtype("auto", pick_device())) == ("mps", torch.float32)
    monkeypatch.setattr(transcriber, "Transcriber", lambda name, device, _: raising(f"{name} on {device}")())
    for device in ("auto", "mps"):
        with pytest.raises(recogniser.RecogniserError, match="openai/whisper-small on cpu"):
            recogniser.Recogniser(device=device).knows("en")


def test_an_engine_on_an_apple_gpu_is_checked_before_it_loads(apple, standin, monkeypatch):
    monkeypatch.setattr(loader, "check_against_cpu", lambda _, device, __, variant: raising(f"{device} {variant}")())
    with pytest.raises(RuntimeError, match=r"mps .*is_quantized=True"):
        open_engine(standin, device="auto", quantization="int8")


def test_an_apple_gpu_needs_a_recent_torch(apple, monkeypatch, caplog):
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.12.1"))
    with pytest.raises(LoadError, match=r"needs torch 2\.13"):
        pick_device("mps")
    assert pick_device("auto") == CPU
    assert "pip install --upgrade torch" in caplog.text


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (None, None),
        (lambda model: model.patch_encoder.stack.norm.weight, "encoder network at 1 rows"),
        (lambda model: model.backbone.residual_lm.norm.weight, "lm network"),
        (lambda model: model.flow.stack.norm.weight, "dit network"),
        (lambda model: model.audio_decoder.layers[-1].taps, "decoder network"),
        (lambda model: model.backbone.stop_head.weight, "stop head"),
        (lambda model: model.audio_encoder.layers[-1].linear.weight, "clip encoder"),
    ],
)
@torch.inference_mode()
def test_a_device_that_differs_from_the_cpu_is_refused(monkeypatch, spoil, named):
    config, build = parse_config(config_document("tiny")), cross_check.random_models
    if spoil is None:
        cross_check.check_against_cpu(config, CPU, torch.float32)
        cross_check.check_against_cpu(config, CPU, torch.bfloat16)
        return
    model, exact = build(config, CPU, torch.float32)
    spoil(model).mul_(1.01)
    monkeypatch.setattr(cross_check, "random_models", lambda *_, **__: (model, exact))
    with pytest.raises(LoadError, match=f"wrong results: the {named}.*--device cpu"):
        cross_check.check_against_cpu(config, CPU, torch.float32)


@pytest.mark.parametrize("spoil", [lambda layer: layer.scales, lambda layer: layer.factors.a], ids=["int8", "LoRAs"])
@torch.inference_mode()
def test_so_is_one_that_differs_only_with_int8_or_loras(monkeypatch, spoil):
    config = parse_config(config_document("tiny"))
    variant = Variant(has_loras=True, is_quantized=True)
    cross_check.check_against_cpu(config, CPU, torch.bfloat16, variant)
    build = cross_check.random_models

    def spoilt(*arguments, **options):
        model, exact = build(*arguments, **options)
        spoil(model.backbone.base_lm.blocks[0].down).mul_(1.1)
        return model, exact

    monkeypatch.setattr(cross_check, "random_models", spoilt)
    with pytest.raises(LoadError, match="wrong results: the lm network"):
        cross_check.check_against_cpu(config, CPU, torch.float32, variant)
