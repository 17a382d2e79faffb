"""The chain from samples to bytes gives one result, however its input is cut."""

import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st

from helpers.support import decode, pitch, read_audio, tone
from vox_tts.audio.encoding import FORMATS, StreamEncoder, encode
from vox_tts.audio.shaping import Shaper

SIGNAL = tone(0.7) + np.random.default_rng(0).normal(0, 0.05, 33_600).astype(np.float32)

cuts = st.lists(st.integers(0, len(SIGNAL)), max_size=8).map(sorted)
speeds = st.floats(0.25, 4)


def in_chunks(stage, cuts):
    return [*map(stage.push, np.split(SIGNAL, cuts)), stage.flush()]


@given(rate=st.integers(8_000, 47_999), cuts=cuts)
def test_resampling_in_any_chunks_equals_whole(rate, cuts):
    chunked = np.concatenate(in_chunks(Shaper(48_000, rate, 1), cuts))
    np.testing.assert_allclose(chunked, soxr.resample(SIGNAL, 48_000, rate), atol=1e-6)


@given(source=st.sampled_from([22_050, 48_000]), rate=st.integers(8_000, 48_000), speed=speeds, cuts=cuts)
def test_shaping_in_any_chunks_equals_whole(source, rate, speed, cuts):
    chunked = np.concatenate(in_chunks(Shaper(source, rate, speed), cuts))
    np.testing.assert_allclose(chunked, Shaper(source, rate, speed).push(SIGNAL, last=True), atol=1e-6)
    assert len(chunked) == pytest.approx(len(SIGNAL) / source / speed * rate, abs=2)


@given(speed=speeds)
def test_speed_keeps_the_pitch_and_the_end(speed):
    octave_up = tone(0.6)[::2]
    samples = Shaper(48_000, 48_000, speed).push(np.concatenate([tone(1.7), octave_up]), last=True)
    assert pitch(samples[: round(72_000 / speed)], 48_000) == pytest.approx(440, rel=0.01)
    assert pitch(samples[-round(9_600 / speed) :], 48_000) == pytest.approx(880, rel=0.03)


def test_an_unshaped_stream_is_untouched():
    assert Shaper(48_000, 48_000, 1).push(SIGNAL) is SIGNAL


@given(cuts=cuts, choice=st.integers(0, 8))
@pytest.mark.parametrize("name", FORMATS)
def test_encoding_in_any_chunks_equals_whole(name, cuts, choice):
    format = FORMATS[name]
    rate = format.rates[choice % len(format.rates)] if format.rates else 8_000 + 4_999 * choice
    chunked, whole = b"".join(in_chunks(StreamEncoder(format, rate), cuts)), encode(SIGNAL, format, rate)
    header = {"wav": 44, "flac": 42}.get(name, 0)  # holds the length, which a stream doesn't know
    assert chunked[header:] == whole[header:]
    assert np.array_equal(decode(chunked, name)[0], decode(whole, name)[0])


@pytest.mark.parametrize("name", FORMATS)
def test_every_patch_of_a_stream_leaves_at_once(name):
    encoder = StreamEncoder(FORMATS[name], 48_000)
    assert all(len(encoder.push(patch)) > 200 for patch in np.split(SIGNAL[:30_720], 4))


def test_a_whole_flac_states_its_length():
    assert len(read_audio(encode(SIGNAL, FORMATS["flac"], 48_000))[0]) == len(SIGNAL)


def test_pcm_is_rounded_and_clamped():
    data = encode(np.array([0, 0.5, 0.7 / 32768, 1, 1.3, -1.3], np.float32), FORMATS["pcm"], 48_000)
    assert np.frombuffer(data, "<i2").tolist() == [0, 16384, 1, 32767, 32767, -32768]
