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

# A sentence takes one phrase from each line. Each word is one token for a stand-in, as for the released model.
# Other words would cost a stand-in a token a letter, and make its prefill four times too long.
_PHRASE_CHOICES = (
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
    """One of the `KINDS` of request, and how many of them are sent at once."""

    kind: str
    streams: int = 1

    def __str__(self) -> str:
        if self.kind == "stutter":
            return self.kind
        return f"{self.kind}:{self.streams}"


@dataclass(frozen=True)
class Voice:
    """A clip of seeded noise, which costs as much to clone as speech does."""

    seed: int
    seconds: int = 10
    transcript: str = ""

    def samples(self) -> Samples:
        return self._pcm().astype(np.float32) / np.float32(2**15)

    def wav(self) -> bytes:
        file = io.BytesIO()
        with wave.open(file, "wb") as writer:
            writer.setnchannels(1)
            writer.setsampwidth(2)
            writer.setframerate(CLIP_RATE)
            writer.writeframes(self._pcm().tobytes())
        return file.getvalue()

    def _pcm(self) -> NDArray[np.int16]:
        return np.random.default_rng(self.seed).normal(0, 3_000, self.seconds * CLIP_RATE).astype("<i2")


@dataclass(frozen=True)
class Request:
    """A text to speak, for a set number of patches."""

    text: str
    patches: int
    seed: int
    voice: Voice | None = None


@dataclass(frozen=True)
class Plan:
    """The work that every subject is given."""

    cases: tuple[Case, ...]
    patches: int  # asked for in each request
    requests: int  # in each case, rounded up to whole waves
    seed: int  # new for each run, or a server would remember the last run's "new" clips

    def waves(self, case: Case) -> int:
        return math.ceil(self.requests / case.streams)

    @property
    def most_streams(self) -> int:
        """The most requests that any case has open at once."""
        return max(2 if case.kind == "stutter" else case.streams for case in self.cases)


class RequestFactory:
    """Makes one case's requests. They depend only on the plan and the case, so every subject gets the same ones."""

    def __init__(self, plan: Plan, case: Case, purpose: str = "measure") -> None:
        rng = random.Random(f"{plan.seed} {case} {purpose}")
        sentences = [" ".join(phrases) for phrases in product(*_PHRASE_CHOICES)]
        self._sentences = cycle(rng.sample(sentences, len(sentences)))
        self._seeds: Iterator[int] = count(rng.getrandbits(30))
        self._known_clip_seed = plan.seed

    def request(self, kind: str, patches: int) -> Request:
        """Return the next request, with a new text that is about as long as `patches`."""
        sentences = min(math.ceil(patches / _PATCHES_A_SENTENCE), _MAX_SENTENCES)
        text = " ".join(next(self._sentences) for _ in range(sentences))
        seed = next(self._seeds)
        voices = {
            "plain": None,
            "reference": Voice(self._known_clip_seed),
            "both": Voice(self._known_clip_seed, transcript=_TRANSCRIPT),
            "new": Voice(seed),
            "stutter": Voice(seed, seconds=60),
        }
        return Request(text, patches, seed, voices[kind])
