"""Audiobooks: AAC in an MP4 file, with chapters, tags and a cover."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import BinaryIO

import av
from av.stream import Disposition

from vox_serving.commands.say.cover import Cover
from vox_serving.commands.say.tags import ChapterMark, Tags
from vox_tts.audio.encoding import FORMATS, Format, container_encoder
from vox_tts.engine import Samples

logger = logging.getLogger(__name__)

# Hz, unless another is asked for. The muxer keeps a record of each packet: at 48 kHz, over 100 MB in ten hours.
HIGHEST_DEFAULT_RATE = 24_000

_M4A, _M4B = (
    # PyAV lets no picture into the `ipod` muxer, which for audio differs from `mp4` in its brand.
    replace(FORMATS["aac"], container="mp4", bit_rate=128_000, container_options={"brand": brand, "flush_packets": "0"})
    for brand in ("M4A ", "M4B ")
)
MP4_FORMATS = {"m4b": _M4B, "m4a": _M4A}

_AUDIOBOOK = "2"  # iTunes's media type
_NERO_CHAPTERS = 255
_TITLE_BYTES = 255  # Nero's limit, at which FFmpeg would cut through a character
_LEAD_IN = 1_000  # ms. Any more before the first mark is a chapter of its own


class Mp4Encoder:
    """`marks` may grow until `finish`."""

    def __init__(
        self, format: Format, rate: int, file: BinaryIO, marks: Sequence[ChapterMark], tags: Tags, cover: Cover | None
    ) -> None:
        self._rate, self._marks, self._samples = rate, marks, 0
        self._title, author = _clean(tags.title or ""), _clean(tags.author or "")
        self._audio, self._container = container_encoder(format, rate, file)
        metadata = {"title": self._title, "album": self._title, "artist": author, "album_artist": author}
        metadata["media_type"] = _AUDIOBOOK if format == _M4B else ""
        self._container.metadata.update({key: value for key, value in metadata.items() if value})
        if cover:
            self._attach(cover)

    def write(self, samples: Samples) -> None:
        self._audio.write(samples)
        self._samples += len(samples)

    def finish(self) -> None:
        end = self._samples * 1000 // self._rate
        titles = self._titles(end)
        if len(titles) > _NERO_CHAPTERS:
            logger.warning("Some players will list only the first %d of %d chapters.", _NERO_CHAPTERS, len(titles))
        self._container.set_chapters(
            [
                {"id": n, "start": start, "end": stop, "time_base": Fraction(1, 1000), "metadata": {"title": title}}
                for n, ((start, title), stop) in enumerate(zip(titles.items(), [*titles, end][1:], strict=True))
            ]
        )
        self._audio.finish()

    def _attach(self, cover: Cover) -> None:
        stream = self._container.add_stream(cover.codec)
        stream.pix_fmt = "rgb24" if cover.codec == "png" else "yuvj420p"  # for an encoder that is opened, and not used
        stream.disposition = Disposition.attached_pic
        packet = av.Packet(cover.data)
        packet.stream, packet.pts, packet.dts = stream, 0, 0
        self._container.mux(packet)

    def _titles(self, end: int) -> dict[int, str]:
        """By start, in ms. QuickTime's chapters are a track, so they begin at 0 and none is empty."""
        marks = [(start, mark.title) for mark in self._marks if (start := round(mark.start * 1000)) < end]
        if marks and marks[0][0] > _LEAD_IN:
            marks.insert(0, (0, self._title or "Beginning"))
        elif marks:
            marks[0] = (0, marks[0][1])
        return {start: _shortened(_clean(title)) or f"Chapter {n}" for n, (start, title) in enumerate(marks, 1)}


def _clean(text: str) -> str:
    """One line, without what a C string or UTF-8 can't hold."""
    return " ".join(text.replace("\0", " ").encode(errors="replace").decode().split())


def _shortened(title: str) -> str:
    if len(data := title.encode()) <= _TITLE_BYTES:
        return title
    return data[: _TITLE_BYTES - len("…".encode())].decode(errors="ignore") + "…"
