"""Readying a clip to be cloned. A model copies a clip's level and its silences, along with its voice."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from vox_tts.engine import Clip, Samples

_FRAME_SECONDS = 0.02
_LOUDEST_FRAMES = 10  # which give the speech's level; a click has fewer
_SHORTEST_SOUND = 5  # frames in a row, at which speech can begin or end
_FLOOR_PERCENTILE = 5
_OVER_FLOOR_DB = 8  # a frame sounds if it is this far above the recording's noise,
_QUIET_DB = (-50, -20)  # but that line is kept within this range of the speech's level
_ABRUPT_DB = -12

_LONG_QUIET_SECONDS = 0.5
_LEAD_SECONDS = 0.2  # kept of a long quiet, since a word begins and ends too faintly to be told from it
_TAIL_SECONDS = 0.3

_LOW_RMS = 0.04
_RAISED_RMS = 0.08
_HIGHEST_PEAK = 0.95

# By clip, and then by the other arguments. None for a clip that needs nothing: as a value it would never be freed.
_mended: WeakKeyDictionary[Clip, dict[tuple[int, bool], Clip | None]] = WeakKeyDictionary()


class Speech(NamedTuple):
    """The samples of a recording that lie between any long quiet at its two ends."""

    start: int
    stop: int
    ends_abruptly: bool = False
    rms: float = 0  # of the frames that sound


def find_speech(samples: Samples, rate: int) -> Speech:
    size = max(1, round(_FRAME_SECONDS * rate))
    offset = len(samples) % size  # so that the last frame ends with the recording
    powers = samples[offset:].reshape(-1, size).var(axis=1)  # the variance leaves out a microphone's offset
    if len(powers) < _LOUDEST_FRAMES:
        return Speech(0, len(samples))
    levels = 10 * np.log10(powers + 1e-12)  # dB
    levels -= np.sort(levels)[-_LOUDEST_FRAMES]
    sounds = levels > np.clip(np.percentile(levels, _FLOOR_PERCENTILE) + _OVER_FLOOR_DB, *_QUIET_DB)
    runs = np.flatnonzero(np.lib.stride_tricks.sliding_window_view(sounds, _SHORTEST_SOUND).all(axis=1))
    if not len(runs):
        return Speech(0, len(samples))
    first, end = int(runs[0]), int(runs[-1]) + _SHORTEST_SOUND
    rms = float(np.sqrt(powers[first:end][sounds[first:end]].mean()))
    start, stop = offset + size * first, offset + size * end
    if start <= _LONG_QUIET_SECONDS * rate:
        start = 0
    if len(samples) - stop <= _LONG_QUIET_SECONDS * rate:
        stop = len(samples)
    return Speech(start, stop, stop == len(samples) and bool(levels[-1] > _ABRUPT_DB), rms)


def mended(clip: Clip, rate: int, may_raise: bool = True) -> Clip:
    """The clip without long quiet at its ends, and raised if it is low. The clip itself, if it needs neither."""
    versions = _mended.setdefault(clip, {})
    key = (rate, may_raise)
    if key not in versions:
        versions[key] = _mend(clip.samples, rate, may_raise)
    return versions[key] or clip


def _mend(samples: Samples, rate: int, may_raise: bool) -> Clip | None:
    kept, gain = trim_and_gain(samples, rate)
    if not may_raise:
        gain = 1
    if gain == 1 and len(kept) == len(samples):
        return None
    return Clip(kept * np.float32(gain))


def trim_and_gain(samples: Samples, rate: int) -> tuple[Samples, float]:
    """What is left after trimming, and the gain that it needs."""
    speech = find_speech(samples, rate)
    kept = samples[max(0, speech.start - round(_LEAD_SECONDS * rate)) : speech.stop + round(_TAIL_SECONDS * rate)]
    if not 0 < speech.rms < _LOW_RMS:
        return kept, 1
    return kept, max(1, min(_RAISED_RMS / speech.rms, _HIGHEST_PEAK / float(np.abs(kept).max())))
