"""What became of each case, and of the run."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

import regex

from vox_tts.asr.scoring import DiffSpan

Status = Literal["passed", "failed", "skipped"]

# The command's exit statuses.
PASSED = 0
FAILED = 1
COULD_NOT_JUDGE = 2

_METRICS = {"words": "WER", "characters": "CER"}
_UNSAFE = regex.compile(r"[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}]")


@dataclass(frozen=True)
class Result:
    """What became of one case."""

    name: str
    text: str
    language: str
    status: Status
    reasons: tuple[str, ...] = ()
    broken: bool = False  # by a 5xx, or a reply that is cut off or is not audio
    # The rest is known only where there was speech.
    heard: str | None = None
    seconds: float = 0
    unit: str = ""  # "words" or "characters", in which the next two are counted
    errors: int = 0
    length: int = 0
    difference: tuple[DiffSpan, ...] = ()

    @property
    def error_rate_text(self) -> str:
        """Such as "WER 4.2 %", or empty if there is no transcript."""
        if not self.length:
            return ""
        return f"{_METRICS[self.unit]} {100 * self.errors / self.length:.1f} %"


@dataclass(frozen=True)
class Total:
    """One language's errors, over all its cases."""

    language: str
    metric: str
    cases: int
    errors: int
    length: int
    rate: float  # all errors over all words or characters
    mean_rate: float  # of the cases' own rates, as Seed-TTS-eval reports it


@dataclass
class Run:
    """One round trip: its results so far, and what they come to."""

    planned: int  # cases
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
        """The command's exit status. With a baseline, only regressions count as failures."""
        failures = self.counts["failed"] if self.regressions is None else len(self.regressions)
        if failures and (self.server_lost or not self.stopped):
            return FAILED
        return COULD_NOT_JUDGE if self.stopped else PASSED

    @property
    def headline(self) -> str:
        if self.exit_status == COULD_NOT_JUDGE:
            return "Could not judge"
        if self.regressions is None:
            return "Failed" if self.exit_status == FAILED else "Passed"
        return "Regression" if self.regressions else "No regression"

    @property
    def tally(self) -> str:
        """Such as "3 passed, 1 failed, 0 skipped, 2 not run"."""
        counts = self.counts
        tally = f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped"
        not_run = self.planned - counts.total()
        if not_run > 0:
            tally += f", {not_run} not run"
        return tally

    def as_json(self) -> dict[str, Any]:
        """Return the contents of `results.json`."""
        summary = [asdict(total) for total in totals(self.results)]
        return {"exit_status": self.exit_status, "totals": summary, **asdict(self)}


def totals(results: Iterable[Result]) -> list[Total]:
    """Return a total for each language, over the cases that have a transcript."""
    groups = defaultdict(list)
    for result in results:
        if result.length:
            groups[result.language, _METRICS[result.unit]].append(result)
    found = []
    for (language, metric), group in sorted(groups.items()):
        errors = sum(result.errors for result in group)
        length = sum(result.length for result in group)
        mean_rate = statistics.fmean(result.errors / result.length for result in group)
        found.append(Total(language, metric, len(group), errors, length, errors / length, mean_rate))
    return found


def printable(text: str) -> str:
    """Return the text, with escapes for what would steer a terminal, reorder a line, or not encode."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
