"""What `vox-tts say` does and says when a segment fails, or an entry does nothing."""

import logging
import pickle
from pathlib import Path

import pytest
import soundfile

from helpers.humming import quiets
from helpers.saying import part, say, speaker, texts
from vox_serving.cli import main
from vox_tts import InvalidRequestError, VoiceStore
from vox_tts.asr.recogniser import Recogniser
from vox_tts.audiobook import narrate
from vox_tts.errors import RunawayError, VerificationError
from vox_tts.pipeline import Pipeline

pytestmark = pytest.mark.usefixtures("humming_model")

BOOK = f"# One\n\n{part(0)}\n\nA mumble.\n\n# Two\n\nClear words.\n\nAnother mumble."


@pytest.fixture
def misheard(monkeypatch):
    """The words at which the check fails, here and on a server."""
    words = {"mumble"}

    async def check(text, recording):
        if any(word in text for word in words):
            raise VerificationError("The speech does not say its text: the test's fault.")

    async def verifier(*_):
        return check

    monkeypatch.setattr("vox_tts.pipeline.verifier", verifier)
    return words


def test_a_book_is_finished_in_spite_of_segments_that_fail_the_check(engine, way, misheard, capsys):
    say(engine, BOOK, "--verify", *way, status=1)
    printed = capsys.readouterr().err
    assert "2 segments failed --verify" in printed
    assert 'Chapter 1. One: "A mumble." The speech does not say its text' in printed
    assert 'Chapter 2. Two: "Another mumble."' in printed
    assert len(quiets(soundfile.read("out.wav")[0])) == 7, "before, between and after all six segments"

    misheard.clear()
    made = say(engine, BOOK, "--verify", *way, "--keep", "--redo", "a mumble")
    assert texts(made) == ["A mumble.", "Another mumble."]


def test_an_opening_that_failed_the_check_is_not_continued(engine, misheard):
    made = say(engine, f"{part('mumble')}\n\nNext.\n\nLast.", "--verify", status=1)
    assert made[-1].reference.mode == "reference"
    assert speaker(made[-1]) == speaker(made[-2])


def test_python_gets_the_error_with_the_report(engine, misheard):
    Path("book.md").write_text(BOOK)
    with pytest.raises(VerificationError, match="Another mumble") as caught:
        narrate(lambda: Pipeline(engine, VoiceStore(), Recogniser()), "book.md", "out.wav", verify=True, chapters=[2])
    assert pickle.loads(pickle.dumps(caught.value)).report.made == 3


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (InvalidRequestError("Can't read it.", "input"), "once the cause is mended"),
        (RunawayError("On and on."), "--redo"),
    ],
)
def test_a_failure_that_would_recur_names_its_line(engine, way, monkeypatch, capsys, caplog, error, advice):
    start = engine.start

    async def refusing(segment, **options):
        if "Clear" in segment.text:
            raise type(error)(*error.args, *([error.param] if isinstance(error, InvalidRequestError) else []))
        return await start(segment, **options)

    monkeypatch.setattr(engine, "start", refusing)
    with caplog.at_level(logging.INFO):
        say(engine, BOOK, *way, status=1)
    assert f"{error} The text was: Clear words." in capsys.readouterr().err
    assert advice in caplog.text
    assert "Run the same command" not in caplog.text


def test_pronunciations_that_match_nothing_in_the_book_are_named(engine, way, capsys, caplog):
    Path("words.txt").write_text("mumble = murmur\nclear = plain\nAnna = Ahna\n")
    flags = ["--pronunciations", "words.txt", "--chapters", "1"]
    say(engine, BOOK, *flags, *way)
    assert "match nothing in the text: Anna\n" in caplog.text
    assert main(["say", "--file", "book.md", "--dry-run", *flags]) == 0
    assert "match nothing in the text: Anna\n" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["book.epub", "FILM.SRT", "my books/the end.txt"])
def test_the_name_of_a_missing_file_is_not_spoken(engine, capsys, name):
    assert main(["say", name, "-o", "out.wav"]) == 1
    assert f"There is no file {name}" in capsys.readouterr().err
    assert main(["say", "--file", name, "-o", "out.wav"]) == 1
    assert f"{name} can't be read: No such file" in capsys.readouterr().err
    assert main(["say", "Now open notes.txt", "-o", "out.wav"]) == 0
    assert engine.texts == ["Now open notes.txt"]
