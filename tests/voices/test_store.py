"""The voice store on disk: its format, its names, damage, crashes and sharing."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.support import audio_file, read_audio, recording, tone
from vox_tts import InvalidRequestError, Voice, VoiceStore, VoiceStoreError
from vox_tts.voices.folder import VoiceFolder

FORMAT_1 = Path(__file__).with_name("format-1")


@pytest.fixture
def store(tmp_path):
    return VoiceStore(tmp_path / "voices")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def the_file(store):
    (path,) = store.folder.glob("*.voice")
    return path


def test_format_1_opens_whole_and_unchanged(tmp_path):
    """Never edit that folder or these values: they stand for what users have stored."""
    folder = shutil.copytree(FORMAT_1, tmp_path / "voices")
    before = contents(folder)
    advice = ("the clip is 1.0 s long: 5 to 30 s clones best",)
    assert VoiceStore(folder).list() == [
        Voice("Straße/№1", "audio_sample", 1798200000, 1.0, "Good morning.", "A tone", "cons_1", advice),
        Voice("旁白", "prompt", 1798200001, 0.25, None, "温柔的女声"),
    ]
    for voices, name, rate, length in (
        (VoiceFolder(folder), "STRASSE/No1", 8_000, 8_000),
        (VoiceFolder(folder), "旁白", 48_000, 12_000),
        (VoiceFolder(folder, "built-in/0123456789ab"), "alloy", 48_000, 4_800),
    ):
        sawtooth = (np.arange(length) % 100 / 300).astype(np.float32)
        assert np.array_equal(voices.load(name, rate)[1].samples, sawtooth)
    assert contents(folder) == before


def test_the_audio_is_kept_losslessly_in_a_file_that_anyone_can_open(store):
    data = recording(100_000, 96_000, subtype="FLOAT")
    store.add("narrator", data)
    samples, rate = read_audio(zipfile.ZipFile(the_file(store)).read("audio.wav"))
    assert rate == 96_000
    assert np.array_equal(samples, read_audio(data)[0])


def test_nothing_is_created_by_looking(store):
    assert (store.list(), store.remove("nobody"), store.folder.exists()) == ([], False, False)


def test_the_default_folder_is_in_the_users_data_directory(monkeypatch, tmp_path):
    monkeypatch.delenv("VOX_TTS_VOICES_DIR")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    assert VoiceStore().folder.is_relative_to(tmp_path)
    assert VoiceStore().folder.parts[-2:] == ("vox-tts", "voices")


@pytest.mark.parametrize(
    ("name", "spelling"),
    [("Narrator", " nARRATOR "), ("Café", "CAFE\u0301"), ("ΟΔΟΣ", "οδος"), ("ｂｏｂ", "Bob"), ("../../x", "../../X")],
)
def test_another_spelling_is_the_same_voice(store, name, spelling):
    store.add(name, recording())
    store.add(spelling, recording(30_000))
    assert [(voice.name, voice.seconds) for voice in store.list()] == [(spelling.strip(), 1.875)]
    assert (store.remove(name), store.list()) == (True, [])


@given(name=st.text(max_size=110) | st.sampled_from(["..", "/", "CON", "a\\b", "store.json", "🍐" * 100]))
def test_a_name_is_stored_or_refused_and_is_never_a_path(tmp_path_factory, name):
    store = VoiceStore(tmp_path_factory.mktemp("names") / "voices")
    try:
        voice = store.add(name, recording())
    except InvalidRequestError as refusal:
        assert (refusal.param, store.folder.exists()) == ("name", False)  # noqa: PT017
        return
    assert store.list() == [voice]
    assert set(contents(store.folder.parent)) == {store.folder / "store.json", the_file(store)}
    assert store.remove(name)


@pytest.mark.parametrize("name", ["", " \u200b", "a\nb", "a\x1b[2J", "a\u202eb", "a" * 101, "Default", "\ud800"])
def test_an_unreasonable_name_is_refused(store, name):
    with pytest.raises(InvalidRequestError, match="name"):
        store.add(name, recording())


def test_a_voice_is_newer_than_the_one_it_replaces_even_within_a_second(store, monkeypatch):
    """`say --url` knows a server's voice only by its details, which two clips of one length otherwise share."""
    now = 1_800_000_000
    monkeypatch.setattr(time, "time", lambda: now)
    versions = [store.add("narrator", recording(seed=seed)) for seed in range(3)]
    assert [voice.created_at for voice in versions] == [now, now + 1, now + 2]
    assert store.list() == versions[-1:]

    now += 60
    assert store.add("narrator", recording()).created_at == now


def test_a_replaced_voice_stays_private(store):
    store.add("narrator", recording())
    the_file(store).chmod(0o600)
    store.add("narrator", recording())
    assert the_file(store).stat().st_mode & 0o777 == 0o600


def test_a_link_in_the_store_leads_no_write_outside_it(store, tmp_path):
    store.add("narrator", recording())
    path = the_file(store)
    outside = path.rename(tmp_path / "outside")
    before = outside.read_bytes()
    path.symlink_to(outside)
    voice = store.add("narrator", recording(), ref_text="new")
    assert store.list() == [voice]
    assert outside.read_bytes() == before


def test_a_refused_clip_leaves_the_old_voice(store):
    voice = store.add("narrator", recording())
    with pytest.raises(InvalidRequestError, match="audio_sample is silent"):
        store.add("narrator", audio_file(np.zeros(32_000), 16_000))
    assert store.list() == [voice]


@pytest.mark.parametrize(
    ("samples", "advice"),
    [(tone(6), []), (tone(6, peak=1.5).clip(-1, 1), ["clipping"]), (tone(2), ["2.0 s"]), (tone(31), ["31.0 s"])],
)
def test_advice_on_a_clip(store, samples, advice):
    warnings = store.add("narrator", audio_file(np.pad(samples, (0, 960)), 48_000)).warnings
    for words, warning in zip(advice, warnings, strict=True):
        assert words in warning


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:5000], lambda data: data[:5000] + b"rot" + data[5003:]],
    ids=["empty", "cut short", "inside the audio"],
)
def test_a_damaged_entry_is_reported_once_and_skipped(store, caplog, damage):
    store.add("broken", recording())
    path = the_file(store)
    path.write_bytes(damage(path.read_bytes()))
    whole = store.add("whole", recording())
    (store.folder / ".DS_Store").touch()
    (store.folder / f"._{path.name}").touch()
    assert store.list() == store.list() == [whole]
    assert [path.name in message and "damaged" in message for message in caplog.messages] == [True]
    with pytest.raises(VoiceStoreError, match="damaged"):
        VoiceFolder(store.folder).load("broken", 16_000)
    store.add("broken", recording())
    assert len(store.list()) == 2


def test_a_renamed_file_is_reported_with_its_right_name(store, caplog):
    store.add("narrator", recording())
    path = the_file(store)
    path.rename(store.folder / "narrator.voice")
    assert store.list() == []
    assert path.name in caplog.text


def test_a_newer_store_is_refused_untouched(store):
    store.add("narrator", recording())
    (store.folder / "store.json").write_text('{"format": 2}')
    before = contents(store.folder)
    for use in (
        lambda: VoiceStore(store.folder),
        store.list,
        lambda: store.add("other", recording()),
        lambda: store.remove("narrator"),
    ):
        with pytest.raises(VoiceStoreError, match="format 2, from a newer vox-tts"):
            use()
    assert contents(store.folder) == before


def test_a_newer_entry_is_skipped_and_never_replaced(store, caplog):
    store.add("narrator", recording())
    with zipfile.ZipFile(the_file(store), "w") as archive:
        archive.writestr("voice.json", json.dumps({"format": 2}))
    before = contents(store.folder)
    assert store.list() == []
    assert "newer vox-tts" in caplog.text
    for use in (lambda: store.add("narrator", recording()), lambda: store.remove("narrator")):
        with pytest.raises(VoiceStoreError, match="newer vox-tts"):
            use()
    assert contents(store.folder) == before


def test_a_folder_that_cannot_be_used_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(VoiceStoreError, match=r"file.*Not a directory.*--voices-dir"):
        VoiceStore(tmp_path / "file").add("narrator", recording())


KILLED_WRITER = """
import os, signal, sys
from vox_tts import VoiceStore
store, calls = VoiceStore(sys.argv[1]), 0

def die_in_time(frame, event, function):
    global calls
    calls += event == "c_return" and function.__name__ in ("write", "flush", "fsync", "replace")
    if calls == limit:
        os.kill(os.getpid(), signal.SIGKILL)

for line in sys.stdin:
    limit = int(line)
    if not (child := os.fork()):
        sys.setprofile(die_in_time)
        store.add("narrator", sys.argv[2], ref_text="new")
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@pytest.mark.slow
def test_a_kill_at_any_point_of_a_write_leaves_the_old_voice_or_the_new(store, tmp_path):
    store.add("narrator", recording(16_000), ref_text="old")
    clip = tmp_path / "new.wav"
    clip.write_bytes(recording(160_000))
    command = [sys.executable, "-c", KILLED_WRITER, store.folder, clip]
    survivors = []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as writer:
        while True:
            print(len(survivors) + 1, file=writer.stdin, flush=True)
            status = int(writer.stdout.readline())
            if status != -signal.SIGKILL:
                break
            voice, audio = VoiceFolder(store.folder).load("narrator", 16_000)
            survivors.append((voice.ref_text, len(audio.samples), len(store.list())))
    assert (status, set(survivors)) == (0, {("old", 16_000, 1), ("new", 160_000, 1)})

    drafts = list(store.folder.glob(".*"))
    for draft in drafts[1:]:
        os.utime(draft, (0, 0))
    store.add("narrator", clip)
    assert list(store.folder.glob(".*")) == drafts[:1], "old drafts go; a fresh one may be another writer's"


def test_writers_and_readers_never_meet_half_a_voice(store):
    def write_and_read(seconds):
        own, folder = VoiceStore(store.folder), VoiceFolder(store.folder)
        for _ in range(15):
            own.add("narrator", recording(seconds * 16_000), ref_text=str(seconds))
            voice, clip = folder.load("narrator", 16_000)
            assert len(clip.samples) == int(voice.ref_text) * 16_000

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write_and_read, range(1, 5)))
    assert len(contents(store.folder)) == 2
