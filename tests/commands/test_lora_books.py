"""`vox-tts say` never takes the speech or the opening of one set of weights for another's."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from helpers import saying
from helpers.loras import LONG_START, HummingLoras, lora_of
from helpers.saying import speaker, takes, texts
from helpers.scripted import serving
from helpers.support import recording
from vox_serving.cli import main
from vox_tts import VoiceStore

pytestmark = pytest.mark.usefixtures("humming_model")

HERE = Path(__file__).parent
STORY = "\n\n".join(
    ["It was late, and the lamps were lit, and nobody in the house was asleep.", "It was a dark night."]
)
CAST = "\n\n".join(f"[voice:{name}] {STORY.replace('It', name)}" for name in ("anna", "bob", "default"))


@pytest.fixture
def engine(tmp_path, monkeypatch):
    monkeypatch.setenv("VOX_TTS_VOICES_DIR", str(tmp_path / "voices"))
    return HummingLoras(anna="1", bob="2")


@pytest.fixture(params=["local", pytest.param("url", marks=pytest.mark.slow)])
def say(request, engine):
    """`say --keep`, with the LoRAs that the engine has at that time."""
    return partial(say_and_keep, engine, request.param == "url")


def say_and_keep(engine, with_url, text, *flags):
    """Return the segments that were made."""
    if not with_url:
        return saying.say(engine, text, "--keep", *flags)
    with serving(engine) as server:
        return saying.say(engine, text, "--keep", *flags, "--url", server.url)


def test_each_voice_has_its_own_speech_and_opening(engine, say, capsys):
    runs = {voice: say(STORY, "--voice", voice) for voice in ("default", "anna", "bob")}
    assert "speech from bob to" in capsys.readouterr().err
    for voice, (first, second) in runs.items():
        assert (lora_of(first) or "default") == (lora_of(second) or "default") == voice
        assert first.reference is None
    assert len({speaker(second) for _, second in runs.values()}) == 3

    for voice, (_, second) in runs.items():
        (made,) = say(STORY.replace("late", "early"), "--voice", voice)
        assert speaker(made) == speaker(second)


def test_only_a_change_of_its_own_weights_makes_a_loras_speech_again(engine, say):
    first = say(CAST)
    assert sorted(str(lora_of(segment)) for segment in first) == ["None"] * 2 + ["anna"] * 2 + ["bob"] * 2
    engine.load(carol="3", bob="2", anna="1")
    assert say(CAST, "--prune") == []

    edited = say(CAST.replace("late", "early"))
    assert {(lora_of(segment), speaker(segment)) for segment in edited} == {
        (lora_of(segment), speaker(segment)) for segment in first if segment.reference
    }

    engine.load(anna="1", bob="5")
    opening, later = say(CAST)
    assert (lora_of(opening), opening.reference, lora_of(later)) == ("bob", None, "bob")
    assert speaker(later) not in {speaker(segment) for segment in edited}


def test_a_stored_voice_is_a_loras_clip_and_others_keep_their_openings(engine, say):
    VoiceStore().add("bob", recording(seed=1))
    VoiceStore().add("carol", recording(seed=2))
    for voice in ("bob", "carol"):
        made = say(CAST, "--voice", voice, "--keep-in", voice)
        unvoiced = [segment for segment in made if segment.reference is None]
        assert [lora_of(segment) for segment in unvoiced] == ["anna"]
        assert [segment.reference.transcript[:8] for segment in made if "anna was a dark" in segment.text] == [
            "anna was"
        ]
    VoiceStore().add("bob", recording(seed=3))
    assert [lora_of(segment) for segment in say(CAST, "--voice", "carol", "--keep-in", "carol")] == ["bob", "bob"]


def test_with_url_model_names_a_lora(engine):
    VoiceStore().add("carol", recording())
    made = say_and_keep(engine, True, STORY, "--model", "anna", "--voice", "carol")
    assert [(lora_of(segment), bool(segment.reference)) for segment in made] == [("anna", True)] * 2
    assert {lora_of(segment) for segment in saying.say(engine, STORY, "--model", "anna")} == {None}  # a checkpoint


def test_a_server_that_has_lost_the_lora_stops_the_run(engine, monkeypatch, capsys):
    with serving(engine) as server:

        async def restart_without_loras():
            engine.load()
            server.service.attach(engine)

        monkeypatch.setattr(engine, "before_audio", restart_without_loras)
        saying.say(engine, STORY, "--voice", "anna", "--url", server.url, status=1)
    assert "no longer has the LoRA anna" in capsys.readouterr().err
    assert len(takes()) == 1


def test_a_dry_run_knows_the_names_and_cuts_as_a_run_does(engine, capsys):
    text = f"[voice:anna] {LONG_START}\n\n[voice: bob] That was all of it."
    made = saying.say(engine, text)
    capsys.readouterr()
    assert main(["say", "--file", "book.md", "--dry-run", "--lora", "anna=a", "--lora", "bob=b"]) == 0
    printed = capsys.readouterr()
    assert sorted(line for line in printed.out.splitlines() if line[0] != "#") == texts(made)
    assert len(made) == 4
    assert "Note" not in printed.err


@pytest.mark.parametrize("other", ["lora", "int8"])
@pytest.mark.parametrize(
    ("folder", "flags"),
    [
        ("a316223/kept-nobody", ""),
        ("a316223/stopped-nobody", ""),
        pytest.param("a316223-flags/url-kept", "--pronunciations words.txt", marks=pytest.mark.slow),
    ],
)
def test_an_old_releases_speech_is_neither_adopted_nor_lost(engine, folder, flags, other):
    source = HERE / f"{folder}.wav.partial"
    shutil.copytree(source, "out.wav.partial")
    shutil.copy(HERE / "a316223-flags/words.txt", "words.txt")
    book = (source.parent / "book.md").read_text()

    say = partial(say_and_keep, engine, "url" in folder, book, *flags.split())

    before = takes()
    if other == "lora":
        made = say("--voice", "anna")
    else:
        engine.info = replace(engine.info, quantization="int8")
        made = say()
        engine.info = replace(engine.info, quantization=None)
    assert made[0].reference is None
    assert {path.name for path in source.iterdir()} <= {path.name for path in Path("out.wav.partial").iterdir()}
    assert say("--prune") == []
    assert set(takes()) <= set(before)
