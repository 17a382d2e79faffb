"""The folder of uploaded and recorded clips. Gradio's own clearing would empty it at each restart, under open pages."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from fastapi import FastAPI
from gradio.utils import get_upload_folder

FOLDER = Path(get_upload_folder()) / "vox-tts"  # apart from the files of other Gradio apps

_KEPT_SECONDS = 3600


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
    oldest = time.time() - _KEPT_SECONDS
    for clip in FOLDER.glob("*/*"):
        with suppress(OSError):  # another demo was quicker, or the clip's folder holds it under a second name
            if clip.stat().st_mtime < oldest:
                clip.unlink()
                clip.parent.rmdir()
