"""Meters of loudness and peaks, which share no code with the product's."""

import numpy as np
import soxr


def lufs(samples, rate=24_000):
    """BS.1770 from its own coefficients, which are for 48 kHz."""
    samples = soxr.resample(samples, rate, 48_000)
    z = np.exp(2j * np.pi * np.fft.rfftfreq(len(samples)))
    shelf = np.polyval([1.535125, -2.691696, 1.198393], z) / np.polyval([1, -1.690659, 0.732481], z)
    high_pass = np.polyval([1, -2, 1], z) / np.polyval([1, -1.99004745, 0.99007225], z)
    squares = np.fft.irfft(np.fft.rfft(samples) * shelf * high_pass) ** 2
    powers = np.lib.stride_tricks.sliding_window_view(squares, 19_200)[::4_800].mean(axis=1)
    powers = powers[powers > 10**-6.93]
    return 10 * np.log10(powers[powers > powers.mean() / 10].mean()) - 0.691


def true_peak(samples):
    return 20 * np.log10(np.abs(soxr.resample(samples, 1, 8)).max())
