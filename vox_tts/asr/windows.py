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

_PAUSE_FRAMES = 15  # longer than the closure of a consonant, which is as quiet
_DIGITAL_SILENCE = 1e-10  # power, -100 dBFS
# The loudest frame's power over the quiet frames' is 1.3 in hiss, and 6 in speech that is as loud as its hiss.
_STEADY_RATIO = 2


class TimeSpan(NamedTuple):
    """When a word is said, in seconds."""

    start: float
    end: float


class Decoding(NamedTuple):
    """How Whisper came to a word: its own tokens, and the scores of its window, under Whisper's names."""

    tokens: list[int]
    seek: int  # where the window starts, in frames of 10 ms
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float


@dataclass
class Transcript:
    """The transcript of one clip while it is being made, which the clip's windows share."""

    language: str | None = None  # Whisper's code, once it is given or detected
    parts: list[str] = field(default_factory=list)  # one for each window heard so far
    words: dict[int, list[Word]] | None = None  # if their times are wanted: each window's, by its start
    decodings: dict[int, list[Decoding]] = field(default_factory=dict)  # one for each of those words
    keeps_encoding: bool = False  # for an alignment that will follow
    encoding: "Tensor | None" = None  # the encoder's output for the last window


class Window(NamedTuple):
    """Up to 30 s of a clip, at `RATE`."""

    samples: Samples
    transcript: Transcript
    start: int = 0  # samples into its clip


def audible_windows(
    recording: Recording, transcript: Transcript, limit: int = WINDOW, start: int = 0
) -> Iterator[Window]:
    """Yield the windows that may hold speech, each of at most `limit` samples. The recording begins at `start`."""
    for part in cut(for_whisper(recording), limit):
        if is_audible(part):
            yield Window(part, transcript, start)
        start += len(part)


def for_whisper(recording: Recording) -> Samples:
    """Return the samples at Whisper's rate, with none that is NaN or infinite."""
    finite = np.nan_to_num(recording.samples, posinf=1, neginf=-1)
    return Recording(finite, recording.rate).resampled(RATE)


def cut(samples: Samples, limit: int = WINDOW) -> Iterator[Samples]:
    """Yield every sample once, in parts of at most `limit` that end in pauses.

    No part is a scrap, since Whisper invents words for those.
    """
    shortest_rest = limit // 6
    while len(samples) > limit:
        earliest = limit // 2
        latest = min(limit, len(samples) - shortest_rest)
        end = earliest + _quietest(samples[earliest:latest])
        yield samples[:end]
        samples = samples[end:]
    yield samples


def is_audible(samples: Samples) -> bool:
    """Whether the sound may be speech.

    Hiss and hum are told by their steadiness, since speech can be quieter than they are.
    """
    power = frame_power(samples)
    power = power[power > _DIGITAL_SILENCE]
    if is_silent(samples) or not len(power):
        return False
    quiet_power = np.quantile(power, 0.1)
    return bool(power.max() > _STEADY_RATIO * quiet_power)


def frame_power(samples: Samples) -> Samples:
    """Return the power of each whole frame, less any constant offset."""
    left_over = len(samples) % FRAME
    frames = samples[: len(samples) - left_over].reshape(-1, FRAME)
    return np.asarray(frames.var(axis=1))


def _quietest(samples: Samples) -> int:
    """Return the index of the sample in the middle of the quietest stretch."""
    energy = np.convolve(frame_power(samples), np.ones(_PAUSE_FRAMES), "valid")
    return int(energy.argmin()) * FRAME + _PAUSE_FRAMES * FRAME // 2
