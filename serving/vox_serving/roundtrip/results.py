"""What became of each case, and of the run."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

import regex

from vox_tts.asr.scoring import Span

Status = Literal["passed", "failed", "skipped"]

_METRICS = {"words": "WER", "characters": "CER"}
_UNSAFE = regex.compile(r"[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}]")


@dataclass(frozen=True)
class Result:
    name: str
    text: str
    language: str
    status: Status
    reasons: tuple[str, ...] = ()
    broken: bool = False  # by a 5xx, or a reply that is cut off or is not audio
    # The rest is known only where there was speech.
    heard: str | None = None
    seconds: float = 0
    unit: str = ""
    errors: int = 0
    length: int = 0
    difference: tuple[Span, ...] = ()

    @property
    def figure(self) -> str:
        return f"{_METRICS[self.unit]} {100 * self.errors / self.length:.1f} %" if self.length else ""


@dataclass(frozen=True)
class Total:
    language: str
    metric: str
    cases: int
    errors: int
    length: int
    rate: float  # all errors over all words or characters
    mean_rate: float  # of the cases' own rates, as Seed-TTS-eval reports it


@dataclass
class Run:
    planned: int
    url: str = ""
    models: list[str] = field(default_factory=list)
    recogniser: str = ""
    started: str = field(default_factory=lambda: datetime.now(UTC).isoformat(" ", "seconds"))
    stopped: str | None = None  # why it could not go on
    server_lost: bool = False  # which, unlike a faulty recogniser, casts no doubt on the failures so far
    regressions: list[str] | None = None  # None without a baseline
    results: list[Result] = field(default_factory=list)

    @property
    def counts(self) -> Counter[Status]:
        return Counter(result.status for result in self.results)

    @property
    def exit_status(self) -> int:
        failed = bool(self.counts["failed"] if self.regressions is None else self.regressions)
        return 2 if self.stopped and not (failed and self.server_lost) else int(failed)

    @property
    def headline(self) -> str:
        words = ("Passed", "Failed") if self.regressions is None else ("No regression", "Regression")
        return (*words, "Could not judge")[self.exit_status]

    @property
    def tally(self) -> str:
        counts = self.counts
        left = f", {self.planned - counts.total()} not run" if counts.total() < self.planned else ""
        return f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped{left}"

    def as_json(self) -> dict[str, Any]:
        summary = [asdict(total) for total in totals(self.results)]
        return {"exit_status": self.exit_status, "totals": summary, **asdict(self)}


def totals(results: Iterable[Result]) -> list[Total]:
    """By language, over the cases that have a transcript."""
    groups = defaultdict(list)
    for result in results:
        if result.length:
            groups[result.language, _METRICS[result.unit]].append(result)
    found = []
    for (language, metric), group in sorted(groups.items()):
        errors, length = sum(result.errors for result in group), sum(result.length for result in group)
        mean = statistics.fmean(result.errors / result.length for result in group)
        found.append(Total(language, metric, len(group), errors, length, errors / length, mean))
    return found


def printable(text: str) -> str:
    """With escapes for what would steer a terminal, reorder a line, or not encode."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)
