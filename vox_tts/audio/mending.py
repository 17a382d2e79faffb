"""Readying a clip to be cloned. A model copies a clip's level and its silences, along with its voice."""

from weakref import WeakKeyDictionary

import numpy as np

from vox_tts.audio.activity import find_speech
from vox_tts.engine import Clip, Samples

_LEAD_SECONDS = 0.2  # kept of a long quiet, since a word begins and ends too faintly to be told from it
_TAIL_SECONDS = 0.3

_LOW_RMS = 0.04
_RAISED_RMS = 0.08
_HIGHEST_PEAK = 0.95

# The results of `mended`, by clip and then by its other arguments. None stands for the clip itself, which as its own
# value would never be freed.
_mended: WeakKeyDictionary[Clip, dict[tuple[int, bool], Clip | None]] = WeakKeyDictionary()


def mended(clip: Clip, rate: int, may_raise: bool = True) -> Clip:
    """Return the clip without long quiet at its ends, and raised if it is low; or itself, if it needs neither."""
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
    """Return the samples that are left after trimming, and the gain that they need."""
    speech = find_speech(samples, rate)
    start = max(0, speech.start - round(_LEAD_SECONDS * rate))
    stop = speech.stop + round(_TAIL_SECONDS * rate)
    kept = samples[start:stop]
    if not 0 < speech.rms < _LOW_RMS:
        return kept, 1
    wanted_gain = _RAISED_RMS / speech.rms
    highest_gain = _HIGHEST_PEAK / float(np.abs(kept).max())
    return kept, max(1, min(wanted_gain, highest_gain))
