"""Encoding samples as an audio file, whole or as a stream."""

import io
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import BinaryIO, Literal, Protocol, cast

import av
import numpy as np

from vox_tts.engine import Samples
from vox_tts.errors import InvalidRequestError

FormatName = Literal["mp3", "opus", "aac", "flac", "wav", "pcm", "mulaw", "alaw"]

_UNKNOWN_SIZE = 0xFFFFFFFF  # tells a wav reader to go on until the data ends
_FRAME_SAMPLES = 2**14  # at most: PyAV holds buffers of the largest frame, in a cycle, until the next collection
_MPEG_RATES = (8_000, 11_025, 12_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000)


@dataclass(frozen=True)
class Format:
    """An output format, and how FFmpeg is set up to write it."""

    name: FormatName
    media_type: str
    container: str = ""  # FFmpeg's name; empty where the codec's packets, end to end, are the file
    codec: str = ""  # likewise; empty for the two formats that need none
    rates: tuple[int, ...] = ()  # Hz; empty where any will do
    usual_rate: int | None = None  # Hz; where readers assume one, whatever the source's
    sample_format: str = "s16p"  # that a codec without a container takes
    bit_rate: int = 0  # from 32 kHz up; half of it from 16 kHz, and a quarter below
    container_options: Mapping[str, str] = field(default_factory=dict)
    codec_options: Mapping[str, str] = field(default_factory=dict)

    def check_rate(self, rate: int) -> int:
        """Return the rate, if the format takes it."""
        if self.rates and rate not in self.rates:
            allowed = ", ".join(map(str, self.rates))
            raise InvalidRequestError(f"sample_rate for {self.name} must be one of {allowed}.", "sample_rate")
        return rate

    def rate_for(self, source_rate: int) -> int:
        """Return the usual rate, or else the lowest that the codec takes and that loses nothing of the source."""
        if self.usual_rate:
            return self.usual_rate
        if not self.rates:
            return source_rate
        lossless = [rate for rate in self.rates if rate >= source_rate]
        return min(lossless, default=max(self.rates))

    def bit_rate_at(self, rate: int) -> int:
        if rate >= 32_000:
            return self.bit_rate
        if rate >= 16_000:
            return self.bit_rate // 2
        return self.bit_rate // 4


FORMATS: dict[str, Format] = {
    format.name: format
    for format in (
        Format(
            "mp3",
            "audio/mpeg",  # bare frames, with no ID3 tag or Xing frame, so that replies can be joined
            codec="libmp3lame",
            rates=_MPEG_RATES,
            bit_rate=128_000,
            codec_options={
                "reservoir": "0",  # LiveKit drops the first frame, which the next must not need
                "compression_level": "7",  # half the default's work; at this bit rate there is no noise worth shaping
            },
        ),
        Format(
            "opus",
            "audio/ogg",
            container="ogg",
            codec="libopus",
            rates=(8_000, 12_000, 16_000, 24_000, 48_000),
            bit_rate=64_000,
            container_options={"page_duration": "60000"},  # µs; the default holds back a second of audio
            codec_options={"compression_level": "6"},  # a quarter less work than the default
        ),
        Format(
            "aac",
            "audio/aac",
            container="adts",
            codec="aac",
            rates=_MPEG_RATES,
            bit_rate=96_000,
            codec_options={
                "aac_pns": "0",  # keep noisy bands, where the default has the player make them up
                "aac_coder": "fast",  # a third of the default's work, and no worse at this bit rate
            },
        ),
        Format(
            "flac", "audio/flac", container="flac", codec="flac", container_options={"metadata_header_padding": "0"}
        ),
        Format("wav", "audio/wav"),
        Format("pcm", "audio/pcm"),
        Format("mulaw", "audio/pcmu", codec="pcm_mulaw", usual_rate=8_000, sample_format="s16"),
        Format("alaw", "audio/pcma", codec="pcm_alaw", usual_rate=8_000, sample_format="s16"),
    )
}


class FileEncoder(Protocol):
    """Writes samples to an open file, which is complete after `finish`."""

    def write(self, samples: Samples) -> None: ...

    def finish(self) -> None: ...


class StreamEncoder:
    """Gives a file's bytes as its samples come. The header can't state the length, which isn't known yet."""

    def __init__(self, format: Format, rate: int) -> None:
        self._pipe = _Pipe()
        self._encoder = file_encoder(format, rate, self._pipe)

    def push(self, samples: Samples) -> bytes:
        """Return the bytes that are ready, which may be none."""
        self._encoder.write(samples)
        return self._pipe.drain()

    def flush(self) -> bytes:
        """Return the rest. A codec holds back its last frames until now."""
        self._encoder.finish()
        return self._pipe.drain()


def file_encoder(format: Format, rate: int, file: BinaryIO) -> FileEncoder:
    """Return the format's encoder. Once finished, a seekable file has its true length wherever that has a place."""
    if format.codec:
        return _CodecEncoder(format, rate, file)
    return _PcmEncoder(format, rate, file)


def container_encoder(format: Format, rate: int, file: BinaryIO) -> tuple[FileEncoder, av.container.OutputContainer]:
    """Return an encoder with its container, which takes tags and other streams until the first samples come."""
    encoder = _CodecEncoder(format, rate, file)
    assert encoder.container
    return encoder, encoder.container


def encode(samples: Samples, format: Format, rate: int) -> bytes:
    """Return the samples as a whole file."""
    file = io.BytesIO()
    encoder = file_encoder(format, rate, file)
    encoder.write(samples)
    encoder.finish()
    return file.getvalue()


def _to_int16(samples: Samples) -> np.ndarray:
    """Return the samples in 16 bits. They are clamped, because one that wraps around is a loud crack."""
    scaled = samples * 32768
    np.rint(scaled, out=scaled)
    scaled.clip(-32768, 32767, out=scaled)
    return scaled.astype("<i2")


class _Pipe(io.BytesIO):
    """A buffer that can't seek, so that a muxer never goes back to rewrite bytes that have been sent."""

    def seekable(self) -> bool:
        return False

    def drain(self) -> bytes:
        data = self.getvalue()
        self.seek(0)
        self.truncate()
        return data


class _PcmEncoder:
    """The encoder for pcm and wav, which need no codec."""

    def __init__(self, format: Format, rate: int, file: BinaryIO) -> None:
        self._rate = rate
        self._file = file
        self._is_wav = format.name == "wav"
        self._size = 0  # of the samples, in bytes
        if self._is_wav:
            file.write(_wav_header(rate, _UNKNOWN_SIZE))

    def write(self, samples: Samples) -> None:
        self._size += self._file.write(_to_int16(samples).tobytes())

    def finish(self) -> None:
        if self._is_wav and self._file.seekable():
            self._file.seek(0)
            self._file.write(_wav_header(self._rate, self._size))


def _wav_header(rate: int, size: int) -> bytes:
    """Return the header for `size` bytes of samples. Past 4 GB, or 12 hours at 48 kHz, it says "unknown"."""
    return (
        struct.pack("<4sI4s", b"RIFF", min(36 + size, _UNKNOWN_SIZE), b"WAVE")
        + struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, rate, 2 * rate, 2, 16)  # PCM, mono, 16 bits
        + struct.pack("<4sI", b"data", min(size, _UNKNOWN_SIZE))
    )


class _CodecEncoder:
    """The encoder for the formats that FFmpeg writes."""

    def __init__(self, format: Format, rate: int, file: BinaryIO) -> None:
        self._rate = format.check_rate(rate)
        self._file = file
        self._position = 0  # samples
        self.container: av.container.OutputContainer | None = None
        self._source: av.AudioStream | av.AudioCodecContext  # a stream marks the packets as its container's
        if format.container:
            # bitexact leaves out random stream ids and version tags, so that one seed gives one file.
            options = {"fflags": "bitexact", "flush_packets": "1", **format.container_options}
            self.container = av.open(file, "w", format.container, container_options=options)
            self._source = cast(av.AudioStream, self.container.add_stream(format.codec, rate=rate))
            codec = self._source.codec_context
        else:  # a muxer would only copy them, and take the GIL three times for each
            codec = cast(av.AudioCodecContext, av.CodecContext.create(format.codec, "w"))
            codec.sample_rate = rate
            codec.format = av.AudioFormat(format.sample_format)
            self._source = codec
        codec.layout = av.AudioLayout("mono")
        codec.options = dict(format.codec_options)
        codec.bit_rate = format.bit_rate_at(rate)
        codec.thread_count = 1  # or each reply starts a thread for each core, only to cut its samples into frames

    def write(self, samples: Samples) -> None:
        for start in range(0, len(samples), _FRAME_SAMPLES):
            block = _to_int16(samples[start : start + _FRAME_SAMPLES])
            frame = av.AudioFrame.from_ndarray(block[None], format="s16p", layout="mono")
            frame.sample_rate = self._rate
            frame.time_base = Fraction(1, self._rate)
            frame.pts = self._position
            self._position += len(block)
            self._encode(frame)

    def finish(self) -> None:
        self._encode(None)  # flushes the codec
        if self.container:
            self.container.close()

    def _encode(self, frame: av.AudioFrame | None) -> None:
        packets = self._source.encode(frame)
        if self.container:
            self.container.mux(packets)
        else:
            self._file.write(b"".join(map(bytes, packets)))
