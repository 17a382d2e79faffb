"""`vox-tts roundtrip`: have a server speak, and check with Whisper that the speech says the text."""

import argparse
import shutil
import signal
import sys
import tempfile
import traceback
from contextlib import ExitStack, closing
from pathlib import Path

from vox_serving.child_server import live_server
from vox_serving.client import ApiClient, base_url
from vox_serving.roundtrip import built_in
from vox_serving.roundtrip.baseline import Baseline
from vox_serving.roundtrip.cases import Case, read_cases
from vox_serving.roundtrip.errors import CannotJudgeError, NoServerError
from vox_serving.roundtrip.judging import try_case
from vox_serving.roundtrip.report import Report
from vox_serving.roundtrip.results import Run, printable, totals
from vox_serving.roundtrip.speaking import SpeechSource
from vox_serving.settings import Settings
from vox_tts.asr.extra import check_installed
from vox_tts.asr.recogniser import Recogniser
from vox_tts.errors import VoxError


def say(line: str) -> None:
    encoding = sys.stdout.encoding  # Windows pipes can't take Chinese
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def choose_cases(options: argparse.Namespace) -> list[Case]:
    cases = read_cases(options.cases) if options.cases else built_in.CASES
    if not (chosen := [case for case in cases if any(part in case.name for part in options.only or [""])]):
        raise CannotJudgeError("No case's name matches --only." if cases else f"{options.cases} holds no cases.")
    return chosen[: options.limit]


def connect(options: argparse.Namespace, folder: Path, stack: ExitStack) -> SpeechSource:
    url = options.url
    if options.serve:
        say(f"Starting vox-tts on {options.serve}. The first time, that includes its download: 5 GB for VoxCPM2.")
        model = str(Path(options.serve).resolve()) if Path(options.serve).exists() else options.serve
        try:
            server = stack.enter_context(live_server("--model", model, "--device", options.device))
        except RuntimeError as error:  # it quotes the log
            (folder / "server.log").write_text(str(error), encoding="utf-8")
            raise CannotJudgeError(" ".join(str(error).split())) from error
        stack.callback(shutil.copyfile, server.log, folder / "server.log")
        url = server.url
    client = ApiClient(base_url(url), options.api_key or "", options.timeout)
    return SpeechSource(client, model=options.model, voice=options.voice, seed=options.seed)


def check(options: argparse.Namespace, stack: ExitStack) -> Run:
    """Raises only before the first case. After that, whatever stops the run leaves a report of the cases so far."""
    check_installed("The round trip")
    cases = choose_cases(options)
    recogniser = stack.enter_context(closing(Recogniser(options.asr_model, options.device)))
    baseline = options.baseline and Baseline(options.baseline, cases, recogniser.name)
    say(f"Loading {recogniser.name}.")
    recogniser.knows("en")  # which loads it, so that a mistyped name shows before the server is waited for
    folder = options.report or Path(tempfile.mkdtemp(prefix="roundtrip-"))
    report = stack.enter_context(closing(Report(folder, len(cases))))
    source = connect(options, folder, stack)
    run = Run(len(cases), source.url, recogniser=recogniser.name, stopped="The round trip itself failed.")
    try:
        for number, case in enumerate(cases, 1):
            result, recording = try_case(case, source, recogniser, options.language, options.max_error_rate)
            report.keep(result, recording)
            run.results.append(result)
            details = "; ".join(filter(None, [result.figure, *result.reasons]))
            say(f"[{number}/{len(cases)}] {result.status:7} {result.name}  {details}")
        run.stopped = "Every case was skipped." if run.counts["skipped"] == len(cases) else None
    except (CannotJudgeError, VoxError) as error:
        run.stopped, run.server_lost = str(error), isinstance(error, NoServerError)
    except KeyboardInterrupt:
        run.stopped = "The run was interrupted."
    finally:
        run.models = sorted(source.speakers)
        run.regressions = baseline.regressions(run.results, options.tolerance) if baseline else None
        if run.results:  # else an earlier report is worth more
            say(f"Report: {report.write(run)}")
    return run


def summarise(run: Run) -> None:
    if run.models:
        say(f"Spoken by {', '.join(run.models)}; heard by {run.recogniser}.")
    for total in totals(run.results):
        rates = f"{100 * total.rate:.2f} % ({total.errors} of {total.length}), {100 * total.mean_rate:.2f} % by case"
        say(f"{total.language}: {total.metric} {rates}")
    for regression in run.regressions or ():
        say(f"Worse: {regression}")
    say(f"{run.headline}: {run.tally}. {run.stopped or ''}".strip())


def roundtrip(_: Settings, options: argparse.Namespace) -> int:
    try:
        with ExitStack() as stack:
            # So that a CI job that is cancelled still gets its report.
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
            run = check(options, stack)
    except (CannotJudgeError, VoxError, OSError, KeyboardInterrupt) as error:
        say(f"Could not judge. {str(error) or 'The run was interrupted.'}")
        return 2
    except Exception:  # Python's own status for it is 1, which would blame the speech
        traceback.print_exc()
        return 2
    summarise(run)
    return run.exit_status
