"""`vox-tts say` on whole books: chapters, `--keep`, `--redo`, older runs, and how many segments are made at once."""

import asyncio
import base64
import json
import re
import shutil
import signal
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import pytest

from helpers.epubs import make_epub
from helpers.humming import Humming
from helpers.scripted import serving
from helpers.support import ONE_WORD, recording, wait_until
from helpers.whispers import TINY
from vox_serving.cli import main
from vox_tts.audio.decoding import decode
from vox_tts.loading import load_engine

RELEASED = Path(__file__).with_name("partial-23254ce")  # that release's runs of book.md on `Humming`; never edit them
KEPT = Path(__file__).with_name("kept-format-1")  # likewise, with `--keep`, and then with `--redo "a short"`


def part(number):
    return f"Part {number} is " + "a long way to run and " * 9 + "no more."


STORY = "\n\n".join(["# One", part(0), "Yes.", f"It was SQL. {part(1)}", "Yes.", "# Two", "A short one.", part(2)])


@pytest.fixture(autouse=True)
def engine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    engine = Humming()
    monkeypatch.setattr("vox_serving.commands.say.load_engine", lambda _: engine)
    return engine


@pytest.fixture(params=["local", "url"])
def way(request, engine, tmp_path):
    if request.param == "local":
        yield []
    else:
        with serving(engine, voices_dir=str(tmp_path / "remote")) as server:
            yield ["--url", server.url]


def say(engine, text, *flags, output="out.wav", status=0):
    """The segments that were made."""
    engine.segments.clear()
    Path("book.md").write_text(text)
    assert main(["say", "--file", "book.md", "-o", output, *flags]) == status
    return list(engine.segments)


def texts(segments):
    return sorted(segment.text for segment in segments)


def speaker(segment):
    return np.round(segment.reference.clip.samples, 3).tobytes()


def chapters_of(path):
    with av.open(path) as file:
        return {each["metadata"]["title"]: float(each["start"] * each["time_base"]) for each in file.chapters()}


@pytest.mark.parametrize("seed", [[], ["--seed", "3"]], ids=["unseeded", "seeded"])
def test_keep_makes_only_what_changed_with_the_same_speaker(engine, way, seed, capsys):
    flags = ["--keep", *seed, *way]
    first, audio = say(engine, STORY, *flags), Path("out.wav").read_bytes()
    assert len(first) == 7  # "Yes." is made once
    assert (say(engine, STORY, *flags), Path("out.wav").read_bytes() == audio) == ([], True)

    edited = STORY.replace("# One", "A preface.\n\n# First").replace("Part 0", "Part zero")
    made = say(engine, edited, *flags)
    assert texts(made) == ["A preface.", "First", part("zero")]
    assert {speaker(segment) for segment in made} == {speaker(first[-1])}
    assert "Made 3 of 9 segments" in capsys.readouterr().err

    Path("words.txt").write_text("SQL = sequel")
    assert texts(say(engine, edited, *flags, "--pronunciations", "words.txt")) == [f"It was sequel. {part(1)}"]
    assert len(list(Path("out.wav.partial").glob("*.kept"))) == 8


def test_redo_makes_another_take_that_stays(engine, capsys):
    flags = ["--keep", "--seed", "3"]
    say(engine, STORY, *flags, "--redo", "a short", status=1)
    (before,) = [segment for segment in say(engine, STORY, *flags) if segment.text == "A short one."]
    (after,) = say(engine, STORY, *flags, "--redo", "a short")
    assert (after.text, after.seed != before.seed, say(engine, STORY, *flags)) == (before.text, True, [])
    for wrong in ["--keep", "--redo", "long way"], ["--keep", "--redo", "absent"], ["--redo", "a short"]:
        assert say(engine, STORY, "--seed", "3", *wrong, status=1) == []
    assert re.search(r"(?s)earlier run.*in 3 segments.*in 0 segments.*needs --keep", capsys.readouterr().err)


def test_what_was_kept_outlasts_other_runs(engine, capsys):
    say(engine, STORY, "--keep")
    say(engine, STORY)
    assert say(engine, STORY, "--keep", "--instructions", "Another voice")[0].reference is None
    assert say(engine, STORY, "--keep") == []
    for recipe in Path("out.wav.partial").glob("*.json"):
        recipe.write_text("{")
    say(engine, STORY, "--keep", status=1)
    assert "is damaged" in capsys.readouterr().err


def test_keep_takes_over_from_a_run_without_it(engine):
    text = "\n\n".join(["# One", *map(part, range(3))])
    before = say(engine, f"{text}\n\n{part('fail')}", status=1)
    (made,) = say(engine, f"{text}\n\n{part(3)}", "--keep")
    assert (speaker(made), say(engine, f"{text}\n\n{part(3)}", "--keep")) == (speaker(before[-1]), [])
    assert list(Path("out.wav.partial").glob("*.segment")) == []


@pytest.mark.parametrize("keep", [[], ["--keep"]], ids=["resumed", "kept"])
@pytest.mark.parametrize(("name", "flags"), [("unseeded", []), ("seeded", ["--seed", "5"])])
def test_a_released_partial_folder_resumes(engine, name, flags, keep):
    folder = Path(shutil.copytree(RELEASED / f"{name}.wav.partial", "out.wav.partial"))
    takes = {np.round(decode(path.read_bytes()).samples, 3).tobytes() for path in folder.iterdir()}
    text = (RELEASED / "book.md").read_text()
    made = say(engine, text, *flags, *keep, status=1) + say(engine, text.replace("fail", "Part"), *flags, *keep)
    assert texts(made) == [part(0), part(3), part(5), "The middle", "The start"]  # those that a heading has changed
    assert [speaker(segment) in takes for segment in made] == [True] * 5
    assert folder.exists() == bool(keep)


def test_a_kept_folder_of_format_1_opens_whole(engine):
    folder = Path(shutil.copytree(KEPT / "out.wav.partial", "out.wav.partial"))
    stored = {path.name: path.read_bytes() for path in folder.glob("*.kept")}
    (recipe,) = folder.glob("*.json")
    opening = np.frombuffer(base64.b64decode(json.loads(recipe.read_bytes())["opening"]["samples"]), "<f4")
    text = (KEPT / "book.md").read_text()
    assert say(engine, text, "--keep") == []
    assert {path.name: path.read_bytes() for path in folder.glob("*.kept")} == stored
    (made,) = say(engine, text.replace("SQL", "late"), "--keep")
    assert (made.text, speaker(made)) == ("It was late.", np.round(opening, 3).tobytes())


def test_marks_name_a_servers_own_voices(engine, tmp_path, capsys):
    with serving(engine, voices_dir=str(tmp_path / "remote")) as server:
        server.service.voices.add("Old man", recording(30_000))
        server.service.voices.add("narrator", recording(20_000))
        flags = ["--url", server.url, "--voice", "narrator"]
        made = say(engine, "One. [voice: old man] Two. [pause:1s] [voice:default] Three.", *flags)
        assert {each.text: len(each.reference.clip.samples) for each in made} == {
            "One.": 10_000,
            "Two.": 15_000,
            "Three.": 10_000,
        }
        assert say(engine, "One. [voice:nobody] Two.", *flags, status=1) == []
    assert "no voice 'nobody'" in capsys.readouterr().err


def test_a_book_fills_its_own_engine_and_three_quarters_of_a_servers(engine, way):
    expected = 6 if way else 8

    async def before_audio():
        while len(engine.segments) > 1 and engine.most_open < expected:  # noqa: ASYNC110 (it may be on any loop)
            await asyncio.sleep(0.001)

    engine.before_audio = before_audio
    say(engine, "\n\n".join(map(part, range(30))), *way)
    assert engine.most_open == expected


def test_chapters_come_from_the_contents_or_else_the_headings(engine):
    say(engine, STORY, output="story.m4a")
    assert list(chapters_of("story.m4a")) == ["One", "Two"]
    body = "<h1>I</h1><p>It began.</p><h2>Later</h2><p>It went on.</p>"
    Path("book.epub").write_bytes(make_epub([("The Start", body), ("The End", "<p>It ended.</p>")]))
    assert main(["say", "--file", "book.epub", "-o", "book.m4b"]) == 0
    assert list(chapters_of("book.m4b")) == ["The Start", "The End"]
    with av.open("book.m4b") as file:
        assert (file.metadata["title"], file.metadata["artist"]) == ("A Book", "Ann Author")


CHAPTERS = {
    "The old bridge": "The ferry left at dawn. Nobody on board knew that the weather was about to turn.",
    "A storm at noon": "The waves were higher than the deck. [pause:1s] The captain had stopped answering questions.",
    "The light in the window": "They reached the island after dark, cold and hungry.",
}
# The command, with a Piper that never starts on the captain.
UNFINISHING = """
import asyncio, sys
from vox_serving.cli import main
from vox_tts.piper import PiperEngine

async def held(engine, segment, start=PiperEngine.start, **options):
    if not segment.text.startswith(("The old", "The ferry", "A storm")):
        await asyncio.Event().wait()
    return await start(engine, segment, **options)

PiperEngine.start = held
sys.exit(main())
"""


@pytest.mark.slow
def test_a_book_is_killed_resumed_edited_and_heard(monkeypatch, error_rate, capsys):
    def write(chapters):
        bodies = [(title, f"<h1>{title}</h1><p>{text}</p>") for title, text in chapters.items()]
        Path("book.epub").write_bytes(make_epub(bodies))

    monkeypatch.setattr("vox_serving.commands.say.load_engine", load_engine)
    command = ["say", "-f", "book.epub", "-o", "book.m4b", "--model", "piper", "--keep", "--loudness", "-18"]
    write(CHAPTERS)
    with subprocess.Popen([sys.executable, "-c", UNFINISHING, *command, "--max-streams", "8"]) as process:
        try:
            wait_until(lambda: len(list(Path().glob("book.m4b.partial/*.kept"))) == 3)
        finally:
            process.send_signal(signal.SIGKILL)
    assert main(command) == 0
    write(edited := CHAPTERS | {"The old bridge": "The little ferry left the bridge long before the sun came up."})
    assert main([*command, "--subtitles", "book.srt", "--asr-model", TINY]) == 0
    assert re.findall(r"Made \d of \d", capsys.readouterr().err) == ["Made 4 of 7", "Made 1 of 7"]

    book, starts = decode(Path("book.m4b").read_bytes()), chapters_of("book.m4b")

    def errors(text, start, end):
        return error_rate(text, book.samples[max(0, round(start * book.rate)) : round(end * book.rate)], book.rate)

    def peak(start, end):
        return np.abs(book.samples[round(start * book.rate) : round(end * book.rate)]).max()

    assert list(starts) == list(edited)
    # Whisper often mishears a title alone, so it hears whole chapters, and the level shows that a mark cuts no word.
    chapters = [f"{title}. {text}".replace("[pause:1s] ", "") for title, text in edited.items()]
    spans = list(pairwise([*starts.values(), len(book.samples) / book.rate]))
    assert np.mean([errors(text, *span) for text, span in zip(chapters, spans, strict=True)]) < ONE_WORD
    assert all(peak(start - 1, start - 0.05) < 0.01 < peak(start, start + 0.3) for start, _ in spans[1:])
    cues = re.findall(r"00:00:([\d,]+) --> 00:00:([\d,]+)\n(.+(?:\n.+)?)", Path("book.srt").read_text())
    spoken = " ".join(f"{title} {text}" for title, text in edited.items()).replace("[pause:1s]", "")
    assert " ".join(text for *_, text in cues).split() == spoken.split()
    times = [[float(time.replace(",", ".")) for time in cue[:2]] for cue in cues]
    rates = [errors(cue[2], start - 0.1, end + 0.1) for cue, (start, end) in zip(cues, times, strict=True)]
    assert np.mean(rates) < 2 * ONE_WORD
