"""Bringing each chapter, and so the whole, to one integrated loudness (ITU-R BS.1770), with its peaks limited."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import av
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vox_tts.audio.mp4 import ChapterMark
from vox_tts.engine import Samples

logger = logging.getLogger(__name__)

_SILENT = -60  # LUFS
_CLOSE = 0.2  # LU from the target, at which the search ends
_MISSED = 0.7  # LU from the target, which a codec's own error could take past 1
_MOST_MAKE_UP = 10  # dB. More would only flatten the speech
_RETRIES = 5  # in the search for one chapter's gain
_GLIDE_SECONDS = 0.01  # from one chapter's gain to the next's
_BLOCK_BYTES = 4 * 2**15  # of float32 samples

# The limiter sets its gain once in each step.
_STEPS_PER_SECOND = 500
_HOLD = 4  # steps on each side of a peak. They span a low voice's period, so the gain doesn't follow the waveform
_CONTEXT = 6 * _HOLD  # steps that can sway a gain: the hold, the fade, and the interpolation
_FADE = np.hanning(2 * _HOLD + 1) / _HOLD  # sums to 1

# Filters that give the wave at each sixth of the way between samples. soxr would drop the top of the band, whose
# hiss adds to the peaks.
_REACH = 16  # samples on each side
_TAPS = np.arange(-_REACH, _REACH + 1)
_PHASES = np.arange(-2, 4)[:, None] / 6
_OVERSAMPLING = (np.sinc(_TAPS + _PHASES) * np.kaiser(len(_TAPS), 4)).astype(np.float32)  # [phase, tap]


class Leveller:
    """Applies one gain to each chapter, and then the limiter. A chapter waits on disk until its gain is known.

    Args:
        target: The loudness, in LUFS.
        ceiling: The highest true peak, in dBFS. It is low enough that peaks stay under -3 dB once encoded.
        codec_loss: How many dB the encoder will take off.
    """

    def __init__(self, rate: int, target: float, ceiling: float, codec_loss: float) -> None:
        self._rate = rate
        self._target = target
        self._ceiling = ceiling
        self._codec_loss = codec_loss
        self._make_up = 0.0  # dB, for what the limiter takes. The last chapter's is a good first guess
        self._reached: list[float] = []  # LUFS, of each chapter that can be measured

    def level(self, chunks: Iterable[Samples], marks: Sequence[ChapterMark], scratch: Path) -> Iterator[Samples]:
        """Yield the levelled samples. `marks` may grow meanwhile, and `scratch` is the folder where a chapter waits."""
        with TemporaryFile(dir=scratch) as spool:
            chapters = _spool_chapters(chunks, self._rate, marks, spool)
            yield from limit(self._amplify(chapters), self._rate, self._ceiling)
        self._warn_if_missed()

    def _amplify(self, chapters: Iterable[IO[bytes]]) -> Iterator[Samples]:
        gain = 0.0  # dB
        last_gain = None  # of the last block
        for chapter in chapters:
            loudness = self._measure(_read_blocks(chapter))
            if loudness > _SILENT:  # else the last gain stays
                gain = self._find_gain(chapter, loudness)
            for block in _read_blocks(chapter, gain):
                if last_gain is not None and last_gain != gain:
                    self._glide(block, last_gain - gain)
                last_gain = gain
                yield block

    def _glide(self, block: Samples, difference: float) -> None:
        """Start a block `difference` dB louder, in place, so that a change of gain makes no click."""
        length = min(round(_GLIDE_SECONDS * self._rate), len(block))
        block[:length] *= 10 ** (np.linspace(difference, 0, length) / 20)

    def _find_gain(self, chapter: IO[bytes], loudness: float) -> float:
        """Return a chapter's gain in dB, by the secant method: the harder the limiter works, the less a dB brings."""
        plain_gain = self._target - loudness
        reached = self._measure_limited(chapter, plain_gain + self._make_up)
        slope = 1.0  # LU for each dB
        for _ in range(_RETRIES):
            shortfall = self._target - reached
            make_up = min(max(self._make_up + shortfall / slope, 0), _MOST_MAKE_UP)
            if abs(shortfall) <= _CLOSE or make_up == self._make_up:
                break
            next_reached = self._measure_limited(chapter, plain_gain + make_up)
            slope = max((next_reached - reached) / (make_up - self._make_up), 0.05)
            reached = next_reached
            self._make_up = make_up
        self._reached.append(reached)
        return plain_gain + self._make_up

    def _measure_limited(self, chapter: IO[bytes], gain: float) -> float:
        return self._measure(limit(_read_blocks(chapter, gain), self._rate, self._ceiling))

    def _measure(self, blocks: Iterable[Samples]) -> float:
        return _integrated_loudness(blocks, self._rate) - self._codec_loss

    def _warn_if_missed(self) -> None:
        if not self._reached:
            logger.warning("The speech is too short or too quiet to measure, so its loudness was left as it is.")
            return
        lowest = min(self._reached)
        if self._target - lowest > _MISSED:
            what = "the speech" if len(self._reached) == 1 else "the quietest chapter"
            logger.warning(
                "%g LUFS can't be reached with peaks under -3 dB: %s is at %.1f LUFS.", self._target, what, lowest
            )


def limit(chunks: Iterable[Samples], rate: int, ceiling: float) -> Iterator[Samples]:
    """Yield the same samples, without delay, turned down around each true peak that is over `ceiling` dBFS.

    FFmpeg's `alimiter` misses the peaks between samples.
    """
    step = rate // _STEPS_PER_SECOND  # samples
    context = _CONTEXT * step
    held = np.zeros(context, np.float32)  # the context that was given out last, and then what has not been
    for chunk in chunks:
        held = np.concatenate([held, chunk])
        whole_steps = len(held) // step * step
        ready = whole_steps - 2 * context
        if ready > 0:
            yield _limit_block(held[:whole_steps], step, ceiling)[context:-context]
            held = held[ready:]
    to_whole_step = -len(held) % step
    padded = np.pad(held, (0, to_whole_step + context))
    yield _limit_block(padded, step, ceiling)[context : len(held)]


def _limit_block(samples: Samples, step: int, ceiling: float) -> Samples:
    """Limit a whole number of steps. The result is right except within `_CONTEXT` of its ends."""
    shifted = sliding_window_view(np.pad(samples, _REACH), len(samples)).copy()  # [tap, sample]
    oversampled = _OVERSAMPLING @ shifted  # [phase, sample]
    peaks = np.abs(oversampled).max(axis=0).reshape(-1, step).max(axis=1)  # of each step

    excess = np.maximum(peaks / 10 ** (ceiling / 20), 1)
    held_excess = sliding_window_view(np.pad(excess, _HOLD + 1, "edge"), 2 * _HOLD + 1).max(axis=1)
    faded = np.convolve(1 / held_excess, _FADE, "same").astype(np.float32)

    gains = faded[1:, None]  # at each step's start, and at the last one's end
    progress = np.linspace(0, 1, step, endpoint=False, dtype=np.float32)
    ramps = gains[:-1] + np.diff(gains, axis=0) * progress  # [step, sample]
    return np.asarray(samples * ramps.ravel(), np.float32)


def _spool_chapters(
    chunks: Iterable[Samples], rate: int, marks: Sequence[ChapterMark], spool: IO[bytes]
) -> Iterator[IO[bytes]]:
    """Write the samples to `spool`, and yield it each time that it holds a whole chapter."""
    position = 0  # samples
    next_mark = 0
    for chunk in chunks:
        while next_mark < len(marks):
            cut = max(round(marks[next_mark].start * rate) - position, 0)
            if cut >= len(chunk):
                break
            spool.write(chunk[:cut].astype(np.float32).tobytes())
            if spool.tell():
                yield spool
                spool.seek(0)
                spool.truncate()
            chunk = chunk[cut:]
            position += cut
            next_mark += 1
        spool.write(chunk.astype(np.float32).tobytes())
        position += len(chunk)
    yield spool


def _read_blocks(spool: IO[bytes], gain: float = 0) -> Iterator[Samples]:
    """Yield the spool's samples from its start, `gain` dB louder."""
    spool.seek(0)
    while data := spool.read(_BLOCK_BYTES):
        yield np.frombuffer(data, np.float32) * np.float32(10 ** (gain / 20))


def _integrated_loudness(blocks: Iterable[Samples], rate: int) -> float:
    """Return the loudness in LUFS. It is -70 or less for silence, and for anything under 0.4 s."""
    graph = av.filter.Graph()
    graph.threads = 1
    graph.link_nodes(
        graph.add_abuffer(sample_rate=rate, format="flt", layout="mono", time_base=Fraction(1, rate)),
        graph.add("ebur128", "metadata=1"),
        graph.add("abuffersink"),
    ).configure()
    loudness = -math.inf
    for block in blocks:
        if not len(block):
            continue
        frame = av.AudioFrame.from_ndarray(block[None], format="flt", layout="mono")
        frame.sample_rate = rate
        graph.push(frame)
        with suppress(av.BlockingIOError):  # it needs more input
            while True:
                loudness = float(graph.pull().metadata.get("lavfi.r128.I", loudness))
    return loudness
