"""A listing opens only what may have changed, and misses no change."""

import os
import time
import zipfile
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

from helpers.support import recording, wait_until
from vox_tts import VoiceStore
from vox_tts.voices import folder


@pytest.fixture
def store(tmp_path):
    store = VoiceStore(tmp_path / "voices")
    store.add("anna", recording(), ref_text="old")
    return store


@pytest.fixture
def path(store):
    return next(store.folder.glob("*.voice"))


@pytest.fixture
def new_version(tmp_path):
    """The bytes of another `anna`, of the same size."""
    VoiceStore(tmp_path / "other").add("anna", recording(), ref_text="new")
    return next((tmp_path / "other").glob("*.voice")).read_bytes()


def set_clock(monkeypatch, nanoseconds):
    monkeypatch.setattr(folder, "time", SimpleNamespace(time_ns=lambda: nanoseconds))


@pytest.fixture
def later(monkeypatch, path, tmp_path):
    """An hour on by the folder's clock, and at least a tick on by the file system's."""
    set_clock(monkeypatch, time.time_ns() + 3600 * 10**9)
    probe = tmp_path / "probe"
    wait_until(lambda: probe.touch() or probe.stat().st_ctime_ns > path.stat().st_ctime_ns)


def freeze_status(monkeypatch, path):
    """Give the store a file system on which the status of its one file shows no write."""
    status = path.stat()

    class Entry:
        name = path.name

        def __fspath__(self):
            return str(path)

        def stat(self):
            return status

    monkeypatch.setattr(folder, "os", SimpleNamespace(scandir=lambda _: nullcontext([Entry()]), fstat=lambda _: status))


def texts(store):
    return [voice.ref_text for voice in store.list()]


def test_only_what_another_store_changed_is_opened(store, path, later, monkeypatch):
    other = VoiceStore(store.folder)
    opened = []
    other.add("Bob", recording(), ref_text="stays")
    other.add("cleo", recording(), ref_text="goes")
    assert texts(store) == ["old", "stays", "goes"]
    other.add("anna", recording(), ref_text="new")
    other.remove("cleo")
    other.add("abe", recording(), ref_text="comes")

    monkeypatch.setattr(folder, "ZipFile", lambda file: opened.append(Path(file.name)) or zipfile.ZipFile(file))
    assert texts(store) == texts(store) == ["comes", "new", "stays"]
    assert (len(opened), path in opened) == (2, True)


@pytest.mark.parametrize("damaged", [False, True])
def test_a_file_overwritten_in_place_is_seen_though_its_size_and_date_are_kept(
    store, path, new_version, later, damaged
):
    assert texts(store) == ["old"]
    before = path.stat()
    data = path.read_bytes()
    path.write_bytes(data[:5000] + b"rot" + data[5003:] if damaged else new_version)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert texts(store) == ([] if damaged else ["new"])


def test_a_second_write_within_a_tick_of_coarse_timestamps_is_seen(store, path, new_version, monkeypatch):
    written = path.stat().st_ctime_ns
    freeze_status(monkeypatch, path)
    set_clock(monkeypatch, written + 2 * 10**9)
    assert texts(store) == ["old"]
    path.write_bytes(new_version)
    set_clock(monkeypatch, written + 3600 * 10**9)
    assert texts(store) == ["new"]


@pytest.mark.parametrize("target", ["nowhere", "itself"])
def test_a_voice_that_becomes_a_bad_link_is_skipped_alone(store, path, later, target):
    store.add("bob", recording(), ref_text="stays")
    assert texts(store) == ["old", "stays"]
    path.unlink()
    path.symlink_to(path if target == "itself" else target)
    assert texts(store) == ["stays"]
