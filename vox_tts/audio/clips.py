"""From a recording's bytes to the mono clip that an engine clones."""

import asyncio
import hashlib
import io
import math
import os
import threading
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np
import soxr

from vox_tts.engine import Clip, Samples
from vox_tts.errors import BusyError, InvalidRequestError, TooLargeError
from vox_tts.lru import LruCache

MIN_SECONDS, MAX_SECONDS = 1, 60
MAX_BYTES = 25 * 2**20

_CACHED_CLIPS = 32  # at most 3.8 MB each
_BACKLOG = 64  # clips being decoded, or waiting to be

_SILENCE = 1e-4  # peak, -80 dBFS
_OVERLOAD = 100  # peak, +40 dBFS: 16-bit values that were saved as floats
_CODEC_PADDING_SECONDS = 0.2  # a lossy file of 60 s can decode to a little more

# Containers that hold their own audio. FFmpeg also reads playlists, and would open what they point to.
_FFMPEG_OPTIONS = {
    "format_whitelist": "wav,w64,aiff,caf,flac,mp3,aac,mov,ogg,matroska",
    "protocol_whitelist": "",
}


class ClipReader:
    """Decodes each content once, on a thread of its own, so that a burst of new clips holds up no stream."""

    def __init__(self, sample_rate: int) -> None:
        self._sample_rate = sample_rate
        self._clips: LruCache[Clip] = LruCache(_CACHED_CLIPS)
        self._decoder = ThreadPoolExecutor(1, "clips")
        self._backlog = threading.Semaphore(_BACKLOG)

    async def read(self, source: bytes | str | os.PathLike[str]) -> Clip:
        data = source if isinstance(source, bytes) else await asyncio.to_thread(_read_file, Path(source))
        key = (await asyncio.to_thread(hashlib.sha256, data)).digest()
        if clip := self._clips.find(key):
            return clip
        if not self._backlog.acquire(blocking=False):
            raise BusyError
        decoding = self._decoder.submit(self._clips.get, key, lambda: decode_clip(data, self._sample_rate))
        decoding.add_done_callback(lambda _: self._backlog.release())
        return await asyncio.wrap_future(decoding)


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
    # To interleaved samples, since PyAV can't address the planes of a frame with eight channels or more.
    to_float: dict[tuple[str, str], av.AudioResampler] = defaultdict(lambda: av.AudioResampler("flt"))
    with av.open(io.BytesIO(data), "r", options=_FFMPEG_OPTIONS, metadata_errors="ignore") as container:
        if not container.streams.audio:
            raise _refusal("has no audio track")
        for frame in _frames(container):
            if rate and frame.sample_rate != rate:
                raise _refusal("changes its sample rate midway")
            rate, length = frame.sample_rate, length + frame.samples
            if length > (MAX_SECONDS + _CODEC_PADDING_SECONDS) * rate:  # at once: a small file can hold hours
                raise _refusal(f"is too long; a clip must be {MIN_SECONDS} to {MAX_SECONDS} s")
            (converted,) = to_float[frame.format.name, frame.layout.name].resample(frame)
            pieces.append(converted.to_ndarray().reshape(frame.samples, -1).mean(axis=1, dtype=np.float32))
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


def _read_file(path: Path) -> bytes:
    try:
        with path.expanduser().open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except (OSError, RuntimeError, ValueError) as error:  # the last two: an unknown ~user, and a NUL
        raise _refusal(f"can't be read: {error}") from error


def _refusal(problem: str) -> InvalidRequestError:
    return InvalidRequestError(f"ref_audio {problem}.", "ref_audio")
