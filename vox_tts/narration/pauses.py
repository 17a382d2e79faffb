"""What goes between two segments. The segments' own samples are never altered."""

import numpy as np

from vox_tts.engine import PATCH_SECONDS, AudioStream, Samples
from vox_tts.text.segmenting import Ending

PAUSE_SECONDS: dict[Ending, float] = {"paragraph": 0.7, "sentence": 0.35, "clause": 0.15, "word": 0.03}

_RAMP_SECONDS = 0.005
_QUIET = 0.01  # -40 dBFS


def pause(before: Samples, after: Samples, ending: Ending, rate: int) -> Samples:
    """Tops up the quiet that the two already have. It slopes down from one and up to the other, so nothing clicks."""
    length, ramp_length = round(PAUSE_SECONDS[ending] * rate), round(_RAMP_SECONDS * rate)
    # One patch of what follows, which is all that may have been made yet.
    present = _quiet_length(before[::-1][:length]) + _quiet_length(after[: round(PATCH_SECONDS * rate)])
    gap = np.zeros(max(length - present, 2 * ramp_length), np.float32)
    ramp = np.sin(np.linspace(0, np.pi / 2, ramp_length)) ** 2
    gap[:ramp_length], gap[-ramp_length:] = before[-1] * ramp[::-1], after[0] * ramp
    return gap


def _quiet_length(samples: Samples) -> int:
    loud = np.abs(samples) > _QUIET
    return int(loud.argmax()) if loud.any() else len(samples)


class Silence(AudioStream):
    """One patch of it, since players refuse an empty file."""

    def __init__(self, sample_rate: int) -> None:
        self._chunks = [np.zeros(round(PATCH_SECONDS * sample_rate), np.float32)]

    async def __anext__(self) -> Samples:
        if not self._chunks:
            raise StopAsyncIteration
        return self._chunks.pop()

    def close(self) -> None:
        self._chunks.clear()
