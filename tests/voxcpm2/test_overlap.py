"""With graphs, a step is launched before the last one's audio is sent. Nothing that is heard may show it."""

import asyncio
from itertools import islice

import numpy as np
import pytest
import torch

from helpers.support import open_engine, relative_error, wait_until
from vox_tts.engine import Segment
from vox_tts.voxcpm import channel
from vox_tts.voxcpm.runner import Runner, draw_noise
from vox_tts.voxcpm.worker import Worker


@pytest.fixture(scope="module")
def engine(endless_standin):
    engine = open_engine(endless_standin, timesteps=2, max_streams=4, capture=lambda step: step)
    yield engine
    engine.close()


@pytest.fixture
def events(monkeypatch):
    """In order: ("launch", rows) for each step, and ("send", chunks) for each wake-up of the loop."""

    def launch(runner, launch=Runner.launch):
        step = launch(runner)
        events.append(("launch", len(step.rows)))
        return step

    def send(outbox, send=channel.Outbox.send):
        for items in outbox._items.values():
            events.append(("send", sum(isinstance(item, np.ndarray) for _, item in items)))
        send(outbox)

    events = []
    monkeypatch.setattr(Runner, "launch", launch)
    monkeypatch.setattr(channel.Outbox, "send", send)
    return events


def speak_together(engine, *lengths):
    """Each stream's chunks. The worker finds them all waiting."""

    async def speak():
        with engine._worker._changed:
            streams = [await engine.start(Segment("Hello.", seed=n, max_patches=n)) for n in lengths]
        return [[chunk async for chunk in stream] for stream in streams]

    return asyncio.run(speak())


def test_a_step_is_launched_before_the_last_is_sent_in_one_wake_up(engine, events):
    speak_together(engine, 3, 3, 3)
    launch, send = ("launch", 3), ("send", 3)
    assert events == [launch, launch, send, launch, send, launch, send]


def test_a_lone_stream_takes_no_spare_step(engine, events):
    speak_together(engine, 3)
    assert events.count(("launch", 1)) == events.count(("send", 1)) == 3


def test_a_spare_step_is_never_heard_and_spoils_no_neighbour(engine):
    lengths = 2, 6, 1, 4, 3, 5  # rows move into the holes, and the last two start in rows that have just run in vain
    for length, chunks in zip(lengths, speak_together(engine, *lengths), strict=True):
        assert len(chunks) == length
        assert relative_error(np.concatenate(chunks), np.concatenate(*speak_together(engine, length))) < 1e-5


def test_a_hang_up_frees_its_row_within_two_steps(engine, events, monkeypatch):
    def step(worker, runner, step=Worker._step):
        if events.count(("launch", 2)) == 3:
            streams[0].close()  # at the worst moment: the worker has just looked
        step(worker, runner)

    async def speak():
        with engine._worker._changed:
            streams.extend([await engine.start(Segment("Hello.", max_patches=9)) for _ in range(2)])
        return len([chunk async for chunk in streams[1]])

    streams = []
    monkeypatch.setattr(Worker, "_step", step)
    assert asyncio.run(speak()) == 9
    assert events.count(("launch", 2)) == 4
    wait_until(lambda: engine.status().active_streams == 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_noise_that_is_drawn_ahead_is_what_a_draw_for_each_step_gives(dtype):
    generator = torch.Generator().manual_seed(7)
    for drawn in islice(draw_noise(7, (4, 64), dtype), 70):
        expected = torch.randn(1, 64, 4, generator=generator, dtype=dtype)[0].T
        assert torch.equal(torch.frombuffer(bytearray(drawn), dtype=dtype).view(4, 64), expected)
