"""`say --keep`: a book's segments and its speaker outlast the run, so that the next makes only what has changed."""

import asyncio
import base64
import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from vox_serving.commands.say.journal import Journal, digest, identify
from vox_tts import InvalidRequestError
from vox_tts.engine import Clip, Engine, Reference, Samples, Segment
from vox_tts.text.segmenting import WholeText
from vox_tts.text.writing import SPEAKABLE
from vox_tts.utils import files

_FORMAT = 1


class KeptJournal(Journal):
    """Here a seed follows from the text, so a text that is repeated is made once, and a retry has a file of its own."""

    suffix = ".kept"

    def __init__(self, engine: Engine, folder: Path, *, context: str, respell: Callable[[str], str]) -> None:
        """`respell` shows what a server will make of a text, so that new pronunciations spare the other segments."""
        super().__init__(engine, folder, context=context, seeded=True)
        self._respell = respell
        self._has_adopted = False
        self._locks: defaultdict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)

    def path(self, segment: Segment) -> Path:
        key = [self._context, identify(replace(segment, text=self._respell(segment.text))), segment.seed]
        return self._file(key, segment)

    async def find_or_make(self, segment: Segment) -> Samples:
        async with self._locks[path := self.path(segment)]:
            self._given.discard(path)
            self._has_adopted |= identify(segment) in self.adopted
            samples = await super().find_or_make(segment)
            return samples if path.exists() else await asyncio.to_thread(self._keep, path, samples)  # it was adopted

    def _needless(self) -> set[Path]:
        return {*self.files(), *(self.folder.glob(f"*{Journal.suffix}") if self._has_adopted else ())} - self._given


class Recipe:
    """What makes the same speech again: the seed, the speaker's opening, and how often each segment was redone."""

    def __init__(self, folder: Path, identity: object, seed: int) -> None:
        """Each `identity` has its own. `seed` is for a new one."""
        self._path = folder / f"{digest(identity)}.json"
        self.is_new = not self._path.exists()
        self.seed, self._takes = seed, dict[str, int]()
        self.opening: Reference | None = None
        self.has_short_opening = False  # whether the book's start is cut to make one. It is in every run, or in none
        if not self.is_new:
            self._load()

    def redo(self, phrases: Iterable[str], text: WholeText) -> None:
        for phrase in phrases:
            if self.is_new:
                raise InvalidRequestError("--redo needs the segments of an earlier run with --keep and this voice.")
            found = {segment.text for segment in text.all if _letters(phrase) in _letters(segment.text)}
            if len(found) != 1:
                advice = "Quote more of it." if found else "Quote a few words from one sentence, as they are written."
                raise InvalidRequestError(f"--redo {phrase!r} is in {len(found)} segments. {advice}")
            self._takes |= {each: self._takes.get(each, 0) + 1 for each in found}

    def set_seeds(self, text: WholeText) -> None:
        text.all = [replace(each, seed_key=f"{self._takes.get(each.text, 0)}/{each.text}") for each in text.all]

    def save(self) -> None:
        opening = self.opening and {
            "samples": base64.b64encode(self.opening.clip.samples.astype("<f4").tobytes()).decode(),
            "transcript": self.opening.transcript,
            "mode": self.opening.mode,
        }
        with files.writing(self._path) as file:
            content = {"format": _FORMAT, "seed": self.seed, "takes": self._takes, "opening": opening}
            if self.has_short_opening:
                content["has_short_opening"] = True
            file.write(json.dumps(content).encode())

    def _load(self) -> None:
        try:
            content = json.loads(self._path.read_bytes())
            if content["format"] != _FORMAT:
                raise InvalidRequestError(f"{self._path} was written by a newer vox-tts. Upgrade to use it.")
            self.seed, self._takes = int(content["seed"]), dict(content["takes"])
            self.has_short_opening = bool(content.get("has_short_opening"))
            if opening := content["opening"]:
                clip = Clip(np.frombuffer(base64.b64decode(opening["samples"]), "<f4").astype(np.float32))
                self.opening = Reference(clip, opening["transcript"], opening["mode"], is_opening=True)
        except InvalidRequestError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise InvalidRequestError(f"{self._path} is damaged. Delete it to start with a new speaker.") from error


def _letters(text: str) -> str:
    return "".join(SPEAKABLE.findall(text)).casefold()
