"""Keeping true peaks under a ceiling, without delay. FFmpeg's `alimiter` misses the peaks between samples."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vox_tts.engine import Samples

_STEPS_PER_SECOND = 500
_HOLD = 4  # steps on each side of a peak. They span a low voice's period, so the gain doesn't follow the waveform
_CONTEXT = 6 * _HOLD  # steps that can sway a gain: the hold, the fade, and the interpolation
_FADE = np.hanning(2 * _HOLD + 1) / _HOLD  # sums to 1
# Filters that give the wave at each sixth of the way between samples. soxr would drop the top of the band, whose
# hiss adds to the peaks.
_BETWEEN = (np.sinc(np.arange(-16, 17) + np.arange(-2, 4)[:, None] / 6) * np.kaiser(33, 4)).astype(np.float32)


def limit(chunks: Iterable[Samples], rate: int, ceiling: float) -> Iterator[Samples]:
    """The same samples, turned down around each peak that is over `ceiling` dBFS."""
    step = rate // _STEPS_PER_SECOND
    context = _CONTEXT * step
    held = np.zeros(context, np.float32)
    for chunk in chunks:
        held = np.concatenate([held, chunk])
        if (ready := len(held) // step * step - 2 * context) > 0:
            yield _limited(held[: ready + 2 * context], step, ceiling)[context:-context]
            held = held[ready:]
    yield _limited(np.pad(held, (0, context + -len(held) % step)), step, ceiling)[context : len(held)]


def _limited(samples: Samples, step: int, ceiling: float) -> Samples:
    fine = _BETWEEN @ sliding_window_view(np.pad(samples, _BETWEEN.shape[1] // 2), len(samples)).copy()
    peaks = np.abs(fine).max(axis=0).reshape(-1, step).max(axis=1)
    excess = np.maximum(peaks / 10 ** (ceiling / 20), 1)
    lowest = 1 / sliding_window_view(np.pad(excess, _HOLD + 1, "edge"), 2 * _HOLD + 1).max(axis=1)
    gains = np.convolve(lowest, _FADE, "same").astype(np.float32)[1:, None]  # at each step's start, and the last's end
    ramps = gains[:-1] + np.diff(gains, axis=0) * np.linspace(0, 1, step, endpoint=False, dtype=np.float32)
    return np.asarray(samples * ramps.ravel(), np.float32)
