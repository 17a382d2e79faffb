"""`vox-tts say` on whole books: chapters, voices, and how many segments are made at once."""

import asyncio
import re
import signal
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import pytest

from helpers.epubs import make_epub
from helpers.saying import STORY, part, say
from helpers.scripted import serving
from helpers.support import ONE_WORD, recording, wait_until
from helpers.whispers import TINY
from vox_serving.cli import main
from vox_tts.audio.decoding import decode
from vox_tts.loading import load_engine

pytestmark = pytest.mark.usefixtures("humming_model")


def chapters_of(path):
    with av.open(path) as file:
        return {each["metadata"]["title"]: float(each["start"] * each["time_base"]) for each in file.chapters()}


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
            wait_until(lambda: len(list(Path().glob("book.m4b.partial/*.speech"))) == 3)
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
