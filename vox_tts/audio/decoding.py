"""From an audio file's bytes to mono samples, whatever the file is called."""

import io
import math
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

import av
import numpy as np
import soxr

from vox_tts.audio.activity import SpeechSpan, find_speech
from vox_tts.audio.shaping import Shaper
from vox_tts.engine import Samples
from vox_tts.errors import InvalidRequestError, TooLargeError

AudioSource = bytes | str | os.PathLike[str]  # a file's bytes, or its path
_Mix = Callable[[Samples], Samples]  # from [samples, channels] to mono

MAX_BYTES = 25 * 2**20

_OVERLOAD = 100  # peak, +40 dBFS: 16-bit values that were saved as floats
CODEC_PADDING_SECONDS = 0.2  # a lossy file can decode to a little more than was recorded

# Containers that hold their own audio. FFmpeg also reads playlists, and would open what they point to.
_FFMPEG_OPTIONS = {
    "format_whitelist": "wav,w64,aiff,caf,flac,mp3,aac,mov,ogg,matroska,asf,mpeg,mpegts,avi,flv,amr,au,wv,ape,ac3,eac3",
    "protocol_whitelist": "",
}


class BadAudioError(ValueError):
    """Its message completes a sentence about the file: "is silent"."""

    def about(self, param: str) -> InvalidRequestError:
        return InvalidRequestError(f"{param} {self}.", param)


class TooLongError(BadAudioError):
    pass


@dataclass(frozen=True, eq=False)
class Recording:
    samples: Samples
    rate: int

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate

    @cached_property
    def speech(self) -> SpeechSpan:
        return find_speech(self.samples, self.rate)

    def resampled(self, rate: int) -> Samples:
        """Exactly as OpenBMB's package does it: another resampler changes a clone by one part in a hundred."""
        if rate == self.rate:
            return self.samples
        length = math.ceil(len(self.samples) * rate / self.rate)
        samples = soxr.resample(self.samples, self.rate, rate, quality="HQ")[:length]
        return np.pad(samples, (0, length - len(samples)))


def read_source(source: AudioSource, param: str) -> bytes:
    if not isinstance(source, bytes):
        try:
            with Path(source).expanduser().open("rb") as file:
                source = file.read(MAX_BYTES + 1)
        except (OSError, RuntimeError, ValueError) as error:  # the last two: an unknown ~user, and a NUL
            raise BadAudioError(f"can't be read: {error}").about(param) from error
    if len(source) > MAX_BYTES:
        raise TooLargeError(f"{param} is larger than the limit of {MAX_BYTES // 2**20} MB.", param)
    return source


def decode(data: bytes, max_seconds: float = math.inf, rate: int | None = None) -> Recording:
    """The mean of the channels, at `rate` or else the file's own. Nothing is trimmed or levelled.

    Where the channels cancel each other, as with a wire the wrong way round, it is the loudest one alone.

    Raises:
        BadAudioError
    """
    mixer = _Mixer()
    recording = _decode(data, max_seconds, rate, mixer)
    if (channel := mixer.lost_channel()) is None:
        return recording
    return _decode(data, max_seconds, rate, lambda frames: frames[:, channel % frames.shape[1]].copy())


class _Mixer:
    """Takes the mean of the channels, and notes how much of their energy is left in it."""

    def __init__(self) -> None:
        self._energies: defaultdict[int, float] = defaultdict(float)  # of the mean, were each channel alone
        self._mean_energy = 0.0

    def __call__(self, frames: Samples) -> Samples:
        mean: Samples = frames.mean(axis=1, dtype=np.float32)
        if frames.shape[1] > 1:
            for channel, energy in enumerate(np.square(frames, dtype=np.float64).sum(axis=0)):
                self._energies[channel] += energy / frames.shape[1] ** 2
            self._mean_energy += np.square(mean, dtype=np.float64).sum()
        return mean

    def lost_channel(self) -> int | None:
        """The loudest, if the others have cancelled most of it."""
        loudest = max(self._energies, key=self._energies.__getitem__, default=None)
        return loudest if loudest is not None and self._mean_energy < self._energies[loudest] / 2 else None


def _decode(data: bytes, max_seconds: float, rate: int | None, mix: _Mix) -> Recording:
    try:
        with av.open(io.BytesIO(data), "r", options=_FFMPEG_OPTIONS, metadata_errors="ignore") as container:
            recording = _gather(_mix_down(_frames(container), max_seconds, mix), rate)
            _check_whole(recording, container)
    except av.FFmpegError as error:
        raise BadAudioError("is damaged, or is not wav, flac, mp3, m4a, ogg, webm or other common audio") from error
    if not np.abs(recording.samples).max(initial=0) < _OVERLOAD:
        raise BadAudioError("holds NaN, or floating-point samples far outside -1 to 1")
    return recording


def _check_whole(recording: Recording, container: av.container.InputContainer) -> None:
    """FFmpeg steps over a hole in silence. Only these containers state a length that can be trusted."""
    stream = container.streams.audio[0]
    if container.format.name in ("flac", "ogg") and stream.duration and stream.time_base:
        stated = float(stream.duration * stream.time_base)
        if recording.seconds < stated - CODEC_PADDING_SECONDS:
            raise BadAudioError(f"is damaged: only {recording.seconds:.1f} s of its {stated:.1f} s can be read")


def _gather(chunks: Iterator[Recording], rate: int | None) -> Recording:
    """Resamples as it goes, so that a long file is never held at its own rate."""
    if (first := next(chunks, None)) is None:
        raise BadAudioError("holds no samples")
    shaper = Shaper(first.rate, rate or first.rate, speed=1)
    shaped = [shaper.push(chunk.samples) for chunk in chain([first], chunks)]
    return Recording(np.concatenate([*shaped, shaper.flush()]), rate or first.rate)


def _mix_down(frames: Iterator[av.AudioFrame], max_seconds: float, mix: _Mix) -> Iterator[Recording]:
    rate = length = 0
    # To interleaved samples, since PyAV can't address the planes of a frame with eight channels or more.
    to_float: dict[tuple[str, str], av.AudioResampler] = defaultdict(lambda: av.AudioResampler("flt"))
    for frame in frames:
        if rate and frame.sample_rate != rate:
            raise BadAudioError("changes its sample rate midway")
        rate, length = frame.sample_rate, length + frame.samples
        if length > (max_seconds + CODEC_PADDING_SECONDS) * rate:  # at once: a small file can hold hours
            raise TooLongError(f"is too long; the limit is {max_seconds:,} s")
        (converted,) = to_float[frame.format.name, frame.layout.name].resample(frame)
        channels = np.asarray(converted.to_ndarray(), np.float32).reshape(frame.samples, -1)
        yield Recording(mix(channels), rate)


def _frames(container: av.container.InputContainer) -> Iterator[av.AudioFrame]:
    """Forgives what follows the audio, as padding and tags do in many mp3 files, but not a hole inside it."""
    if not container.streams.audio:
        raise BadAudioError("has no audio track")
    damage = None
    for packet in container.demux(container.streams.audio[0]):
        try:
            frames = packet.decode()
        except av.InvalidDataError as error:
            if not re.search(b"ID3|TAG", bytes(packet)):  # a tag lies between two mp3 files that were joined
                damage = error
            continue
        if frames and damage:
            raise damage
        yield from frames
