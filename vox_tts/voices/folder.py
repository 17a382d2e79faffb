"""A folder of voice files that several processes share, with no lock: each change is one rename."""

import dataclasses
import hashlib
import json
import logging
import os
import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

from cachetools import LRUCache, cached

from vox_tts.audio.clips import clip_cache
from vox_tts.audio.decoding import Recording
from vox_tts.engine import Clip
from vox_tts.errors import VoiceStoreError
from vox_tts.utils import files
from vox_tts.voices import archive
from vox_tts.voices.voice import Voice, key_of

logger = logging.getLogger(__name__)

_SUFFIX = ".voice"
_CACHED_DETAILS = 10_000
_TICK_NS = 3 * 10**9  # longer than a step of any file system's timestamps: FAT's is 2 s

_Stamp = tuple[int, int, int, int]  # what of a file's status changes when it is written or replaced


class DamagedVoiceError(VoiceStoreError):
    """A voice's file can't be read as one. Unlike a newer release's, it may be replaced or removed."""


class _Listed(NamedTuple):
    """A voice as the last listing found it."""

    key: str
    voice: Voice
    stamp: _Stamp | None  # None if the file could change and keep its stamp


class _OpenFile(NamedTuple):
    path: Path
    contents: ZipFile
    version: Hashable  # differs whenever the contents do


class VoiceFolder:
    """The voices in `root / subfolder`. Nothing is created until one is stored."""

    def __init__(self, root: Path, subfolder: str = "") -> None:
        self._marker = root / "store.json"
        self._folder = root / subfolder
        # Both are cached by a file's version, never by name: another process may replace a voice at any moment.
        by_version = cached(LRUCache(_CACHED_DETAILS), key=lambda file: file.version, lock=threading.Lock())
        self._read_voice = by_version(_read_voice)
        by_version_and_rate = cached(clip_cache(), key=lambda file, rate: (file.version, rate), lock=threading.Lock())
        self._read_clip = by_version_and_rate(_read_clip)
        self._listed: dict[str, _Listed] = {}  # by file name; replaced whole, since threads share it
        self._reported: set[str] = set()  # the errors that listings have logged

    def check_format(self) -> None:
        """Refuse a store that a newer release has written. Every use checks, since that may share the folder."""
        with _explained(self._marker), suppress(FileNotFoundError):
            text = self._marker.read_bytes()
            try:
                archive.check_format(json.loads(text), self._marker)
            except (ValueError, KeyError, TypeError) as error:
                expected = json.dumps({"format": archive.FORMAT})
                raise VoiceStoreError(f"{self._marker} is damaged. This release writes {expected} there.") from error

    def voices(self) -> list[Voice]:
        """Return the voices, sorted by name. Only the files that may have changed since the last listing are opened."""
        self.check_format()
        now = time.time_ns()
        listed = {}
        with _explained(self._folder), suppress(FileNotFoundError), os.scandir(self._folder) as entries:
            for entry in entries:
                found = self._find_unchanged(entry) or self._read_entry(entry, now)
                if found:
                    listed[entry.name] = found
        self._listed = listed
        return [known.voice for known in sorted(listed.values(), key=attrgetter("key"))]

    def has(self, name: str) -> bool:
        """Whether there is a file for this name, whole or not."""
        return os.path.exists(self._path(name))  # noqa: PTH110 (it is False, too, for a folder that can't be read)

    def find(self, name: str) -> Voice | None:
        """Return the details of the voice that has this name in any spelling, unless it is missing or damaged."""
        self.check_format()
        with suppress(FileNotFoundError, DamagedVoiceError), self._open(self._path(name)) as (voice, _):
            return voice
        return None

    def load(self, name: str, sample_rate: int) -> tuple[Voice, Clip] | None:
        """Return a voice with its audio at that rate, or None if there is none of that name."""
        self.check_format()
        with suppress(FileNotFoundError), self._open(self._path(name)) as (voice, file):
            return voice, self._read_clip(file, sample_rate)
        return None

    def put(self, voice: Voice, recording: Recording, *, replace: bool = True) -> Voice:
        """Store a voice, and return it as written. Without `replace`, a stored one of that name stays instead."""
        former = self.find(voice.name)  # which raises if a newer release wrote it
        if former and voice.created_at <= former.created_at:  # a server's clients may have only this to tell them apart
            voice = dataclasses.replace(voice, created_at=former.created_at + 1)
        path = self._path(voice.name)
        with _explained(self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)
            files.sweep(self._folder)
            if not self._marker.exists():
                with files.writing(self._marker, replace=False, follow_symlinks=False) as file:
                    file.write(json.dumps({"format": archive.FORMAT}).encode())
            with files.writing(path, replace=replace, follow_symlinks=False) as file:
                archive.write(file, voice, recording)
        return voice

    def remove(self, name: str) -> bool:
        """Remove a voice, and return whether there was one."""
        self.find(name)  # which raises if a newer release wrote it
        path = self._path(name)
        with _explained(path), suppress(FileNotFoundError):
            path.unlink()
            return True
        return False

    def _find_unchanged(self, entry: os.DirEntry[str]) -> _Listed | None:
        known = self._listed.get(entry.name)
        with suppress(OSError):
            if known and known.stamp == _stamp(entry.stat()):
                return known
        return None

    def _read_entry(self, entry: os.DirEntry[str], now: int) -> _Listed | None:
        """Read a file for a listing. One that can't be used is reported once, and skipped."""
        if not entry.name.endswith(_SUFFIX) or entry.name.startswith("."):
            return None
        path = Path(entry)
        try:
            with suppress(FileNotFoundError), _explained(path, unless=FileNotFoundError):
                status = entry.stat()  # first, so that a change during the reading shows next time
                stamp = _stamp(status) if _is_settled(status, now) else None
                with self._open(path) as (voice, _):
                    return _Listed(key_of(voice.name), voice, stamp)
        except VoiceStoreError as error:
            if str(error) not in self._reported:
                self._reported.add(str(error))
                logger.warning("Skipping a voice: %s", error)
        return None

    def _path(self, name: str) -> Path:
        digest = hashlib.sha256(key_of(name).encode(errors="replace")).hexdigest()
        return self._folder / f"{digest[:32]}{_SUFFIX}"

    @contextmanager
    def _open(self, path: Path) -> Iterator[tuple[Voice, _OpenFile]]:
        """Open a voice's file, and check it. Whatever goes wrong in the block also counts as damage."""
        with _explained(path, unless=FileNotFoundError), path.open("rb") as handle:
            try:
                contents = ZipFile(handle)
                stamp = _stamp(os.fstat(handle.fileno()))
                checksums = tuple(member.CRC for member in contents.infolist())
                file = _OpenFile(path, contents, version=(stamp, checksums))
                voice = self._read_voice(file)
                home = self._path(voice.name)
                if path != home:
                    raise DamagedVoiceError(f"{path} holds {voice.name!r}, whose file must be called {home.name}.")
                yield voice, file
            except VoiceStoreError:
                raise
            except Exception as error:  # a damaged archive can raise nearly anything
                raise DamagedVoiceError(f"{path} is damaged ({error}). Store the voice again, or remove it.") from error


def _read_voice(file: _OpenFile) -> Voice:
    return archive.read_voice(file.contents, file.path)


def _read_clip(file: _OpenFile, sample_rate: int) -> Clip:
    return Clip(archive.read_recording(file.contents).resampled(sample_rate))


def _stamp(status: os.stat_result) -> _Stamp:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _is_settled(status: os.stat_result, now: int) -> bool:
    """Whether any write after `now` must alter the stamp. Two writes in one tick of the timestamps look like one."""
    return min(abs(now - status.st_mtime_ns), abs(now - status.st_ctime_ns)) >= _TICK_NS


@contextmanager
def _explained(path: Path, unless: type[OSError] | tuple[()] = ()) -> Iterator[None]:
    """Turn an `OSError` into a `VoiceStoreError` that names the path, `unless` it is of that kind."""
    try:
        yield
    except OSError as error:
        if isinstance(error, unless):
            raise
        raise VoiceStoreError(f"The voice store can't use {path}: {error.strerror}. Check --voices-dir.") from error
