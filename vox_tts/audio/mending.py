"""Readying a clip to be cloned. A model copies a clip's level and its silences, along with its voice."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from vox_tts.engine import Clip, Samples

_FRAME_SECONDS = 0.02
_LOUDEST_FRAMES = 10  # which give the speech's level; a click has fewer
_QUIET_DB = -35  # against that level
_ABRUPT_DB = -12

_LONG_QUIET_SECONDS = 0.5
_LEAD_SECONDS = 0.2  # kept of a long quiet, since a word begins and ends too faintly to be told from it
_TAIL_SECONDS = 0.3

_LOW_RMS = 0.04
_RAISED_RMS = 0.08
_HIGHEST_PEAK = 0.95

# None for a clip that needs nothing: as its own value, it would never be let go.
_mended: WeakKeyDictionary[Clip, Clip | None] = WeakKeyDictionary()


class Speech(NamedTuple):
    """The samples of a recording that lie between any long quiet at its two ends."""

    start: int
    stop: int
    ends_abruptly: bool


def find_speech(samples: Samples, rate: int) -> Speech:
    size = round(_FRAME_SECONDS * rate)
    offset = len(samples) % size  # so that the last frame ends with the recording
    frames = samples[offset:].reshape(-1, size)
    if not len(frames):
        return Speech(0, len(samples), False)
    levels = 10 * np.log10(frames.var(axis=1) + 1e-12)  # dB; the variance leaves out a microphone's offset
    levels -= np.sort(levels)[-_LOUDEST_FRAMES:][0]
    sounding = np.flatnonzero(levels > _QUIET_DB)
    if not len(sounding):  # only NaN compares so
        return Speech(0, len(samples), False)
    start, stop = offset + size * int(sounding[0]), offset + size * (int(sounding[-1]) + 1)
    if start <= _LONG_QUIET_SECONDS * rate:
        start = 0
    if len(samples) - stop <= _LONG_QUIET_SECONDS * rate:
        stop = len(samples)
    return Speech(start, stop, bool(levels[-1] > _ABRUPT_DB))


def mended(clip: Clip, rate: int, may_raise: bool = True) -> Clip:
    """The clip without long quiet at its ends, and raised if it is low. The clip itself, if it needs neither."""
    if clip not in _mended:
        _mended[clip] = _mend(clip.samples, rate, may_raise)
    return _mended[clip] or clip


def _mend(samples: Samples, rate: int, may_raise: bool) -> Clip | None:
    start, stop, _ = find_speech(samples, rate)
    kept = samples[max(0, start - round(_LEAD_SECONDS * rate)) : stop + round(_TAIL_SECONDS * rate)]
    rms = float(samples[start:stop].std())
    gain = 1.0
    if may_raise and 0 < rms < _LOW_RMS:
        gain = max(1.0, min(_RAISED_RMS / rms, _HIGHEST_PEAK / float(np.abs(kept).max())))
    if gain == 1 and len(kept) == len(samples):
        return None
    return Clip(kept * np.float32(gain))
