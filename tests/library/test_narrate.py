"""`Synthesizer.narrate`, as a program uses it. The tests of `vox-tts say` cover books in depth."""

import asyncio
import threading
from pathlib import Path

import av
import pytest

from helpers.epubs import make_epub
from helpers.humming import Humming
from helpers.support import read_audio, recording
from helpers.whispers import EvenRecogniser
from vox_serving.cli import main
from vox_tts import InvalidRequestError, Progress, Report, Synthesizer, VoiceStore

BOOK = "# Dawn\n\nThe keeper woke early.\n\nHe lit the lamp.\n\n# Dusk\n\nThe boats came home.\n"


@pytest.fixture(autouse=True)
def book(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("book.md").write_text(BOOK)


@pytest.fixture
def engine():
    return Humming()


@pytest.fixture
def tts(engine, tmp_path_factory):
    with Synthesizer(engine, VoiceStore(tmp_path_factory.mktemp("voices")), EvenRecogniser()) as synthesizer:
        yield synthesizer


def files():
    return sorted(path.name for path in Path().iterdir())


def test_an_epub_becomes_an_m4b_with_chapters_and_subtitles(tts):
    chapters = [("Dawn", "<h1>Dawn</h1><p>He woke.</p>"), ("Dusk", "<h1>Dusk</h1><p>He slept.</p>")]
    Path("book.epub").write_bytes(make_epub(chapters, title="The Keeper"))

    report = tts.narrate(Path("book.epub"), "book.m4b", subtitles="book.srt", loudness=-18, seed=7)

    left_out = ("not spoken: a list of contents, 5 words (chapter 3; --chapters all reads it)",)
    assert report == Report(
        report.seconds, "humming", made=4, reused=0, pruned=0, seed=7, warnings=(), left_out=left_out, cues=()
    )
    with av.open("book.m4b") as m4b:
        assert m4b.metadata["title"] == "The Keeper"
        assert [chapter["metadata"]["title"] for chapter in m4b.chapters()] == ["Dawn", "Dusk"]
        assert m4b.duration / av.time_base == pytest.approx(report.seconds, abs=0.2)
    assert Path("book.srt").read_text().splitlines()[2::4] == ["Dawn", "He woke.", "Dusk", "He slept."]
    assert files() == ["book.epub", "book.m4b", "book.md", "book.srt"]


def test_it_speaks_with_the_synthesizers_voices_and_leaves_it_running(tts, engine):
    tts.voices.add("me", recording())
    tts.narrate("book.md", "book.wav", voice="me", pronunciations={"lamp": "lantern"}, sample_rate=16_000)
    assert all(segment.reference and not segment.reference.is_opening for segment in engine.segments)
    assert "He lit the lantern." in engine.texts
    assert read_audio(Path("book.wav").read_bytes())[1] == 16_000
    assert len(tts.speak("Still here.").samples)


def test_progress_comes_in_order_on_the_callers_thread_even_under_asyncio(tts):
    seen = []
    threads = set()

    def note(progress):
        seen.append(progress)
        threads.add(threading.current_thread())

    async def as_in_a_notebook():
        tts.narrate("book.md", "book.wav", progress=note)

    asyncio.run(as_in_a_notebook())
    chapters = [None, "Dawn", "Dawn", "Dawn", "Dusk", "Dusk"]
    assert seen == [Progress(done, 5, chapter) for done, chapter in enumerate(chapters)]
    assert threads == {threading.current_thread()}


def test_a_run_that_progress_stops_is_resumed_by_the_same_call(tts, engine):
    def stop(progress):
        if progress.done == 3:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        tts.narrate("book.md", "book.wav", progress=stop)
    assert files() == ["book.md", "book.wav.partial"]
    engine.segments.clear()

    report = tts.narrate("book.md", "book.wav")

    assert report.made + report.reused == 5
    assert not {"The keeper woke early.", "He lit the lamp."} & set(engine.texts)
    assert files() == ["book.md", "book.wav"]


def test_kept_speech_is_made_again_only_where_it_is_edited_or_redone(tts, engine):
    tts.narrate("book.md", "book.wav", keep_in="takes", voice="alloy")
    engine.segments.clear()
    Path("book.md").write_text(BOOK.replace("boats", "ships"))

    report = tts.narrate("book.md", "book.flac", keep_in="takes", voice="alloy", redo="lit the lamp", prune=True)

    assert sorted(engine.texts) == ["He lit the lamp.", "The ships came home."]
    assert (report.made, report.reused, report.pruned) == (2, 3, 2)


def test_the_command_goes_on_from_what_narrate_kept():
    """Piper's speech is random, so only the kept takes can give the same file."""
    Path("book.md").write_text("Good evening.")
    with Synthesizer.load("piper") as tts:
        tts.narrate("book.md", "narrated.wav", keep_in="takes")
    assert main(["say", "--model", "piper", "--file", "book.md", "-o", "said.wav", "--keep-in", "takes"]) == 0
    assert Path("said.wav").read_bytes() == Path("narrated.wav").read_bytes()


@pytest.mark.parametrize(
    ("source", "output", "options", "cause"),
    [
        ("gone.md", "book.wav", {}, "gone.md"),
        ("book.md", "book.txt", {}, r"\.m4b"),
        ("book.md", "nowhere/book.wav", {}, "nowhere"),
        ("book.md", "book.wav", {"voice": "nobody"}, "no voice 'nobody'"),
        ("book.md", "book.wav", {"speed": 9}, "speed"),
        ("book.md", "book.wav", {"subtitles": "book.md"}, "book.md"),
    ],
)
def test_a_wrong_argument_is_named_and_leaves_nothing(tts, engine, source, output, options, cause):
    with pytest.raises(InvalidRequestError, match=cause):
        tts.narrate(source, output, **options)
    assert (files(), engine.segments) == (["book.md"], [])
    assert Path("book.md").read_text() == BOOK


def test_a_misspelt_keyword_is_not_ignored(tts):
    with pytest.raises(TypeError, match="loundess"):
        tts.narrate("book.md", "book.wav", loundess=-18)
