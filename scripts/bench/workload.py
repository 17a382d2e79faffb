"""What every subject is asked to say, and in which voices."""

import io
import math
import random
import wave
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, cycle, product

import numpy as np
from numpy.typing import NDArray

from vox_tts.engine import Samples

KINDS = {
    "plain": "no clip",
    "reference": "a 10 s clip that the subject has met before",
    "both": "the same, with a transcript",
    "new": "a 10 s clip that is new in every request",
    "stutter": "a new 60 s clip arrives while one stream is running",
}
CLIP_RATE = 16_000  # Hz, as VoxCPM2 reads clips
MAX_PATCHES = 250

# Each word is one token for a stand-in, as for the released model. Other words would cost a stand-in a token a
# letter, and make its prefill four times too long.
_SLOTS = (
    ("Hello world,", "Good morning,", "Good evening,"),
    ("the", "this", "that"),
    ("library opens", "world opens"),
    ("this", "that", "tomorrow"),
    ("morning, and", "evening, and"),
    ("this is", "that is"),
    ("the", "this", "that"),
    ("warm voice of the", "warm voice of this", "warm voice of that"),
    ("world.", "morning.", "evening.", "library."),
)
_TRANSCRIPT = (  # 24 words, which take about 10 s
    "Good evening, this is the voice of the library. Hello world, the library opens tomorrow morning, "
    "and that is the warm voice of the morning. "
)
_PATCHES_A_SENTENCE = 30
_MAX_SENTENCES = 3  # a server may split a longer text


@dataclass(frozen=True)
class Case:
    kind: str
    streams: int = 1

    def __str__(self) -> str:
        return self.kind if self.kind == "stutter" else f"{self.kind}:{self.streams}"


@dataclass(frozen=True)
class Voice:
    """Seeded noise, which costs as much to clone as speech does."""

    seed: int
    seconds: int = 10
    transcript: str = ""

    def samples(self) -> Samples:
        return self._pcm().astype(np.float32) / np.float32(2**15)

    def wav(self) -> bytes:
        with wave.open(file := io.BytesIO(), "wb") as writer:
            writer.setparams((1, 2, CLIP_RATE, 0, "NONE", ""))
            writer.writeframes(self._pcm().tobytes())
        return file.getvalue()

    def _pcm(self) -> NDArray[np.int16]:
        return np.random.default_rng(self.seed).normal(0, 3_000, self.seconds * CLIP_RATE).astype("<i2")


@dataclass(frozen=True)
class Request:
    text: str
    patches: int
    seed: int
    voice: Voice | None = None


@dataclass(frozen=True)
class Plan:
    cases: tuple[Case, ...]
    patches: int  # asked for in each request
    requests: int  # in each case, rounded up to whole waves
    seed: int  # new for each run, or a server would remember the last run's "new" clips

    def waves(self, case: Case) -> int:
        return math.ceil(self.requests / case.streams)

    @property
    def most_streams(self) -> int:
        return max(2 if case.kind == "stutter" else case.streams for case in self.cases)


class Script:
    """One case's requests. They depend only on the plan and the case, so every subject gets the same ones."""

    def __init__(self, plan: Plan, case: Case, purpose: str = "measure") -> None:
        rng = random.Random(f"{plan.seed} {case} {purpose}")
        sentences = [" ".join(words) for words in product(*_SLOTS)]
        self._sentences = cycle(rng.sample(sentences, len(sentences)))
        self._seeds: Iterator[int] = count(rng.getrandbits(30))
        self._known_clip = plan.seed

    def request(self, kind: str, patches: int) -> Request:
        sentences = min(math.ceil(patches / _PATCHES_A_SENTENCE), _MAX_SENTENCES)
        text, seed = " ".join(next(self._sentences) for _ in range(sentences)), next(self._seeds)
        voices = {
            "plain": None,
            "reference": Voice(self._known_clip),
            "both": Voice(self._known_clip, transcript=_TRANSCRIPT),
            "new": Voice(seed),
            "stutter": Voice(seed, seconds=60),
        }
        return Request(text, patches, seed, voices[kind])
