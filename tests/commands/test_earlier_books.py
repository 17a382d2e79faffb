"""`say` on a model with limits: with what a316223 left before it had any, and with what it leaves now."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from helpers.humming import RATE, Humming
from helpers.scripted import serving
from helpers.support import audio_file, read_audio
from vox_serving.cli import main
from vox_tts.voxcpm.engine import LIMITS

# That release's runs of book.md on `Humming`: with `--keep`, and stopped by a last heading that fails. Never edit them.
RELEASED = Path(__file__).with_name("a316223")
CLIP_SECONDS = {"nobody": None, "short": 11, "long": 20}


@pytest.fixture(autouse=True)
def engine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(RELEASED / "book.md", tmp_path)
    engine = Humming(limits=LIMITS)
    monkeypatch.setattr("vox_serving.commands.say.load_engine", lambda _: engine)
    return engine


def say(engine, voice, *flags, book="book.md", status=0):
    """The segments that were made. A clip is quiet, has silence at its ends, and a transcript without a stop."""
    if seconds := CLIP_SECONDS[voice]:
        samples = np.arange(RATE * seconds, dtype=np.int16) % 50 * 10 - 250
        Path("clip.wav").write_bytes(audio_file(np.pad(samples, RATE), RATE))
        flags += ("--ref-audio", "clip.wav", "--ref-text", "my voice")
    engine.segments.clear()
    assert main(["say", "--file", book, "-o", "out.wav", *flags]) == status
    return list(engine.segments)


def kept_files():
    return {path.name: path.read_bytes() for path in Path("out.wav.partial").iterdir()}


@pytest.mark.parametrize("voice", CLIP_SECONDS)
def test_a_kept_book_is_reused_whole_and_its_files_stay_as_they_are(engine, voice):
    shutil.copytree(RELEASED / f"kept-{voice}.wav.partial", "out.wav.partial")
    before = kept_files()
    assert say(engine, voice, "--keep") == []
    assert kept_files() == before


@pytest.mark.parametrize("flags", [[], ["--keep"]], ids=["resumed", "then kept"])
@pytest.mark.parametrize("voice", CLIP_SECONDS)
def test_a_stopped_run_goes_on(engine, voice, flags):
    shutil.copytree(RELEASED / f"stopped-{voice}.wav.partial", "out.wav.partial")
    made = say(engine, voice, *flags)
    assert not any("keeper" in segment.text or "wait" in segment.text for segment in made)
    assert flags or made == []


@pytest.mark.parametrize("voice", CLIP_SECONDS)
def test_a_new_book_is_made_within_the_limits_and_only_once(engine, voice):
    made = say(engine, voice, "--keep")
    assert [segment.text[-1] for segment in made if not segment.text.endswith((".", "。"))] == []
    assert [segment.reference.mode for segment in made if "end" in segment.text] == [
        "reference" if voice == "long" else "both"
    ]
    assert say(engine, voice, "--keep") == []


@pytest.mark.parametrize("flags", [[], ["--keep"]], ids=["resumed", "then kept"])
def test_so_is_one_that_was_stopped(engine, flags):
    Path("failing.md").write_text(Path("book.md").read_text() + "\n# And fail\n")
    say(engine, "nobody", book="failing.md", status=1)
    assert not any("keeper" in segment.text or "wait" in segment.text for segment in say(engine, "nobody", *flags))


def test_a_book_that_was_kept_with_a_leading_style_stays_so(engine):
    Path("book.md").write_text("(Salty sea dog) " + Path("book.md").read_text())
    say(engine, "nobody", "--keep", "--inline-style")
    assert say(engine, "nobody", "--keep") == []


def test_through_a_server_a_quiet_speaker_stays_as_quiet(engine, tmp_path, monkeypatch):
    start = engine.start

    async def copy_the_level(segment, **options):
        hum = await start(segment, **options)
        level = np.percentile(abs(segment.reference.clip.samples), 75) if segment.reference else 0.025
        hum.chunks = [np.sign(chunk) * np.float32(level) for chunk in hum.chunks]
        return hum

    monkeypatch.setattr(engine, "start", copy_the_level)
    with serving(engine, voices_dir=str(tmp_path / "remote")) as server:
        say(engine, "nobody", "--url", server.url)
    assert abs(read_audio(Path("out.wav").read_bytes())[0]).max() == pytest.approx(0.025, rel=0.1)


def test_naming_the_mode_makes_the_speech_again(engine):
    say(engine, "long", "--keep")
    assert {segment.reference.mode for segment in say(engine, "long", "--keep", "--clone-mode", "both")} == {"both"}


@pytest.mark.parametrize("voice", CLIP_SECONDS)
def test_through_a_server_the_model_gets_the_same(engine, voice, tmp_path):
    def given(segments):
        return sorted((segment.text, segment.reference and segment.reference.mode) for segment in segments)

    local = given(say(engine, voice))
    with serving(engine, voices_dir=str(tmp_path / "remote")) as server:
        assert given(say(engine, voice, "--url", server.url)) == local
