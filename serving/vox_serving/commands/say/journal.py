"""What lets `vox-tts say` resume: each finished segment is kept on disk until the whole file is."""

import asyncio
import hashlib
import json
import logging
from collections.abc import Hashable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Self

import numpy as np

from vox_serving.commands.say.remote import WholeSegment
from vox_tts.audio.decoding import BadAudioError, decode
from vox_tts.audio.encoding import FORMATS, encode
from vox_tts.engine import AudioStream, Engine, EngineStatus, Samples, Segment
from vox_tts.narration.generation import checked
from vox_tts.narration.planning import within_limits
from vox_tts.utils import files

logger = logging.getLogger(__name__)


class Journal(Engine):
    """An engine that makes no segment twice. As a context, it clears its folder after a block that ends well.

    Segments are found by what they say and who says it, so a rerun after an edit keeps the rest. The seed counts
    only where the user chose it: a rerun draws another, and still finds the opening, and with it the speaker.
    """

    suffix = ".segment"  # FLAC, under a name that nobody takes for the result
    plans_itself = True  # so that a segment is found by the user's own text and clip

    def __init__(self, engine: Engine, folder: Path, *, context: str, seeded: bool) -> None:
        self.info = engine.info
        self.folder = folder
        self.made = self.reused = 0
        self.resumed = False  # whether any of those reused is an earlier run's
        self.adopted: dict[Hashable, Path] = {}  # of a run that split the text in another way, by `identify`
        self._earlier: set[Path] = set()  # what was there at the start
        self._engine = within_limits(engine)
        self._context = [engine.info.model, engine.info.fingerprint, engine.info.timesteps, context]
        self._seeded = seeded
        self._given: set[Path] = set()

    def __enter__(self) -> Self:
        self.folder.mkdir(exist_ok=True)
        files.sweep(self.folder, older_than=0)
        self._earlier = set(self.files())
        if self._earlier:
            logger.info(
                "%s holds %d segments; those with this text and voice are reused.", self.folder, len(self._earlier)
            )
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            others = set() if self.resumed else self._earlier - self._given  # perhaps hours of another text
            for path in self._needless() - others:
                path.unlink()
            if others:
                logger.warning("Nothing in %s had this text and voice, so it was left there.", self.folder)
        elif kept := self.files():
            logger.info("Stopped, with %d segments kept in %s. Run the same command to resume.", len(kept), self.folder)
        with suppress(OSError):  # it is not empty
            self.folder.rmdir()

    async def start(self, segment: Segment, *, admitted: bool = False) -> AudioStream:
        return WholeSegment(self.find_or_make(segment))

    def check(self, text: str) -> None:
        self._engine.check(text)

    def status(self) -> EngineStatus:
        return self._engine.status()

    def close(self) -> None:
        self._engine.close()

    def files(self) -> list[Path]:
        return list(self.folder.glob(f"*{self.suffix}"))

    def path(self, segment: Segment) -> Path:
        voice = segment.reference
        key = [
            *(self._context, segment.text, segment.style, segment.cfg, segment.seed if self._seeded else None),
            voice and [voice.clip.digest.hex(), voice.transcript, voice.mode],
        ]
        return self._file(key, segment)

    def _file(self, key: Sequence[object], segment: Segment) -> Path:
        """A mode gives other speech where it was named. Files from before that mattered don't say, and serve both."""
        path, voice = self.folder / (digest(key) + self.suffix), segment.reference
        if voice is None or voice.is_opening or voice.mode == "reference" or path.exists():
            return path
        return self.folder / (digest([*key, voice.is_mode_named]) + self.suffix)

    async def find_or_make(self, segment: Segment) -> Samples:
        path, adopted = self.path(segment), self.adopted.pop(identify(segment), None)
        is_retry = path in self._given  # it failed verification, or the text repeats itself
        self._given.add(path)
        for place in () if is_retry else filter(None, [path, adopted]):
            if (samples := await asyncio.to_thread(read_samples, place)) is not None:
                self.reused += 1
                self.resumed |= place == adopted or place in self._earlier
                return samples
        with closing(await self._engine.start(segment, admitted=True)) as audio:
            made = np.concatenate([checked(chunk) async for chunk in audio])
        self.made += 1
        return await asyncio.to_thread(self._keep, path, made)

    def _keep(self, path: Path, samples: Samples) -> Samples:
        """Returns them rounded to 16 bits, as a resumed run will find them."""
        with files.writing(path) as file:
            file.write(data := encode(samples, FORMATS["flac"], self.info.sample_rate))
        return decode(data).samples

    def _needless(self) -> set[Path]:
        """Once the output is complete."""
        return set(self.files())


def identify(segment: Segment) -> Hashable:
    """What it says, and who says it. An opening is one speaker, however much of it there is so far."""
    voice = segment.reference
    who = (voice.clip.digest.hex(), voice.transcript, voice.mode) if voice and not voice.is_opening else None
    return segment.text, segment.style, segment.cfg, who


def digest(key: object) -> str:
    return hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]


def read_samples(path: Path) -> Samples | None:
    try:
        return decode(path.read_bytes()).samples
    except (FileNotFoundError, BadAudioError):
        return None
