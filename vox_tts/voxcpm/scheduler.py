"""The scheduler, which decides which jobs run. It is policy alone, with no tensors, threads or I/O."""

from collections import deque
from typing import Generic, Protocol, TypeVar

from vox_tts.errors import BusyError


class Schedulable(Protocol):
    """All that the scheduler knows of a job."""

    @property
    def cancelled(self) -> bool: ...


Job = TypeVar("Job", bound=Schedulable)


class Scheduler(Generic[Job]):
    """A bounded queue before a fixed number of slots. Jobs are served as they came, and none is preempted."""

    def __init__(self, max_streams: int, max_queue: int) -> None:
        self._max_streams = max_streams
        self._capacity = max_streams + max_queue
        self.waiting: deque[Job] = deque()
        self.running: list[Job] = []

    def add(self, job: Job, *, admitted: bool = False) -> None:
        """Queue the job, or raise BusyError if the queue is full.

        A job that continues an `admitted` request is never refused, but waits its turn. If it went to the front, a few
        long texts would pass the slots among themselves until they ended.
        """
        if not admitted and self._is_full():
            raise BusyError
        self.waiting.append(job)

    def drop_cancelled(self) -> list[Job]:
        """Forget every cancelled job, and return those that held a slot."""
        self.waiting = deque(job for job in self.waiting if not job.cancelled)
        dropped = [job for job in self.running if job.cancelled]
        for job in dropped:
            self.finish(job)
        return dropped

    def admit(self) -> None:
        """Give free slots to the head of the queue."""
        while self.waiting and len(self.running) < self._max_streams:
            self.running.append(self.waiting.popleft())

    def finish(self, job: Job) -> None:
        """Free the job's slot."""
        self.running.remove(job)

    def _is_full(self) -> bool:
        live = [job for job in (*self.running, *self.waiting) if not job.cancelled]
        return len(live) >= self._capacity
