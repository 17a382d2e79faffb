"""An engine that gives its memory back, and loads again."""

import gc
import shutil
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import torch

from helpers import whispers
from helpers.support import open_engine, recording, wait_until
from make_standin import make_lora, make_standin
from vox_tts import RecogniserError, SpeechRequest, Synthesizer, UnavailableError
from vox_tts.asr import transcriber
from vox_tts.asr.recogniser import Recogniser
from vox_tts.audio.decoding import decode
from vox_tts.engine import EngineConfig
from vox_tts.piper import PiperEngine, find_voice
from vox_tts.voxcpm import device, graphs, loader, memory
from vox_tts.voxcpm.model import int8
from vox_tts.voxcpm.runner import Runner

CLONED = SpeechRequest("Hello world.", seed=0, max_new_tokens=2, ref_audio=recording())
QUICK = {"timesteps": 2, "max_streams": 2}


@pytest.fixture
def no_collector(monkeypatch):
    """As in a server, whose first model is hidden from the collector. It also spares each unload a full collection."""
    monkeypatch.setattr(gc, "collect", lambda: 0)
    gc.disable()
    yield
    gc.enable()


def watch(monkeypatch, name):
    """Return a list that gets a weak reference to each result of the engine module's function."""
    function = getattr(loader, name)
    results = []

    def watched(*arguments, **options):
        result = function(*arguments, **options)
        results.extend(map(weakref.ref, result if isinstance(result, list) else [result]))
        return result

    monkeypatch.setattr(loader, name, watched)
    return results


def test_nothing_outlives_an_unload_and_waking_chooses_nothing_anew(standin, tmp_path, monkeypatch, no_collector):
    make_lora(tmp_path, standin)
    loras = [watch(monkeypatch, name) for name in ("read_loras", "read_lora")]
    held = [watch(monkeypatch, name) for name in ("load_model", "Runner")]
    engine = open_engine(
        standin, timesteps=2, lora=str(tmp_path), named_loras={"anna": str(tmp_path)}, quantization="int8"
    )
    with Synthesizer(engine) as tts:
        info = engine.info
        before = tts.speak(CLONED).samples
        monkeypatch.setattr(loader, "choose", pytest.fail)
        monkeypatch.setattr(memory, "default_streams", pytest.fail)
        for _ in range(2):
            engine.unload()
            assert not engine.status().is_loaded
            assert [ref() for refs in held for ref in refs if ref()] == []
            assert int8.bags.cache_info().currsize == 0
            assert np.array_equal(tts.speak(CLONED).samples, before)
            assert [ref() for refs in loras for ref in refs if ref()] == []
        assert (engine.info, engine.status().is_loaded) == (info, True)
        assert [len(refs) for refs in loras + held] == [2, 4, 3, 3]


@pytest.mark.slow
def test_the_fused_model_is_dropped_and_built_again_too(small_standin, monkeypatch, no_collector):
    pytest.importorskip("triton")
    monkeypatch.setattr(loader.Loader, "_check_speaks", lambda *_: None)  # which is slow to interpret
    built = []
    monkeypatch.setattr(loader, "Runner", lambda model, *rest: built.append(model) or Runner(model, *rest))
    engine = open_engine(small_standin, kernels="fused", **QUICK)
    with Synthesizer(engine) as tts:
        weight = weakref.ref(built.pop().backbone.base_lm.blocks[0].down)
        engine.unload()
        assert weight() is None
        tts.speak("[pause:1s]")
        assert type(built.pop().flow).__name__ == "FusedFlow"


def test_graphs_that_find_no_memory_refuse_the_request_and_whisper_keeps_off(standin, monkeypatch, no_collector):
    monkeypatch.setattr(graphs, "SPAN_BUCKETS", (2048,))
    monkeypatch.setattr(graphs, "PIECE_BUCKETS", (256,))
    turn = threading.Lock()
    monkeypatch.setattr(loader, "turn_on", lambda device: turn)
    faults = []

    def capture(function):
        assert turn.locked()
        if faults:
            raise faults.pop()
        return function

    engine = open_engine(standin, capture, timesteps=2, max_streams=1)
    with Synthesizer(engine) as tts:
        engine.unload()
        faults.append(torch.OutOfMemoryError("CUDA out of memory."))
        with pytest.raises(UnavailableError, match="memory on cpu was taken"):
            tts.speak(CLONED)
        assert (engine.status().is_loaded, engine.status().failure) == (False, None)
        assert tts.speak(CLONED).samples.size


def test_changed_files_are_refused_until_they_are_back(standin, tmp_path, monkeypatch, no_collector):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(standin, "model")
    make_standin(tmp_path / "other", seed=5)
    make_lora(tmp_path / "anna", standin)
    make_lora(tmp_path / "other", standin, seed=1)
    engine = open_engine("model", named_loras={"anna": "anna"}, **QUICK)
    monkeypatch.chdir("other")
    with Synthesizer(engine) as tts:
        before = tts.speak(CLONED).samples
        engine.unload()
        for name in ("model/model.safetensors", "model/audiovae.pth", "anna/lora_weights.safetensors"):
            file = tmp_path / name
            kept = file.rename(tmp_path / "kept")
            with pytest.raises(UnavailableError, match=r"it is gone|There is no LoRA"):
                tts.speak(CLONED)
            shutil.copy(file.name, file)
            with pytest.raises(UnavailableError, match="weights have changed"):
                tts.speak(CLONED)
            kept.replace(file)
        assert np.array_equal(tts.speak(CLONED).samples, before)


def test_the_library_unloads_when_idle_but_not_amid_a_request(terse_standin, caplog, no_collector):
    def pieces():
        yield "This is the first sentence. And "
        assert first_heard.wait(60)
        threading.Event().wait(0.2)  # many times `unload_after`
        unloads.append(caplog.text.count("Unloaded the model"))
        yield "this is the second."

    first_heard = threading.Event()
    unloads = []
    with (
        caplog.at_level("INFO", "vox_tts"),
        Synthesizer.load(terse_standin, device="cpu", unload_after=0.01, **QUICK) as tts,
    ):
        wait_until(lambda: "Unloaded the model" in caplog.text)
        for _ in tts.stream(pieces()):
            first_heard.set()
        wait_until(lambda: caplog.text.count("Unloaded the model") == 2)
    assert unloads == [1]


@pytest.mark.slow
def test_piper_unloads_too(tmp_path):
    model, config = (shutil.copy(file, tmp_path) for file in find_voice("en_US-ljspeech-medium"))
    engine = PiperEngine(EngineConfig(f"piper:{model}"))
    with Synthesizer(engine) as tts:
        engine.unload()
        assert not engine.status().is_loaded
        assert tts.speak("Hello.").samples.size
        assert engine.status().is_loaded
        engine.unload()
        shutil.copy(model, config)
        with pytest.raises(UnavailableError, match="files have changed"):
            tts.speak("Hello.")


def test_whisper_waits_for_its_turn_and_tries_again_after_a_lack_of_memory(monkeypatch, no_collector):
    turn = threading.Lock()

    def open_whisper(*_):
        assert turn.locked()
        raise torch.OutOfMemoryError

    recogniser = Recogniser(whispers.TINY, "cpu")
    with monkeypatch.context() as patch:
        patch.setattr(device, "turn_on", lambda device: turn)
        patch.setattr(transcriber, "open_whisper", open_whisper)
        with pytest.raises(UnavailableError, match="memory on cpu is taken") as refusal:
            recogniser.knows("en")
    assert isinstance(refusal.value, RecogniserError)
    assert recogniser.knows("en")
    recogniser.unload()
    assert not recogniser.is_loaded


@pytest.mark.parametrize(
    "cycles", [pytest.param(5, marks=pytest.mark.slow), pytest.param(100, marks=pytest.mark.release)]
)
def test_cycles_leak_nothing(small_standin, cycles, no_collector):
    process = psutil.Process()
    engine = open_engine(small_standin, **QUICK)
    readings = []
    with Synthesizer(engine) as tts:
        for _ in range(cycles):
            tts.speak(CLONED)
            engine.unload()
            readings.append([process.memory_info().rss, process.num_fds(), threading.active_count()])
    memory_gained, files_gained, threads_gained = np.subtract(readings[-1], readings[2])
    assert memory_gained < (small_standin / "model.safetensors").stat().st_size
    assert max(files_gained, threads_gained) <= 0


@pytest.mark.gpu
@pytest.mark.parametrize("kernels", ["plain", "auto"])
def test_a_gpu_is_left_empty_and_wakes_as_it_was_while_whisper_works(small_standin, kernels):
    device.release_memory(torch.device("cuda"))
    others = torch.cuda.memory_reserved()  # what earlier tests have kept
    engine = open_engine(small_standin, device="cuda", kernels=kernels, owns_process=True, **QUICK)
    recogniser = Recogniser(whispers.TINY)
    with Synthesizer(engine, recogniser=recogniser) as tts, ThreadPoolExecutor() as threads:
        before = tts.speak(CLONED).samples
        assert (engine.asr_device, engine.status().details["execution"]) == ("cuda:0", "cuda_graphs")
        for _ in range(3):
            hearing = threads.submit(recogniser.transcribe, [decode(recording())] * 64)
            engine.unload()
            assert np.array_equal(tts.speak(CLONED).samples, before)
            hearing.result()
            recogniser.unload()
            assert np.array_equal(tts.speak(CLONED).samples, before)  # the graphs still have their workspace
            engine.unload()
            assert torch.cuda.memory_reserved() <= others


@pytest.mark.gpu
def test_a_gpu_whose_memory_was_taken_refuses_and_recovers(small_standin):
    engine = open_engine(small_standin, device="cuda", kernels="plain", **QUICK)
    with Synthesizer(engine) as tts:
        before = tts.speak(CLONED).samples
        engine.unload()
        taken = torch.empty(torch.cuda.mem_get_info()[0] - 2**23, dtype=torch.uint8, device="cuda")
        with pytest.raises(UnavailableError, match="was taken"):
            tts.speak(CLONED)
        del taken
        assert np.array_equal(tts.speak(CLONED).samples, before)
