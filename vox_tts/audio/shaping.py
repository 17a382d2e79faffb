"""Changing speech's speed and sample rate, chunk by chunk. Each stage keeps its state, so joins don't click."""

from fractions import Fraction
from typing import Protocol

import av
import numpy as np
import soxr

from vox_tts.engine import Samples

_NOTHING: Samples = np.empty(0, np.float32)
BRIEF_SAMPLES = 2**16  # resampled, or turned into pcm, in about 0.2 ms


class Stage(Protocol):
    """A filter that is given one chunk after another. After the `last`, it returns all that it still holds."""

    def __call__(self, samples: Samples, last: bool) -> Samples: ...


class Shaper:
    """Changes the speed and the sample rate of one stream.

    However the input is cut into chunks, the output is the same, and lasts its length divided by the speed.
    """

    def __init__(self, source_rate: int, sample_rate: int, speed: float) -> None:
        self._stages: list[Stage] = []
        self._only_resamples = speed == 1
        if speed != 1:
            self._stages.append(_Tempo(source_rate, speed))
        if sample_rate != source_rate:
            self._stages.append(soxr.ResampleStream(source_rate, sample_rate, 1).resample_chunk)

    def is_brief(self, length: int) -> bool:
        """Whether pushing so many samples is too little work to be worth a thread."""
        if not self._stages:
            return True
        return self._only_resamples and length <= BRIEF_SAMPLES

    def push(self, samples: Samples, last: bool = False) -> Samples:
        for stage in self._stages:
            samples = stage(samples, last)
        return samples

    def flush(self) -> Samples:
        return self.push(_NOTHING, last=True)


class _Tempo:
    """The stage that changes the speed and keeps the pitch, with FFmpeg's `atempo`."""

    def __init__(self, rate: int, speed: float) -> None:
        self._rate = rate
        self._speed = speed
        self._block = rate // 25  # 40 ms. The filter's result depends on its input's sizes, so they are fixed
        self._held = _NOTHING  # less than a block
        self._samples_in = 0
        self._samples_out = 0
        self._graph = _tempo_graph(rate, speed)

    def __call__(self, samples: Samples, last: bool) -> Samples:
        self._samples_in += len(samples)
        parts = [self._held, samples]
        if last:  # silence pushes out the end of the speech, part of which the filter's own flush would drop
            parts.append(np.zeros(self._rate, np.float32))
        joined = np.concatenate(parts)
        whole = len(joined) // self._block * self._block
        self._held = joined[whole:]
        output = self._filter(joined[:whole].reshape(-1, 1, self._block))
        if last:
            due = round(self._samples_in / self._speed) - self._samples_out
            output = output[: max(0, due)]
        self._samples_out += len(output)
        return output

    def _filter(self, blocks: Samples) -> Samples:
        """Push blocks, as [block, 1, sample], and return all that the filter has ready."""
        for block in blocks:
            frame = av.AudioFrame.from_ndarray(block, format="flt", layout="mono")
            frame.sample_rate = self._rate
            self._graph.push(frame)
        chunks = [_NOTHING]
        while True:
            try:
                chunks.append(np.asarray(self._graph.pull().to_ndarray()[0], np.float32))
            except av.BlockingIOError:  # it needs more input
                return np.concatenate(chunks)


def _tempo_graph(rate: int, speed: float) -> av.filter.Graph:
    graph = av.filter.Graph()
    graph.threads = 1
    nodes = [graph.add_abuffer(sample_rate=rate, format="flt", layout="mono", time_base=Fraction(1, rate))]
    # One filter can't go below 0.5, and above 2 it skips audio instead of blending it.
    factors = [speed] if 0.5 <= speed <= 2 else [speed**0.5, speed**0.5]
    for factor in factors:
        nodes.append(graph.add("atempo", str(factor)))
    nodes.append(graph.add("abuffersink"))
    graph.link_nodes(*nodes).configure()
    return graph
