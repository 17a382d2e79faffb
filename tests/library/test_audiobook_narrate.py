"""`vox_tts.audiobook.narrate`, as Python calls it."""

import threading
import tracemalloc

import pytest

from helpers.humming import RATE, Humming
from helpers.saying import STORY, part
from helpers.support import read_audio
from vox_tts import InvalidRequestError, VoiceStore
from vox_tts.asr.recogniser import Recogniser
from vox_tts.audiobook import narrate
from vox_tts.documents import Document
from vox_tts.pipeline import Pipeline


@pytest.fixture
def read(tmp_path):
    (tmp_path / "book.md").write_text(STORY)
    pipeline = Pipeline(Humming(), VoiceStore(), Recogniser())
    return lambda **options: narrate(lambda: pipeline, str(tmp_path / "book.md"), str(tmp_path / "out.wav"), **options)


def test_the_report_and_the_progress(read, tmp_path):
    calls = []
    report = read(seed=4, language="en", progress=lambda progress: calls.append((progress, threading.get_ident())))
    assert [(progress.done, progress.total) for progress, _ in calls] == [(done, 8) for done in range(9)]
    assert [progress.chapter for progress, _ in calls] == [None] + ["One"] * 5 + ["Two"] * 3
    assert {thread for _, thread in calls} == {threading.get_ident()}
    assert (report.made, report.reused, report.seed, report.model) == (7, 1, 4, "humming")
    assert report.seconds == len(read_audio((tmp_path / "out.wav").read_bytes())[0]) / RATE
    assert report.warnings[0].startswith("language is ignored")


def test_a_callback_can_stop_the_run_and_the_same_call_resumes(read, tmp_path):
    def stop_at_four(progress):
        if progress.done == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        read(progress=stop_at_four)
    assert not (tmp_path / "out.wav").exists()
    report = read()
    assert report.made <= 3
    assert report.seed is None
    assert sorted(path.name for path in tmp_path.iterdir()) == ["book.md", "out.wav"]


def test_redo_may_be_one_string(read):
    read(keep=True)
    assert read(keep=True, redo="a short").made == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"speed": 9}, "speed"),
        ({"loudness": 3}, "loudness"),
        ({"subtitles": "a.txt"}, ".srt"),
        ({"keep_in": "book.md"}, "is a file"),
    ],
)
def test_a_wrong_argument_is_refused_before_the_model_is_loaded(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "book.md").write_text(STORY)
    with pytest.raises(InvalidRequestError, match=cause):
        narrate(lambda: pytest.fail("a model was loaded"), "book.md", "out.wav", **options)
    assert [path.name for path in tmp_path.iterdir()] == ["book.md"]


@pytest.mark.slow
def test_a_books_audio_is_not_held_in_memory(tmp_path):
    (tmp_path / "book.md").write_text("\n\n".join(map(part, range(60))))
    pipeline = Pipeline(Humming(max_streams=2), VoiceStore(), Recogniser())
    narrate(lambda: pipeline, Document.from_text("Hello."), tmp_path / "warm.wav")  # imports don't count
    tracemalloc.start()
    try:
        report = narrate(lambda: pipeline, tmp_path / "book.md", tmp_path / "out.wav")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < report.seconds * RATE * 2  # bytes: the whole book, even at 16 bits
