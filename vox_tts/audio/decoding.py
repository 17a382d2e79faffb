"""Decoding an audio file's bytes to mono samples, whatever the file is called."""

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
    """A file that can't be used. The message completes a sentence about it, such as "is silent"."""

    def about(self, param: str) -> InvalidRequestError:
        """Return the refusal for a request whose field `param` held the file."""
        return InvalidRequestError(f"{param} {self}.", param)


class TooLongError(BadAudioError):
    """A file that holds more audio than its reader takes."""


@dataclass(frozen=True, eq=False)
class Recording:
    """Mono samples, with their rate in Hz."""

    samples: Samples
    rate: int

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate

    @cached_property
    def speech(self) -> SpeechSpan:
        return find_speech(self.samples, self.rate)

    def resampled(self, rate: int) -> Samples:
        """Return the samples at another rate, exactly as OpenBMB's package does: another way changes a clone by 1 %."""
        if rate == self.rate:
            return self.samples
        length = math.ceil(len(self.samples) * rate / self.rate)
        samples = soxr.resample(self.samples, self.rate, rate, quality="HQ")[:length]
        return np.pad(samples, (0, length - len(samples)))


def read_source(source: AudioSource, param: str) -> bytes:
    """Return the file's bytes, if there are not too many. `param` names it in an error."""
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
    """Return the mean of the channels, at `rate` or else the file's own. Nothing is trimmed or levelled.

    Where the channels cancel each other, as with a wire the wrong way round, it is the loudest one alone.

    Raises:
        BadAudioError: The file is not audio, is damaged, or is longer than `max_seconds`.
    """
    mixer = _Mixer()
    recording = _decode(data, max_seconds, rate, mixer)
    channel = mixer.cancelled_channel()
    if channel is None:
        return recording

    def take_channel(frames: Samples) -> Samples:
        return frames[:, channel % frames.shape[1]].copy()  # the number of channels can change midway

    return _decode(data, max_seconds, rate, take_channel)


class _Mixer:
    """Takes the mean of the channels, and notes how much of their energy is left in it."""

    def __init__(self) -> None:
        self._energies: defaultdict[int, float] = defaultdict(float)  # the mean's, were all other channels silent
        self._mean_energy = 0.0

    def __call__(self, frames: Samples) -> Samples:
        mean: Samples = frames.mean(axis=1, dtype=np.float32)
        channels = frames.shape[1]
        if channels > 1:
            energies = np.square(frames, dtype=np.float64).sum(axis=0)
            for channel, energy in enumerate(energies):
                self._energies[channel] += energy / channels**2
            self._mean_energy += np.square(mean, dtype=np.float64).sum()
        return mean

    def cancelled_channel(self) -> int | None:
        """Return the loudest channel, if the others have cancelled most of it."""
        if not self._energies:
            return None
        loudest = max(self._energies, key=lambda channel: self._energies[channel])
        if self._mean_energy < self._energies[loudest] / 2:
            return loudest
        return None


def _decode(data: bytes, max_seconds: float, rate: int | None, mix: _Mix) -> Recording:
    try:
        with av.open(io.BytesIO(data), "r", options=_FFMPEG_OPTIONS, metadata_errors="ignore") as container:
            chunks = _mix_down(_frames(container), max_seconds, mix)
            recording = _join(chunks, rate)
            _check_whole(recording, container)
    except av.FFmpegError as error:
        raise BadAudioError("is damaged, or is not wav, flac, mp3, m4a, ogg, webm or other common audio") from error
    peak = np.abs(recording.samples).max(initial=0)
    if np.isnan(peak) or peak >= _OVERLOAD:
        raise BadAudioError("holds NaN, or floating-point samples far outside -1 to 1")
    return recording


def _check_whole(recording: Recording, container: av.container.InputContainer) -> None:
    """Refuse a file with a hole, which FFmpeg steps over. Only FLAC and Ogg state a length that can be trusted."""
    stream = container.streams.audio[0]
    if container.format.name in ("flac", "ogg") and stream.duration and stream.time_base:
        stated = float(stream.duration * stream.time_base)
        if recording.seconds < stated - CODEC_PADDING_SECONDS:
            raise BadAudioError(f"is damaged: only {recording.seconds:.1f} s of its {stated:.1f} s can be read")


def _join(chunks: Iterator[Recording], rate: int | None) -> Recording:
    """Join the chunks, resampling each as it comes, so that a long file is never held at its own rate."""
    first = next(chunks, None)
    if first is None:
        raise BadAudioError("holds no samples")
    rate = rate or first.rate
    shaper = Shaper(first.rate, rate, speed=1)
    shaped = [shaper.push(chunk.samples) for chunk in chain([first], chunks)]
    shaped.append(shaper.flush())
    return Recording(np.concatenate(shaped), rate)


def _mix_down(frames: Iterator[av.AudioFrame], max_seconds: float, mix: _Mix) -> Iterator[Recording]:
    """Yield each frame as mono floats."""
    rate = 0
    length = 0  # samples so far
    # To interleaved samples, since PyAV can't address the planes of a frame with eight channels or more.
    to_float: dict[tuple[str, str], av.AudioResampler] = defaultdict(lambda: av.AudioResampler("flt"))
    for frame in frames:
        if rate and frame.sample_rate != rate:
            raise BadAudioError("changes its sample rate midway")
        rate = frame.sample_rate
        length += frame.samples
        if length > (max_seconds + CODEC_PADDING_SECONDS) * rate:  # at once: a small file can hold hours
            raise TooLongError(f"is too long; the limit is {max_seconds:,} s")
        (converted,) = to_float[frame.format.name, frame.layout.name].resample(frame)
        channels = np.asarray(converted.to_ndarray(), np.float32).reshape(frame.samples, -1)
        yield Recording(mix(channels), rate)


def _frames(container: av.container.InputContainer) -> Iterator[av.AudioFrame]:
    """Yield the first audio track's frames. Junk may follow them, as in many mp3 files, but not lie among them."""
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
