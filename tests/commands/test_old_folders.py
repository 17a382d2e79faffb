"""`say` with the folders that earlier releases left, and on a model with limits, which a316223 had none of.

Each fixture was written by the release that it is named for, on `Humming`. Never edit one.
"""

import base64
import json
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from helpers import saying
from helpers.humming import RATE, Humming
from helpers.saying import part, speaker, takes, texts
from helpers.scripted import ScriptedEngine, serving
from helpers.support import audio_file, read_audio
from vox_serving.cli import main
from vox_tts.audio.decoding import decode
from vox_tts.voxcpm.limits import LIMITS

pytestmark = pytest.mark.usefixtures("humming_model")

HERE = Path(__file__).parent
RELEASED = HERE / "a316223"  # book.md with `--keep`, and stopped by a last heading that fails
FLAGGED = HERE / "a316223-flags"  # likewise, with the flags of `FLAGGED_RUNS`
CLIP_SECONDS = {"nobody": None, "short": 11, "long": 20}

FLAGGED_RUNS = {
    "redone": "--keep --seed 3",  # and then twice with --redo "a short"
    "retried": "--keep",  # in which "A short one." ran away once
    "respelled": "--keep --pronunciations words.txt",
    "stopped-seeded": "--seed 3 --inline-style",
    "url-kept": "--keep --pronunciations words.txt",
    "url-stopped": "--pronunciations words.txt --inline-style",
}


@pytest.fixture
def engine(tmp_path):
    shutil.copy(RELEASED / "book.md", tmp_path)
    return Humming(limits=LIMITS)


def open_copy(folder):
    return Path(shutil.copytree(folder, "out.wav.partial"))


def say(engine, voice, *flags, book="book.md", status=0):
    """The segments that were made. A clip is quiet, has silence at its ends, and a transcript without a stop."""
    seconds = CLIP_SECONDS[voice]
    if seconds:
        samples = np.arange(RATE * seconds, dtype=np.int16) % 50 * 10 - 250
        Path("clip.wav").write_bytes(audio_file(np.pad(samples, RATE), RATE))
        flags += ("--ref-audio", "clip.wav", "--ref-text", "my voice")
    engine.segments.clear()
    assert main(["say", "--file", book, "-o", "out.wav", *flags]) == status
    return list(engine.segments)


@pytest.mark.parametrize("flags", [["--keep"], [], ["--keep", "--prune"]], ids=["kept", "not kept again", "pruned"])
@pytest.mark.parametrize("voice", CLIP_SECONDS)
def test_a_kept_book_is_reused_whole_and_stays(engine, voice, flags):
    open_copy(RELEASED / f"kept-{voice}.wav.partial")
    before = takes()
    for _ in range(2):
        assert say(engine, voice, *flags) == []
        assert takes() == before


@pytest.mark.parametrize("renames", [0, 2])
def test_a_migration_that_is_cut_short_loses_nothing(engine, monkeypatch, renames):
    folder = open_copy(RELEASED / "kept-nobody.wav.partial")
    before = takes()
    allowed = iter(range(renames))
    rename = Path.replace

    def rename_or_stop(path, target):
        if path.suffix == ".kept" and next(allowed, None) is None:
            raise OSError("The test's fault.")
        return rename(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", rename_or_stop)
        say(engine, "nobody", status=1)
    assert len(list(folder.glob("*.kept"))) == len(before) - renames
    assert say(engine, "nobody") == []
    assert takes() == before


@pytest.mark.parametrize("flags", [[], ["--keep"]], ids=["resumed", "then kept"])
@pytest.mark.parametrize("voice", CLIP_SECONDS)
def test_a_stopped_run_goes_on(engine, voice, flags):
    folder = open_copy(RELEASED / f"stopped-{voice}.wav.partial")
    assert say(engine, voice, *flags) == []
    assert folder.exists() == bool(flags)


def test_so_does_one_with_a_pause_in_its_opening(engine):
    open_copy(HERE / "a316223-pause" / "out.wav.partial")
    assert say(engine, "nobody", book=str(HERE / "a316223-pause" / "book.md")) == []


@pytest.mark.parametrize("run", FLAGGED_RUNS)
def test_a_run_with_other_flags_is_reused_whole(engine, run, capsys):
    open_copy(FLAGGED / f"{run}.wav.partial")
    before = takes()
    shutil.copy(FLAGGED / "words.txt", "words.txt")
    book = FLAGGED / "book.md"
    with serving(engine) as server:
        url = ["--url", server.url] if run.startswith("url") else []
        assert say(engine, "nobody", *FLAGGED_RUNS[run].split(), *url, "--keep", "--prune", book=str(book)) == []
    assert takes() == before


def test_a_kept_epub_is_reused_but_for_a_numeral_that_was_read_as_a_letter(engine):
    open_copy(FLAGGED / "epub.wav.partial")
    before = takes()
    assert texts(say(engine, "nobody", "--keep", book=str(FLAGGED / "book.epub"))) == ["1."]
    assert Counter(before) < Counter(takes())


def test_a_kept_book_goes_on_with_its_speaker_and_its_redone_takes(engine):
    folder = open_copy(FLAGGED / "redone.wav.partial")
    (manifest,) = folder.glob("*.json")
    opening = np.frombuffer(base64.b64decode(json.loads(manifest.read_bytes())["opening"]["samples"]), "<f4")
    engine.info = replace(engine.info, limits=None)  # or the model would get the clip mended
    text = (FLAGGED / "book.md").read_text()
    (made,) = saying.say(engine, text.replace("SQL", "late"), "--keep", "--seed", "3")
    assert (made.text, made.style) == ("It was late.", "Salty sea dog")
    assert speaker(made) == np.round(opening, 3).tobytes()
    assert texts(saying.say(engine, text, "--keep", "--seed", "3", "--redo", "a short")) == ["A short one."]
    assert json.loads(manifest.read_bytes())["takes"] == {"A short one.": 3}


@pytest.mark.parametrize("name", ["kept-format-1", "kept-format-2"])
def test_each_format_of_a_kept_folder_opens_whole(engine, name):
    """Each is of `--keep`, and then `--redo "a short"`."""
    open_copy(HERE / name / "out.wav.partial")
    before = takes()
    assert saying.say(engine, (HERE / name / "book.md").read_text(), "--keep") == []
    assert takes() == before


@pytest.mark.parametrize(("name", "flags"), [("unseeded", []), ("seeded", ["--seed", "5"])])
def test_a_run_of_23254ce_gives_each_segment_that_recurs(engine, name, flags):
    """That release ran a heading into its paragraph, so the text is written here as it was spoken then."""
    folder = open_copy(HERE / "partial-23254ce" / f"{name}.wav.partial")
    stored = {np.round(decode(path.read_bytes()).samples, 3).tobytes() for path in folder.iterdir()}
    engine.info = replace(engine.info, limits=None)
    paragraphs = [f"The start. {part(0)}", part(1), part(2), f"The middle. {part(3)}", part(4), part(5)]
    (made,) = saying.say(engine, "\n\n".join(paragraphs), *flags)
    assert made.text == part(5)
    assert speaker(made) in stored
    assert not folder.exists()


@pytest.mark.parametrize(
    ("words", "samples"),
    [
        (["0.01"], 480),
        (["0.02", "--instructions", "calm", "--seed", "7", "--cfg-value", "1.5"], 960),
        (["0.03", "--ref-audio", "clip.wav", "--ref-text", "Hello."], 1440),
        (["(warm) 0.04", "--ref-audio", "clip.wav", "--ref-text", "Hello."], 1920),
    ],
)
def test_a_run_of_the_first_release_is_resumed(monkeypatch, words, samples):
    """Its engine was a `ScriptedEngine` that clones."""
    engine = ScriptedEngine()
    engine.info = replace(engine.info, clip_sample_rate=16_000, timesteps=10, fingerprint="0123456789ab")
    monkeypatch.setattr("vox_serving.commands.say.load_engine", lambda _: engine)
    open_copy(HERE / "first-release.partial")
    Path("clip.wav").write_bytes(audio_file(np.arange(32_000, dtype=np.int16) % 100 * 50, 16_000))
    assert main(["say", *words, "-o", "out.wav"]) == 0
    assert len(read_audio(Path("out.wav").read_bytes())[0]) == samples
    assert engine.chunks_made == 0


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
