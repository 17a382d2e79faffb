"""The one thread that owns the device. It loads, captures, prefills and steps, and never waits for a reader."""

import atexit
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

import torch

from vox_tts.engine import PATCH_SECONDS, EngineStatus, Segment
from vox_tts.errors import OutOfMemoryError, RunawayError, UnavailableError, VoxError
from vox_tts.voxcpm.channel import Channel, Outbox
from vox_tts.voxcpm.device import is_out_of_memory
from vox_tts.voxcpm.pacing import Pacer
from vox_tts.voxcpm.prefill import PASS_POSITIONS
from vox_tts.voxcpm.prompt import Prompt
from vox_tts.voxcpm.runner import Newcomer, Patch, Row, Runner, Step
from vox_tts.voxcpm.scheduler import Scheduler

logger = logging.getLogger(__name__)

_MIN_PATCHES = 4  # the stop head is not heeded sooner

# The work on new voices and long prompts between two steps, in prompt positions. With the one pass that the other
# newcomers share, it bounds the pause that running streams hear. It must cover a full pass, or that would never run.
PREFILL_BUDGET = PASS_POSITIONS


@dataclass(eq=False)
class Job:
    segment: Segment
    prompt: Prompt
    channel: Channel
    patches: int = 0  # sent so far

    @property
    def cancelled(self) -> bool:
        return self.channel.closed


class Worker:
    _scheduler: Scheduler[Job]

    def __init__(self, build_runner: Callable[[], Runner], max_queue: int) -> None:
        """Returns once the runner is built, or raises what building it raised."""
        self._failure: str | None = None
        self._changed = threading.Condition()  # guards it and the scheduler; never held while the device works
        self._rows: dict[Job, Row] = {}
        self._running: Step | None = None
        self._outbox = Outbox()
        self._pacer = Pacer()
        built: Future[None] = Future()
        self._thread = threading.Thread(
            target=self._main, args=(build_runner, max_queue, built), name="voxcpm-worker", daemon=True
        )
        self._thread.start()
        atexit.register(self.close)  # a thread still inside torch when Python exits aborts the process
        try:
            built.result()
        except BaseException:  # Ctrl-C too: the thread must not go on to serve nobody
            self._stop("Loading was abandoned.")
            raise

    def submit(self, job: Job, *, admitted: bool) -> None:
        with self._changed:
            if self._failure:
                raise UnavailableError(self._failure)
            self._scheduler.add(job, admitted=admitted)
            self._changed.notify()

    def status(self) -> EngineStatus:
        with self._changed:
            return EngineStatus(len(self._scheduler.running), len(self._scheduler.waiting), self._failure)

    def close(self) -> None:
        self._stop("The engine was closed.")
        self._thread.join()
        atexit.unregister(self.close)

    def _stop(self, reason: str) -> None:
        with self._changed:
            self._failure = self._failure or reason
            self._changed.notify()

    @torch.inference_mode()
    def _main(self, build_runner: Callable[[], Runner], max_queue: int, built: Future[None]) -> None:
        try:
            runner = build_runner()
        except BaseException as error:
            built.set_exception(error)
            return
        self._scheduler = Scheduler(runner.max_streams, max_queue)
        built.set_result(None)
        try:
            while self._wait_for_work():
                self._admit(runner)
                self._step(runner)
        except Exception as error:
            logger.exception("The engine has failed")
            self._stop(f"The engine has failed with {type(error).__name__}; its log has the details.")
        with self._changed:
            for jobs in (self._scheduler.running, self._scheduler.waiting):
                while jobs:
                    self._outbox.put(jobs.pop().channel, UnavailableError(self._failure))
        self._outbox.send()

    def _wait_for_work(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._failure or self._scheduler.running or self._scheduler.waiting)
            return self._failure is None

    def _admit(self, runner: Runner) -> None:
        with self._changed:
            dropped = self._scheduler.drop_cancelled()
            self._scheduler.admit()
            newcomers = [job for job in self._scheduler.running if job not in self._rows]
        for job in dropped:
            self._release(runner, job)

        sharing, unprepared, room = [], [], PASS_POSITIONS
        for job in sorted(newcomers, key=lambda job: job.segment.is_extra):
            if (positions := runner.room_for(job.prompt)) is None:
                unprepared.append(job)
            elif positions <= room:
                sharing.append(job)
                room -= positions
        if sharing:
            self._start(runner, sharing)
        if unprepared:
            self._prepare(runner, unprepared)

    def _prepare(self, runner: Runner, jobs: list[Job]) -> None:
        self._collect(runner)  # encoding a clip takes the host many calls, which no audio must wait for
        self._outbox.send()
        budget: float = PREFILL_BUDGET
        for job in sorted(jobs, key=lambda job: job.prompt is not runner.preparing):
            try:
                if (budget := runner.prepare(job.prompt, budget)) < 0:
                    return
            except Exception as error:
                self._survive(error, runner, [job])
            else:
                self._start(runner, [job])

    def _start(self, runner: Runner, jobs: list[Job]) -> None:
        try:
            rows = runner.admit_together([Newcomer(job.prompt, job.segment.seed, job.segment.cfg) for job in jobs])
        except Exception as error:
            self._survive(error, runner, jobs)
        else:
            self._rows.update(zip(jobs, rows, strict=True))

    def _step(self, runner: Runner) -> None:
        """Launch a step, and only then send the audio of the one before. A row that has ended runs once in vain."""
        launched = self._launch(runner)
        self._collect(runner)
        self._outbox.send()
        self._running = launched
        # Without graphs a launch takes as long as the step, which audio must not wait for.
        runs_ahead = runner.eager_reason is None
        if launched and runs_ahead and len(self._rows) > 1:
            self._pacer.sleep_during(launched)
            return
        # A lone stream's step in vain would hold up the next sentence, so its stop flag is read first.
        self._collect(runner)
        if not (runs_ahead and self._rows):
            self._outbox.send()

    def _launch(self, runner: Runner) -> Step | None:
        if not self._rows:
            return None
        try:
            step = runner.launch()
        except Exception as error:
            self._survive(error, runner, list(self._rows))
            return None
        self._pacer.launched()
        return step

    def _collect(self, runner: Runner) -> None:
        """Wait for the running step, if there is one, and put its audio in the outbox."""
        step, self._running = self._running, None
        if step:
            self._pacer.ended(step)
            patches = step.patches()
            for job, row in list(self._rows.items()):
                if row in patches:
                    self._record(runner, job, patches[row])

    def _survive(self, error: Exception, runner: Runner, jobs: list[Job]) -> None:
        """Out of memory fails only these jobs. Any other error may have spoilt the device itself."""
        if not is_out_of_memory(error):
            raise error
        logger.error("Out of memory; failing %d requests. Lower --max-streams if this recurs.", len(jobs))
        for job in jobs:
            self._finish(runner, job, OutOfMemoryError("The device ran out of memory. Try again."))
        torch.cuda.empty_cache()  # cuBLAS and the driver allocate beside torch, and can't have what it holds in reserve

    def _record(self, runner: Runner, job: Job, patch: Patch) -> None:
        self._outbox.put(job.channel, patch.audio)
        job.patches += 1
        if (patch.wants_stop and job.patches >= _MIN_PATCHES) or job.patches == job.segment.max_patches:
            self._finish(runner, job, None)
        elif job.patches == job.prompt.runaway_patches:
            seconds = job.patches * PATCH_SECONDS
            message = f"The model was still speaking after {seconds:.1f} s, far longer than the text takes."
            self._finish(runner, job, RunawayError(message))

    def _finish(self, runner: Runner, job: Job, error: VoxError | None) -> None:
        self._release(runner, job)
        with self._changed:
            self._scheduler.finish(job)
        self._outbox.put(job.channel, error)

    def _release(self, runner: Runner, job: Job) -> None:
        if row := self._rows.pop(job, None):  # it has none until its prompt is ready
            runner.release(row)
