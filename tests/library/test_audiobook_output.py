"""A narration's audio file: its format and rate, and the loudness that survives each codec."""

import io

import av
import numpy as np
import pytest
from PIL import Image

from helpers.meters import lufs, true_peak
from vox_tts import InvalidRequestError
from vox_tts.audio.encoding import FORMATS, file_encoder
from vox_tts.audio.mp4 import ChapterMark, Tags
from vox_tts.audiobook.output import AudioOutput

RATE = 24_000
RAW = {"pcm": "s16le", "mulaw": "mulaw", "alaw": "alaw"}


def voice(seconds, level=0.1, rate=RATE):
    """Syllables, with a burst every 3 s, which like speech peak some 20 dB above their loudness."""
    time = np.arange(round(seconds * rate)) / rate
    pulses = sum(np.cos(2 * np.pi * 110 * n * time) / n for n in range(1, 16))
    syllables = np.sin(np.pi * 3 * time) ** 2 * (0.45 + 0.55 * np.sin(np.pi * time / 3) ** 400)
    return (level * pulses * syllables / 3.4).astype(np.float32)


def write(path, samples, marks=(), *, rate=RATE, loudness=None, **tags):
    """Each mark is given as late as it may be."""
    known = []

    def chunks():
        for start in range(0, len(samples), 5_000):
            known.extend(ChapterMark(*mark) for mark in marks[len(known) :] if mark[1] * rate < start + 5_000)
            yield samples[start : start + 5_000]
        known.extend(ChapterMark(*mark) for mark in marks[len(known) :])

    output = AudioOutput(path, sample_rate=rate, loudness=loudness, tags=Tags(**tags))
    assert output.write(chunks(), rate, known, path.parent) == len(samples) / rate
    assert list(path.parent.iterdir()) == [path]
    return path


def read(path, rate=RATE):
    raw = RAW.get(path.suffix[1:])
    with av.open(path, format=raw, options={"sample_rate": str(rate)} if raw else {}) as container:
        resampler = av.AudioResampler("flt", "mono", rate)
        frames = [out for frame in [*container.decode(audio=0), None] for out in resampler.resample(frame)]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames])


@pytest.mark.parametrize(
    ("name", "sample_rate", "loudness", "message"),
    [
        ("a.ogg", None, None, r"\.mp3, .*\.m4b, \.m4a"),
        ("a.m4b", 23_000, None, "sample_rate"),
        ("a.opus", 22_050, None, "sample_rate"),
        *(("a.wav", None, loudness, "from -40 to -14") for loudness in (18, 0, -13, -41, float("nan"))),
    ],
)
def test_bad_options_are_refused_at_once(tmp_path, name, sample_rate, loudness, message):
    with pytest.raises(InvalidRequestError, match=message):
        AudioOutput(tmp_path / name, sample_rate=sample_rate, loudness=loudness, tags=Tags())


@pytest.mark.parametrize(
    ("name", "asked", "model", "rate"),
    [
        ("a.M4B", None, 48_000, 24_000),
        ("a.m4a", None, 22_050, 22_050),
        ("a.m4b", 44_100, 48_000, 44_100),
        ("a.mp3", None, 48_000, 48_000),
        ("a.mulaw", None, 48_000, 8_000),
    ],
)
def test_the_rate(tmp_path, name, asked, model, rate):
    assert AudioOutput(tmp_path / name, sample_rate=asked, loudness=None, tags=Tags()).rate_for(model) == rate


@pytest.mark.parametrize("name", FORMATS)
def test_other_formats_get_the_plain_encoders_bytes(tmp_path, caplog, name):
    file = io.BytesIO()
    samples = voice(0.2)
    encoder = file_encoder(FORMATS[name], RATE, file)
    encoder.write(samples)
    encoder.finish()
    path = write(tmp_path / f"a.{name}", samples, [("One", 0)], title="Title", cover=b"junk")
    assert path.read_bytes() == file.getvalue()
    assert not caplog.records


@pytest.mark.parametrize("loudness", [None, -20])
@pytest.mark.parametrize("name", ["a.m4b", "a.wav"])
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, name, loudness):
    def chunks():
        yield voice(2)
        raise KeyboardInterrupt

    path = tmp_path / name
    path.write_bytes(b"old")
    output = AudioOutput(path, sample_rate=None, loudness=loudness, tags=Tags())
    with pytest.raises(KeyboardInterrupt):
        output.write(chunks(), RATE, [ChapterMark("One", 1)], tmp_path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("name", [*FORMATS, "m4b"])
def test_each_chapter_reaches_the_loudness_with_low_peaks(tmp_path, caplog, name):
    rate = 8_000 if name.endswith("law") else RATE
    samples = np.concatenate([voice(3, level, rate) for level in (0.02, 0.9, 0.2)])
    assert true_peak(samples[: 3 * rate]) - lufs(samples[: 3 * rate], rate) > 18
    result = read(write(tmp_path / f"a.{name}", samples, [("B", 3), ("C", 6)], rate=rate, loudness=-19), rate)
    for part in (result, *np.array_split(result, 3)):
        assert lufs(part, rate) == pytest.approx(-19, abs=0.5)
    assert true_peak(result) < -3
    assert not caplog.records


@pytest.mark.parametrize("name", ["a.m4b", "a.wav"])
def test_speech_too_short_to_measure_is_written_with_a_warning(tmp_path, caplog, name):
    assert len(read(write(tmp_path / name, voice(0.2), loudness=-19))) >= 0.2 * RATE
    assert "too short or too quiet" in caplog.text


def test_an_audiobook_gets_its_tags_chapters_and_cover(tmp_path):
    picture = io.BytesIO()
    Image.new("RGB", (60, 90)).save(picture, "PNG")
    marks = [("One", 0), ("Two", 1.5)]
    path = write(tmp_path / "a.m4b", voice(3), marks, title="Title", author="Ann", cover=picture.getvalue())
    with av.open(path) as file:
        assert (file.metadata["title"], file.metadata["artist"]) == ("Title", "Ann")
        assert [(each["metadata"]["title"], each["start"] * each["time_base"]) for each in file.chapters()] == marks
        assert bytes(next(file.demux(video=0))) == picture.getvalue()
