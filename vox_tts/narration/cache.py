"""Finished segments on disk, each under a key that follows from all that shapes its audio.

A key is a hash of every field of the engine's `EngineInfo` and of the `Segment`, so a new field is in it by itself.
Two kinds are left out. One is a field that is marked `NOT_IN_CACHE_KEY`. The other is a field at its default, so that
adding one keeps earlier files valid; a default must therefore never change.
"""

import asyncio
import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from vox_tts.audio.decoding import BadAudioError, decode
from vox_tts.audio.encoding import FORMATS, encode
from vox_tts.engine import NOT_IN_CACHE_KEY, Clip, Engine, Samples, Segment
from vox_tts.utils import files

SUFFIX = ".speech"  # FLAC, under a name that nobody takes for the result

# Takes are coded on few threads, since the allocator holds on to each thread's largest buffers.
_CODEC_THREADS = ThreadPoolExecutor(2, "cache")


@dataclass(frozen=True)
class Take:
    """One recording of a segment. It stays valid wherever in the text the segment moves.

    Attributes:
        segment: With the request's seed, from which each attempt's is derived.
        written: Its text before any respelling.
        number: How often it has been redone.
        index: Its place among the segments of this run.
        is_first: Whether the whole text begins with these words, whichever of its chapters are read.
    """

    segment: Segment
    written: str
    number: int
    index: int = field(metadata=NOT_IN_CACHE_KEY)
    is_first: bool = field(metadata=NOT_IN_CACHE_KEY)

    @property
    def seed_place(self) -> int | str:
        """The `place` for `derive_seed`. A text begins on the request's own seed, as it does without a cache."""
        if self.is_first and self.number == 0:
            return 0
        return f"{self.number}/{self.written}"


class Flac(NamedTuple):
    """A take as it is stored, and its samples, rounded to the 16 bits that a later run will find."""

    data: bytes
    samples: Samples


async def to_flac(chunks: Sequence[Samples], rate: int) -> Flac:
    def code() -> Flac:
        data = encode(np.concatenate(chunks), FORMATS["flac"], rate)
        return Flac(data, decode(data).samples)

    return await asyncio.get_running_loop().run_in_executor(_CODEC_THREADS, code)


class SegmentCache:
    """One run's view of a folder of takes. The caller holds the folder's lock.

    Attributes:
        made, reused: How many segments this run has made, and found.
        used: The files that it has written or read.
        unverified: Why each written text failed its check in every try. Such a take is not stored.
    """

    def __init__(
        self,
        folder: Path,
        engine: Engine,
        redone: Mapping[str, int],
        old_names: Callable[[Take], Iterable[str]],
        first_text: str,
    ) -> None:
        """`redone` counts the redos of each written text. `old_names` gives a take's names in earlier releases."""
        self.made = 0
        self.reused = 0
        self.used: set[Path] = set()
        self.unverified: dict[str, str] = {}
        self._first_text = first_text
        self._folder = folder
        self._engine = engine
        self._redone = redone
        self._old_names = old_names
        self._locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()

    def take(self, segment: Segment, written: str, index: int) -> Take:
        """Return the take of this segment that is wanted: the latest."""
        return Take(segment, written, self._redone.get(written, 0), index, is_first=written == self._first_text)

    def path(self, take: Take) -> Path:
        segment = take.segment
        if segment.reference and segment.reference.is_opening:
            # An opening is left out of the key, or an edit to the text's start would make all of it again.
            # The seed stands for that speaker, and the manifest keeps its opening from run to run.
            take = replace(take, segment=replace(segment, reference=None))
        engine = self._engine
        key = [_describe(engine.info), engine.fingerprint, engine.context(segment), _describe(take)]
        return self._folder / (digest(key) + SUFFIX)

    def lock(self, take: Take) -> asyncio.Lock:
        """Return the lock to hold while finding or making a take, so that a text that is repeated is made once."""
        return self._locks.setdefault(self.path(take), asyncio.Lock())

    async def find(self, take: Take) -> Samples | None:
        """Return a take's samples, or None if its file is missing or damaged."""
        return await asyncio.get_running_loop().run_in_executor(_CODEC_THREADS, self._read, take)

    def count_reuse(self, take: Take) -> None:
        """Note that what `find` gave was good enough."""
        self.reused += 1
        self.used.add(self.path(take))

    async def store(self, take: Take, flac: Flac) -> None:
        path = self.path(take)
        self.used.add(path)
        await asyncio.to_thread(_write, path, flac.data)
        self.made += 1

    def count_unverified(self, take: Take, problem: str) -> None:
        self.unverified[take.written] = problem
        self.made += 1

    def _read(self, take: Take) -> Samples | None:
        path = self.path(take)
        if not path.exists():
            self._migrate(take, path)
        try:
            return decode(path.read_bytes()).samples
        except (FileNotFoundError, BadAudioError):
            return None

    def _migrate(self, take: Take, path: Path) -> None:
        """Give an earlier release's file its present name. A rename is atomic, so a kill leaves one or the other."""
        for name in self._old_names(take):
            old_path = self._folder / name
            if old_path.exists():
                old_path.replace(path)
                return


def digest(key: object) -> str:
    """Return a file's name for any JSON value."""
    return hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]


def _describe(value: object) -> object:
    """Return the parts of a value that belong in a key, as JSON."""
    if isinstance(value, Clip):
        return value.digest.hex()
    if not is_dataclass(value):
        return value
    described = {}
    for each in sorted(fields(value), key=lambda each: each.name):
        content = getattr(value, each.name)
        if each.metadata != NOT_IN_CACHE_KEY and content != each.default:
            described[each.name] = _describe(content)
    return described


def _write(path: Path, data: bytes) -> None:
    with files.writing(path, follow_symlinks=False) as file:
        file.write(data)
