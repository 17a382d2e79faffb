"""The graph path, with `make_fx` recording the step in place of CUDA."""

import re
from itertools import count

import numpy as np
import pytest
import torch

from helpers.support import open_engine, open_model, relative_error
from vox_tts import SpeechRequest, Synthesizer
from vox_tts.engine import Clip, Reference, Segment
from vox_tts.voxcpm import graphs
from vox_tts.voxcpm.prompt import build_prompt
from vox_tts.voxcpm.runner import Runner
from vox_tts.voxcpm.state import Slots
from vox_tts.voxcpm.step import step
from vox_tts.voxcpm.tokenizer import Tokenizer


@pytest.fixture
def one_span(monkeypatch):
    """Capture only the shortest span, since each graph is recorded and checked."""
    monkeypatch.setattr(graphs, "SPAN_BUCKETS", graphs.SPAN_BUCKETS[:1])


@pytest.mark.parametrize(
    ("rows", "buckets"), [(1, [1]), (5, [1, 2, 3, 4, 5]), (28, [1, 2, 3, 4, 6, 8, 12, 16, 24, 28])]
)
def test_row_buckets(rows, buckets):
    assert graphs.row_buckets(rows) == buckets


@pytest.mark.slow
@torch.inference_mode()
def test_replay_equals_eager_while_streams_join_and_leave(standin, record, monkeypatch):
    monkeypatch.setattr(graphs, "SPAN_BUCKETS", (24, 2048))  # so that streams cross from one to the next
    monkeypatch.setattr(graphs, "PIECE_BUCKETS", (8, 256))  # and padding overruns the shorter span
    monkeypatch.setattr(graphs, "row_buckets", lambda rows: [1, 2, 4])
    replayed = set()

    def capture(function):
        module, view = record(function), function.args[0]
        return lambda: (replayed.add((len(view), view.kv.shape[-2])), module())

    model, tokenizer = open_model(standin, timesteps=3), Tokenizer(standin / "tokenizer.json")
    runners = Runner(model, 4, capture), Runner(model, 4)
    assert runners[0].prefill_eager_reason is None
    replayed.clear()

    rng, streams, sizes = np.random.default_rng(3), [], set()
    clip = Clip(rng.normal(0, 0.1, 16_001).astype(np.float32))
    references = [None, None, Reference(clip), Reference(clip, "Hello", "continuation")]
    for turn in range(120):
        target = [1, 2, 3, 4, 3, 4, 2, 1, 3, 1][turn // 4 % 10]
        while len(streams) > target - (turn % 8 == 0):  # at times, one leaves and one joins in the same turn
            for runner, row in zip(runners, streams.pop(rng.integers(len(streams))), strict=True):
                runner.release(row)
        while len(streams) < target:
            prompt = build_prompt(Segment("Hello 你好", reference=references[rng.integers(4)]), tokenizer, 2560)
            streams.append([runner.admit(prompt, seed=turn + len(streams), cfg=1 + turn % 3) for runner in runners])
        sizes.add(len(streams))
        actual, expected = (runner.step() for runner in runners)
        for graphed, eager in streams:
            assert relative_error(actual[graphed].audio, expected[eager].audio) < 1e-4
            assert actual[graphed].wants_stop == expected[eager].wants_stop
    assert sizes == {1, 2, 3, 4}, "three streams leave a bucket partly filled"
    assert replayed >= {(rows, span) for rows in (1, 2, 4) for span in (24, 2048)} | {(8, 24), (256, 24)}


def with_a_python_counter():
    calls = count()
    return lambda model, slots: (slots.noise.add_(next(calls)), step(model, slots))


def with_a_host_read():
    return lambda model, slots: step(model, slots.view(slice(None), int(slots.position.max()) + 1))


def refuse(function):
    raise RuntimeError("operation not permitted when stream is capturing")


def forget_history(function):
    """A graph whose audio is right, but which leaves the wrong state for the next step."""
    return lambda: (function(), function.args[0].history[:, -24:].zero_())


@pytest.mark.parametrize(
    ("faulty_step", "reason"),
    [
        (with_a_python_counter(), "differs from the eager step"),
        (with_a_host_read(), "differs from the eager step|data-dependent"),
    ],
    ids=["counter", "host read"],
)
@pytest.mark.usefixtures("one_span")
@torch.inference_mode()
def test_the_start_up_check_catches_python_in_the_step(standin, record, monkeypatch, faulty_step, reason):
    monkeypatch.setattr(graphs, "step", faulty_step)
    assert re.search(reason, Runner(open_model(standin, timesteps=2), 1, record).eager_reason)


@pytest.mark.parametrize(
    ("capture", "reason"),
    [
        (refuse, "operation not permitted"),
        (lambda function: lambda: None, "differs from the eager step"),
        (forget_history, "differs from the eager step"),
    ],
)
@pytest.mark.usefixtures("one_span")
def test_a_bad_graph_is_reported_and_the_engine_runs_eagerly(standin, tts, caplog, capture, reason):
    engine = open_engine(standin, max_streams=1, capture=capture)
    request = SpeechRequest("Hello world.", seed=0)
    with Synthesizer(engine) as fallen_back:
        assert relative_error(fallen_back.speak(request).samples, tts.speak(request).samples) < 1e-5
    assert engine.status().details["execution"] == "eager"
    assert reason in engine.status().details["eager_reason"]
    assert reason in caplog.text


@pytest.mark.usefixtures("one_span")
def test_a_bad_prefill_graph_leaves_the_steps_graphs_in_use(standin, tts, caplog):
    def capture(function):
        return function if isinstance(function.args[0], Slots) else lambda: None

    engine = open_engine(standin, max_streams=1, capture=capture)
    request = SpeechRequest("Hello world.", seed=0)
    with Synthesizer(engine) as fallen_back:
        assert relative_error(fallen_back.speak(request).samples, tts.speak(request).samples) < 1e-5
    assert [engine.status().details[key] for key in ("execution", "prefill")] == ["cuda_graphs", "eager"]
    assert "differs from the eager prefill" in caplog.text


@pytest.mark.usefixtures("one_span")
def test_an_engine_on_recorded_steps_matches_the_oracle(standin, record, oracle_speaks):
    engine = open_engine(standin, timesteps=3, max_streams=1, capture=record)
    with Synthesizer(engine) as tts:
        actual = tts.speak(SpeechRequest("你好，世界。", seed=2)).samples
    assert engine.status().details["execution"] == "cuda_graphs"
    assert relative_error(actual, oracle_speaks("你好，世界。", 2, inference_timesteps=3)) < 1e-4


@pytest.mark.gpu
def test_cuda_graphs_speak_as_the_cpu_does(standin, tts):
    engine = open_engine(standin, device="cuda", dtype="float32", max_streams=4)
    request = SpeechRequest("Hello 你好。", seed=0, max_new_tokens=4)
    with Synthesizer(engine) as on_gpu:
        assert relative_error(on_gpu.speak(request).samples, tts.speak(request).samples) < 1e-2
    assert engine.status().details["eager_reason"] is None
