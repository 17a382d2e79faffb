"""Who runs next. Policy alone: no tensors, threads or I/O."""

from collections import deque
from typing import Generic, Protocol, TypeVar

from vox_tts.errors import BusyError


class Schedulable(Protocol):
    @property
    def cancelled(self) -> bool: ...


Job = TypeVar("Job", bound=Schedulable)


class Scheduler(Generic[Job]):
    """First come, first served, into a fixed number of slots. Nothing is preempted."""

    def __init__(self, max_streams: int, max_queue: int) -> None:
        self._max_streams = max_streams
        self._capacity = max_streams + max_queue
        self.waiting: deque[Job] = deque()
        self.running: list[Job] = []

    def add(self, job: Job, *, admitted: bool = False) -> None:
        """Queue the job. One that continues an `admitted` request is never refused, but waits its turn.

        At the front, a few long texts would pass the slots among themselves until they ended.
        """
        if not admitted and sum(not other.cancelled for other in (*self.running, *self.waiting)) >= self._capacity:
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
        self.running.remove(job)
