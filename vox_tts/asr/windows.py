"""Cutting audio into the windows that Whisper hears at once, and telling which of them hold nothing to hear."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from vox_tts.audio.clips import is_silent
from vox_tts.audio.decoding import Recording
from vox_tts.engine import Samples
from vox_tts.text.words import Word

if TYPE_CHECKING:
    from torch import Tensor

RATE = 16_000
WINDOW = 30 * RATE  # samples
FRAME = RATE // 50  # samples, for each of the encoder's outputs

_PAUSE = 15  # frames: longer than the closure of a consonant, which is as quiet
_DIGITAL_SILENCE = 1e-10  # power, -100 dBFS
_STEADY = 2  # the loudest frame's power over the quiet frames': 1.3 in hiss, and 6 in speech as loud as its hiss


class Span(NamedTuple):
    start: float  # seconds
    end: float


@dataclass
class Transcript:
    """What the windows of one clip share."""

    language: str | None = None  # Whisper's code, once it is given or detected
    parts: list[str] = field(default_factory=list)  # one for each window heard so far
    words: dict[int, list[Word]] | None = None  # if their times are wanted: each window's, by its start
    keeps_encoding: bool = False
    encoding: "Tensor | None" = None  # of the last window


class Window(NamedTuple):
    samples: Samples
    transcript: Transcript
    start: int = 0  # samples into its clip


def audible_windows(
    recording: Recording, transcript: Transcript, limit: int = WINDOW, start: int = 0
) -> Iterator[Window]:
    for part in cut(for_whisper(recording), limit):
        if is_audible(part):
            yield Window(part, transcript, start)
        start += len(part)


def for_whisper(recording: Recording) -> Samples:
    return Recording(np.nan_to_num(recording.samples, posinf=1, neginf=-1), recording.rate).resampled(RATE)


def cut(samples: Samples, limit: int = WINDOW) -> Iterator[Samples]:
    """Every sample once, in windows of at most `limit`. None is a scrap, since Whisper invents words for those."""
    while len(samples) > limit:
        earliest, latest = limit // 2, min(limit, len(samples) - limit // 6)
        end = earliest + _quietest(samples[earliest:latest])
        yield samples[:end]
        samples = samples[end:]
    yield samples


def is_audible(samples: Samples) -> bool:
    """Whether it may be speech. Hiss and hum are told by their steadiness, since speech can be quieter than they."""
    power = frame_power(samples)
    power = power[power > _DIGITAL_SILENCE]
    return not is_silent(samples) and len(power) > 0 and bool(power.max() > _STEADY * np.quantile(power, 0.1))


def _quietest(samples: Samples) -> int:
    """The middle of the quietest stretch."""
    energy = np.convolve(frame_power(samples), np.ones(_PAUSE), "valid")
    return int(energy.argmin()) * FRAME + _PAUSE * FRAME // 2


def frame_power(samples: Samples) -> Samples:
    """Of each whole frame, less any constant offset."""
    frames = samples[: len(samples) - len(samples) % FRAME].reshape(-1, FRAME)
    return np.asarray(frames.var(axis=1))
