"""Putting one subject through the plan's cases."""

import asyncio
import sys
import time
from collections.abc import Callable, Sequence

from bench.results import Outcome, Run
from bench.subject import BenchmarkError, Speech, Subject, UnsupportedError, describe
from bench.timeline import Chunk, Timeline, speed, stutter
from bench.workload import MAX_PATCHES, Case, Plan, Request, Script
from vox_tts.engine import PATCH_SECONDS

_WARM_UP_PATCHES = 2  # the second is the first that is fed back
_LEAD_SECONDS = 6 * PATCH_SECONDS  # of the running stream's audio, before the newcomer arrives
_TAIL_SECONDS = 2 * PATCH_SECONDS  # and after the newcomer has finished


def run_cases(name: str, subject: Subject, plan: Plan) -> Run:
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
        await _warm_up(subject, Script(plan, case, "warm up"), case)
    except UnsupportedError as error:
        outcome["skipped"] = describe(error)
        return outcome
    except Exception as error:
        outcome["failures"].append(f"while warming up: {describe(error)}")
        return outcome

    script = Script(plan, case)
    if case.kind == "stutter":
        await _measure_stutter(subject, script, outcome)
        return outcome
    waves = [
        await send_wave(subject, [script.request(case.kind, plan.patches) for _ in range(case.streams)])
        for _ in range(plan.waves(case))
    ]
    outcome["failures"] = [timeline.failure for wave in waves for timeline in wave if timeline.failure]
    if figures := speed(waves):
        outcome["speed"] = figures
    return outcome


async def _warm_up(subject: Subject, script: Script, case: Case) -> None:
    """Meets the case's voice, which caches it, and then the case's batch size."""
    request = script.request("new" if case.kind == "stutter" else case.kind, _WARM_UP_PATCHES)
    await subject.prepare(request)(lambda _: True)
    if request.voice:
        subject.check_cloning(request)
    if subject.batches and case.streams > 1:
        wave = await send_wave(subject, [script.request("plain", _WARM_UP_PATCHES) for _ in range(case.streams)])
        subject.notes.update(f"A warm-up request failed: {timeline.failure}" for timeline in wave if timeline.failure)


async def send_wave(subject: Subject, requests: Sequence[Request]) -> list[Timeline]:
    speeches = [subject.prepare(request) for request in requests]
    sent = time.perf_counter()
    return await asyncio.gather(*(_record(speech, Timeline(sent)) for speech in speeches))


async def _record(speech: Speech, timeline: Timeline, go_on: Callable[[], bool] = lambda: True) -> Timeline:
    def hear(seconds: float) -> bool:
        timeline.chunks.append(Chunk(time.perf_counter(), seconds))
        return go_on()

    try:
        await speech(hear)
        if not timeline.chunks:
            raise BenchmarkError("the reply held no audio")
    except Exception as error:  # whatever a subject raises is a result
        timeline.failure = describe(error)
    return timeline


async def _measure_stutter(subject: Subject, script: Script, outcome: Outcome) -> None:
    long_speech = subject.prepare(script.request("plain", MAX_PATCHES))
    cloned_speech = subject.prepare(script.request("stutter", _WARM_UP_PATCHES))
    loop, under_way = asyncio.get_running_loop(), asyncio.Event()
    running, hang_up_at = Timeline(time.perf_counter()), float("inf")

    def go_on() -> bool:
        if running.audio_seconds >= _LEAD_SECONDS:
            loop.call_soon_threadsafe(under_way.set)
        return running.audio_seconds < hang_up_at

    listening = asyncio.create_task(_record(long_speech, running, go_on))
    listening.add_done_callback(lambda _: under_way.set())
    await under_way.wait()
    newcomer = await _record(cloned_speech, Timeline(time.perf_counter()))
    hang_up_at = running.audio_seconds + _TAIL_SECONDS
    await listening

    outcome["failures"] = [timeline.failure for timeline in (running, newcomer) if timeline.failure]
    if outcome["failures"]:
        return
    if figures := stutter(running, newcomer):
        outcome["stutter"] = figures
    else:
        outcome["skipped"] = "the running stream ended before the newcomer spoke"
