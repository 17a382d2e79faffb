"""From samples to the bytes of an audio file, whole or as a stream."""

import io
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal, Protocol, cast

import av
import numpy as np

from vox_tts.engine import Samples
from vox_tts.errors import InvalidRequestError

FormatName = Literal["mp3", "opus", "aac", "flac", "wav", "pcm"]

_UNKNOWN_SIZE = 0xFFFFFFFF  # tells a wav reader to go on until the data ends
_MPEG_RATES = (8_000, 11_025, 12_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000)


@dataclass(frozen=True)
class Format:
    name: FormatName
    media_type: str
    container: str = ""  # FFmpeg's names; empty for the two formats that need no codec
    codec: str = ""
    rates: tuple[int, ...] = ()  # Hz; empty where any will do
    bit_rate: int = 0  # from 32 kHz up; half of it from 16 kHz, and a quarter below
    container_options: Mapping[str, str] = field(default_factory=dict)
    codec_options: Mapping[str, str] = field(default_factory=dict)

    def check_rate(self, rate: int) -> int:
        if self.rates and rate not in self.rates:
            allowed = ", ".join(map(str, self.rates))
            raise InvalidRequestError(f"sample_rate for {self.name} must be one of {allowed}.", "sample_rate")
        return rate

    def rate_for(self, source_rate: int) -> int:
        """The lowest rate that the codec takes and that loses nothing of the source."""
        return next((rate for rate in self.rates if rate >= source_rate), max(self.rates, default=source_rate))


FORMATS: dict[str, Format] = {
    format.name: format
    for format in (
        Format(
            "mp3",
            "audio/mpeg",
            container="mp3",
            codec="libmp3lame",
            rates=_MPEG_RATES,
            bit_rate=128_000,
            container_options={"id3v2_version": "0", "write_xing": "0"},  # so that replies can be joined
            codec_options={"reservoir": "0"},  # LiveKit drops the first frame, which the next must not need
        ),
        Format(
            "opus",
            "audio/ogg",
            container="ogg",
            codec="libopus",
            rates=(8_000, 12_000, 16_000, 24_000, 48_000),
            bit_rate=64_000,
            container_options={"page_duration": "60000"},  # µs; the default holds back a second of audio
        ),
        Format(
            "aac",
            "audio/aac",
            container="adts",
            codec="aac",
            rates=_MPEG_RATES,
            bit_rate=96_000,
            codec_options={"aac_pns": "0"},  # keep noisy bands, where the default has the player make them up
        ),
        Format("flac", "audio/flac", "flac", "flac", container_options={"metadata_header_padding": "0"}),
        Format("wav", "audio/wav"),
        Format("pcm", "audio/pcm"),
    )
}


class Encoder(Protocol):
    def push(self, samples: Samples) -> bytes:
        """The bytes that are ready, which may be none."""

    def flush(self) -> bytes:
        """The rest. A codec holds back its last frames until now."""


def stream_encoder(format: Format, rate: int) -> Encoder:
    """Its header can't give the length, which isn't known yet."""
    return _CodecEncoder(format, rate, _Pipe()) if format.codec else _PcmEncoder(format, rate, length=None)


def encode(samples: Samples, format: Format, rate: int) -> bytes:
    """A whole file, with its true length wherever the format has a place for it."""
    if not format.codec:
        return _PcmEncoder(format, rate, len(samples)).push(samples)
    encoder = _CodecEncoder(format, rate, file := io.BytesIO())
    encoder.write(samples)
    encoder.finish()
    return file.getvalue()


def _to_int16(samples: Samples) -> np.ndarray:
    """Clamped, because a sample that wraps around is a loud crack."""
    scaled = samples * 32768
    return np.rint(scaled, out=scaled).clip(-32768, 32767, out=scaled).astype("<i2")


class _PcmEncoder:
    def __init__(self, format: Format, rate: int, length: int | None) -> None:
        self._header = _wav_header(rate, length) if format.name == "wav" else b""

    def push(self, samples: Samples) -> bytes:
        return self.flush() + _to_int16(samples).tobytes()

    def flush(self) -> bytes:
        header, self._header = self._header, b""
        return header


def _wav_header(rate: int, length: int | None) -> bytes:
    riff_size, data_size = (_UNKNOWN_SIZE, _UNKNOWN_SIZE) if length is None else (36 + 2 * length, 2 * length)
    return (
        struct.pack("<4sI4s", b"RIFF", riff_size, b"WAVE")
        + struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, rate, 2 * rate, 2, 16)  # PCM, mono, 16 bits
        + struct.pack("<4sI", b"data", data_size)
    )


class _Pipe(io.BytesIO):
    """Keeps a muxer from going back to rewrite bytes that have been sent."""

    def seekable(self) -> bool:
        return False


class _CodecEncoder:
    def __init__(self, format: Format, rate: int, file: io.BytesIO) -> None:
        self._rate = format.check_rate(rate)
        self._file = file
        self._position = 0
        # bitexact leaves out random stream ids and version tags, so that one seed gives one file.
        options = {"fflags": "bitexact", "flush_packets": "1", **format.container_options}
        self._container = av.open(file, "w", format.container, container_options=options)
        self._stream = cast(av.AudioStream, self._container.add_stream(format.codec, rate=rate, layout="mono"))
        self._stream.codec_context.options = dict(format.codec_options)
        self._stream.bit_rate = format.bit_rate // (1 if rate >= 32_000 else 2 if rate >= 16_000 else 4)

    def write(self, samples: Samples) -> None:
        if len(samples):
            frame = av.AudioFrame.from_ndarray(_to_int16(samples)[None], format="s16", layout="mono")
            frame.sample_rate, frame.time_base, frame.pts = self._rate, Fraction(1, self._rate), self._position
            self._position += len(samples)
            self._container.mux(self._stream.encode(frame))

    def finish(self) -> None:
        self._container.mux(self._stream.encode(None))
        self._container.close()

    def push(self, samples: Samples) -> bytes:
        self.write(samples)
        return self._take()

    def flush(self) -> bytes:
        self.finish()
        return self._take()

    def _take(self) -> bytes:
        data = self._file.getvalue()
        self._file.seek(0)
        self._file.truncate()
        return data
