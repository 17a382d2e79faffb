"""The folder of uploaded and recorded clips. Gradio's own clearing would empty it at each restart, under open pages."""

import asyncio
import os
import stat
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from fastapi import FastAPI

from vox_tts.errors import LoadError

_USER = os.getuid() if hasattr(os, "getuid") else 0  # as Windows gives every file's owner
_KEPT_SECONDS = 3600

# Not under Gradio's usual folder, which belongs to whoever ran Gradio first.
FOLDER = Path(os.environ.get("GRADIO_TEMP_DIR") or tempfile.gettempdir()).resolve() / f"vox-tts-clips-{_USER}"


def claim_folder() -> None:
    """Make the folder, for this user alone, or refuse what another has put in its place.

    Whatever is in it is served to anyone who knows its name, and is later deleted.
    """
    advice = "Remove it, or set GRADIO_TEMP_DIR to another place."
    try:
        FOLDER.mkdir(0o700, parents=True, exist_ok=True)
        status = FOLDER.lstat()
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != _USER:
            raise LoadError(f"The demo keeps clips in {FOLDER}, but that is a link or another user's. {advice}")
        FOLDER.chmod(0o700)
    except OSError as error:
        raise LoadError(f"The demo can't keep clips in {FOLDER}: {error.strerror}. {advice}") from error


@asynccontextmanager
async def clearing_old_clips(_: FastAPI) -> AsyncIterator[None]:
    """A lifespan that deletes old clips, at its start and then every hour."""

    async def clear_hourly() -> None:
        while True:
            await asyncio.to_thread(_clear)
            await asyncio.sleep(_KEPT_SECONDS)

    clearing = asyncio.create_task(clear_hourly())
    try:
        yield
    finally:
        clearing.cancel()


def _clear() -> None:
    """Delete the old files, each with its own folder. An upload that was cut off lies at the top, in none."""
    oldest = time.time() - _KEPT_SECONDS
    for folder, _, names in os.walk(FOLDER):  # which follows no link
        for name in names:
            file = Path(folder, name)
            with suppress(OSError):  # another demo was quicker, or the clip's folder holds it under a second name
                if file.lstat().st_mtime < oldest:
                    file.unlink()
                    if file.parent != FOLDER:
                        file.parent.rmdir()
