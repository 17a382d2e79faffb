import os
import signal

import jiwer
import onnxruntime
import pytest
import soxr
import torch
from hypothesis import settings
from torch.fx.experimental.proxy_tensor import make_fx

from helpers.scripted import ScriptedEngine, serving
from make_standin import make_standin
from oracle import load_oracle
from vox_serving.child_server import live_server
from vox_serving.process import freeze_start_up_objects
from vox_tts import Synthesizer
from vox_tts.voxcpm import graphs
from vox_tts.voxcpm.model import int8, products

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is imported
    if torch.cpu.get_capabilities().get("avx512_f"):
        # Then `--dtype auto` is fp32 on every CPU, here and in servers, which comparisons with the oracle rely on.
        os.environ["ATEN_CPU_CAPABILITY"] = "avx2"
        assert torch.backends.cpu.get_cpu_capability() == "AVX2", "torch had chosen its instructions already"
    onnxruntime.set_seed(0)  # each Piper that this process loads then starts from the same noise
    # A shell's background job ignores Ctrl-C, and so would the commands that the tests send it to.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if config.getoption("numprocesses", None):  # the workers inherit it; torch's threads would spin against each other
        os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_collection_modifyitems(items):
    """The files with slow tests go first, or one worker would end on them while the others idle."""
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow_files)


def pytest_collection_finish():
    """Keep the imported libraries out of garbage collection, which every load of a model asks for."""
    freeze_start_up_objects()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("torch sees no NVIDIA GPU")


@pytest.fixture(scope="session", autouse=True)
def default_voices_dir(tmp_path_factory):
    """So that no test, and no server that one starts, touches the user's own voices."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VOX_TTS_VOICES_DIR", str(tmp_path_factory.mktemp("voices")))
        yield


@pytest.fixture(scope="session")
def standin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("standin", numbered=False)
    make_standin(folder, stop_rate=0.1)
    return folder


@pytest.fixture(scope="session")
def endless_standin(tmp_path_factory):
    """A model that never stops by itself."""
    folder = tmp_path_factory.mktemp("endless")
    make_standin(folder, stop_rate=0)
    return folder


@pytest.fixture(scope="session")
def terse_standin(tmp_path_factory):
    """A model that stops as soon as it may, and so never runs away."""
    folder = tmp_path_factory.mktemp("terse")
    make_standin(folder, stop_rate=1)
    return folder


@pytest.fixture(scope="session")
def small_standin(tmp_path_factory):
    """A model of widths that the fused kernels take."""
    folder = tmp_path_factory.mktemp("small")
    make_standin(folder, "small", stop_rate=0)
    return folder


@pytest.fixture
def unpacked(monkeypatch):
    """Plain products, as on a GPU."""
    for module in (products, int8):
        monkeypatch.setattr(module, "works", lambda library, dtype: False)


@pytest.fixture
def record(monkeypatch, unpacked):
    """CUDA capture's counterpart on a CPU: it keeps the operators and their tensors, and none of the Python."""
    monkeypatch.setattr(graphs, "PIECE_BUCKETS", graphs.PIECE_BUCKETS[-1:])  # recording is slow
    return lambda function: make_fx(lambda: function())()


@pytest.fixture
def bf16_cpu(monkeypatch):
    """A CPU with bf16 in hardware. Where oneDNN refuses bf16, its fp32 product is rounded once, as the bf16 one is."""
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    if products.works(products.OneDnn, torch.bfloat16):
        return
    if not products.works(products.OneDnn, torch.float32):
        pytest.skip("this build of torch has no oneDNN")

    class Widened(products.OneDnn):
        def __init__(self, weight, bias):
            super().__init__(weight.float(), None if bias is None else bias.float())
            self.dtype = weight.dtype

        def __call__(self, x):
            assert x.dtype == self.dtype
            return super().__call__(x.float()).to(self.dtype)

        def add_to(self, total, x):
            assert total.dtype == x.dtype == self.dtype
            return super().add_to(total.float(), x.float()).to(self.dtype)

    monkeypatch.setattr(products, "OneDnn", Widened)


@pytest.fixture(scope="session")
def oracle(standin):
    return load_oracle(standin, "float32")


@pytest.fixture(scope="session")
def oracle_speaks(oracle, tmp_path_factory):
    """The makers' waveform for a request, spelled as their `generate` wants it."""
    clip = tmp_path_factory.mktemp("clips") / "clip.wav"

    def speak(text, seed, mode="plain", ref_audio=None, ref_text=None, **options):
        if ref_audio:
            clip.write_bytes(ref_audio)
        if mode in ("reference", "both"):
            options["reference_wav_path"] = str(clip)
        if mode in ("continuation", "both"):
            options.update(prompt_wav_path=str(clip), prompt_text=ref_text)
        torch.manual_seed(seed)
        return oracle.generate(text, retry_badcase=False, **options)

    return speak


@pytest.fixture(scope="session")
def tts(standin):
    with Synthesizer.load(standin, device="cpu") as synthesizer:
        yield synthesizer


@pytest.fixture(scope="session")
def server(standin):
    with live_server("--model", str(standin), "--device", "cpu") as running:
        yield running


@pytest.fixture(scope="session")
def piper_server():
    with live_server("--model", "piper") as running:
        yield running


@pytest.fixture(scope="session")
def scripted():
    with serving(ScriptedEngine()) as running:
        yield running


@pytest.fixture(scope="session")
def error_rate():
    """How far what Whisper hears is from the text: by word, or by character for Chinese."""
    from transformers import pipeline
    from transformers.models.whisper.english_normalizer import BasicTextNormalizer

    recognisers, normalize = {}, BasicTextNormalizer()

    def measure(text, samples, rate, language="en", model="openai/whisper-base"):
        if model not in recognisers:
            recognisers[model] = pipeline("automatic-speech-recognition", model, device="cpu")
        options = {"language": language, "num_beams": 1, "max_new_tokens": 100}
        heard = recognisers[model](soxr.resample(samples, rate, 16_000), generate_kwargs=options)["text"]
        print(f"Whisper heard {heard!r}")
        if language == "zh":
            return jiwer.cer(normalize(text).replace(" ", ""), normalize(heard).replace(" ", ""))
        return jiwer.wer(normalize(text), normalize(heard))

    return measure
