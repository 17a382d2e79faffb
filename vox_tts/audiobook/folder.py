"""The folder where finished segments wait: its lock, and what is left in it at the end."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from vox_tts.audiobook import manifest
from vox_tts.audiobook.contents import counted
from vox_tts.audiobook.old_releases import KEPT_SUFFIX, STOPPED_SUFFIX
from vox_tts.errors import InvalidRequestError, RunawayError
from vox_tts.narration import cache
from vox_tts.utils import files

logger = logging.getLogger(__name__)

_LOCK = ".vox-tts.lock"
_KEPT_MARKER = "KEPT"
_KEPT_NOTE = "vox-tts keeps the speech in this folder for later runs. Delete its .speech files when you are done.\n"
_OUR_STEM = re.compile("[0-9a-f]{32}")  # `keep_in` may name a folder that holds the user's own files too


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Create a folder and hold its lock, or refuse at once.

    A folder that is empty at the end is removed, unless the user made it.
    The operating system lets go of the lock when its holder is killed.
    """
    if folder.exists() and not folder.is_dir():
        raise InvalidRequestError(f"{folder} is a file, but must be a folder for the finished segments.")
    may_remove = folder.suffix == ".partial" or not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InvalidRequestError(f"Another run is using {folder}. Wait for it to end, or stop it.") from None
    try:
        files.sweep(folder, older_than=0)
        yield
    finally:
        # This is safe from filelock 3.29.5 on, which rejects a lock on a removed file, and removes none itself.
        with suppress(OSError):  # Windows removes no open file
            (folder / _LOCK).unlink()
        lock.release()
        if may_remove:
            with suppress(OSError):  # it is not empty
                folder.rmdir()


class SpeechFolder:
    """A `locked` folder of takes and manifests. Once it has been kept, only `prune` deletes anything from it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._earlier = self._speech()  # what other runs left
        self._earlier_manifests = self._manifests()
        self._is_kept = (path / _KEPT_MARKER).is_file() or bool(self._files(KEPT_SUFFIX))
        self.has_old_stopped_run = bool(self._files(STOPPED_SUFFIX))

    def begin(self, keep: bool) -> None:
        """Mark a kept folder. An old release's had no marker, so this must come before its files are renamed."""
        self._is_kept |= keep
        if self._is_kept and not (self.path / _KEPT_MARKER).exists():
            (self.path / _KEPT_MARKER).write_text(_KEPT_NOTE)
        if self._earlier:
            held = counted(len(self._earlier), "segment")
            logger.info("%s holds %s; those with this text and voice are reused.", self.path, held)

    def was_resumed(self, used: set[Path]) -> bool:
        """Whether this run has used, or renamed, any speech of an earlier one."""
        return any(path in used or not path.exists() for path in self._earlier)

    def finish(self, used: set[Path]) -> None:
        """Empty a folder that is not kept, after a run that ended well, unless it holds speech of another text."""
        if self._is_kept:
            return
        needless = self._speech() | self._manifests()
        unused = self._speech() - used
        if unused:  # perhaps hours of a book, of which this run tried a page
            logger.warning(
                "%s was left, since %d of its segments are of another text or voice. Delete it if they are not needed.",
                self.path,
                len(unused),
            )
            if self.was_resumed(used):  # the other text needs what they share
                return
            needless -= self._earlier | self._earlier_manifests
        _delete(needless)

    def prune(self, used: set[Path], own_manifests: set[Path]) -> int:
        """Delete all speech and speakers but this run's, and return the number of takes that went."""
        unused = self._speech() - used
        _delete(unused)
        _delete(self._manifests() - own_manifests)
        self._earlier -= unused
        return len(unused)

    def abandon(self, error: BaseException) -> None:
        """Say how to go on after a run that failed; or if there is no speech to go on from, leave no trace."""
        speech = self._speech()
        if speech:
            logger.info("Stopped, with %s kept in %s. %s", counted(len(speech), "segment"), self.path, _advice(error))
        elif not self._earlier_manifests:
            _delete(self._manifests() | {self.path / _KEPT_MARKER})

    def _speech(self) -> set[Path]:
        return self._files(cache.SUFFIX, KEPT_SUFFIX, STOPPED_SUFFIX)

    def _manifests(self) -> set[Path]:
        return {path for path in self._files(manifest.SUFFIX) if manifest.is_manifest(path)}

    def _files(self, *suffixes: str) -> set[Path]:
        return {path for path in self.path.iterdir() if path.suffix in suffixes and _OUR_STEM.fullmatch(path.stem)}


def _advice(error: BaseException) -> str:
    match error:
        case InvalidRequestError():
            return "That speech will be reused once the cause is mended."
        case RunawayError():  # the same seeds would run away again
            return "Reword that text, or add --keep --redo and a few of its words."
    return "Run the same command to resume."


def _delete(paths: set[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)
