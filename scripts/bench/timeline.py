"""When a request's audio arrived, and the statistics of that."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from bench.results import Speed, Spread, Stutter
from vox_tts.engine import PATCH_SECONDS


class Chunk(NamedTuple):
    arrived: float  # on the clock
    seconds: float  # of audio


@dataclass
class Timeline:
    sent: float
    chunks: list[Chunk] = field(default_factory=list)
    failure: str | None = None

    @property
    def first_audio(self) -> float:
        return self.chunks[0].arrived - self.sent

    @property
    def ended(self) -> float:
        return self.chunks[-1].arrived if self.chunks else self.sent

    @property
    def audio_seconds(self) -> float:
        return sum(chunk.seconds for chunk in self.chunks)

    @property
    def gaps(self) -> list[float]:
        return [later.arrived - earlier.arrived for earlier, later in pairwise(self.chunks)]

    @property
    def underruns(self) -> int:
        """How often a player runs dry, if it starts at the first chunk and resumes as soon as it can."""
        count, dry_at = 0, self.chunks[0].arrived
        for arrived, seconds in self.chunks:
            count += arrived > dry_at
            dry_at = max(dry_at, arrived) + seconds
        return count


Wave = Sequence[Timeline]  # requests that were sent together


def spread(values: Sequence[float]) -> Spread:
    """The p95 is by nearest rank, so it is a value that was seen: the largest, of fewer than 20."""
    p95 = float(np.percentile(values, 95, method="inverted_cdf"))
    return Spread(median=statistics.median(values), p95=p95, samples=len(values))


def speed(waves: Sequence[Wave]) -> Speed | None:
    """None if every request failed. A failed request's audio does not count, though its time does."""
    whole = [timeline for wave in waves for timeline in wave if not timeline.failure]
    if not whole:
        return None
    elapsed = sum(max(timeline.ended - timeline.sent for timeline in wave) for wave in waves)
    steps = [step for wave in waves for step in _steady_steps(wave)]
    return Speed(
        first_audio=spread([timeline.first_audio for timeline in whole]),
        rtf=statistics.median((timeline.ended - timeline.sent) / timeline.audio_seconds for timeline in whole),
        throughput=sum(timeline.audio_seconds for timeline in whole) / elapsed,
        underruns=sum(timeline.underruns for timeline in whole),
        longest_gap=max((gap for timeline in whole for gap in timeline.gaps), default=None),
        steady_step=statistics.median(steps) if steps else None,
        patches=[round(timeline.audio_seconds / PATCH_SECONDS, 1) for timeline in whole],
    )


def _steady_steps(wave: Wave) -> list[float]:
    """Each stream's time for a patch, from the last stream's first audio until the first stream ends."""
    if any(timeline.failure for timeline in wave):
        return []
    start, end = max(timeline.chunks[0].arrived for timeline in wave), min(timeline.ended for timeline in wave)
    steady = ([chunk for chunk in timeline.chunks if start <= chunk.arrived <= end] for timeline in wave)
    return [
        (chunks[-1].arrived - chunks[0].arrived) * PATCH_SECONDS / sum(chunk.seconds for chunk in chunks[1:])
        for chunks in steady
        if len(chunks) > 1
    ]


def stutter(running: Timeline, newcomer: Timeline) -> Stutter | None:
    """None unless the running stream was heard both before the newcomer came and after it first spoke."""
    earlier = sum(chunk.arrived <= newcomer.sent for chunk in running.chunks[1:])
    if not earlier or running.ended <= newcomer.chunks[0].arrived:
        return None
    return Stutter(
        usual_gap=_usual(running.gaps[:earlier]),
        longest_gap=max(running.gaps[earlier:]),
        newcomer_first_audio=newcomer.first_audio,
    )


def _usual(gaps: Sequence[float]) -> float:
    """The median by time. A network splits chunks, and the pieces' tiny gaps would rule a plain median."""
    gaps, half = sorted(gaps), sum(gaps) / 2
    return next(gap for gap, total in zip(gaps, accumulate(gaps), strict=True) if total >= half)
