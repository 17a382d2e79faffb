"""`vox-tts say` on part of a book, on what it leaves out, and with tags of the user's."""

import io
import logging
import shutil
from pathlib import Path

import av
import pytest
from PIL import Image

from helpers.humming import Humming
from helpers.saying import part, say, speaker, takes, texts
from helpers.support import read_audio
from vox_serving.cli import main
from vox_tts.voxcpm.limits import LIMITS

pytestmark = pytest.mark.usefixtures("humming_model")

BOOK = "\n\n".join(f"# Night {number}\n\nIt was night {number}. {part(number)}" for number in range(1, 5))
GUTENBERG = f"""The Project Gutenberg eBook of Nights

Title: Nights

Author: Ann Author

*** START OF THE PROJECT GUTENBERG EBOOK NIGHTS ***

{BOOK}

*** END OF THE PROJECT GUTENBERG EBOOK NIGHTS ***

You may copy it freely.
"""


@pytest.fixture
def engine():
    return Humming(limits=LIMITS)


def chapter_titles(path):
    with av.open(path) as file:
        return [chapter["metadata"]["title"] for chapter in file.chapters()]


def outlined(capsys, text, *flags):
    Path("book.md").write_text(text)
    capsys.readouterr()
    assert main(["say", "--dry-run", "--file", "book.md", *flags]) == 0
    printed = capsys.readouterr()
    return [line for line in printed.out.splitlines() if line.startswith("# ")], printed.err


@pytest.mark.parametrize(
    ("choice", "numbers"), [("2", [2]), ("1,3-4", [1, 3, 4]), ("4, 2,2", [2, 4]), ("3-", [3, 4]), ("ALL", [1, 2, 3, 4])]
)
def test_only_the_chosen_chapters_are_read_and_keep_their_numbers(engine, capsys, choice, numbers):
    assert outlined(capsys, BOOK, "--chapters", choice)[0] == [f"# {number}. Night {number}" for number in numbers]
    made = say(engine, BOOK, "--chapters", choice, "--voice", "onyx", output="out.m4b")
    assert [text for text in texts(made) if text.startswith("Night")] == [f"Night {number}." for number in numbers]
    assert chapter_titles("out.m4b") == [f"Night {number}" for number in numbers]


@pytest.mark.parametrize("voice", [[], ["--voice", "onyx"]], ids=["no voice", "a voice"])
def test_a_chapter_made_today_is_part_of_the_book_tomorrow(engine, way, voice, capsys):
    flags = ["--keep-in", "kept", *voice, *way]
    first = say(engine, BOOK, "--chapters", "3", *flags, output="three.wav")
    assert "Made 2 of 2 segments." in capsys.readouterr().err
    rest = say(engine, BOOK, *flags)
    assert not set(texts(first)) & set(texts(rest))
    assert {speaker(segment) for segment in rest} == {speaker(first[-1])}
    assert (
        read_audio(Path("three.wav").read_bytes())[0].tobytes() in read_audio(Path("out.wav").read_bytes())[0].tobytes()
    )


@pytest.mark.parametrize("voice", [[], ["--voice", "onyx"]], ids=["no voice", "a voice"])
def test_a_seed_gives_a_chapter_the_speech_that_it_has_in_the_whole_book(engine, voice):
    def third(made):
        return {segment.text: (segment.seed, speaker(segment)) for segment in made if "3" in segment.text}

    alone = third(say(engine, BOOK, "--chapters", "3", "--seed", "7", *voice))
    shutil.rmtree("out.wav.partial")
    assert len(alone) >= 2
    assert alone == third(say(engine, BOOK, "--seed", "7", *voice))


def test_boilerplate_is_named_and_read_only_on_request(engine, capsys, caplog):
    own, notes = outlined(capsys, GUTENBERG)
    assert own == [f"# {number}. Night {number}" for number in range(1, 5)]
    assert "licence, 14 words (chapter 6; --chapters all reads it)" in notes
    everything, notes = outlined(capsys, GUTENBERG, "--chapters", "all")
    assert [line[:4] for line in everything] == ["# 5.", "# 1.", "# 2.", "# 3.", "# 4.", "# 6."]
    assert "not spoken" not in notes

    with caplog.at_level(logging.INFO):
        made = say(engine, GUTENBERG, "--keep-in", "kept", output="out.m4b")
    assert "Gutenberg" not in " ".join(texts(made))
    assert "licence, 14 words" in caplog.text
    added = say(engine, GUTENBERG, "--keep-in", "kept", "--chapters", "all", output="all.m4b")
    assert "You may copy it freely." in texts(added)
    assert not any("night" in text for text in texts(added))
    assert chapter_titles("all.m4b")[1:-1] == chapter_titles("out.m4b")


def test_a_pattern_makes_headings(engine):
    say(engine, "DAWN\nIt began.\n\nDUSK\nIt ended.", "--chapter-pattern", "^D[A-Z]+$", output="out.m4a")
    assert chapter_titles("out.m4a") == ["DAWN", "DUSK"]


def test_the_users_tags_replace_the_books(engine, caplog):
    Image.new("RGB", (8, 8), "red").save("cover.png")
    flags = ["--title", "夜", "--author", "Someone Else", "--cover", "cover.png"]
    say(engine, GUTENBERG, *flags, output="out.m4b")
    with av.open("out.m4b") as file:
        assert (file.metadata["title"], file.metadata["artist"]) == ("夜", "Someone Else")
    assert Path("cover.png").read_bytes() in Path("out.m4b").read_bytes()
    assert "ignored" not in caplog.text
    say(engine, "Hi.", *flags)
    assert "only an .m4b or .m4a file gets them" in caplog.text


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--chapters 5", "from 1 to 4"),
        ("--chapters 0", "from 1 to 4"),
        ("--chapters 3-2", "from 1 to 4"),
        ("--chapters 1-999999999", "from 1 to 4"),
        ("--chapters two", "such as 1,3-5"),
        ("--chapters 2 --prune", "would delete the speech of the other chapters"),
        ("--chapter-pattern (", "--chapter-pattern"),
        ("--cover gone.png", "gone.png can't be read"),
        ("--cover book.md", "not a JPEG"),
        ("--max-speed 1.2", "needs an .srt or .vtt"),
    ],
)
def test_a_bad_flag_is_refused_before_a_model_is_loaded(engine, monkeypatch, capsys, flags, cause):
    say(engine, BOOK, "--keep", output="out.m4b")
    kept = takes("out.m4b.partial")
    monkeypatch.setattr("vox_serving.commands.say.load_engine", lambda _: pytest.fail("a model was loaded"))
    say(engine, BOOK, *flags.split(), output="out.m4b", status=1)
    assert cause in capsys.readouterr().err
    assert takes("out.m4b.partial") == kept


def test_a_run_of_some_chapters_leaves_its_speech_for_the_whole_book(engine, caplog):
    caplog.set_level(logging.INFO)
    first = say(engine, BOOK, "--chapters", "1-2")
    assert say(engine, BOOK, "--chapters", "1-2") == []
    assert "--keep-in out.wav.partial" in caplog.text
    rest = say(engine, BOOK)
    assert not set(texts(first)) & set(texts(rest))
    assert not Path("out.wav.partial").exists()


def test_a_pattern_that_matches_nothing_is_named(capsys, caplog):
    outlined(capsys, BOOK, "--chapter-pattern", "^It was")
    assert "matches no line" not in caplog.text
    outlined(capsys, BOOK, "--chapter-pattern", "^Nihgt")
    assert "--chapter-pattern matches no line" in caplog.text


def test_a_dry_run_prints_utf8_whatever_the_code_page(monkeypatch):
    stdout = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    monkeypatch.setattr("sys.stdout", stdout)
    assert main(["say", "--dry-run", "你好。"]) == 0
    assert stdout.buffer.getvalue().decode().splitlines()[1:] == ["你好。"]
