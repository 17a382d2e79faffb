"""An audiobook's file: its chapters, tags and cover."""

import io
import struct
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from vox_tts import InvalidRequestError
from vox_tts.audio.decoding import decode
from vox_tts.audio.mp4 import MP4_FORMATS, ChapterMark, Mp4Encoder, Tags, check_cover, read_cover
from vox_tts.utils import files

RATE = 24_000


def tone(seconds, level=0.1):
    return (level * np.cos(2 * np.pi * 200 * np.arange(round(seconds * RATE)) / RATE)).astype(np.float32)


def write(path, samples, marks=(), *, cover=None, **tags):
    """The marks are given only after the samples."""
    known = []
    with files.writing(path) as file:
        format = MP4_FORMATS[path.suffix[1:]]
        encoder = Mp4Encoder(format, RATE, file, known, Tags(**tags), cover and read_cover(cover))
        encoder.write(samples)
        known.extend(ChapterMark(*mark) for mark in marks)
        encoder.finish()
    return path


def chapters(path):
    with av.open(path) as container:
        return [(c["metadata"]["title"], float(c["start"] * c["time_base"])) for c in container.chapters()]


def nero_titles(path):
    data = io.BytesIO(path.read_bytes().rpartition(b"chpl")[2][8:])
    return [data.read(data.read(9)[-1]).decode() for _ in range(data.read(1)[0])]


def image(format, size=(60, 90), mode="RGB"):
    file = io.BytesIO()
    Image.effect_mandelbrot(size, (-2, -1, 1, 1), 20).convert(mode).save(file, format)
    return file.getvalue()


def cover(path):
    with av.open(path) as container:
        if not container.streams.video:
            return None
        assert container.streams.video[0].disposition & av.stream.Disposition.attached_pic
        return bytes(next(container.demux(video=0)))


@pytest.mark.parametrize(("name", "brand", "media_type"), [("a.m4b", "M4B ", "2"), ("a.m4a", "M4A ", None)])
def test_an_audiobook_has_its_tags_and_chapters(tmp_path, name, brand, media_type):
    samples = tone(3) * np.hanning(3 * RATE).astype(np.float32)
    marks = [("One", 0), ("第二章 😀", 1.25), ("Trois, été", 2.5)]
    path = write(tmp_path / name, samples, marks, title="Война\nи мир", author="A\0B\ud800", cover=image("JPEG"))
    with av.open(path) as container:
        tags = container.metadata
        audio = container.streams.audio[0]
        assert (audio.codec_context.name, audio.duration * audio.time_base) == ("aac", 3)
        assert len(container.streams.data) == 1  # QuickTime's chapter track
    assert (tags["title"], tags["album"], tags["artist"]) == ("Война и мир", "Война и мир", "A B?")
    assert (tags["major_brand"], tags.get("media_type")) == (brand, media_type)
    assert nero_titles(path) == [title for title, _ in marks]
    assert np.abs(decode(path.read_bytes()).samples[: len(samples)] - samples).max() < 0.01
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
    path = write(tmp_path / "a.m4b", tone(3), marks)
    assert chapters(path) == marks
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
    file = io.BytesIO()
    Image.new("1", (width, height)).save(file, "PNG")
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
def test_an_unusable_cover_is_left_out_with_a_warning(caplog, kind):
    assert read_cover(UNUSABLE[kind]()) is None
    assert "The cover is left out" in caplog.text


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not a JPEG"),
        (image("BMP"), "not a JPEG"),
        (image("PNG")[:200], "damaged"),
        (image("JPEG") + bytes(20 * 2**20), "larger than 20 MB"),
    ],
    ids=["empty", "BMP", "cut off", "large"],
)
def test_checking_a_cover_names_what_is_wrong(data, cause):
    with pytest.raises(InvalidRequestError, match=cause):
        check_cover(data)


def box_names(data):
    names = []
    position = 0
    while position < len(data):
        size, name = struct.unpack_from(">I4s", data, position)
        names.append(name.decode())
        position += size
    return [name for name in names if name != "free"]


@pytest.mark.parametrize("folder", ["plain", "a: 书 %d?#", "\udce9"], ids=["plain", "signs", "not UTF-8"])
@pytest.mark.parametrize("seconds", [0.05, 5])
def test_the_index_comes_first_in_a_new_file_and_in_one_that_is_replaced(tmp_path, monkeypatch, folder, seconds):
    monkeypatch.chdir(tmp_path)
    Path(folder).mkdir()
    path = Path(folder, "a.m4b")
    new = write(path, tone(seconds), [("One", 0)], cover=image("JPEG")).read_bytes()
    assert box_names(new) == ["ftyp", "moov", "mdat"]
    assert write(path, tone(seconds), [("One", 0)], cover=image("JPEG")).read_bytes() == new


def test_a_buffer_gets_the_same_audio_with_its_index_last(tmp_path):
    buffer = io.BytesIO()
    encoder = Mp4Encoder(MP4_FORMATS["m4a"], RATE, buffer, [], Tags(), None)
    encoder.write(tone(5))
    encoder.finish()
    assert box_names(buffer.getvalue()) == ["ftyp", "mdat", "moov"]
    on_disk = write(tmp_path / "a.m4a", tone(5)).read_bytes()
    assert np.array_equal(decode(on_disk).samples, decode(buffer.getvalue()).samples)
