"""Voice activity detection by level: where in a recording the speech begins and ends."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vox_tts.engine import Samples

_FRAME_SECONDS = 0.02
_LOUDEST_FRAMES = 10  # which give the speech's level; a click has fewer
_SHORTEST_SOUND = 5  # frames in a row, at which speech can begin or end
_LONG_QUIET_SECONDS = 0.5

_FLOOR_PERCENTILE = 5  # of the frames' levels, which is taken for the recording's noise
_OVER_FLOOR_DB = 8  # a frame sounds if it is this far above that noise
# But that threshold is kept within this range of the speech's level.
_LOWEST_THRESHOLD_DB = -50
_HIGHEST_THRESHOLD_DB = -20
_ABRUPT_DB = -12  # of the speech's level. A last frame that is louder was cut off


class SpeechSpan(NamedTuple):
    """The samples of a recording that lie between any long quiet at its two ends."""

    start: int
    stop: int
    ends_abruptly: bool = False
    rms: float = 0  # of the frames that sound


def find_speech(samples: Samples, rate: int) -> SpeechSpan:
    """Return the span of the speech, which is all of a recording that is too short or too quiet to tell."""
    frame_size = max(1, round(_FRAME_SECONDS * rate))
    offset = len(samples) % frame_size  # so that the last frame ends with the recording
    powers = samples[offset:].reshape(-1, frame_size).var(axis=1)  # the variance leaves out a microphone's offset
    if len(powers) < _LOUDEST_FRAMES:
        return SpeechSpan(0, len(samples))

    levels = 10 * np.log10(powers + 1e-12)
    levels -= np.sort(levels)[-_LOUDEST_FRAMES]  # dB from the speech's level
    floor = np.percentile(levels, _FLOOR_PERCENTILE)
    sounds = levels > np.clip(floor + _OVER_FLOOR_DB, _LOWEST_THRESHOLD_DB, _HIGHEST_THRESHOLD_DB)
    run_starts = np.flatnonzero(sliding_window_view(sounds, _SHORTEST_SOUND).all(axis=1))
    if not len(run_starts):
        return SpeechSpan(0, len(samples))

    frames = slice(int(run_starts[0]), int(run_starts[-1]) + _SHORTEST_SOUND)
    rms = float(np.sqrt(powers[frames][sounds[frames]].mean()))
    start = offset + frame_size * frames.start
    stop = offset + frame_size * frames.stop
    if start <= _LONG_QUIET_SECONDS * rate:
        start = 0
    if len(samples) - stop <= _LONG_QUIET_SECONDS * rate:
        stop = len(samples)
    ends_abruptly = stop == len(samples) and bool(levels[-1] > _ABRUPT_DB)
    return SpeechSpan(start, stop, ends_abruptly, rms)
