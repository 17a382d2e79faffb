"""Helpers that several test files share."""

import base64
import io
import sys
import time
from pathlib import Path

import av
import numpy as np
import soundfile
import torch

from vox_tts.engine import EngineConfig
from vox_tts.text.segmenting import Segmenter
from vox_tts.voxcpm.config import read_config
from vox_tts.voxcpm.engine import VoxCpmEngine
from vox_tts.voxcpm.model import load_model
from vox_tts.voxcpm.weights import find_checkpoint

VOX_TTS = Path(sys.executable).with_name("vox-tts")
PATCH_SAMPLES = 7680

# Piper's speech is random, so Whisper may miss one of these twelve words now and then.
SENTENCE = "Good morning, everyone. Today is a beautiful day to learn something new."
ONE_WORD = 0.1


def split(text, **options):
    segmenter = Segmenter(**options)
    return segmenter.feed(text) + segmenter.finish()


def open_engine(model, capture=None, **options):
    return VoxCpmEngine(EngineConfig(str(model), **{"device": "cpu"} | options), capture)


def relative_error(actual, expected):
    actual, expected = (torch.as_tensor(values).double() for values in (actual, expected))
    assert actual.shape == expected.shape
    return ((actual - expected).norm() / expected.norm()).item()


def recording(samples=20_000, rate=16_000, channels=1, seed=0, format="WAV", subtype=None):
    """An audio file's bytes: a tone with noise, different in each channel."""
    rng = np.random.default_rng(seed)
    tones = np.sin(2 * np.pi * np.arange(samples)[:, None] / rate * rng.uniform(150, 400, channels))
    sound = 0.1 * tones + rng.normal(0, 0.05, (samples, channels))
    sound[-rate // 40 :] /= 10  # it dies away, as a word does
    return audio_file(sound, rate, format, subtype)


def audio_file(samples, rate, format="WAV", subtype=None):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=format)
    return file.getvalue()


def compressed(container, codec, cover=False):
    """Two seconds of tone in stereo, as a phone, a browser or a music player saves it."""
    file = io.BytesIO()
    with av.open(file, "w", format=container) as output:
        stream = output.add_stream(codec, rate=48_000, layout="stereo")
        stream.bit_rate = 128_000
        if cover:
            picture = output.add_stream("png", width=16, height=16, pix_fmt="rgb24")
            picture.disposition = av.stream.Disposition.attached_pic
            output.mux(picture.encode(av.VideoFrame(16, 16, "rgb24")) + picture.encode(None))
        frame = av.AudioFrame.from_ndarray(np.stack([tone(2)] * 2), format="fltp", layout="stereo")
        frame.sample_rate = 48_000
        output.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()


def read_audio(data):
    return soundfile.read(io.BytesIO(data), dtype="float32")


def tone(seconds, peak=0.5):
    """A sine of 440 Hz, sampled at 48 kHz."""
    return (peak * np.sin(2 * np.pi * 440 * np.arange(round(seconds * 48_000)) / 48_000)).astype(np.float32)


def pitch(samples, rate):
    """The strongest frequency, in Hz."""
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)


def decode(data, format, pcm_rate=24_000):
    """Samples and their rate, from any of the formats that the server sends."""
    if format == "pcm":
        return np.frombuffer(data, "<i2").astype(np.float32) / 32768, pcm_rate
    g711 = {}
    if format.endswith("law"):  # it has no header to say what it is
        g711 = {"format": format, "options": {"sample_rate": str(pcm_rate)}}
    with av.open(io.BytesIO(data), **g711) as container:
        assert container.format.name == {"opus": "ogg"}.get(format, format)
        to_float = av.AudioResampler("flt")
        frames = []
        for frame in container.decode(audio=0):
            frames.extend(to_float.resample(frame))
    return np.concatenate([frame.to_ndarray()[0] for frame in frames]), frames[0].sample_rate


def data_url(data):
    return "data:audio/wav;base64," + base64.b64encode(data).decode()


def open_model(folder, dtype=torch.float32, timesteps=10, device="cpu", **options):
    checkpoint = find_checkpoint(str(folder))
    return load_model(checkpoint, read_config(checkpoint.config), torch.device(device), dtype, timesteps, **options)


def reachable(value):
    """The tensors that a model holds."""
    if isinstance(value, torch.Tensor):
        return [value]
    parts = value if isinstance(value, list | tuple) else getattr(value, "__dict__", {}).values()
    return [tensor for part in parts for tensor in reachable(part)]


def wait_until(condition):
    """Poll until the condition holds. The deadline only turns a hang into a failure; no test measures time."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
