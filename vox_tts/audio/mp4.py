"""Writing audiobooks: AAC in an MP4 file, with chapters, tags and a cover."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple, cast

import av
from av.stream import Disposition

from vox_tts.audio.encoding import FORMATS, Format, container_encoder
from vox_tts.engine import Samples
from vox_tts.errors import InvalidRequestError

logger = logging.getLogger(__name__)

# Hz, unless another is asked for. The muxer keeps a record of each packet: at 48 kHz, over 100 MB in ten hours.
HIGHEST_DEFAULT_RATE = 24_000

_AUDIOBOOK = "2"  # iTunes's media type
_MILLISECOND = Fraction(1, 1000)
_NERO_CHAPTERS = 255  # the most in Nero's list. FFmpeg writes the chapters there, and as QuickTime's track
_TITLE_BYTES = 255  # Nero's limit, at which FFmpeg would cut through a character
_LEAD_IN = 1_000  # ms. Any more before the first mark is a chapter of its own

_MOST_COVER_PIXELS = 25_000_000
_MOST_COVER_BYTES = 20 * 2**20
_CONVERTED_SIDE = 1_400  # pixels at most, since a photograph makes a large PNG
# FFmpeg is not left to guess, because some of the formats that it knows name other files to open.
_IMAGE_SIGNATURES = {"mjpeg": rb"\xff\xd8\xff", "png": rb"\x89PNG", "gif": rb"GIF8", "webp": rb"(?s)RIFF.{4}WEBP"}


def _mp4_format(brand: str) -> Format:
    # PyAV lets no picture into the `ipod` muxer, which for audio differs from `mp4` in its brand.
    options = {"brand": brand, "flush_packets": "0"}
    return replace(FORMATS["aac"], container="mp4", bit_rate=128_000, container_options=options)


MP4_FORMATS = {"m4b": _mp4_format("M4B "), "m4a": _mp4_format("M4A ")}


class ChapterMark(NamedTuple):
    """The start of a chapter."""

    title: str
    start: float  # seconds in the audio


@dataclass(frozen=True)
class Tags:
    """What a file says about its audio."""

    title: str | None = None
    author: str | None = None
    cover: bytes | None = None  # an image file, of any kind and perhaps damaged


class Cover(NamedTuple):
    """An image that an MP4 file can hold."""

    data: bytes
    codec: Literal["mjpeg", "png"]


class _SharedFile:
    """An open file that FFmpeg can also open by name, and in which it then finds all that it has written."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file = file
        self.name = f"file:{path}"  # which PyAV gives FFmpeg as the output's URL
        self.seek = file.seek
        self.tell = file.tell

    def write(self, data: bytes) -> int:
        count = self._file.write(data)
        self._file.flush()
        return count


class Mp4Encoder:
    """A `FileEncoder` for `MP4_FORMATS`. `marks` may grow until `finish`, and `cover` comes from `read_cover`.

    The index goes before the audio, so that a player can start before it has the whole file. FFmpeg makes room for it
    at the end, by reading the audio back and shifting it. So in a file that can't be read back, the index comes last.
    """

    def __init__(
        self, format: Format, rate: int, file: BinaryIO, marks: Sequence[ChapterMark], tags: Tags, cover: Cover | None
    ) -> None:
        self._rate = rate
        self._marks = marks
        self._title = _one_line(tags.title or "")
        self._samples = 0  # written so far
        is_m4b = format == MP4_FORMATS["m4b"]
        path = _readable_path(file)
        if path:
            format = replace(format, container_options={**format.container_options, "movflags": "+faststart"})
            file = cast(BinaryIO, _SharedFile(file, path))
        self._audio, self._container = container_encoder(format, rate, file)

        metadata = self._container.metadata
        if self._title:
            metadata.update(title=self._title, album=self._title)
        author = _one_line(tags.author or "")
        if author:
            metadata.update(artist=author, album_artist=author)
        if is_m4b:
            metadata.update(media_type=_AUDIOBOOK)
        if cover:
            self._attach(cover)

    def write(self, samples: Samples) -> None:
        self._audio.write(samples)
        self._samples += len(samples)

    def finish(self) -> None:
        length = self._samples * 1000 // self._rate  # ms
        titles = self._titles_by_start(length)
        if len(titles) > _NERO_CHAPTERS:
            logger.warning("Some players will list only the first %d of %d chapters.", _NERO_CHAPTERS, len(titles))
        spans = pairwise([*titles, length])
        self._container.set_chapters(
            [
                {"id": id, "start": start, "end": end, "time_base": _MILLISECOND, "metadata": {"title": titles[start]}}
                for id, (start, end) in enumerate(spans)
            ]
        )
        self._audio.finish()

    def _attach(self, cover: Cover) -> None:
        stream = self._container.add_stream(cover.codec)
        stream.pix_fmt = "rgb24" if cover.codec == "png" else "yuvj420p"  # for an encoder that is opened, and not used
        stream.disposition = Disposition.attached_pic
        packet = av.Packet(cover.data)
        packet.stream = stream
        packet.pts = 0
        packet.dts = 0
        self._container.mux(packet)

    def _titles_by_start(self, length: int) -> dict[int, str]:
        """Return each chapter's title by its start in ms. As a track, chapters must begin at 0, and none be empty."""
        marks = [(round(mark.start * 1000), mark.title) for mark in self._marks]
        marks = [(start, title) for start, title in marks if start < length]
        if not marks:
            return {}
        first_start, first_title = marks[0]
        if first_start > _LEAD_IN:
            marks.insert(0, (0, self._title or "Beginning"))
        else:
            marks[0] = (0, first_title)

        titles = {}
        for number, (start, title) in enumerate(marks, 1):
            titles[start] = _shortened(_one_line(title)) or f"Chapter {number}"
        return titles


def check_cover(data: bytes) -> Cover:
    """Return an image file of any origin as a cover.

    Raises:
        InvalidRequestError: It can't be used.
    """
    codec = _image_codec(data)
    if codec is None:
        raise InvalidRequestError("The cover is not a JPEG, PNG, GIF or WebP image.")
    if len(data) > _MOST_COVER_BYTES:
        raise InvalidRequestError(f"The cover is larger than {_MOST_COVER_BYTES // 2**20} MB.")
    try:
        return _as_cover(data, codec)
    except (av.FFmpegError, IndexError) as error:  # the second is for a file without a picture
        raise InvalidRequestError(
            f"The cover is damaged, or has more than {_MOST_COVER_PIXELS // 10**6} million pixels."
        ) from error


def read_cover(data: bytes) -> Cover | None:
    """Return a cover as `check_cover` does, or None, with a warning, if it can't be used."""
    try:
        return check_cover(data)
    except InvalidRequestError as error:
        logger.warning("The cover is left out: %s", str(error).replace("The cover", "it", 1))
        return None


def _readable_path(file: BinaryIO) -> Path | None:
    """Return a path by which an open file can be read, if there is one. A buffer or a device has none."""
    name = getattr(file, "name", None)
    if name is None:
        return None
    path = Path(f"/dev/fd/{name}") if isinstance(name, int) else Path(name).absolute()
    with suppress(OSError):
        if path.is_file():
            path.open("rb").close()
            return path
    return None


def _image_codec(data: bytes) -> str | None:
    for codec, signature in _IMAGE_SIGNATURES.items():
        if re.match(signature, data):
            return codec
    return None


def _as_cover(data: bytes, codec: str) -> Cover:
    """Return a JPEG or a PNG as it is, once decoding has shown it to be whole, and any other image as a PNG."""
    decoder = cast(av.VideoCodecContext, av.CodecContext.create(codec, "r"))
    decoder.options = {"max_pixels": str(_MOST_COVER_PIXELS), "err_detect": "explode"}
    decoder.thread_count = 1
    frames = decoder.decode(av.Packet(data)) + decoder.decode(None)
    image = frames[0]
    if codec == "mjpeg":
        return Cover(data, "mjpeg")
    if codec == "png":
        return Cover(data, "png")
    return Cover(_encode_png(image), "png")


def _encode_png(image: av.VideoFrame) -> bytes:
    scale = min(1, _CONVERTED_SIDE / max(image.width, image.height))
    encoder = av.CodecContext.create("png", "w")
    encoder.width = max(1, round(image.width * scale))
    encoder.height = max(1, round(image.height * scale))
    encoder.pix_fmt = "rgba"
    packets = encoder.encode(image.reformat(encoder.width, encoder.height, "rgba")) + encoder.encode(None)
    return b"".join(map(bytes, packets))


def _one_line(text: str) -> str:
    """Return the text on one line, without what a C string or UTF-8 can't hold."""
    encodable = text.replace("\0", " ").encode(errors="replace").decode()
    return " ".join(encodable.split())


def _shortened(title: str) -> str:
    data = title.encode()
    if len(data) <= _TITLE_BYTES:
        return title
    room = _TITLE_BYTES - len("…".encode())
    return data[:room].decode(errors="ignore") + "…"
