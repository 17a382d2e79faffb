"""The file that `vox-tts say` writes: its loudness, chapters, tags and cover."""

import io
import re
import struct
import tracemalloc

import av
import numpy as np
import pytest
import soxr
from PIL import Image

from vox_tts import InvalidRequestError
from vox_tts.audio.encoding import FORMATS, file_encoder
from vox_tts.audio.loudness import limit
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


def tone(seconds, level=0.1):
    return (level * np.cos(2 * np.pi * 200 * np.arange(round(seconds * RATE)) / RATE)).astype(np.float32)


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


def lufs(samples, rate=RATE):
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


def chapters(path):
    with av.open(path) as container:
        return [(c["metadata"]["title"], float(c["start"] * c["time_base"])) for c in container.chapters()]


def nero_titles(path):
    data = io.BytesIO(path.read_bytes().rpartition(b"chpl")[2][8:])
    return [data.read(data.read(9)[-1]).decode() for _ in range(data.read(1)[0])]


def image(format, size=(60, 90), mode="RGB"):
    Image.effect_mandelbrot(size, (-2, -1, 1, 1), 20).convert(mode).save(file := io.BytesIO(), format)
    return file.getvalue()


def cover(path):
    with av.open(path) as container:
        if not container.streams.video:
            return None
        assert container.streams.video[0].disposition & av.stream.Disposition.attached_pic
        return bytes(next(container.demux(video=0)))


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
    encoder = file_encoder(FORMATS[name], RATE, file := io.BytesIO())
    encoder.write(samples := voice(0.2))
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

    (path := tmp_path / name).write_bytes(b"old")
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


def test_levelling_moves_no_sample(tmp_path):
    samples = voice(6.0123, 0.5)
    result = read(write(tmp_path / "a.wav", samples, [("A", 0), ("B", 2.5), ("C", 2.5), ("D", 9)], loudness=-18))
    audible = np.abs(samples) > 1e-3
    assert len(result) == len(samples)
    assert np.array_equal(np.sign(result[audible]), np.sign(samples[audible]))


def test_a_change_of_gain_makes_no_click(tmp_path):
    samples = tone(4) * np.interp(np.arange(4 * RATE) / RATE, [2, 2.1], [1, 0.2]).astype(np.float32)
    result = read(write(tmp_path / "a.wav", samples, [("B", 2)], loudness=-30))
    assert np.abs(np.diff(result)).max() < 0.07 * np.abs(result).max()  # the tone's own steps are 0.052


def test_silent_and_very_short_chapters_keep_the_last_gain(tmp_path, caplog):
    samples = np.concatenate([tone(2), tone(1, 0.0003), tone(0.2), tone(1, 0)])
    result = read(write(tmp_path / "a.wav", samples, [("Hum", 2), ("Short", 3), ("Silent", 3.2)], loudness=-18))
    assert np.allclose(result, samples * result[RATE] / samples[RATE], atol=1e-3)
    assert not caplog.records


@pytest.mark.parametrize("samples", [tone(0), tone(0.1), tone(1, 0)], ids=["empty", "short", "silent"])
@pytest.mark.parametrize("name", ["a.wav", "a.m4b"])
def test_what_cannot_be_measured_is_written_with_a_warning(tmp_path, caplog, name, samples):
    write(tmp_path / name, samples, [("A", 0)], loudness=-18)
    assert "too short or too quiet" in caplog.text


def test_a_loudness_out_of_reach_is_reported(tmp_path, caplog):
    samples = np.zeros(3 * RATE, np.float32)
    samples[100::400] = 0.5
    result = read(write(tmp_path / "a.wav", samples, loudness=-14))
    assert float(re.search(r"is at (\S+) LUFS", caplog.text)[1]) == pytest.approx(lufs(result), abs=0.3)
    assert true_peak(result) < -3


def test_a_chapter_is_not_held_in_memory(tmp_path):
    output, second = AudioOutput(tmp_path / "a.pcm", sample_rate=None, loudness=-25, tags=Tags()), voice(1)

    def peak(seconds):
        tracemalloc.start()
        try:
            output.write((second.copy() for _ in range(seconds)), RATE, [], tmp_path)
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


@pytest.mark.parametrize(("name", "brand", "media_type"), [("a.m4b", "M4B ", "2"), ("a.m4a", "M4A ", None)])
def test_an_audiobook_has_its_tags_and_chapters(tmp_path, name, brand, media_type):
    samples, marks = voice(3), [("One", 0), ("第二章 😀", 1.25), ("Trois, été", 2.5)]
    path = write(tmp_path / name, samples, marks, title="Война\nи мир", author="A\0B\ud800", cover=image("JPEG"))
    with av.open(path) as container:
        tags, audio = container.metadata, container.streams.audio[0]
        assert (audio.codec_context.name, audio.duration * audio.time_base) == ("aac", 3)
        assert len(container.streams.data) == 1  # QuickTime's chapter track
    assert (tags["title"], tags["album"], tags["artist"]) == ("Война и мир", "Война и мир", "A B?")
    assert (tags["major_brand"], tags.get("media_type")) == (brand, media_type)
    assert nero_titles(path) == [title for title, _ in marks]
    assert np.abs(read(path)[: len(samples)] - samples).max() < 0.01
    path.write_bytes(path.read_bytes().replace(b"chpl", b"free"))
    assert chapters(path) == marks


@pytest.mark.parametrize(
    ("marks", "title", "expected"),
    [
        ([], "Book", []),
        ([("A", 0.3)], "Book", [("A", 0)]),
        ([("A", 2)], "Book", [("Book", 0), ("A", 2)]),
        ([("A", 2)], None, [("Beginning", 0), ("A", 2)]),
        ([("A", 0), ("B", 1), ("C", 1), ("D", 3)], None, [("A", 0), ("C", 1)]),
        ([("A", 0), (" ", 1)], None, [("A", 0), ("Chapter 2", 1)]),
        ([("a" + "章" * 30_000, 0)], None, [("a" + "章" * 83 + "…", 0)]),
    ],
)
def test_odd_marks(tmp_path, marks, title, expected):
    assert chapters(write(tmp_path / "a.m4b", tone(3), marks, title=title)) == expected


def test_more_chapters_than_nero_holds(tmp_path, caplog):
    marks = [(f"Poem {n}", n / 100) for n in range(300)]
    assert chapters(path := write(tmp_path / "a.m4b", tone(3), marks)) == marks
    assert len(nero_titles(path)) == 255
    assert "first 255 of 300" in caplog.text


@pytest.mark.parametrize(
    ("format", "mode", "size"), [("JPEG", "RGB", (61, 91)), ("JPEG", "CMYK", (60, 90)), ("PNG", "P", (70_000, 2))]
)
def test_a_jpeg_or_png_cover_is_kept_as_it_is(tmp_path, format, mode, size):
    data = image(format, size, mode)
    assert cover(write(tmp_path / "a.m4b", tone(0.2), cover=data)) == data


@pytest.mark.parametrize(("format", "size", "kept"), [("GIF", (60, 90), (60, 90)), ("WEBP", (2800, 20), (1400, 10))])
def test_other_covers_become_png(tmp_path, format, size, kept):
    result = Image.open(io.BytesIO(cover(write(tmp_path / "a.m4b", tone(0.2), cover=image(format, size)))))
    assert (result.format, result.size) == ("PNG", kept)


def png_of_size(width, height):
    Image.new("1", (width, height)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


UNUSABLE = {
    "empty": lambda: b"",
    "svg": lambda: b'<svg xmlns="http://www.w3.org/2000/svg"/>',
    "signature": lambda: b"\xff\xd8\xff",
    "cut jpeg": lambda: image("JPEG")[:200],
    "cut png": lambda: image("PNG")[:200],
    "cut webp": lambda: image("WEBP")[:40],
    "huge gif": lambda: b"GIF89a" + struct.pack("<HH", 60_000, 60_000) + image("GIF")[10:],
    "many pixels": lambda: png_of_size(6_000, 5_000),
    "many bytes": lambda: image("JPEG") + bytes(21 * 2**20),
}


@pytest.mark.parametrize("kind", UNUSABLE)
def test_an_unusable_cover_is_left_out_with_a_warning(tmp_path, caplog, kind):
    assert cover(write(tmp_path / "a.m4b", tone(0.2), cover=UNUSABLE[kind]())) is None
    assert "The cover is left out" in caplog.text
