"""Bringing each chapter, and so the whole, to one integrated loudness (ITU-R BS.1770)."""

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

from vox_serving.commands.say.limiter import limit
from vox_serving.commands.say.tags import ChapterMark
from vox_tts.engine import Samples

logger = logging.getLogger(__name__)

_SILENT = -60  # LUFS
_CLOSE = 0.2  # LU from the target, at which the search ends
_MISSED = 0.7  # LU from the target, which a codec's own error could take past 1
_MOST_MAKE_UP = 10  # dB. More would only flatten the speech
_RETRIES = 5
_GLIDE = 0.01  # seconds from one chapter's gain to the next's
_BLOCK = 2**15  # samples


class Leveller:
    """One gain for each chapter, and then a limiter. A chapter waits on disk until its gain is known."""

    def __init__(self, rate: int, target: float, ceiling: float, codec_loss: float) -> None:
        """`target` is in LUFS and `ceiling` in dBFS. `codec_loss` is how many dB the encoder will take off."""
        self._rate, self._target, self._ceiling, self._codec_loss = rate, target, ceiling, codec_loss
        self._make_up = 0.0  # dB, for what the limiter takes. The last chapter's is a good first guess
        self._reached: list[float] = []  # LUFS, of each chapter that can be measured

    def level(self, chunks: Iterable[Samples], marks: Sequence[ChapterMark], scratch: Path) -> Iterator[Samples]:
        with TemporaryFile(dir=scratch) as spool:
            chapters = _spooled(chunks, self._rate, marks, spool)
            yield from limit(self._amplified(chapters), self._rate, self._ceiling)
        if not self._reached:
            logger.warning("The speech is too short or too quiet to measure, so its loudness was left as it is.")
        elif self._target - (lowest := min(self._reached)) > _MISSED:
            logger.warning(
                "%g LUFS can't be reached with peaks under -3 dB: %s at %.1f LUFS.",
                self._target,
                "the speech is" if len(self._reached) == 1 else "the quietest chapter is",
                lowest,
            )

    def _amplified(self, chapters: Iterable[IO[bytes]]) -> Iterator[Samples]:
        gain = before = 0.0
        glide = round(_GLIDE * self._rate)
        for number, chapter in enumerate(chapters):
            if (loudness := self._measure(_read(chapter))) > _SILENT:  # else the last gain stays
                gain = self._find_gain(chapter, loudness)
            for block in _read(chapter, gain):
                if number and before != gain:
                    block[:glide] *= 10 ** (np.linspace(before - gain, 0, min(glide, len(block))) / 20)
                before = gain
                yield block

    def _find_gain(self, chapter: IO[bytes], loudness: float) -> float:
        """In dB, by the secant method: the harder the limiter works, the less loudness a dB brings."""
        plain = self._target - loudness

        def trial() -> float:
            return self._measure(limit(_read(chapter, plain + self._make_up), self._rate, self._ceiling))

        reached, slope = trial(), 1.0
        for _ in range(_RETRIES):
            make_up = min(max(self._make_up + (self._target - reached) / slope, 0), _MOST_MAKE_UP)
            if abs(self._target - reached) <= _CLOSE or make_up == self._make_up:
                break
            step, self._make_up = make_up - self._make_up, make_up
            before, reached = reached, trial()
            slope = max((reached - before) / step, 0.05)
        self._reached.append(reached)
        return plain + self._make_up

    def _measure(self, blocks: Iterable[Samples]) -> float:
        return _loudness(blocks, self._rate) - self._codec_loss


def _spooled(
    chunks: Iterable[Samples], rate: int, marks: Sequence[ChapterMark], spool: IO[bytes]
) -> Iterator[IO[bytes]]:
    """`spool`, each time that it holds a whole chapter."""
    position = passed = 0  # samples and marks
    for chunk in chunks:
        while passed < len(marks) and (cut := max(round(marks[passed].start * rate) - position, 0)) < len(chunk):
            spool.write(chunk[:cut].astype(np.float32).tobytes())
            if spool.tell():
                yield spool
                spool.seek(0)
                spool.truncate()
            chunk, position, passed = chunk[cut:], position + cut, passed + 1
        spool.write(chunk.astype(np.float32).tobytes())
        position += len(chunk)
    yield spool


def _read(spool: IO[bytes], gain: float = 0) -> Iterator[Samples]:
    spool.seek(0)
    while data := spool.read(4 * _BLOCK):
        yield np.frombuffer(data, np.float32) * np.float32(10 ** (gain / 20))


def _loudness(blocks: Iterable[Samples], rate: int) -> float:
    """In LUFS; -70 or less for silence, and for anything under 0.4 s."""
    graph = av.filter.Graph()
    graph.threads = 1
    graph.link_nodes(
        graph.add_abuffer(sample_rate=rate, format="flt", layout="mono", time_base=Fraction(1, rate)),
        graph.add("ebur128", "metadata=1"),
        graph.add("abuffersink"),
    ).configure()
    loudness = -math.inf
    for block in filter(len, blocks):
        frame = av.AudioFrame.from_ndarray(block[None], format="flt", layout="mono")
        frame.sample_rate = rate
        graph.push(frame)
        with suppress(av.BlockingIOError):  # it needs more input
            while True:
                loudness = float(graph.pull().metadata.get("lavfi.r128.I", loudness))
    return loudness
