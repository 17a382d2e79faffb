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
from vox_serving.roundtrip.results import COULD_NOT_JUDGE, Result, Run, printable, totals
from vox_serving.roundtrip.speaking import SpeechSource
from vox_serving.settings import Settings
from vox_tts.asr.extra import check_installed
from vox_tts.asr.recogniser import Recogniser
from vox_tts.errors import VoxError

_INTERRUPTED = "The run was interrupted."


def roundtrip(settings: Settings, options: argparse.Namespace) -> int:
    """Run the round trip, and return its exit status: 0 if it passed, 1 if it failed, and 2 if it could not judge."""
    try:
        with ExitStack() as stack:
            # SIGTERM acts as Ctrl-C, so that a CI job that is cancelled still gets its report.
            earlier_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, earlier_handler)
            run = _run(options, settings.asr_device, stack)
    except (CannotJudgeError, VoxError, OSError, KeyboardInterrupt) as error:
        _print(f"Could not judge. {str(error) or _INTERRUPTED}")
        return COULD_NOT_JUDGE
    except Exception:  # Python's own status for it is 1, which would blame the speech
        traceback.print_exc()
        return COULD_NOT_JUDGE
    _print_summary(run)
    return run.exit_status


def _run(options: argparse.Namespace, asr_device: str, stack: ExitStack) -> Run:
    """Try the cases, and write the report.

    It raises only before the first case. After that, whatever stops the run leaves a report of the cases so far.
    """
    check_installed("The round trip")
    cases = _choose_cases(options)
    recogniser = stack.enter_context(closing(Recogniser(options.asr_model, options.device, asr_device)))
    baseline = Baseline(options.baseline, cases, recogniser.name) if options.baseline else None
    _print(f"Loading {recogniser.name}.")
    recogniser.knows("en")  # which loads it, so that a mistyped name shows before the server is waited for

    folder = options.report or Path(tempfile.mkdtemp(prefix="roundtrip-"))
    report = stack.enter_context(closing(Report(folder, len(cases))))
    url = options.url
    if options.serve:
        url = _start_server(options, folder / "server.log", stack)
    client = ApiClient(base_url(url), options.api_key or "", options.timeout)
    source = SpeechSource(client, model=options.model, voice=options.voice, seed=options.seed)

    # That reason stands only if an error that is not expected ends the loop.
    run = Run(len(cases), source.url, recogniser=recogniser.name, stopped="The round trip itself failed.")
    try:
        for number, case in enumerate(cases, 1):
            result, recording = try_case(case, source, recogniser, options.language, options.max_error_rate)
            if recording:
                report.keep_audio(result.name, recording)
            run.results.append(result)
            _print_result(f"{number}/{len(cases)}", result)
        run.stopped = "Every case was skipped." if run.counts["skipped"] == len(cases) else None
    except (CannotJudgeError, VoxError) as error:
        run.stopped = str(error)
        run.server_lost = isinstance(error, NoServerError)
    except KeyboardInterrupt:
        run.stopped = _INTERRUPTED
    finally:
        run.models = sorted(source.models_heard)
        if baseline:
            run.regressions = baseline.regressions(run.results, options.tolerance)
        if run.results:  # else an earlier report is worth more
            page = report.write(run)
            _print(f"Report: {page}")
    return run


def _choose_cases(options: argparse.Namespace) -> list[Case]:
    """Return the cases that `--cases`, `--only` and `--limit` ask for."""
    cases = read_cases(options.cases) if options.cases else built_in.CASES
    if not cases:
        raise CannotJudgeError(f"{options.cases} holds no cases.")
    if options.only:
        cases = [case for case in cases if any(part in case.name for part in options.only)]
        if not cases:
            raise CannotJudgeError("No case's name matches --only.")
    return cases[: options.limit]


def _start_server(options: argparse.Namespace, log: Path, stack: ExitStack) -> str:
    """Start the server of `--serve`, and return its address. It stops with `stack`, and its log is kept."""
    _print(f"Starting vox-tts on {options.serve}. The first time, that includes its download: 5 GB for VoxCPM2.")
    model = options.serve
    if Path(model).exists():
        model = str(Path(model).resolve())  # the server runs in another folder
    try:
        server = stack.enter_context(live_server("--model", model, "--device", options.device))
    except RuntimeError as error:  # it quotes the log
        log.write_text(str(error), encoding="utf-8")
        raise CannotJudgeError(" ".join(str(error).split())) from error
    stack.callback(shutil.copyfile, server.log, log)
    return server.url


def _print_result(place: str, result: Result) -> None:
    details = "; ".join(detail for detail in (result.error_rate_text, *result.reasons) if detail)
    _print(f"[{place}] {result.status:7} {result.name}  {details}")


def _print_summary(run: Run) -> None:
    if run.models:
        _print(f"Spoken by {', '.join(run.models)}; heard by {run.recogniser}.")
    for total in totals(run.results):
        overall = f"{100 * total.rate:.2f} % ({total.errors} of {total.length})"
        _print(f"{total.language}: {total.metric} {overall}, {100 * total.mean_rate:.2f} % by case")
    for regression in run.regressions or ():
        _print(f"Worse: {regression}")
    _print(f"{run.headline}: {run.tally}. {run.stopped or ''}".strip())


def _print(line: str) -> None:
    """Print the line, with escapes for what is unsafe or can't be encoded: Windows pipes can't take Chinese."""
    encoding = sys.stdout.encoding
    encoded = printable(line).encode(encoding, "backslashreplace")
    print(encoded.decode(encoding), flush=True)
