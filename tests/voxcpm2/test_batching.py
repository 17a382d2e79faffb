"""Requests share the engine and never each other's state, whatever goes wrong with one of them."""

import asyncio
import threading

import numpy as np
import pytest
import torch

from helpers.held import held_launch
from helpers.support import PATCH_SAMPLES, open_engine, recording, relative_error, wait_until
from vox_tts import (
    BusyError,
    InvalidRequestError,
    RunawayError,
    SpeechRequest,
    SynthesisError,
    Synthesizer,
    UnavailableError,
)
from vox_tts.engine import Segment
from vox_tts.voxcpm import prefill
from vox_tts.voxcpm.model.flow import Flow
from vox_tts.voxcpm.runner import Runner

LONG = "图" * 60  # one segment, of a minute on a model that never stops


@pytest.fixture
def engine(endless_standin):
    return open_engine(endless_standin, timesteps=3, max_streams=3, max_queue=8)


@pytest.fixture
def endless(engine):
    with Synthesizer(engine) as synthesizer:
        yield synthesizer


@pytest.fixture
def steps(endless, monkeypatch):
    """Holds the worker before each step until the test allows it, and notes each batch's size."""

    class Steps:
        def __init__(self):
            self.sizes, self.allowed, self.waiting = [], threading.Semaphore(0), 0

        def run(self):
            """One step, returning when the worker is about to take the next."""
            before = self.waiting
            self.allowed.release()
            wait_until(lambda: self.waiting > before)

    def gated_step(runner, launch=Runner.launch):
        control.waiting += 1
        control.allowed.acquire()
        step = launch(runner)
        control.sizes.append(len(step.rows))
        return step

    control = Steps()
    monkeypatch.setattr(Runner, "launch", gated_step)
    yield control
    control.allowed.release(10_000)


def varied_request(number):
    voices = [
        {},
        {"instructions": "warm"},
        {"ref_audio": recording(seed=number)},
        {"ref_audio": recording(30_000, seed=number), "ref_text": "你好。", "clone_mode": "continuation"},
        {"ref_audio": recording(seed=number), "ref_text": "Hello."},
    ]
    text = "Hello 世界. " * (1 + number % 3)
    length = 4 + number * 5 % 11
    return SpeechRequest(text, seed=number, cfg_value=1 + number / 5, max_new_tokens=length, **voices[number % 5])


def test_streamed_equals_whole(tts):
    request = SpeechRequest("Hello world.", seed=3, ref_audio=recording(), ref_text="Hello.")
    chunks = list(tts.stream(request))
    assert len(chunks) >= 4
    assert {len(chunk) for chunk in chunks} == {PATCH_SAMPLES}
    assert np.array_equal(np.concatenate(chunks), tts.speak(request).samples)


def test_each_request_of_a_staggered_batch_equals_its_solo_run(endless, steps):
    requests = [varied_request(number) for number in range(10)]
    streams = [endless.stream(requests[0])]
    wait_until(lambda: steps.waiting)
    for request in requests[1:]:
        streams.append(endless.stream(request))
        steps.run()
    steps.allowed.release(10_000)
    batched = [np.concatenate(list(stream)) for stream in streams]
    assert steps.sizes[:4] == [1, 2, 3, 3]
    for request, samples in zip(requests, batched, strict=True):
        assert relative_error(samples, endless.speak(request).samples) < 1e-5


def test_a_hang_up_frees_its_place_within_a_step(endless, engine, steps):
    def load():
        return engine.status().active_streams, engine.status().queued_requests

    heard = endless.stream(LONG)
    wait_until(lambda: steps.waiting)
    stayer = endless.stream(request := SpeechRequest("Hello.", seed=1, max_new_tokens=8))
    unheard, queued = endless.stream(LONG), endless.stream(LONG)
    steps.run()
    assert load() == (3, 1)
    for stream, remaining in ((queued, (3, 0)), (unheard, (2, 0)), (heard, (1, 0))):
        if stream is heard:
            assert len(next(iter(stream))) == PATCH_SAMPLES
        stream.close()
        steps.run()
        assert load() == remaining
    steps.allowed.release(10_000)
    assert relative_error(np.concatenate(list(stayer)), endless.speak(request).samples) < 1e-5
    assert load() == (0, 0)


def test_a_full_queue_refuses_before_any_audio(endless, steps):
    streams = [endless.stream(LONG) for _ in range(3 + 8)]
    with pytest.raises(BusyError):
        endless.stream(LONG)
    streams.pop().close()
    assert endless.stream(LONG).sample_rate == 48_000


def test_a_reader_whose_event_loop_is_gone_frees_its_slot(endless, engine, steps):
    asyncio.run(engine.start(Segment(LONG)))
    steps.allowed.release()
    wait_until(lambda: steps.sizes and engine.status().active_streams == 0)
    assert engine.status().failure is None


def test_a_runaway_stream_is_bounded_and_fails_visibly(endless, oracle):
    chunks = []
    with pytest.raises(RunawayError, match="still speaking"):
        chunks.extend(endless.stream("Good evening."))
    assert len(chunks) == 6 * len(oracle.tts_model.text_tokenizer("Good evening.")) + 10


def test_a_prompt_that_cannot_fit_is_refused(endless):
    with pytest.raises(InvalidRequestError, match=r"instructions is too long to fit.*2,048"):
        endless.stream(SpeechRequest("Hello.", instructions="图" * 1800))
    with pytest.raises(InvalidRequestError, match="ref_text is too long to fit"):
        endless.stream(SpeechRequest("Hello.", ref_audio=recording(), ref_text="图" * 2100, clone_mode="both"))


@pytest.mark.slow
def test_a_stream_can_use_its_last_position_and_no_more(endless, engine):
    async def speak(characters, max_patches):
        chunks.clear()
        async for chunk in await engine.start(Segment("图" * characters, max_patches=max_patches)):
            chunks.append(chunk)
        return len(chunks)

    chunks = []
    assert asyncio.run(speak(2043, 3)) == 3
    with pytest.raises(InvalidRequestError):
        asyncio.run(speak(2043, 4))
    with pytest.raises(RunawayError):  # long before the makers' cap
        asyncio.run(speak(1796, None))
    assert len(chunks) == 250


def test_a_clip_is_encoded_once_whatever_its_file(endless, monkeypatch):
    encoded, encode = [], prefill.encode_clip
    monkeypatch.setattr(prefill, "encode_clip", lambda *call: encoded.append(call) or encode(*call))
    clips = [recording(), recording(), recording() + b"JUNK\0\0\0\0", recording(seed=1)]
    heard = [endless.speak(SpeechRequest("Hi.", ref_audio=clip, seed=0, max_new_tokens=1)).samples for clip in clips]
    assert len(encoded) == 2
    assert np.array_equal(heard[0], heard[2])
    assert relative_error(heard[3], heard[0]) > 1e-2


def test_nan_fails_its_own_stream_and_leaves_no_trace(endless, monkeypatch):
    def poison(prefiller, pieces, first_row, start=prefill.Prefiller.start_streams):
        start(prefiller, pieces, first_row)
        for row, piece in enumerate(pieces, first_row):
            if len(piece) > 50:
                prefiller.graphs.buffers.kv[:, :, row, :, : piece.stop] = torch.nan

    request = SpeechRequest("Hello.", seed=0, max_new_tokens=3)
    expected = endless.speak(request).samples
    monkeypatch.setattr(prefill.Prefiller, "start_streams", poison)
    with endless.stream(SpeechRequest("图" * 40)):  # keeps the batch attending over the poisoned positions
        with pytest.raises(SynthesisError, match="NaN"):
            endless.speak(LONG)
        assert relative_error(endless.speak(request).samples, expected) < 1e-5


def test_running_out_of_memory_in_prefill_fails_that_request_alone(endless, monkeypatch):
    def exhausted(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(prefill, "encode_clip", exhausted)
    with pytest.raises(SynthesisError, match="out of memory"):
        endless.speak(SpeechRequest("Hello.", ref_audio=recording()))
    assert len(endless.speak(SpeechRequest("Hello.", max_new_tokens=1)).samples) == PATCH_SAMPLES


def test_running_out_of_memory_in_a_step_fails_that_step_alone(endless, engine, steps, monkeypatch):
    def exhausted(*_):
        monkeypatch.setattr(Flow, "solve", solve)
        torch.empty(2**60, dtype=torch.uint8)  # midway: the LMs have written their KV

    request, solve = SpeechRequest("Hello.", seed=0, max_new_tokens=3), Flow.solve
    running, queued = [endless.stream(LONG) for _ in range(3)], endless.stream(request)
    wait_until(lambda: steps.waiting)
    while engine.status().active_streams < 3:
        steps.run()
    monkeypatch.setattr(Flow, "solve", exhausted)
    steps.allowed.release(10_000)
    for stream in running:
        with pytest.raises(SynthesisError, match="out of memory"):
            list(stream)
    assert relative_error(np.concatenate(list(queued)), endless.speak(request).samples) < 1e-5


def test_a_dead_worker_fails_every_stream(endless, engine, steps, monkeypatch):
    streams = [endless.stream(LONG) for _ in range(5)]
    wait_until(lambda: steps.waiting)
    monkeypatch.setattr(Runner, "launch", lambda runner: 1 / 0)
    steps.allowed.release()
    for stream in streams:
        with pytest.raises(UnavailableError, match="ZeroDivisionError"):
            list(stream)
    with pytest.raises(UnavailableError):
        endless.stream("Hello.")
    assert "failed" in engine.status().failure


def test_closing_fails_open_streams(endless, monkeypatch):
    monkeypatch.setattr(Runner, "launch", held_launch)
    stream = endless.stream(LONG)
    endless.close()
    with pytest.raises(UnavailableError, match="closed"):
        list(stream)
