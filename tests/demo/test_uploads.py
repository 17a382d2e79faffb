"""The folder of clips is the demo's own, and only old clips are cleared from it."""

import os

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from helpers.support import wait_until
from vox_demo import uploads
from vox_demo.app import create_app
from vox_tts import LoadError

pytestmark = pytest.mark.slow  # for importing Gradio


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(uploads, "FOLDER", tmp_path / "clips")
    monkeypatch.setattr(os, "environ", os.environ.copy())  # which `create_app` changes
    return uploads.FOLDER


def old_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    os.utime(path, (0, 0))
    return path


def test_no_other_user_can_list_the_clips(folder):
    uploads.claim_folder()
    assert folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o755)  # as Gradio makes it again, if it was removed
    uploads.claim_folder()
    assert folder.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("found", ["link", "file", "another's"])
def test_the_demo_refuses_what_is_not_its_own_folder(folder, tmp_path, monkeypatch, found):
    if found == "link":
        folder.symlink_to(tmp_path)
    elif found == "file":
        folder.touch()
    else:
        monkeypatch.setattr(uploads, "_USER", os.getuid() + 1)
    with pytest.raises(LoadError, match=r"clips in .* GRADIO_TEMP_DIR"):
        create_app("http://unused.invalid")


def test_old_clips_and_cut_off_uploads_are_cleared_and_nothing_else(folder, tmp_path):
    old_file(folder / "old" / "clip.wav")
    old_file(folder / "tmp_cut_off")
    fresh = old_file(folder / "fresh" / "clip.wav")
    fresh.touch()
    outside = old_file(tmp_path / "documents" / "thesis.txt")
    (folder / "link").symlink_to(outside.parent)
    with TestClient(FastAPI(lifespan=uploads.clearing_old_clips)):
        wait_until(lambda: {path.name for path in folder.iterdir()} == {"fresh", "link"})
    assert fresh.exists()
    assert outside.exists()
