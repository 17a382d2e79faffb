"""Writing a file so that a reader, or a crash, meets all of it or none."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_SUFFIX = ".unfinished"
_ABANDONED_SECONDS = 24 * 3600


@contextmanager
def writing(path: Path, *, replace: bool = True, scratch: Path | None = None) -> Iterator[BinaryIO]:
    """A file that takes the name `path` once the block has ended well.

    Without `replace`, a file that is already there stays. Until then the bytes lie in the folder `scratch`,
    which must be on the same file system; by default, beside `path`.
    """
    draft = (scratch or path.parent) / f".{secrets.token_hex(8)}{_SUFFIX}"
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())  # else a power cut could keep the name and lose the bytes
        if replace:
            draft.replace(path)
        else:
            _create(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def sweep(folder: Path, older_than: float = _ABANDONED_SECONDS) -> None:
    """Remove what writers that were killed have left."""
    for draft in folder.glob(f".*{_SUFFIX}"):
        with suppress(OSError):  # its writer, or another sweeper, got there first
            if time.time() - draft.stat().st_mtime >= older_than:
                draft.unlink()


def _create(draft: Path, path: Path) -> None:
    try:
        path.hardlink_to(draft)  # unlike a rename, it fails where the name is taken
    except OSError:
        if not path.exists():  # a file system without links
            draft.replace(path)
