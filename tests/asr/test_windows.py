import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vox_tts.asr.windows import RATE, WINDOW, Transcript, audible_windows, cut, is_audible
from vox_tts.audio.decoding import Recording


def hiss(length, level=0.1, seed=0):
    return level * np.random.default_rng(seed).standard_normal(length, dtype=np.float32)


def syllables(seconds, level=0.1, rate=RATE):
    return hiss(seconds * rate, level) * np.sin(np.arange(seconds * rate, dtype=np.float32) * 12 / rate)


lengths = st.integers(0, 5 * WINDOW) | st.builds(
    lambda n, over: n * WINDOW + over, st.integers(1, 4), st.integers(-1, 1)
)


@given(lengths, st.sampled_from([0, 0.1]), st.integers(0, 100))
def test_windows_hold_every_sample_once_and_are_neither_too_long_nor_scraps(length, level, seed):
    samples = hiss(length, level, seed)
    windows = list(cut(samples))

    assert np.array_equal(np.concatenate(windows), samples)
    assert all(min(length, 5 * RATE) <= len(window) <= WINDOW for window in windows)
    assert (len(windows) == 1) == (length <= WINDOW)


@given(st.lists(st.integers(RATE, 9 * RATE), min_size=10, max_size=30))
def test_cuts_fall_in_pauses_and_not_in_the_silence_of_a_consonant(phrases):
    pause, closure = RATE // 2, RATE // 10
    loud = np.concatenate([np.arange(phrase + pause) < phrase for phrase in [*phrases, 9 * RATE, 9 * RATE]])
    samples = hiss(len(loud)) * np.where(loud, 1, 0.01)
    samples[np.arange(len(samples)) % RATE < closure] = 0

    cuts = np.cumsum([len(window) for window in cut(samples)])[:-1]

    assert not any(loud[at - RATE // 50 : at + RATE // 50].any() for at in cuts)


@pytest.mark.parametrize(
    "samples",
    [
        pytest.param(np.zeros(0), id="nothing"),
        pytest.param(hiss(100), id="less than a frame"),
        pytest.param(np.zeros(RATE), id="zeros"),
        pytest.param(np.full(RATE, 0.3), id="an offset"),
        pytest.param(hiss(WINDOW), id="loud hiss"),
        pytest.param(np.pad(hiss(4 * RATE), RATE), id="padded hiss"),
        pytest.param(0.1 * np.sin(np.arange(RATE) * 2 * np.pi * 60 / RATE), id="hum"),
        pytest.param(syllables(2, level=1e-4), id="under -60 dB"),
    ],
)
def test_what_is_silent_or_steady_is_not_audible(samples):
    assert not is_audible(samples)


def test_a_quiet_sound_that_comes_and_goes_is_audible():
    assert is_audible(syllables(2, level=1e-3))
    assert is_audible(np.concatenate([syllables(1, level=1e-2), np.zeros(29 * RATE)]) + hiss(WINDOW, 1e-3))


def test_a_recording_is_resampled_and_loses_its_silent_windows():
    samples = np.concatenate([syllables(3, rate=8000), np.zeros(100 * 8000, np.float32), syllables(3, rate=8000)])
    samples[5] = np.nan

    windows = list(audible_windows(Recording(samples, 8000), Transcript()))

    assert [np.abs(window.samples).max() > 0.1 for window in windows] == [True, True]
    assert np.abs(windows[0].samples[2 * RATE : 3 * RATE]).max() > 0.1
