"""`vox-tts say` never loses speech, and never reuses speech that is out of date."""

import asyncio
import re
import shutil
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from helpers.saying import STORY, part, say, speaker, takes, texts
from helpers.scripted import serving
from helpers.support import recording, wait_until
from vox_serving.cli import main
from vox_tts import SynthesisError
from vox_tts.loading import load_engine
from vox_tts.utils import hub

pytestmark = pytest.mark.usefixtures("humming_model")


def listing():
    return sorted(path.name for path in Path().iterdir())


@pytest.mark.parametrize("seed", [[], ["--seed", "3"]], ids=["unseeded", "seeded"])
def test_keep_makes_only_what_changed_with_the_same_speaker(engine, way, seed, capsys):
    flags = ["--keep", *seed, *way]
    first = say(engine, STORY, *flags)
    audio = Path("out.wav").read_bytes()
    assert len(first) == 7  # "Yes." is made once
    assert say(engine, STORY, *flags) == []
    assert Path("out.wav").read_bytes() == audio

    edited = STORY.replace("# One", "A preface.\n\n# First").replace("Part 0", "Part zero")
    made = say(engine, edited, *flags)
    assert texts(made) == ["A preface.", "First", part("zero")]
    assert {speaker(segment) for segment in made} == {speaker(first[-1])}
    assert "Made 3 of 9 segments" in capsys.readouterr().err

    Path("words.txt").write_text("SQL = sequel")
    assert texts(say(engine, edited, *flags, "--pronunciations", "words.txt")) == [f"It was sequel. {part(1)}"]


def test_keep_changes_only_what_is_left_at_the_end(engine):
    say(engine, STORY, "--seed", "3", output="plain.wav")
    say(engine, STORY, "--seed", "3", "--keep", output="kept.wav")
    assert Path("plain.wav").read_bytes() == Path("kept.wav").read_bytes()
    assert listing() == ["book.md", "kept.wav", "kept.wav.partial", "plain.wav"]


def test_keep_takes_over_from_a_run_without_it(engine):
    text = "\n\n".join(["# One", *map(part, range(3))])
    before = say(engine, f"{text}\n\n{part('fail')}", status=1)
    (made,) = say(engine, f"{text}\n\n{part(3)}", "--keep")
    assert speaker(made) == speaker(before[-1])
    assert say(engine, f"{text}\n\n{part(3)}", "--keep") == []


def test_a_trial_of_the_first_page_leaves_a_stopped_run_whole(engine, caplog):
    pages = [part(number) for number in range(4)]
    say(engine, "\n\n".join([*pages, part("fail")]), status=1)
    assert say(engine, "\n\n".join(pages[:2])) == []
    assert "2 of its segments are of another text" in caplog.text
    assert texts(say(engine, "\n\n".join([*pages, part(4)]))) == [part(4)]
    assert listing() == ["book.md", "out.wav"]


def test_prune_removes_what_a_stopped_run_made_before_an_edit(engine):
    say(engine, "\n\n".join([part(0), part(1), part("fail")]), status=1)
    say(engine, "\n\n".join([part(0), part(2)]), "--prune")
    assert listing() == ["book.md", "out.wav"]


def test_the_speaker_is_recorded_before_any_speech_that_is_cloned_from_it(engine, monkeypatch):
    start = engine.start

    async def fail_last(segment, **options):
        if "fail" in segment.text:
            await asyncio.to_thread(wait_until, lambda: len(list(Path().glob("*/*.speech"))) == 2)
        return await start(segment, **options)

    monkeypatch.setattr(engine, "start", fail_last)
    _, before = say(engine, "\n\n".join([part(0), part("fail"), part(2)]), status=1)
    made = say(engine, "\n\n".join([part("zero"), part(1), part(2)]))
    assert texts(made) == [part(1), part("zero")]
    assert {speaker(segment) for segment in made if segment.reference} == {speaker(before)}


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (STORY, ["--keep"]),
        (f"# One\n\n{part(0)}", ["--keep", "--voice", "onyx"]),
        (STORY, ["--keep", "--voice", "onyx", "--instructions", "Another manner"]),
        (STORY, []),
        (STORY, ["--voice", "onyx"]),
    ],
    ids=["voice forgotten", "first lines", "another style", "both forgotten", "keep forgotten"],
)
def test_no_other_run_deletes_kept_speech(engine, text, flags):
    say(engine, STORY, "--keep", "--voice", "onyx")
    kept = takes()
    say(engine, text, *flags)
    assert set(kept) <= set(takes())
    assert say(engine, STORY, "--keep", "--voice", "onyx") == []


def test_prune_leaves_what_the_book_uses_and_the_users_own_files(engine, capsys):
    Path("store").mkdir()
    own_files = [Path("store", name) for name in ("notes.json", "my.speech", ".my.unfinished", f"{32 * 'a'}.json")]
    for path in own_files:
        path.write_text('{"format": 1}')
    say(engine, STORY, "--keep-in", "store", "--instructions", "Another speaker")
    say(engine, STORY, "--keep-in", "store")
    shorter = STORY.removesuffix(part(2))
    say(engine, f"{shorter}fail", "--keep-in", "store", "--prune", status=1)
    assert len(takes("store")) == 14, "a run that fails can't know what the book uses"

    assert say(engine, shorter, "--keep-in", "store", "--prune") == []
    assert "Unused segments deleted: 8" in capsys.readouterr().err
    assert len(takes("store")) == 6
    assert [path.read_text() for path in own_files] == 4 * ['{"format": 1}']
    assert len(list(Path("store").glob("*.json"))) == 3, "the other speaker's manifest is deleted"
    assert texts(say(engine, STORY, "--keep-in", "store")) == [part(2)]


def test_kept_speech_serves_any_output(engine):
    say(engine, STORY, "--keep", output="first.wav")
    flags = ["--keep-in", "first.wav.partial"]
    assert say(engine, STORY, *flags, "--speed", "1.5", "--sample-rate", "16000", output="other.mp3") == []
    assert say(engine, STORY, *flags, output="first.wav") == []
    assert listing() == ["book.md", "first.wav", "first.wav.partial", "other.mp3"]


def test_a_damaged_take_is_made_again_and_a_damaged_manifest_is_an_error(engine, capsys):
    say(engine, STORY, "--keep")
    next(Path("out.wav.partial").glob("*.speech")).write_bytes(b"junk")
    assert len(say(engine, STORY, "--keep")) == 1
    (manifest,) = Path("out.wav.partial").glob("*.json")
    for content, cause in [("{", "is damaged"), ("[]", "is damaged"), ('{"format": 3}', "a newer vox-tts")]:
        manifest.write_text(content)
        say(engine, STORY, "--keep", status=1)
        assert cause in capsys.readouterr().err
    assert len(takes()) == 7


def test_redo_makes_another_take_that_stays(engine, capsys):
    flags = ["--keep", "--seed", "3"]
    say(engine, STORY, *flags, "--redo", "a short", status=1)
    assert "an earlier run" in capsys.readouterr().err
    (before,) = [segment for segment in say(engine, STORY, *flags) if segment.text == "A short one."]
    (second,) = say(engine, STORY, *flags, "--redo", "a short")
    assert say(engine, STORY, *flags) == []
    (third,) = say(engine, STORY, *flags, "--redo", "a short")
    assert second.text == third.text == before.text
    assert len({before.seed, second.seed, third.seed}) == 3


def test_a_redo_that_names_no_one_segment_says_why(engine, capsys):
    say(engine, STORY, "--keep")
    for flags, cause in [
        (["--keep", "--redo", "long way"], r"(?s)in 3 segments.*Part 0.*Part 1.*Part 2"),
        (["--keep", "--redo", "absent"], "in 0 segments"),
        (["--redo", "a short"], "needs --keep"),
    ]:
        assert say(engine, STORY, *flags, status=1) == []
        assert re.search(cause, capsys.readouterr().err)


def test_a_redo_that_is_resumed_keeps_its_finished_take(engine, monkeypatch):
    say(engine, STORY, "--keep")
    flags = ["--keep", "--redo", "a short", "--redo", "Part 2"]
    start = engine.start

    async def failing(segment, **options):
        if segment.text == part(2):
            raise SynthesisError("The test's fault.")
        return await start(segment, **options)

    with monkeypatch.context() as patch:
        patch.setattr(engine, "start", failing)
        assert texts(say(engine, STORY, *flags, status=1)) == ["A short one."]
    assert texts(say(engine, STORY, *flags)) == [part(2)]
    assert len(say(engine, STORY, *flags)) == 2, "after it has ended well, the same command asks for new takes"


@pytest.mark.parametrize(
    "words",
    [
        "Hi. --ref-audio me.wav -o me.wav",
        "Hi. --ref-audio me.wav -o link.wav",
        "Hi. --ref-audio me.wav -o hard.wav",
        "--file text.srt -o out.wav --subtitles ./text.srt",
        "Hi. --pronunciations text.srt -o out.wav --subtitles text.srt",
        "Hi. -o new.wav --subtitles to-new.srt",
    ],
)
def test_no_output_may_be_an_input_or_the_other_output(words, capsys):
    Path("me.wav").write_bytes(recording())
    Path("text.srt").write_text("word = other")
    Path("link.wav").symlink_to("me.wav")
    Path("hard.wav").hardlink_to("me.wav")
    Path("to-new.srt").symlink_to("new.wav")
    before = listing()
    assert main(["say", *words.split()]) == 1
    assert "would overwrite" in capsys.readouterr().err
    assert listing() == before
    assert Path("me.wav").read_bytes() == recording()
    assert Path("text.srt").read_text() == "word = other"


@pytest.mark.parametrize("output", ["private.wav", "link.wav"])
def test_an_output_keeps_its_mode_and_a_link_its_target(engine, output):
    Path("private.wav").touch(0o600)
    Path("link.wav").symlink_to("private.wav")
    say(engine, "Hello.", output=output)
    assert Path("private.wav").read_bytes().startswith(b"RIFF")
    assert stat.S_IMODE(Path("private.wav").stat().st_mode) == 0o600
    assert Path("link.wav").is_symlink()


@pytest.mark.parametrize(
    "second",
    ["-o out.wav", "-o out.wav --keep-in elsewhere", "-o other.wav --keep-in out.wav.partial"],
)
def test_a_second_run_is_refused_before_it_loads_a_model_and_the_first_ends_well(engine, monkeypatch, capsys, second):
    may_speak = threading.Event()
    engine.before_audio = lambda: asyncio.to_thread(may_speak.wait)
    with ThreadPoolExecutor() as threads:
        first = threads.submit(main, ["say", "Hello.", "-o", "out.wav"])
        try:
            wait_until(lambda: list(Path().glob("out.wav.partial/.*.unfinished")))
            monkeypatch.setattr("vox_serving.commands.say.load_engine", lambda _: pytest.fail("a model was loaded"))
            assert main(["say", "Goodbye.", *second.split()]) == 1
        finally:
            may_speak.set()
        assert first.result() == 0
    assert "Another run is using out.wav.partial" in capsys.readouterr().err
    assert listing() == ["out.wav"]


def test_a_servers_new_pronunciations_make_the_speech_again(engine):
    def made_with(entries):
        Path("words.txt").write_text(entries)
        with serving(engine, pronunciations="words.txt") as server:
            return texts(say(engine, "It was SQL.", "--keep", "--url", server.url))

    assert made_with("SQL = sequel") == ["It was sequel."]
    assert made_with("SQL = sequel  # the same") == []
    assert made_with("SQL = squeal") == ["It was squeal."]


@pytest.mark.slow
def test_another_piper_model_of_the_same_name_makes_the_speech_again(engine, monkeypatch, capsys):
    monkeypatch.setattr("vox_serving.commands.say.load_engine", load_engine)
    model = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    for folder in ("v1", "v2"):
        Path(folder).mkdir()
        for ending in ("", ".json"):
            shutil.copy(hub.download("rhasspy/piper-voices", model + ending), f"{folder}/model.onnx{ending}")
    retrained = Path("v2/model.onnx")
    retrained.write_bytes(retrained.read_bytes().replace(b"pytorch", b"pytorcH"))
    for folder in ("v1", "v2", "v1"):
        say(engine, "Hello.", "--keep", "--model", f"piper:{folder}/model.onnx")
    assert re.findall(r"Made (\d) of 1", capsys.readouterr().err) == ["1", "1", "0"]


def test_so_does_one_behind_a_server(engine):
    def made_with(fingerprint):
        engine.fingerprint = fingerprint
        with serving(engine) as server:
            return len(say(engine, "Hello.", "--keep", "--url", server.url))

    assert [made_with("v1"), made_with("v2"), made_with("v1")] == [1, 1, 0]
