"""Levelling chapters to one loudness, and limiting their peaks."""

import re
import tracemalloc

import numpy as np
import pytest

from helpers.meters import lufs, true_peak
from vox_tts.audio.loudness import Leveller, limit
from vox_tts.audio.mp4 import ChapterMark

RATE = 24_000
CHUNK = 5_000


def voice(seconds, level=0.1):
    """Syllables, with a burst every 3 s, which like speech peak some 20 dB above their loudness."""
    time = np.arange(round(seconds * RATE)) / RATE
    pulses = sum(np.cos(2 * np.pi * 110 * n * time) / n for n in range(1, 16))
    syllables = np.sin(np.pi * 3 * time) ** 2 * (0.45 + 0.55 * np.sin(np.pi * time / 3) ** 400)
    return (level * pulses * syllables / 3.4).astype(np.float32)


def tone(seconds, level=0.1):
    return (level * np.cos(2 * np.pi * 200 * np.arange(round(seconds * RATE)) / RATE)).astype(np.float32)


@pytest.fixture
def level(tmp_path):
    def run(samples, starts=(), *, loudness, codec_loss=0):
        marks = []

        def chunks():
            """Each mark is given as late as it may be."""
            for first in range(0, len(samples), CHUNK):
                marks[:] = [ChapterMark("", start) for start in starts if start * RATE < first + CHUNK]
                yield samples[first : first + CHUNK]

        leveller = Leveller(RATE, loudness, ceiling=-3.5, codec_loss=codec_loss)
        return np.concatenate(list(leveller.level(chunks(), marks, tmp_path)))

    return run


@pytest.mark.parametrize("codec_loss", [0, 2])
def test_each_chapter_reaches_the_loudness_with_low_peaks(level, caplog, codec_loss):
    chapters = [voice(3, 0.02), voice(3, 0.9), voice(3, 0.2)]
    assert true_peak(chapters[0]) - lufs(chapters[0]) > 18
    result = level(np.concatenate(chapters), [3, 6], loudness=-19 - codec_loss, codec_loss=codec_loss)
    for part in (result, *np.array_split(result, 3)):
        assert lufs(part) == pytest.approx(-19, abs=0.5)
    assert true_peak(result) < -3
    assert not caplog.records


def test_levelling_moves_no_sample(level):
    samples = voice(6.0123, 0.5)
    result = level(samples, [0, 2.5, 2.5, 9], loudness=-18)
    audible = np.abs(samples) > 1e-3
    assert len(result) == len(samples)
    assert np.array_equal(np.sign(result[audible]), np.sign(samples[audible]))


def test_a_change_of_gain_makes_no_click(level):
    samples = tone(4) * np.interp(np.arange(4 * RATE) / RATE, [2, 2.1], [1, 0.2]).astype(np.float32)
    result = level(samples, [2], loudness=-30)
    assert np.abs(np.diff(result)).max() < 0.07 * np.abs(result).max()  # the tone's own steps are 0.052


def test_silent_and_very_short_chapters_keep_the_last_gain(level, caplog):
    samples = np.concatenate([tone(2), tone(1, 0.0003), tone(0.2), tone(1, 0)])
    result = level(samples, [2, 3, 3.2], loudness=-18)
    assert np.allclose(result, samples * result[RATE] / samples[RATE], atol=1e-3)
    assert not caplog.records


@pytest.mark.parametrize("samples", [tone(0), tone(0.1), tone(1, 0)], ids=["empty", "short", "silent"])
def test_what_cannot_be_measured_is_left_with_a_warning(level, caplog, samples):
    np.testing.assert_allclose(level(samples, [0], loudness=-18), samples, atol=1e-6)
    assert "too short or too quiet" in caplog.text


def test_a_loudness_out_of_reach_is_reported(level, caplog):
    samples = np.zeros(3 * RATE, np.float32)
    samples[100::400] = 0.5
    result = level(samples, loudness=-14)
    assert float(re.search(r"is at (\S+) LUFS", caplog.text)[1]) == pytest.approx(lufs(result), abs=0.3)
    assert true_peak(result) < -3


def test_a_chapter_is_not_held_in_memory(tmp_path):
    second = voice(1)

    def peak(seconds):
        tracemalloc.start()
        try:
            chunks = (second.copy() for _ in range(seconds))
            levelled = Leveller(RATE, -25, ceiling=-3.5, codec_loss=0).level(chunks, [], tmp_path)
            assert sum(map(len, levelled)) == seconds * RATE
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(120) - peak(20) < 10 * second.nbytes


@pytest.mark.parametrize("pieces", [2, 7, 900])
def test_the_limiter_ignores_how_its_input_is_cut(pieces):
    samples = voice(1.003, 3)
    whole, cut = (np.concatenate(list(limit(np.array_split(samples, n), RATE, -4))) for n in (1, pieces))
    assert np.allclose(whole, cut, atol=1e-4)
    assert true_peak(cut) == pytest.approx(-4, abs=0.05)


def test_the_limiter_sees_peaks_between_samples_up_to_the_top_of_the_band():
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(size=RATE) * np.hanning(RATE))
    hiss = np.fft.irfft(spectrum[: round(0.96 * len(spectrum))], RATE).astype(np.float32)
    spectrum = np.fft.rfft(np.concatenate(list(limit([hiss], RATE, -4))))
    assert 20 * np.log10(np.abs(8 * np.fft.irfft(spectrum, 8 * RATE)).max()) < -3.7
