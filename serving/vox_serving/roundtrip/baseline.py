"""What got worse since an earlier run."""

import json
from pathlib import Path

from vox_serving.roundtrip.cases import Case
from vox_serving.roundtrip.errors import CannotJudgeError
from vox_serving.roundtrip.results import Result, totals

_CHANCE_ERRORS = 2  # in a few short cases, a misheard word or two is already several points


class Baseline:
    """An earlier run's results, to compare with. A case is the same one if its name and its text are."""

    def __init__(self, path: Path, cases: list[Case], recogniser: str) -> None:
        """Read an earlier report's folder, or its `results.json`, and check that it can be compared."""
        try:
            file = path / "results.json" if path.is_dir() else path
            saved = json.loads(file.read_bytes())
            self._before = {(old["name"], old["text"]): Result(**old) for old in saved["results"]}
            totals(self._before.values())  # so that a damaged figure shows now, and not after the run
            heard_by = saved["recogniser"]
        except OSError as error:
            raise CannotJudgeError(f"The baseline {error.filename} can't be read: {error.strerror}.") from error
        except (ValueError, LookupError, TypeError) as error:
            raise CannotJudgeError(f"The baseline {path} is not the results.json of a run.") from error
        if heard_by != recogniser:
            raise CannotJudgeError(f"The baseline was heard by {heard_by}. Give that as --asr-model to compare.")
        if not any((case.name, case.text) in self._before for case in cases):
            raise CannotJudgeError("The baseline has none of these cases.")

    def regressions(self, results: list[Result], tolerance: float) -> list[str]:
        """Return a line for each thing that got worse. `tolerance` is how far a language's error rate may rise."""
        found = self._worse_cases(results) + self._worse_rates(results, tolerance)
        if not found and _is_mute(results):
            found.append("no words were heard in any case")
        return found

    def _worse_cases(self, results: list[Result]) -> list[str]:
        found = []
        for new in results:
            old = self._before.get((new.name, new.text))
            was = old.status if old else "absent"
            newly_failed = new.status == "failed" and was != "failed"
            newly_skipped = new.status == "skipped" and was == "passed"
            if newly_failed or newly_skipped:
                found.append(f"{new.name}: {was} in the baseline, {new.status} now")
            elif new.broken:
                found.append(f"{new.name}: a broken reply, which no baseline excuses")
        return found

    def _worse_rates(self, results: list[Result], tolerance: float) -> list[str]:
        """Compare each language's error rate, over the cases that both runs heard."""
        heard_before = []
        heard_now = []
        for new in results:
            old = self._before.get((new.name, new.text))
            if old and old.length and new.length and old.language == new.language and old.unit == new.unit:
                heard_before.append(old)
                heard_now.append(new)

        found = []
        for before, now in zip(totals(heard_before), totals(heard_now), strict=True):
            if now.rate - before.rate > tolerance and now.errors - before.errors > _CHANCE_ERRORS:
                rise = f"from {100 * before.rate:.2f} to {100 * now.rate:.2f} %"
                found.append(f"{now.language}: {now.metric} rose {rise}")
        return found


def _is_mute(results: list[Result]) -> bool:
    """Return whether a case failed, and no word was heard in any."""
    for result in results:
        if any(span.heard for span in result.difference):
            return False
    return any(result.status == "failed" for result in results)
