"""Writing a file atomically, over whatever has its name."""

import os
import stat

import pytest

from vox_tts.utils.files import writing


def write(path, **options):
    with writing(path, **options) as file:
        file.write(b"new")


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "elsewhere" / "old"
    path.parent.mkdir()
    path.write_bytes(b"old")
    return path


@pytest.fixture
def link(tmp_path, old):
    path = tmp_path / "link"
    path.symlink_to("elsewhere/old")
    return path


def test_a_new_file_has_the_usual_mode(tmp_path, old):
    write(tmp_path / "new")
    assert mode_of(tmp_path / "new") == mode_of(old)


@pytest.mark.parametrize("mode", [0o600, 0o666, 0o440], ids=oct)
def test_the_mode_stays_and_holds_for_the_draft_too(old, mode):
    old.chmod(mode)
    with writing(old) as file:
        file.write(b"new")
        assert [mode_of(path) for path in old.parent.iterdir()] == [mode, mode]
    assert (old.read_bytes(), mode_of(old)) == (b"new", mode)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may give a file away")
def test_root_leaves_a_file_with_its_owner(old):
    os.chown(old, 1234, 5678)
    write(old)
    assert (old.stat().st_uid, old.stat().st_gid) == (1234, 5678)


def test_a_links_target_is_written_from_a_draft_beside_it(tmp_path, old, link):
    old.chmod(0o600)
    with writing(link, scratch=tmp_path) as file:
        file.write(b"new")
        assert len(list(old.parent.iterdir())) == 2
    assert link.is_symlink()
    assert (old.read_bytes(), mode_of(old)) == (b"new", 0o600)


def test_a_links_missing_target_is_created(old, link):
    old.unlink()
    write(link)
    assert old.read_bytes() == b"new"


def test_a_link_that_is_not_followed_is_replaced(old, link):
    write(link, follow_symlinks=False)
    assert (link.read_bytes(), old.read_bytes()) == (b"new", b"old")
    assert mode_of(link) == mode_of(old)


def test_a_failure_leaves_the_target_and_nothing_else(old, link):
    with pytest.raises(KeyboardInterrupt), writing(link):
        raise KeyboardInterrupt
    assert [path.read_bytes() for path in old.parent.iterdir()] == [b"old"]


def test_without_replace_a_file_stays(old):
    write(old, replace=False)
    assert [path.read_bytes() for path in old.parent.iterdir()] == [b"old"]


def test_a_pipe_behind_a_link_is_written_and_not_replaced(old, link):
    old.unlink()
    os.mkfifo(old)
    with os.fdopen(os.open(old, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(link)
        assert reader.read() == b"new"
    assert old.is_fifo()
