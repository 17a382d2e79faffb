"""With graphs, a step is launched before the last one's audio is sent. Nothing that is heard may show it."""

import asyncio
import threading
from itertools import islice

import numpy as np
import pytest
import torch

from helpers.support import open_engine, relative_error, wait_until
from vox_tts.engine import Segment
from vox_tts.voxcpm import graphs
from vox_tts.voxcpm.channel import Outbox
from vox_tts.voxcpm.runner import Runner, draw_noise
from vox_tts.voxcpm.scheduler import Scheduler


@pytest.fixture(scope="module")
def engine(endless_standin):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(graphs, "SPAN_BUCKETS", (32,))  # ample here, and each graph is checked at start-up
        patch.setattr(graphs, "PIECE_BUCKETS", (32,))
        engine = open_engine(endless_standin, timesteps=2, max_streams=4, capture=lambda step: step)
    assert engine.status().details["execution"] == "cuda_graphs"
    yield engine
    engine.close()


@pytest.fixture
def events(monkeypatch):
    """In order: ("launch", rows) for each step, and ("send", chunks) for each time that the outbox sends anything."""
    events = []
    unsent = []

    def launch(runner, launch=Runner.launch):
        step = launch(runner)
        events.append(("launch", len(step.rows)))
        return step

    def put(outbox, channel, item, put=Outbox.put):
        unsent.append(item)
        put(outbox, channel, item)

    def send(outbox, send=Outbox.send):
        if unsent:
            chunks = [item for item in unsent if isinstance(item, np.ndarray)]
            events.append(("send", len(chunks)))
            unsent.clear()
        send(outbox)

    monkeypatch.setattr(Runner, "launch", launch)
    monkeypatch.setattr(Outbox, "put", put)
    monkeypatch.setattr(Outbox, "send", send)
    return events


async def start_together(engine, segments):
    """Start the segments, and admit none until all are waiting."""
    all_waiting = threading.Event()

    def admit(scheduler, admit=Scheduler.admit):
        if all_waiting.is_set():
            admit(scheduler)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Scheduler, "admit", admit)
        streams = [await engine.start(segment) for segment in segments]
        all_waiting.set()
    return streams


def speak_together(engine, *lengths):
    """Return the chunks of a stream of each length."""

    async def speak():
        streams = await start_together(engine, [Segment("Hello.", seed=n, max_patches=n) for n in lengths])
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
    def launch(runner, launch=Runner.launch):
        if events.count(("launch", 2)) == 3:
            wait_until(lambda: streams)
            streams[0].close()  # at the worst moment: the worker has just looked
        return launch(runner)

    async def speak():
        streams.extend(await start_together(engine, [Segment("Hello.", max_patches=9)] * 2))
        return len([chunk async for chunk in streams[1]])

    streams = []
    monkeypatch.setattr(Runner, "launch", launch)
    assert asyncio.run(speak()) == 9
    assert events.count(("launch", 2)) == 4
    wait_until(lambda: engine.status().active_streams == 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_noise_that_is_drawn_ahead_is_what_a_draw_for_each_step_gives(dtype):
    generator = torch.Generator().manual_seed(7)
    for drawn in islice(draw_noise(7, (4, 64), dtype), 70):
        expected = torch.randn(1, 64, 4, generator=generator, dtype=dtype)[0].T
        assert torch.equal(torch.frombuffer(bytearray(drawn), dtype=dtype).view(4, 64), expected)
