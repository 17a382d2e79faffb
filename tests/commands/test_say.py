import io
import os
import pty
import signal
import subprocess
import sys
import termios
import textwrap
from contextlib import suppress
from pathlib import Path

import pytest
import soundfile

from helpers.scripted import serving
from helpers.support import ONE_WORD, SENTENCE, VOX_TTS, decode, open_engine, recording, relative_error, wait_until
from helpers.wire import post
from vox_serving.cli import main
from vox_tts import SynthesisError, VoiceStore
from vox_tts.audio.encoding import FORMATS
from vox_tts.voxcpm.engine import VoxCpmEngine

ENGLISH = "The café opens at nine, and the library an hour later.\n\nBoth close at five."
CHINESE = "图书馆明天上午开门，欢迎使用。\n\n今天天气真好。"

# The command, with an engine that never starts on the last segment of `book(24)`.
UNFINISHING = """
import asyncio, sys
from vox_serving.cli import main
from vox_tts.voxcpm.engine import VoxCpmEngine

async def held(engine, segment, start=VoxCpmEngine.start, **options):
    if segment.text.startswith("Part 23 "):
        await asyncio.Event().wait()
    return await start(engine, segment, **options)

VoxCpmEngine.start = held
sys.exit(main())
"""


def book(segments):
    return "\n\n".join(f"Part {number} is " + "a long way to run and " * 9 + "no more." for number in range(segments))


@pytest.fixture
def local(terse_standin):
    return ["--model", str(terse_standin), "--device", "cpu", "--timesteps", "2"]


@pytest.fixture
def segments(monkeypatch):
    """What reaches any VoxCPM2 engine in this process. One with "fail" in it fails."""
    seen, start = [], VoxCpmEngine.start

    async def watched(engine, segment, **options):
        if "fail" in segment.text:
            raise SynthesisError("The test's fault.")
        seen.append(segment)
        return await start(engine, segment, **options)

    monkeypatch.setattr(VoxCpmEngine, "start", watched)
    return seen


@pytest.fixture(scope="module")
def small_server(terse_standin, tmp_path_factory):
    engine = open_engine(terse_standin, timesteps=2, max_streams=4, max_queue=0)
    with serving(engine, max_input_chars=2_000, voices_dir=str(tmp_path_factory.mktemp("remote"))) as running:
        yield running


def say(*words, output="out.wav"):
    assert main(["say", *words, "-o", output]) == 0
    assert not Path(f"{output}.partial").exists()
    return Path(output).read_bytes()


@pytest.mark.slow
def test_whisper_hears_standard_input_through_a_server(piper_server, monkeypatch, error_rate):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(f"# {SENTENCE} 🍐".encode())))
    speech = say("--url", f"{piper_server.url}/v1/", "--voice", "alloy", output="你好.mp3")
    assert error_rate(SENTENCE, *decode(speech, "mp3")) < ONE_WORD


def test_a_short_text_is_the_servers_reply_by_either_way(local, small_server):
    expected = post(small_server, input="(calm)Hello 你好.", seed=5, max_new_tokens=None).content
    for engine in (local, ["--url", small_server.url]):
        assert say("(calm)Hello 你好.", "--seed", "5", *engine) == expected


@pytest.mark.parametrize("format", FORMATS)
def test_each_format_has_its_length(small_server, format):
    data = say("Hello.", "--url", small_server.url, "--speed", "0.5", output=f"out.{format}")
    samples, rate = decode(data, format, pcm_rate=8_000 if format.endswith("law") else 48_000)
    assert len(samples) / rate == pytest.approx(1.28, abs=0.06)
    if format in ("wav", "flac"):
        assert soundfile.info(f"out.{format}").duration == 1.28


@pytest.mark.parametrize("text", [ENGLISH, CHINESE], ids=["English", "Chinese"])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: (text + "\n").replace("\n", "\r\n").encode(),
        lambda text: "\n\n".join(textwrap.fill(paragraph, 10) for paragraph in text.split("\n\n")).encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: ("\ufeff" + text).encode("utf-16-be"),
    ],
    ids=["BOM", "CRLF", "wrapped", "UTF-16", "UTF-16BE"],
)
def test_files_as_people_save_them_give_the_same_speech(small_server, text, save):
    Path("text.txt").write_bytes(save(text))
    flags = ["--url", small_server.url, "--seed", "1"]
    assert say("--file", "text.txt", *flags) == say(text, *flags)


@pytest.mark.parametrize(
    ("text", "encoding"), [(ENGLISH, "cp1252"), (CHINESE, "gb18030"), ("一" + CHINESE, "utf-16-le")], ids=range(3)
)
def test_an_encoding_that_cannot_be_told_is_an_error_until_it_is_named(small_server, capsys, text, encoding):
    Path("text.txt").write_bytes(text.encode(encoding))
    flags = ["--url", small_server.url, "--seed", "1"]
    assert main(["say", "--file", "text.txt", "-o", "out.wav", *flags]) == 1
    assert "text.txt is not UTF-8, and its encoding can't be told" in capsys.readouterr().err
    assert say("--file", "text.txt", "--encoding", encoding, *flags) == say(text, *flags)


@pytest.mark.parametrize("way", ["local", "url"])
def test_a_book_past_the_request_limit_has_one_speaker(local, small_server, segments, way):
    Path("book.md").write_text(book(12) + "\n\n" + book(1).replace("Part 0", r"(A \*star\*)"))
    say("--file", "book.md", *(local if way == "local" else ["--url", small_server.url]))
    assert sorted(segment.text for segment in segments) == sorted(
        (book(12) + "\n\n" + book(1).replace("Part 0", "A *star*")).split("\n\n")
    )
    assert [segment.reference is None for segment in segments] == [True] + [False] * 12
    assert len({segment.reference.clip.digest for segment in segments[6:]}) == 1  # once the opening has grown


def test_a_servers_own_voice_speaks_every_segment(small_server, segments):
    small_server.service.voices.add("narrator", recording(), ref_text="Hi.")
    assert VoiceStore().list() == []
    say(book(3), "--url", small_server.url, "--voice", "narrator")
    assert [(segment.reference.transcript, len(segment.reference.clip.samples)) for segment in segments] == [
        ("Hi. ", 20_000)
    ] * 3


@pytest.mark.slow
@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_whole_file_and_resumes(local, segments, interruption):
    Path("book.md").write_text(book(24))
    Path("out.wav").write_bytes(b"an older recording")
    words = ["--file", "book.md", "--seed", "1", "--max-streams", "1", *local]
    command = [sys.executable, "-c", UNFINISHING, "say", *words, "-o", "out.wav"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: len(list(Path().glob("out.wav.partial/*.speech"))) >= 8)
        finally:
            process.send_signal(interruption)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode in (130, -signal.SIGKILL)
    assert sorted(os.listdir()) == ["book.md", "out.wav", "out.wav.partial"]  # noqa: PTH208
    assert Path("out.wav").read_bytes() == b"an older recording"

    kept = len(list(Path().glob("out.wav.partial/*.speech")))
    resumed = say(*words)
    assert len(segments) == 24 - kept
    assert relative_error(decode(resumed, "wav")[0], decode(say(*words, output="fresh.wav"), "wav")[0]) < 1e-4


def test_a_run_without_a_seed_resumes_with_its_speaker_after_an_edit(local, segments, capsys):
    assert main(["say", book(8) + "\n\n" + book(1).replace("Part", "fail"), *local, "-o", "out.wav"]) == 1
    assert ("The test's fault" in capsys.readouterr().err, Path("out.wav").exists()) == (True, False)
    say(book(9), *local)
    assert len(segments) == 9
    assert segments[-1].reference.clip.digest == segments[-2].reference.clip.digest


def test_a_resumed_run_keeps_nothing_of_a_voice_that_was_replaced(small_server, segments):
    flags = ["--url", small_server.url, "--voice", "narrator"]
    small_server.service.voices.add("narrator", recording())
    assert main(["say", book(3) + "\n\n" + book(1).replace("Part", "fail"), *flags, "-o", "out.wav"]) == 1
    small_server.service.voices.add("narrator", recording(30_000))
    assert main(["say", book(3), *flags, "-o", "out.wav"]) == 0
    assert [len(segment.reference.clip.samples) for segment in segments] == [20_000] * 3 + [30_000] * 3
    assert len(list(Path("out.wav.partial").glob("*.speech"))) == 3, "another run's work is not this one's to delete"


def test_a_terminal_shows_progress(small_server):
    terminal, device = pty.openpty()
    termios.tcsetwinsize(device, (24, 80))
    subprocess.run([VOX_TTS, "say", book(3), "--url", small_server.url, "-o", "out.wav"], stderr=device, check=True)
    os.close(device)
    shown = b""
    with suppress(OSError), os.fdopen(terminal, "rb", buffering=0) as screen:
        while data := screen.read(4096):
            shown += data
    assert b"3/3" in shown


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["Hi.", "-o", "out.txt"], "must end in .mp3"),
        (["Hi.", "-o", "gone/out.wav"], "a folder that exists"),
        (["--file", "gone.txt", "-o", "out.wav"], "gone.txt"),
        (["notes.md", "-o", "out.wav"], "--file notes.md"),
        (["🍐", "-o", "out.wav"], "no words"),
        (["<think>The PIN is", "-o", "out.wav"], "ends inside reasoning"),
        (["Hi.", "--voice", "nobody", "-o", "out.wav"], "The voices are default"),
    ],
)
def test_a_failure_names_its_cause_and_leaves_nothing(small_server, capsys, words, cause):
    Path("notes.md").touch()
    assert main(["say", *words, "--url", small_server.url]) == 1
    assert cause in capsys.readouterr().err
    assert list(Path().iterdir()) == [Path("notes.md")]


def test_a_server_that_needs_a_key_or_is_gone(terse_standin, capsys):
    with serving(open_engine(terse_standin, timesteps=2), api_key="k") as server:
        words = ["say", "Hi.", "--url", server.url, "-o", "out.wav"]
        assert (main(words), "401" in capsys.readouterr().err, main([*words, "--api-key", "k"])) == (1, True, 0)
    assert (main(words), "Can't reach" in capsys.readouterr().err) == (1, True)
