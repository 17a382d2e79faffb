"""Sends a plan's requests to one subject, and records when their audio arrives."""

import asyncio
import math
import sys
import time
from collections.abc import Callable, Sequence

from bench.results import Outcome, Run
from bench.subject import BenchmarkError, Speech, Subject, UnsupportedError, describe
from bench.timeline import Chunk, Timeline, speed, stutter
from bench.workload import MAX_PATCHES, Case, Plan, Request, RequestFactory
from vox_tts.engine import PATCH_SECONDS

_WARM_UP_PATCHES = 2  # the second is the first that is fed back
_LEAD_SECONDS = 6 * PATCH_SECONDS  # of the running stream's audio, before the newcomer arrives
_TAIL_SECONDS = 2 * PATCH_SECONDS  # and after the newcomer has finished


def run_cases(name: str, subject: Subject, plan: Plan) -> Run:
    """Warm up and measure each case in turn."""
    outcomes = []
    for case in plan.cases:
        print(f"{name}: {case}", file=sys.stderr, flush=True)
        outcomes.append(asyncio.run(_run_case(subject, plan, case)))
    return Run(outcomes=outcomes, notes=sorted(subject.notes))


async def _run_case(subject: Subject, plan: Plan, case: Case) -> Outcome:
    outcome = Outcome(kind=case.kind, streams=case.streams, failures=[])
    try:
        if case.kind == "stutter" and not subject.batches:
            raise UnsupportedError("it serves one request at a time")
        await _warm_up(subject, plan, case)
    except UnsupportedError as error:
        outcome["skipped"] = describe(error)
        return outcome
    except Exception as error:
        outcome["failures"].append(f"while warming up: {describe(error)}")
        return outcome

    if case.kind == "stutter":
        await _measure_stutter(subject, plan, case, outcome)
    else:
        await _measure_speed(subject, plan, case, outcome)
    return outcome


async def _warm_up(subject: Subject, plan: Plan, case: Case) -> None:
    """Have the subject meet the case's voice, which caches it, and then the case's batch size."""
    factory = RequestFactory(plan, case, "warm up")
    kind = "new" if case.kind == "stutter" else case.kind
    request = factory.request(kind, _WARM_UP_PATCHES)
    speech = subject.prepare(request)
    await speech(lambda _: True)
    if request.voice:
        subject.check_cloning(request)

    if subject.batches and case.streams > 1:
        requests = [factory.request("plain", _WARM_UP_PATCHES) for _ in range(case.streams)]
        wave = await send_wave(subject, requests)
        for failure in _failures(wave):
            subject.notes.add(f"A warm-up request failed: {failure}")


async def _measure_speed(subject: Subject, plan: Plan, case: Case, outcome: Outcome) -> None:
    """Send the case's waves, one after another, and fill in `outcome`."""
    factory = RequestFactory(plan, case)
    waves = []
    for _ in range(plan.waves(case)):
        requests = [factory.request(case.kind, plan.patches) for _ in range(case.streams)]
        wave = await send_wave(subject, requests)
        outcome["failures"].extend(_failures(wave))
        waves.append(wave)
    figures = speed(waves)
    if figures:
        outcome["speed"] = figures


async def _measure_stutter(subject: Subject, plan: Plan, case: Case, outcome: Outcome) -> None:
    """Send a request with a long new clip while another stream is running, and fill in `outcome`."""
    factory = RequestFactory(plan, case)
    long_speech = subject.prepare(factory.request("plain", MAX_PATCHES))
    cloned_speech = subject.prepare(factory.request("stutter", _WARM_UP_PATCHES))
    loop = asyncio.get_running_loop()
    under_way = asyncio.Event()
    hang_up_at = math.inf  # seconds of the running stream's audio
    running = Timeline(time.perf_counter())

    def keep_listening() -> bool:
        if running.audio_seconds >= _LEAD_SECONDS:
            loop.call_soon_threadsafe(under_way.set)
        return running.audio_seconds < hang_up_at

    listening = asyncio.create_task(_record(long_speech, running, keep_listening))
    listening.add_done_callback(lambda _: under_way.set())
    await under_way.wait()
    newcomer = await _record(cloned_speech, Timeline(time.perf_counter()))
    hang_up_at = running.audio_seconds + _TAIL_SECONDS
    await listening

    outcome["failures"] = _failures([running, newcomer])
    if outcome["failures"]:
        return
    figures = stutter(running, newcomer)
    if figures:
        outcome["stutter"] = figures
    else:
        outcome["skipped"] = "the running stream ended before the newcomer spoke"


async def send_wave(subject: Subject, requests: Sequence[Request]) -> list[Timeline]:
    """Send the requests at once, and return their timelines when all have ended."""
    speeches = [subject.prepare(request) for request in requests]
    sent = time.perf_counter()
    recordings = [_record(speech, Timeline(sent)) for speech in speeches]
    return await asyncio.gather(*recordings)


async def _record(speech: Speech, timeline: Timeline, keep_listening: Callable[[], bool] = lambda: True) -> Timeline:
    """Run the speech, and note its chunks or its failure in `timeline`."""

    def hear(seconds: float) -> bool:
        timeline.chunks.append(Chunk(time.perf_counter(), seconds))
        return keep_listening()

    try:
        await speech(hear)
        if not timeline.chunks:
            raise BenchmarkError("the reply held no audio")
    except Exception as error:  # whatever a subject raises is a result
        timeline.failure = describe(error)
    return timeline


def _failures(timelines: Sequence[Timeline]) -> list[str]:
    return [timeline.failure for timeline in timelines if timeline.failure]
