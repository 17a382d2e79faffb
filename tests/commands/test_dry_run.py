"""`vox-tts say --dry-run` shows what the model would get."""

import re
import subprocess
from pathlib import Path

import pytest

from helpers.epubs import make_epub
from helpers.humming import RATE, Humming
from helpers.saying import say
from helpers.support import VOX_TTS, recording
from vox_serving.cli import main
from vox_tts import VoiceStore
from vox_tts.voxcpm.limits import LIMITS

SENTENCE = "The keeper of the light climbed the stairs, and he lit the lamp. "
CHINESE = "看守人每天黄昏都会爬上楼梯，点亮那盏灯。"


def paragraph(*things):
    """Each sentence differs, since a text that is repeated is made once."""
    return "".join(SENTENCE.replace("lamp", thing) for thing in things)


BOOK = "\n\n".join(
    [
        paragraph("lamp", "fire", "pipe", "wick"),
        "# One",
        "It was SQL, in 1999",
        4 * CHINESE,
        "# Two",
        paragraph("stove", "torch", "match", "flare"),
    ]
)


@pytest.fixture
def engine():
    return Humming(max_streams=1, limits=LIMITS)


def dry_run(capsys, *words):
    capsys.readouterr()
    assert main(["say", "--dry-run", *words]) == 0
    return capsys.readouterr()


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--voice onyx",
        "--voice me",
        "--ref-audio me.wav --ref-text Hello. --clone-mode both",
        "--pronunciations words.txt --normalize",
    ],
)
def test_its_lines_are_what_the_model_gets(engine, humming_model, capsys, flags):
    Path("me.wav").write_bytes(recording(11 * RATE, RATE))
    Path("words.txt").write_text("SQL = sequel")
    VoiceStore("voices").add("me", "me.wav", ref_text="This is the sound of my voice.")
    flags = [*flags.split(), "--voices-dir", "voices"]
    made = [segment.text for segment in say(engine, BOOK, *flags) if not segment.style]  # but a built-in voice's sample
    lines = dry_run(capsys, "--file", "book.md", *flags).out.splitlines()
    assert [line for line in lines if line.startswith("# ")] == ["# 1. Beginning", "# 2. One", "# 3. Two"]
    assert [line for line in lines if not line.startswith("# ")] == made


def test_it_loads_no_model_and_writes_no_file(monkeypatch, capsys):
    monkeypatch.setattr("vox_serving.commands.say.load_engine", lambda _: pytest.fail("a model was loaded"))
    Path("book.epub").write_bytes(make_epub([("The Start", "<p>It began.</p>"), ("The End", "<p>It ended</p>")]))
    Path("me.wav").write_bytes(recording())
    flags = ["-o", "out.m4b", "--keep", "--voices-dir", "voices", "--asr-model", "./absent"]
    for voice in (["--voice", "onyx"], ["--ref-audio", "me.wav", "--ref-text", "auto"]):
        printed = dry_run(capsys, "--file", "book.epub", *flags, *voice)
        assert printed.out == "# 1. The Start\nIt began.\n# 2. The End\nIt ended.\n"
    assert sorted(path.name for path in Path().iterdir()) == ["book.epub", "me.wav"]


def test_standard_error_has_the_lengths_and_what_is_left_out(capsys):
    text = f"(An old man, calm) Hi.\n\n```\ncode\n```\n\n# Long\n\n{20 * SENTENCE} [pause:30s] End."
    summary = dry_run(capsys, text, "--voice", "nobody").err
    assert re.match(r" 0:00:00  1\. Beginning\n 0:02:0\d  2\. Long\n 0:02:0\d  in total", summary)
    for note in ("not spoken: (An old man, calm)", "not spoken: fenced code, 1 line\n", "no voice 'nobody'"):
        assert note in summary
    assert " 0:01:1" in dry_run(capsys, text, "--speed", "2").err


def test_standard_error_has_what_a_book_loses(capsys):
    page = '<p>It began.</p><aside epub:type="footnote">In the spring.</aside>'
    Path("book.epub").write_bytes(make_epub([("The Start", page)]))
    assert dry_run(capsys, "--file", "book.epub").err.splitlines()[2:] == [
        "Note: not spoken: a list of contents, 4 words (chapter 2; --chapters all reads it)",
        "Note: not spoken: notes, 3 words (chapter 3; --chapters all reads it)",
    ]


def test_only_a_dry_run_needs_no_output(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["say", "Hi."])
    assert "required: -o/--output" in capsys.readouterr().err


@pytest.mark.slow
def test_a_reader_may_stop_early():
    Path("book.md").write_text(3_000 * SENTENCE)
    command = [VOX_TTS, "say", "--dry-run", "--file", "book.md"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "# 1. Beginning\n"
        process.stdout.close()
        assert "Broken pipe" not in process.stderr.read()
    assert process.returncode == 0
