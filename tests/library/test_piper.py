import asyncio
import shutil
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from helpers.support import ONE_WORD, SENTENCE, read_audio
from vox_serving.cli import main
from vox_tts import BusyError, InvalidRequestError, LoadError, SpeechRequest, Synthesizer, UnavailableError
from vox_tts.engine import EngineConfig, Segment
from vox_tts.piper import DEFAULT_VOICE, PiperEngine, find_voice, fingerprint

# What release a316223 left after `say "Good evening." --model piper --keep`. Never edit it.
KEPT = Path(__file__).with_name("piper-a316223.partial")


@pytest.fixture(scope="module")
def piper():
    with Synthesizer.load("piper") as synthesizer:
        yield synthesizer


def test_each_sentence_is_a_chunk(piper):
    assert len(list(piper.stream("One fish. Two fish! Red fish?"))) == 3


@pytest.mark.slow
def test_text_without_punctuation_is_spoken_in_bounded_pieces(piper):
    assert len(next(iter(piper.stream("and so on " * 2000)))) < 40 * 22_050


def test_max_new_tokens_cuts_the_speech(piper):
    speech = piper.speak(SpeechRequest("Hi. This goes on for far longer than that.", max_new_tokens=10))
    assert len(speech.samples) == 1.6 * speech.sample_rate


@pytest.mark.slow
def test_odd_characters_lose_no_words(piper, error_rate):
    speech = piper.speak("Good morning, everyone. Today is a\0beautiful day [[to learn]] ｓｏｍｅｔｈｉｎｇ new.")
    assert error_rate(SENTENCE, speech.samples, speech.sample_rate) < ONE_WORD


@pytest.mark.parametrize("text", ["A naïve café, 5 µm, 2πr, 1ª.", "It’s 20 °C — “fine”."])
def test_accents_and_symbols_are_read(piper, text):
    assert len(piper.speak(text).samples) > 22_050


@pytest.mark.parametrize("text", ["你好。", "Say привет", "καλημέρα", "こんにちは"])
def test_a_script_that_the_voice_cannot_read_is_refused(piper, text):
    with pytest.raises(InvalidRequestError, match=r"can't read.*--model openbmb/VoxCPM2"):
        piper.stream(text)


def test_punctuation_alone_is_silence(piper):
    speech = piper.speak("...")
    assert (speech.samples.any(), "no words" in speech.warnings[0]) == (False, True)


def test_a_later_segment_in_such_a_script_is_refused_before_any_audio(piper):
    with pytest.raises(InvalidRequestError, match="can't read '你好'"):
        piper.stream("This is fine. " * 100 + "你好。")


def test_a_closed_stream_frees_its_place():
    async def fill(engine):
        first, _second = [await engine.start(Segment("Hello.")) for _ in range(2)]
        with pytest.raises(BusyError):
            await engine.start(Segment("Hello."))
        first.close()
        assert [len(chunk) > 0 async for chunk in await engine.start(Segment("Hello."))] == [True]

    with closing(PiperEngine(EngineConfig("piper", max_streams=1, max_queue=1))) as engine:
        asyncio.run(fill(engine))


def test_a_voice_on_disk(tmp_path):
    for file in find_voice(DEFAULT_VOICE):
        shutil.copy(file, tmp_path)
    with Synthesizer.load(f"piper:{tmp_path / DEFAULT_VOICE}.onnx") as piper:
        assert len(piper.speak("Hello.").samples)
    with pytest.raises(UnavailableError):
        piper.speak("Hello.")
    (tmp_path / f"{DEFAULT_VOICE}.onnx").write_bytes(b"cut short")
    with pytest.raises(LoadError, match="not a working Piper voice"):
        Synthesizer.load(f"piper:{tmp_path / DEFAULT_VOICE}.onnx")


def test_a_wrong_name_and_a_missing_extra(monkeypatch):
    with pytest.raises(LoadError, match=DEFAULT_VOICE):
        Synthesizer.load("piper:amy")
    with pytest.raises(LoadError, match="--lora needs VoxCPM2"):
        Synthesizer.load("piper", lora="adapter")
    monkeypatch.setitem(sys.modules, "piper", None)
    with pytest.raises(LoadError, match=r"\[piper\]"):
        Synthesizer.load("piper")


def test_the_fingerprint_follows_the_content_of_the_model_and_its_config(tmp_path):
    def fingerprint_of(name, model, config):
        (tmp_path / f"{name}.onnx").write_bytes(model)
        (tmp_path / f"{name}.onnx.json").write_bytes(config)
        return fingerprint(tmp_path / f"{name}.onnx", tmp_path / f"{name}.onnx.json")

    original = fingerprint_of("model", b"weights", b"{}")
    assert fingerprint_of("renamed", b"weights", b"{}") == original
    assert fingerprint_of("model", b"Weights", b"{}") != original
    assert fingerprint_of("model", b"weights", b"{ }") != original


@pytest.mark.slow
def test_kept_speech_is_made_again_by_another_voice_of_the_same_name(tmp_path):
    model, config = find_voice(DEFAULT_VOICE)
    shutil.copy(model, tmp_path / "model.onnx")
    (tmp_path / "book.txt").write_text("Hello.")

    def segments_made(config):
        (tmp_path / "model.onnx.json").write_bytes(config)
        with Synthesizer.load(f"piper:{tmp_path / 'model.onnx'}") as tts:
            return tts.narrate(tmp_path / "book.txt", tmp_path / "book.wav", keep=True).made

    first = config.read_bytes()
    second = first.replace(b"0.667", b"0.5")
    assert [segments_made(config) for config in (first, second, first)] == [1, 1, 0]


def test_speech_that_an_earlier_release_kept_is_reused(tmp_path):
    """Piper's speech is random, so only the kept take can give the same samples."""
    shutil.copytree(KEPT, tmp_path / "out.wav.partial")
    assert main(["say", "Good evening.", "--model", "piper", "--keep", "-o", str(tmp_path / "out.wav")]) == 0
    (take,) = KEPT.glob("*.kept")
    kept, _ = read_audio(take.read_bytes())
    written, _ = read_audio((tmp_path / "out.wav").read_bytes())
    np.testing.assert_allclose(written, kept, atol=1e-4)


def test_a_stream_that_is_not_read_leaves_it_idle():
    """Else a client that stops reading would hold up `/sleep`, and so every request after it."""

    async def leave_half_read():
        stream = await engine.start(Segment("One. Two."))
        await anext(stream)
        status = engine.status()
        assert status.active_streams == 1
        assert status.idle_seconds > 0
        engine.unload()
        assert len(await anext(stream))

    with closing(PiperEngine(EngineConfig("piper"))) as engine:
        asyncio.run(leave_half_read())
