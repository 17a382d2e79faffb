"""`vox-tts voices`."""

import re

import pytest

from helpers.support import recording
from vox_serving.cli import main
from vox_tts import VoiceStore


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: (main(["voices", *words, "--voices-dir", "store"]), *capsys.readouterr())


def test_add_design_list_and_remove(run, tmp_path, terse_standin):
    assert "no stored voices" in run("list")[2]
    (tmp_path / "me.m4a").write_bytes(recording())
    status, _, warnings = run("add", "旁白", "me.m4a", "--ref-text", "你好。\x1b[2J\n")
    assert (status, "5 to 30 s" in warnings) == (0, True)
    assert run("design", "Old man", "A calm old man", "--model", str(terse_standin), "--device", "cpu")[0] == 0
    rows = [line.split("\t") for line in run("list")[1].splitlines()]
    assert [(*row[:3], row[4]) for row in rows] == [
        ("Old man", "prompt", "0.6 s", "A calm old man"),
        ("旁白", "audio_sample", "1.2 s", "你好。 [2J"),
    ]
    assert run("remove", "OLD MAN")[0] == 0
    assert [voice.name for voice in VoiceStore(tmp_path / "store").list()] == ["旁白"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["add", "me", "gone.wav"], "gone.wav can't be read"),
        (["remove", "nobody"], "no stored voice 'nobody'"),
        (["design", "me", "calm", "--model", "piper"], "needs a model that can clone"),
    ],
)
def test_a_failure_is_a_line_and_a_status(run, words, cause):
    status, _, errors = run(*words)
    assert (status, cause in errors) == (1, True)


@pytest.mark.parametrize("words", [["add", "anna", "gone.wav"], ["design", " ANNA", "calm", "--model", "/no/model"]])
def test_a_stored_name_is_refused_before_any_work(run, tmp_path, words):
    store = VoiceStore(tmp_path / "store")
    voice = store.add("Anna", recording())
    status, _, errors = run(*words)
    assert status == 1
    assert re.search("already a voice 'Anna'.*--replace", errors)
    assert store.list() == [voice]


def test_replace_replaces(run, tmp_path, terse_standin):
    store = VoiceStore(tmp_path / "store")
    store.add("Anna", recording())
    (tmp_path / "me.wav").write_bytes(recording())
    run("add", "anna", "me.wav", "--replace")
    assert [voice.name for voice in store.list()] == ["anna"]
    run("design", "ANNA", "calm", "--replace", "--model", str(terse_standin), "--device", "cpu")
    assert [voice.name for voice in store.list()] == ["ANNA"]


def test_a_damaged_voice_does_not_hold_its_name(run, tmp_path):
    (tmp_path / "me.wav").write_bytes(recording())
    run("add", "Anna", "me.wav")
    next(tmp_path.glob("store/*.voice")).write_bytes(b"rot")
    assert run("add", "Anna", "me.wav")[0] == 0


def test_a_newer_store_stops_the_server_before_it_loads(tmp_path, capsys):
    (tmp_path / "store.json").write_text('{"format": 2}')
    assert main(["serve", "--port", "0", "--model", "piper", "--voices-dir", str(tmp_path)]) == 1
    assert "newer vox-tts" in capsys.readouterr().err
