"""When a request's audio arrived, and the statistics of that."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bench.results import Speed, Spread, Stutter
from vox_tts.engine import PATCH_SECONDS


class Chunk(NamedTuple):
    """One piece of a reply."""

    arrived: float  # on the clock
    seconds: float  # of audio


@dataclass
class Timeline:
    """When one request was sent, and when each of its chunks arrived."""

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
        count = 0
        dry_at = self.chunks[0].arrived
        for arrived, seconds in self.chunks:
            if arrived > dry_at:
                count += 1
            dry_at = max(dry_at, arrived) + seconds
        return count


Wave = Sequence[Timeline]  # requests that were sent together


def spread(values: Sequence[float]) -> Spread:
    """Summarise the values. The p95 is by nearest rank, so it was really seen: of fewer than 20, the largest."""
    p95 = float(np.percentile(values, 95, method="inverted_cdf"))
    return Spread(median=statistics.median(values), p95=p95, samples=len(values))


def speed(waves: Sequence[Wave]) -> Speed | None:
    """Return a case's figures, or None if every request failed. A failed request's time counts, but not its audio."""
    succeeded: list[Timeline] = []
    steps: list[float] = []
    elapsed = 0.0
    for wave in waves:
        succeeded.extend(timeline for timeline in wave if not timeline.failure)
        steps.extend(_steady_steps(wave))
        elapsed += max(timeline.ended - timeline.sent for timeline in wave)
    if not succeeded:
        return None

    gaps = []
    for timeline in succeeded:
        gaps.extend(timeline.gaps)
    return Speed(
        first_audio=spread([timeline.first_audio for timeline in succeeded]),
        rtf=statistics.median((timeline.ended - timeline.sent) / timeline.audio_seconds for timeline in succeeded),
        throughput=sum(timeline.audio_seconds for timeline in succeeded) / elapsed,
        underruns=sum(timeline.underruns for timeline in succeeded),
        longest_gap=max(gaps, default=None),
        steady_step=statistics.median(steps) if steps else None,
        patches=[round(timeline.audio_seconds / PATCH_SECONDS, 1) for timeline in succeeded],
    )


def _steady_steps(wave: Wave) -> list[float]:
    """Return each stream's time for a patch, from the last stream's first audio until the first stream ends."""
    if any(timeline.failure for timeline in wave):
        return []
    start = max(timeline.chunks[0].arrived for timeline in wave)
    end = min(timeline.ended for timeline in wave)
    steps = []
    for timeline in wave:
        chunks = [chunk for chunk in timeline.chunks if start <= chunk.arrived <= end]
        if len(chunks) > 1:
            elapsed = chunks[-1].arrived - chunks[0].arrived
            audio_seconds = sum(chunk.seconds for chunk in chunks[1:])
            steps.append(elapsed * PATCH_SECONDS / audio_seconds)
    return steps


def stutter(running: Timeline, newcomer: Timeline) -> Stutter | None:
    """Compare the running stream's gaps before and after the newcomer came.

    Returns None unless the running stream was heard both before the newcomer came and after it first spoke.
    """
    chunks_before = [chunk for chunk in running.chunks if chunk.arrived <= newcomer.sent]
    gaps_before = len(chunks_before) - 1
    if gaps_before < 1 or running.ended <= newcomer.chunks[0].arrived:
        return None
    return Stutter(
        usual_gap=_usual_gap(running.gaps[:gaps_before]),
        longest_gap=max(running.gaps[gaps_before:]),
        newcomer_first_audio=newcomer.first_audio,
    )


def _usual_gap(gaps: Sequence[float]) -> float:
    """Return the median, weighted by time. A network splits chunks, and the tiny gaps would rule a plain median."""
    remaining = sum(gaps) / 2
    for gap in sorted(gaps):
        remaining -= gap
        if remaining <= 0:
            break
    return gap
