"""What got worse since an earlier run."""

import json
from pathlib import Path

from vox_serving.roundtrip.cases import Case
from vox_serving.roundtrip.errors import CannotJudgeError
from vox_serving.roundtrip.results import Result, totals

_CHANCE_ERRORS = 2  # in a few short cases, a misheard word or two is already several points


class Baseline:
    def __init__(self, path: Path, cases: list[Case], recogniser: str) -> None:
        """`path` is an earlier report's folder, or its `results.json`."""
        try:
            saved = json.loads((path / "results.json" if path.is_dir() else path).read_bytes())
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
        """`tolerance` is how far a language's error rate may rise, over the cases that both runs heard."""
        found, heard_before, heard_now = [], [], []
        for new in results:
            old = self._before.get((new.name, new.text))
            was = old.status if old else "absent"
            if (new.status == "failed" and was != "failed") or (new.status == "skipped" and was == "passed"):
                found.append(f"{new.name}: {was} in the baseline, {new.status} now")
            elif new.broken:
                found.append(f"{new.name}: a broken reply, which no baseline excuses")
            if old and old.length and new.length and (old.language, old.unit) == (new.language, new.unit):
                heard_before.append(old)
                heard_now.append(new)
        for before, now in zip(totals(heard_before), totals(heard_now), strict=True):
            if now.rate - before.rate > tolerance and now.errors - before.errors > _CHANCE_ERRORS:
                found.append(
                    f"{now.language}: {now.metric} rose from {100 * before.rate:.2f} to {100 * now.rate:.2f} %"
                )
        is_mute = not any(span.heard for new in results for span in new.difference)
        if is_mute and not found and any(new.status == "failed" for new in results):
            found.append("no words were heard in any case")
        return found
