"""The one thread that owns the device. It loads, captures, steps and unloads, and never waits for a reader."""

import atexit
import logging
import threading
import time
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

_MIN_PATCHES = 4  # a stream's stop flag is not heeded before it has made so many

# The work on new voices and long prompts between two steps, in prompt positions. With the one pass that the other
# newcomers share, it bounds the pause that running streams hear. It must cover a full pass, or that would never run.
PREFILL_BUDGET = PASS_POSITIONS


@dataclass(eq=False)
class Job:
    """A segment that waits or is being spoken, with the channel that its audio goes to."""

    segment: Segment
    prompt: Prompt
    channel: Channel
    patches: int = 0  # sent so far

    @property
    def cancelled(self) -> bool:
        return self.channel.closed


class Worker:
    """The thread that speaks jobs. Each round of its loop admits the newcomers, and then steps all streams.

    Its public methods can be called from any thread.
    """

    _scheduler: Scheduler[Job]  # made once the runner is, which knows the number of streams

    def __init__(
        self, load: Callable[[], Runner], load_again: Callable[[], Runner], release: Callable[[], None], max_queue: int
    ) -> None:
        """Start the thread, and wait until `load` has built the runner. Raises what that raised.

        The thread also calls `release`, once it has dropped a runner, and `load_again`, which may be refused with an
        `UnavailableError`.
        """
        self._changed = threading.Condition()  # guards the scheduler and the next five; not held while the device works
        self._failure: str | None = None  # why the worker has stopped
        self._is_loaded = False
        self._idle_since: float | None = None
        self._unloads: list[Future[None]] = []  # one for each caller who waits
        self._wakes: list[Future[None]] = []  # likewise

        self._load_again = load_again
        self._release_memory = release
        self._runner: Runner | None = None
        self._rows: dict[Job, Row] = {}
        self._running: Step | None = None  # launched, and not yet collected
        self._outbox = Outbox()
        self._pacer = Pacer()
        built: Future[None] = Future()
        self._thread = threading.Thread(
            target=self._main, args=(load, max_queue, built), name="voxcpm-worker", daemon=True
        )
        self._thread.start()
        atexit.register(self.close)  # a thread still inside torch when Python exits aborts the process
        try:
            built.result()
        except BaseException:  # Ctrl-C too: the thread must not go on to serve nobody
            self._stop("Loading was abandoned.")
            raise

    def submit(self, job: Job, *, admitted: bool) -> None:
        """Queue the job. Raises if the worker has stopped, or if the queue is full and the job is not `admitted`."""
        with self._changed:
            if self._failure:
                raise UnavailableError(self._failure)
            self._scheduler.add(job, admitted=admitted)
            self._changed.notify()

    def unload(self) -> None:
        """Drop the runner once no job is left, and wait for that. Meanwhile `wake` keeps its callers waiting."""
        with self._changed:
            if self._failure:
                return
            unloaded = self._ask(self._unloads)
        unloaded.result()

    def wake(self) -> Future[None] | None:
        """Have the runner loaded again, and return the future of that; or None if there is no need."""
        with self._changed:
            if self._failure:
                raise UnavailableError(self._failure)
            if self._is_loaded and not self._unloads:
                return None
            return self._ask(self._wakes)

    def status(self) -> EngineStatus:
        with self._changed:
            idle_seconds = 0 if self._idle_since is None else time.monotonic() - self._idle_since
            return EngineStatus(
                len(self._scheduler.running),
                len(self._scheduler.waiting),
                self._failure,
                is_loaded=self._is_loaded,
                idle_seconds=idle_seconds,
            )

    def close(self) -> None:
        """Fail the jobs that are left, and wait for the thread to end."""
        self._stop("The engine was closed.")
        self._thread.join()
        atexit.unregister(self.close)

    def _ask(self, callers: list[Future[None]]) -> Future[None]:
        """Add a caller who waits for the thread. `_changed` must be held."""
        future: Future[None] = Future()
        future.set_running_or_notify_cancel()  # so that a caller who gives up can't cancel it
        callers.append(future)
        self._changed.notify()
        return future

    def _stop(self, reason: str) -> None:
        """Tell the thread to end. The first reason given is the one that callers are told."""
        with self._changed:
            self._failure = self._failure or reason
            self._changed.notify()

    @torch.inference_mode()
    def _main(self, load: Callable[[], Runner], max_queue: int, built: Future[None]) -> None:
        try:
            self._runner = load()
        except BaseException as error:
            built.set_exception(error)
            return
        self._scheduler = Scheduler(self._runner.max_streams, max_queue)
        self._is_loaded = True
        built.set_result(None)
        try:
            while self._wait_for_work():
                if self._runner and self._has_jobs():
                    self._admit(self._runner)
                    self._step(self._runner)
                elif self._unloads:
                    self._unload()
                else:
                    self._wake()
        except Exception as error:
            logger.exception("The engine has failed")
            self._stop(f"The engine has failed with {type(error).__name__}; its log has the details.")
        self._runner = None
        with self._changed:
            self._refuse_all(str(self._failure))
            _answer(self._unloads)

    def _has_jobs(self) -> bool:
        return bool(self._scheduler.running or self._scheduler.waiting)

    def _wait_for_work(self) -> bool:
        """Wait until there is something to do, and return True; or until the worker is stopped, and return False."""
        with self._changed:
            while not (self._failure or self._has_jobs() or self._wakes or self._unloads):
                self._idle_since = self._idle_since or time.monotonic()
                self._changed.wait()
            if self._has_jobs() or self._wakes:
                self._idle_since = None
            return self._failure is None

    def _unload(self) -> None:
        self._runner = None
        self._release_memory()
        with self._changed:
            if self._is_loaded:
                logger.info("Unloaded the model.")
            self._is_loaded = False
            _answer(self._unloads)

    def _wake(self) -> None:
        """Load the runner again. If that fails, so does whoever waits now, and the next caller tries again."""
        try:
            self._runner = self._runner or self._load_again()
        except UnavailableError as error:
            self._release_memory()  # which raises if the device was spoilt
            with self._changed:
                self._refuse_all(str(error))
        else:
            with self._changed:
                self._is_loaded = True
                _answer(self._wakes)

    def _refuse_all(self, reason: str) -> None:
        """Fail every job, and every caller of `wake`. `_changed` must be held."""
        for jobs in (self._scheduler.running, self._scheduler.waiting):
            while jobs:
                self._outbox.put(jobs.pop().channel, UnavailableError(reason))
        self._outbox.send()
        while self._wakes:
            self._wakes.pop().set_exception(UnavailableError(reason))

    def _admit(self, runner: Runner) -> None:
        """Free the rows of cancelled jobs, and start or prepare the jobs that have a slot but no row yet."""
        with self._changed:
            dropped = self._scheduler.drop_cancelled()
            self._scheduler.admit()
            newcomers = [job for job in self._scheduler.running if job not in self._rows]
        for job in dropped:
            self._release(runner, job)

        # Those that are ready share one pass. Whoever finds no room in it waits for the next round.
        sharing = []
        unprepared = []
        room = PASS_POSITIONS
        for job in sorted(newcomers, key=lambda job: job.segment.is_extra):  # a client's further segments go last
            positions = runner.room_for(job.prompt)
            if positions is None:
                unprepared.append(job)
            elif positions <= room:
                sharing.append(job)
                room -= positions
        if sharing:
            self._start(runner, sharing)
        if unprepared:
            self._prepare(runner, unprepared)

    def _prepare(self, runner: Runner, jobs: list[Job]) -> None:
        """Spend one round's budget on new voices and long prompts, and start each job that becomes ready."""
        self._collect(runner)  # encoding a clip takes the host many calls, which no audio must wait for
        self._outbox.send()
        budget: float = PREFILL_BUDGET
        for job in sorted(jobs, key=lambda job: job.prompt is not runner.preparing):  # the one under way first
            try:
                budget = runner.prepare(job.prompt, budget)
            except Exception as error:
                self._survive(error, runner, [job])
                continue
            if budget < 0:
                return
            self._start(runner, [job])

    def _start(self, runner: Runner, jobs: list[Job]) -> None:
        """Give the jobs their rows, in one pass."""
        newcomers = [Newcomer(job.prompt, job.segment.seed, job.segment.cfg) for job in jobs]
        try:
            rows = runner.admit_together(newcomers)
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
        if not runs_ahead or not self._rows:  # else the audio leaves just after the next launch
            self._outbox.send()

    def _launch(self, runner: Runner) -> Step | None:
        """Launch a step. Returns None if there is no stream, or if the device ran out of memory."""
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
        step = self._running
        if step is None:
            return
        self._running = None
        self._pacer.wait_for_end(step)
        patches = step.patches()
        for job, row in list(self._rows.items()):
            if row in patches:  # a row that joined after the launch has none
                self._record(runner, job, patches[row])

    def _survive(self, error: Exception, runner: Runner, jobs: list[Job]) -> None:
        """Fail only these jobs if the error is a lack of memory. Raise any other, which may have spoilt the device."""
        if not is_out_of_memory(error):
            raise error
        logger.error("Out of memory; failing %d requests. Lower --max-streams if this recurs.", len(jobs))
        for job in jobs:
            self._finish(runner, job, OutOfMemoryError("The device ran out of memory. Try again."))
        torch.cuda.empty_cache()  # cuBLAS and the driver allocate beside torch, and can't have what it holds in reserve

    def _record(self, runner: Runner, job: Job, patch: Patch) -> None:
        """Put the patch's audio in the outbox, and finish the job if that was its last."""
        self._outbox.put(job.channel, patch.audio)
        job.patches += 1
        stops = patch.wants_stop and job.patches >= _MIN_PATCHES
        if stops or job.patches == job.segment.max_patches:
            self._finish(runner, job, None)
        elif job.patches == job.prompt.runaway_patches:
            seconds = job.patches * PATCH_SECONDS
            message = f"The model was still speaking after {seconds:.1f} s, far longer than the text takes."
            self._finish(runner, job, RunawayError(message))

    def _finish(self, runner: Runner, job: Job, error: VoxError | None) -> None:
        """Free the job's row and its slot, and end its stream, with the error if there is one."""
        self._release(runner, job)
        with self._changed:
            self._scheduler.finish(job)
        self._outbox.put(job.channel, error)

    def _release(self, runner: Runner, job: Job) -> None:
        row = self._rows.pop(job, None)
        if row is not None:  # a job has none until its prompt is ready
            runner.release(row)


def _answer(callers: list[Future[None]]) -> None:
    """Let the callers go on, in the order in which they came."""
    for future in callers:
        future.set_result(None)
    callers.clear()
