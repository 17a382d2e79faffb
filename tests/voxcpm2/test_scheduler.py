from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vox_tts import BusyError
from vox_tts.voxcpm.scheduler import Scheduler


@dataclass(eq=False)
class Job:
    cancelled: bool = False


def test_a_full_queue_refuses_only_newcomers():
    scheduler, first, retry = Scheduler(max_streams=1, max_queue=1), Job(), Job()
    scheduler.add(first)
    scheduler.add(Job())
    with pytest.raises(BusyError):
        scheduler.add(Job())
    first.cancelled = True
    scheduler.add(Job())
    scheduler.add(retry, admitted=True)
    assert scheduler.waiting[-1] is retry


@given(st.lists(st.tuples(st.integers(1, 900), st.sampled_from(["stay", "cancel", "finish", "burst"])), max_size=40))
def test_jobs_start_in_order_within_the_slots(events):
    scheduler, jobs, started = Scheduler(max_streams=3, max_queue=40), [], []
    for number, action in events:
        jobs.append(Job())
        scheduler.add(jobs[-1])
        if action == "burst":
            continue
        if action == "cancel":
            jobs[number % len(jobs)].cancelled = True
        if action == "finish" and scheduler.running:
            scheduler.finish(scheduler.running[0])
        held = [job for job in scheduler.running if job.cancelled]
        assert scheduler.drop_cancelled() == held
        scheduler.admit()
        started += [job for job in scheduler.running if job not in started]
        assert len(scheduler.running) <= 3
        assert not any(job.cancelled for job in scheduler.running)
        assert not scheduler.waiting or len(scheduler.running) == 3, "a free slot was left unused"
    assert started == sorted(started, key=jobs.index)
    assert all(job in started or job.cancelled or job in scheduler.waiting for job in jobs)
