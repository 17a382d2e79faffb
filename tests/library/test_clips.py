"""Decoding, checking, caching and mending the clips that people send."""

import asyncio
import contextlib
import io
import threading

import librosa
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.support import audio_file, compressed, recording, relative_error
from vox_tts import BusyError, InvalidRequestError, VoiceStore
from vox_tts.audio import clips
from vox_tts.audio.clips import decode_clip
from vox_tts.audio.mending import mended
from vox_tts.engine import Clip
from vox_tts.voices.folder import VoiceFolder


@pytest.mark.parametrize(
    ("rate", "channels", "format", "subtype"),
    [
        (16_000, 1, "WAV", "PCM_16"),
        (44_100, 2, "WAV", "PCM_24"),
        (8_000, 1, "WAV", "ULAW"),
        (11_025, 1, "WAV", "PCM_U8"),
        (96_000, 8, "WAVEX", "FLOAT"),
        (48_000, 3, "WAV", "DOUBLE"),
        (22_050, 2, "FLAC", "PCM_24"),
        (44_100, 1, "AIFF", "PCM_16"),
        (44_100, 2, "MP3", None),
    ],
)
def test_a_clip_is_what_the_makers_loader_reads(rate, channels, format, subtype):
    data = recording(rate + 1234, rate, channels, format=format, subtype=subtype)
    expected, _ = librosa.load(io.BytesIO(data), sr=16_000, mono=True)
    assert relative_error(decode_clip(data, 16_000).samples, expected) < 1e-5


@pytest.mark.parametrize("tail", [bytes(3000), b"LYRICSBEGIN" + b"la " * 300 + b"000911LYRICS200"], ids=len)
def test_what_follows_an_mp3s_audio_is_ignored(tail):
    data = recording(60_000, 44_100, format="MP3")
    expected = decode_clip(data, 16_000).samples
    assert relative_error(decode_clip(data + tail, 16_000).samples[:20_000], expected[:20_000]) < 1e-5


def test_two_mp3_files_that_were_joined():
    data = compressed("mp3", "libmp3lame")
    assert len(decode_clip(data + data, 16_000).samples) == pytest.approx(64_000, abs=2_000)


@pytest.mark.parametrize(("format", "cut"), [("FLAC", True), ("FLAC", False), ("OGG", False)])
def test_a_clip_with_a_part_missing_is_refused(format, cut):
    data = recording(160_000, format=format)
    third = len(data) // 3
    with pytest.raises(InvalidRequestError, match="damaged"):
        decode_clip(data[:third] if cut else data[:third] + bytes(third) + data[2 * third :], 16_000)


@pytest.mark.parametrize(
    ("container", "codec"),
    [
        ("ipod", "aac"),
        ("webm", "libopus"),
        ("ogg", "libopus"),
        ("asf", "wmav2"),
        ("mpeg", "mp2"),
        ("mpegts", "aac"),
        ("avi", "libmp3lame"),
        ("flv", "aac"),
        ("au", "pcm_s16be"),
        ("wv", "wavpack"),
        ("ac3", "ac3"),
    ],
)
def test_recordings_from_phones_browsers_and_cameras(container, codec):
    samples = decode_clip(compressed(container, codec), 16_000).samples
    assert len(samples) == pytest.approx(32_000, abs=700)
    assert np.abs(np.fft.rfft(samples[:16_000])).argmax() == 440


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "damaged"),
        (b"Good evening." * 100, "damaged"),
        (recording()[:30], "damaged"),
        (recording(1600), r"0\.10 s long; a clip must be 1 to 60 s"),
        (audio_file(np.full(200 * 8000, 0.1), 8000, "FLAC"), "too long; a clip must be 1 to 60 s"),
        (audio_file(np.zeros(32_000), 16_000), "silent"),
        (audio_file(np.full(32_000, np.nan), 16_000, subtype="FLOAT"), "NaN"),
        (audio_file(np.full(32_000, 9000.0), 16_000, subtype="FLOAT"), "far outside"),
        (bytes(25 * 2**20 + 1), "25 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_clip_is_refused_with_its_cause(data, cause):
    with pytest.raises(InvalidRequestError, match=cause):
        decode_clip(data, 16_000)


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile clip.wav\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nclip.wav\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_file_that_points_elsewhere_is_refused(playlist, tmp_path, monkeypatch):
    (tmp_path / "clip.wav").write_bytes(recording())
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidRequestError, match="is not wav"):
        decode_clip(playlist.encode(), 16_000)


@given(
    format=st.sampled_from(["WAV", "FLAC", "OGG", "MP3"]),
    damage=st.dictionaries(st.integers(0, 90), st.integers(0, 255)),
)
def test_a_damaged_header_gives_a_clip_or_a_refusal(format, damage):
    data = bytearray(recording(format=format))
    for index, value in damage.items():
        data[index] = value
    with contextlib.suppress(InvalidRequestError):
        samples = decode_clip(bytes(data), 16_000).samples
        assert 16_000 <= len(samples) <= 61 * 16_000
        assert np.isfinite(samples).all()


def test_new_clips_wait_in_a_bounded_line_that_known_ones_skip(monkeypatch):
    monkeypatch.setattr(clips, "MAX_BACKLOG", 2)
    reader = clips.ClipReader(16_000)
    proceed = threading.Event()

    async def read_in_a_burst():
        known = await reader.read(recording())
        monkeypatch.setattr(clips, "decode_clip", lambda *arguments: proceed.wait() and decode_clip(*arguments))
        reads = [asyncio.ensure_future(reader.read(recording(seed=seed))) for seed in (1, 2, 3)]
        try:
            (refused,), waiting = await asyncio.wait(reads, return_when=asyncio.FIRST_COMPLETED)
            assert isinstance(refused.exception(), BusyError)
            assert await reader.read(recording()) is known
        finally:
            proceed.set()
        assert len({clip.digest for clip in await asyncio.gather(*waiting)}) == 2

    asyncio.run(read_in_a_burst())


@pytest.mark.parametrize("stored", [False, True], ids=["sent", "stored"])
@pytest.mark.parametrize(("seconds", "count", "kept"), [(1, 40, True), (30, 2, False)])
def test_clips_are_cached_by_their_bytes_not_their_number(monkeypatch, tmp_path, stored, seconds, count, kept):
    monkeypatch.setattr(clips, "CACHE_BYTES", 40 * 16_000 * 4)
    reader = clips.ClipReader(16_000)
    store = VoiceStore(tmp_path)
    folder = VoiceFolder(tmp_path)
    files = [recording(seconds * 16_000, seed=seed) for seed in range(count)]
    names = [store.add(str(number), file).name for number, file in enumerate(files)]

    def read(number):
        return folder.load(names[number], 16_000)[1] if stored else asyncio.run(reader.read(files[number]))

    first, *_ = map(read, range(count))
    assert (read(0) is first) == kept


SPEECH = 0.2 * np.sin(np.arange(32_000) / 9)


@pytest.mark.parametrize("right", [-1, -0.9])
def test_channels_that_cancel_each_other_give_the_speech(right):
    data = audio_file(np.stack([SPEECH, right * SPEECH], 1), 16_000)
    assert relative_error(abs(decode_clip(data, 16_000).samples), abs(SPEECH)) < 1e-3


def test_one_silent_channel_is_averaged_as_the_makers_do():
    data = audio_file(np.stack([SPEECH, 0 * SPEECH], 1), 16_000)
    assert relative_error(decode_clip(data, 16_000).samples, SPEECH / 2) < 1e-3


def padded(before, seconds, after):
    speech = np.resize(SPEECH, round(seconds * 16_000))
    return audio_file(np.pad(speech, (round(before * 16_000), round(after * 16_000))), 16_000)


@pytest.mark.parametrize(
    ("lengths", "advice"),
    [((20, 1.4, 1), ["is 1.4 s long"]), ((50, 20, 0.2), []), ((0, 6, 0), ["ends abruptly"])],
)
def test_advice_is_on_the_speech_between_the_quiet_ends(lengths, advice):
    given = decode_clip(padded(*lengths), 16_000).advice
    for words, warning in zip(advice, given, strict=True):
        assert words in warning


@pytest.mark.parametrize(
    ("lengths", "cause"),
    [((20, 0.6, 1), "0.60 s long without the quiet"), ((1, 61, 1), "too long"), ((120, 5, 0), "too long")],
)
def test_so_are_the_limits(lengths, cause):
    with pytest.raises(InvalidRequestError, match=cause):
        decode_clip(padded(*lengths), 16_000)


@pytest.mark.parametrize("order", [(True, False), (False, True)])
def test_a_quiet_clip_is_raised_only_where_it_may_be(order):
    clip = Clip((SPEECH / 100).astype(np.float32))
    results = {may_raise: mended(clip, 16_000, may_raise) for may_raise in order}
    assert results[False] is clip
    assert results[True].samples.std() == pytest.approx(0.08, rel=0.01)
    assert mended(clip, 16_000) is results[True]
