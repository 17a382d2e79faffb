"""From a recording's bytes to the mono clip that an engine clones."""

import io
import math
from collections.abc import Iterator

import av
import numpy as np
import soxr

from vox_tts.engine import Clip, Samples
from vox_tts.errors import InvalidRequestError, TooLargeError

MIN_SECONDS, MAX_SECONDS = 1, 60
MAX_BYTES = 25 * 2**20

_SILENCE = 1e-4  # peak, -80 dBFS
_OVERLOAD = 100  # peak, +40 dBFS: 16-bit values that were saved as floats
_CODEC_PADDING_SECONDS = 0.2  # a lossy file of 60 s can decode to a little more

# Containers that hold their own audio. FFmpeg also reads playlists, and would open what they point to.
_FFMPEG_OPTIONS = {
    "format_whitelist": "wav,w64,aiff,caf,flac,mp3,aac,mov,ogg,matroska",
    "protocol_whitelist": "",
}


def decode_clip(data: bytes, sample_rate: int) -> Clip:
    """Average the channels and resample, exactly as the makers do. Nothing is trimmed or levelled."""
    if len(data) > MAX_BYTES:
        raise TooLargeError(f"ref_audio is larger than the limit of {MAX_BYTES // 2**20} MB.", "ref_audio")
    try:
        samples, source_rate = _decode_mono(data)
    except av.FFmpegError as error:
        raise _refusal("is damaged, or is not wav, flac, mp3, m4a, ogg or webm audio") from error
    if (seconds := len(samples) / source_rate) < MIN_SECONDS:
        raise _refusal(f"is {seconds:.2f} s long; a clip must be {MIN_SECONDS} to {MAX_SECONDS} s")
    if not (peak := np.abs(samples).max()) < _OVERLOAD:
        raise _refusal("holds NaN, or floating-point samples far outside -1 to 1")
    if peak < _SILENCE:
        raise _refusal("is silent")
    if source_rate != sample_rate:
        length = math.ceil(len(samples) * sample_rate / source_rate)
        samples = soxr.resample(samples, source_rate, sample_rate, quality="HQ")[:length]
        samples = np.pad(samples, (0, length - len(samples)))
    return Clip(samples)


def _decode_mono(data: bytes) -> tuple[Samples, int]:
    pieces: list[Samples] = []
    rate = length = 0
    with av.open(io.BytesIO(data), "r", options=_FFMPEG_OPTIONS, metadata_errors="ignore") as container:
        if not container.streams.audio:
            raise _refusal("has no audio track")
        for frame in _frames(container):
            if rate and frame.sample_rate != rate:
                raise _refusal("changes its sample rate midway")
            rate, length = frame.sample_rate, length + frame.samples
            if length > (MAX_SECONDS + _CODEC_PADDING_SECONDS) * rate:  # at once: a small file can hold hours
                raise _refusal(f"is too long; a clip must be {MIN_SECONDS} to {MAX_SECONDS} s")
            pieces.append(_to_mono(frame))
    if not pieces:
        raise _refusal("holds no samples")
    return np.concatenate(pieces), rate


def _frames(container: av.container.InputContainer) -> Iterator[av.AudioFrame]:
    """Forgives what follows the audio, as padding and tags do in many mp3 files, but not a hole inside it."""
    damage = None
    for packet in container.demux(container.streams.audio[0]):
        try:
            frames = packet.decode()
        except av.InvalidDataError as error:
            damage = error
            continue
        if frames and damage:
            raise damage
        yield from frames


def _to_mono(frame: av.AudioFrame) -> Samples:
    # Interleaved, since PyAV can't address the planes of a frame with eight channels or more.
    (converted,) = av.AudioResampler(format="flt").resample(frame)
    mono: Samples = converted.to_ndarray().reshape(frame.samples, -1).mean(axis=1, dtype=np.float32)
    return mono


def _refusal(problem: str) -> InvalidRequestError:
    return InvalidRequestError(f"ref_audio {problem}.", "ref_audio")
