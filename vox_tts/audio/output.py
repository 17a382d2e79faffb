"""From an engine's samples to the bytes of a reply."""

import struct

import numpy as np
import soxr

from vox_tts.engine import Samples

_UNKNOWN_SIZE = 0xFFFFFFFF  # tells a wav reader to go on until the data ends


class Resampler:
    """Keeps its filter's state between chunks, so that their joins don't click."""

    def __init__(self, source_rate: int, target_rate: int) -> None:
        self._stream = None if source_rate == target_rate else soxr.ResampleStream(source_rate, target_rate, 1)

    def push(self, samples: Samples) -> Samples:
        return samples if self._stream is None else self._stream.resample_chunk(samples)

    def flush(self) -> Samples:
        nothing = np.empty(0, np.float32)
        return nothing if self._stream is None else self._stream.resample_chunk(nothing, last=True)


def pcm16(samples: Samples) -> bytes:
    """16-bit little-endian. Clamped, because a sample that wraps around is a loud crack."""
    return np.rint(samples * 32768).clip(-32768, 32767).astype("<i2").tobytes()


def wav_header(sample_rate: int, samples: int | None) -> bytes:
    """For mono `pcm16` data. `samples` is None for a stream, whose length isn't known yet."""
    riff_size, data_size = (_UNKNOWN_SIZE, _UNKNOWN_SIZE) if samples is None else (36 + 2 * samples, 2 * samples)
    return b"".join(
        [
            struct.pack("<4sI4s", b"RIFF", riff_size, b"WAVE"),
            struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, sample_rate, 2 * sample_rate, 2, 16),
            struct.pack("<4sI", b"data", data_size),
        ]
    )
