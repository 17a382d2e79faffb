"""The one thread that owns the device. It loads, captures, prefills and steps, and never waits for a reader."""

import asyncio
import atexit
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np
import torch

from vox_tts.engine import PATCH_SECONDS, AudioStream, EngineStatus, Samples, Segment
from vox_tts.errors import OutOfMemoryError, RunawayError, UnavailableError, VoxError
from vox_tts.voxcpm.device import is_out_of_memory
from vox_tts.voxcpm.graphs import PIECE_BUCKETS
from vox_tts.voxcpm.prompt import Prompt
from vox_tts.voxcpm.runner import Patch, Row, Runner
from vox_tts.voxcpm.scheduler import Scheduler

logger = logging.getLogger(__name__)

_MIN_PATCHES = 4  # the stop head is not heeded sooner

# The work on newcomers between two steps, in prompt positions, which bounds the pause that running streams hear.
# It must cover the largest piece, or that would never run.
PREFILL_BUDGET = max(PIECE_BUCKETS)


class Channel(AudioStream):
    """Carries audio from the worker to the event loop that made the channel."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._items: asyncio.Queue[Samples | VoxError | None] = asyncio.Queue()  # bounded by the runaway cap
        self.closed = False

    def send(self, item: Samples | VoxError | None) -> None:
        """From any thread: audio, the error that ends the stream, or None at its proper end."""
        try:
            self._loop.call_soon_threadsafe(self._deliver, item)
        except RuntimeError:  # the loop is gone, and the reader with it
            self.closed = True

    def _deliver(self, item: Samples | VoxError | None) -> None:
        while self.closed and not self._items.empty():  # unread audio goes now, not when the channel is collected
            self._items.get_nowait()
        self._items.put_nowait(None if self.closed else item)

    async def __anext__(self) -> Samples:
        item = None if self.closed else await self._items.get()
        if isinstance(item, np.ndarray):
            return item
        self.closed = True
        raise item or StopAsyncIteration

    def close(self) -> None:
        self.closed = True
        self.send(None)  # wakes a reader that is waiting


@dataclass(eq=False)
class Job:
    segment: Segment
    prompt: Prompt
    channel: Channel
    patches: int = 0  # made so far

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
                if self._rows:
                    self._step(runner)
        except Exception as error:
            logger.exception("The engine has failed")
            self._stop(f"The engine has failed with {type(error).__name__}; its log has the details.")
        runner.abandon()
        with self._changed:
            for jobs in (self._scheduler.running, self._scheduler.waiting):
                while jobs:
                    jobs.pop().channel.send(UnavailableError(self._failure))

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
        budget: float = PREFILL_BUDGET
        for job in newcomers:
            try:
                if (budget := runner.prepare(job.prompt, budget)) < 0:
                    break
                self._rows[job] = runner.admit(job.prompt, job.segment.seed, job.segment.cfg)
            except Exception as error:
                self._survive(error, runner, [job])

    def _step(self, runner: Runner) -> None:
        try:
            patches = runner.step()
        except Exception as error:
            self._survive(error, runner, list(self._rows))
            return
        for job, row in list(self._rows.items()):
            self._publish(runner, job, patches[row])

    def _survive(self, error: Exception, runner: Runner, jobs: list[Job]) -> None:
        """Out of memory fails only these jobs. Any other error may have spoilt the device itself."""
        if not is_out_of_memory(error):
            raise error
        logger.error("Out of memory; failing %d requests. Lower --max-streams if this recurs.", len(jobs))
        for job in jobs:
            self._finish(runner, job, OutOfMemoryError("The device ran out of memory. Try again."))
        torch.cuda.empty_cache()  # cuBLAS and the driver allocate beside torch, and can't have what it holds in reserve

    def _publish(self, runner: Runner, job: Job, patch: Patch) -> None:
        job.channel.send(patch.audio)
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
        job.channel.send(error)  # last, so that whoever sees the end also sees the slot free

    def _release(self, runner: Runner, job: Job) -> None:
        if row := self._rows.pop(job, None):  # it has none until its prompt is ready
            runner.release(row)
