import numpy as np
import soxr
from hypothesis import given
from hypothesis import strategies as st

from vox_tts.audio.output import Resampler, pcm16

TONE = np.sin(2 * np.pi * 440 * np.arange(48_000) / 48_000).astype(np.float32) / 2


@given(rate=st.integers(8_000, 47_999), cuts=st.lists(st.integers(0, len(TONE)), max_size=8))
def test_resampling_in_any_chunks_equals_whole(rate, cuts):
    resampler = Resampler(48_000, rate)
    chunks = [resampler.push(chunk) for chunk in np.split(TONE, sorted(cuts))]
    np.testing.assert_allclose(
        np.concatenate([*chunks, resampler.flush()]), soxr.resample(TONE, 48_000, rate), atol=1e-6
    )


def test_pcm_is_rounded_and_clamped():
    data = pcm16(np.array([0, 0.5, 0.7 / 32768, 1, 1.3, -1.3], np.float32))
    assert np.frombuffer(data, "<i2").tolist() == [0, 16384, 1, 32767, 32767, -32768]
