"""Writing a file atomically, so that a reader, or a crash, meets all of it or none."""

import os
import secrets
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_SUFFIX = ".unfinished"
_ABANDONED_SECONDS = 24 * 3600


@contextmanager
def writing(
    path: Path, *, replace: bool = True, scratch: Path | None = None, follow_symlinks: bool = True
) -> Iterator[BinaryIO]:
    """Open a draft that takes the name `path` once the block has ended well.

    A file that it replaces hands on its mode, and its owner where that is allowed. A device or a pipe can't be
    replaced, and is written directly.

    Args:
        replace: If false, a file that is already there stays.
        scratch: The folder for the draft, which must be on the file system of `path`. By default it lies beside it.
        follow_symlinks: Write a link's target, as befits a path that the user named. Turn it off for a name that the
            program chose in a folder that others may write, where a link could lead to any file.
    """
    existing = _status(path, follow_symlinks)
    if follow_symlinks and existing and not stat.S_ISREG(existing.st_mode):
        with path.open("wb") as file:
            yield file
        return
    if follow_symlinks and path.is_symlink():
        path = path.resolve()
        scratch = None  # the target may be on another file system

    draft = (scratch or path.parent) / f".{secrets.token_hex(8)}{_SUFFIX}"
    try:
        with _open_draft(draft, existing) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())  # else a power cut could keep the name and lose the bytes
        if replace:
            draft.replace(path)
        else:
            _link_unless_taken(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def sweep(folder: Path, older_than: float = _ABANDONED_SECONDS) -> None:
    """Remove the drafts that killed writers have left, if they are `older_than` so many seconds."""
    for draft in folder.glob(f".{'[0-9a-f]' * 16}{_SUFFIX}"):
        with suppress(OSError):  # its writer, or another sweeper, got there first
            if time.time() - draft.stat().st_mtime >= older_than:
                draft.unlink()


def _status(path: Path, follow_symlinks: bool) -> os.stat_result | None:
    try:
        return path.stat(follow_symlinks=follow_symlinks)
    except FileNotFoundError:
        return None


def _open_draft(draft: Path, existing: os.stat_result | None) -> BinaryIO:
    """Create the draft, with the permissions of the file that it will replace."""
    if existing is None or not stat.S_ISREG(existing.st_mode):
        return draft.open("xb")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)  # private until it has its mode
    with suppress(OSError):  # only to a group of the writer's own
        os.fchown(descriptor, -1, existing.st_gid)
    with suppress(OSError):  # a file system without modes
        os.fchmod(descriptor, existing.st_mode & 0o777)
    with suppress(OSError):  # only root may give a file away
        os.fchown(descriptor, existing.st_uid, -1)
    return os.fdopen(descriptor, "wb")


def _link_unless_taken(draft: Path, path: Path) -> None:
    try:
        path.hardlink_to(draft)  # unlike a rename, it fails where the name is taken
    except OSError:
        if not path.exists():  # a file system without links
            draft.replace(path)
