"""The default number of streams."""

import json
from types import SimpleNamespace

import pytest
import torch

from count_operators import pretend_model
from helpers.support import open_engine, open_model
from make_standin import RELEASED_CONFIG
from vox_tts import Synthesizer
from vox_tts.asr.extra import memory_reserve
from vox_tts.voxcpm import graphs, memory, prefill, worker
from vox_tts.voxcpm.config import parse_config
from vox_tts.voxcpm.device import Timer
from vox_tts.voxcpm.graphs import count_graphs
from vox_tts.voxcpm.host_memory import available_bytes
from vox_tts.voxcpm.runner import Runner
from vox_tts.voxcpm.scheduler import Scheduler

GIB = 2**30
WEIGHTS_AND_CONTEXT = 5.5e9  # bytes: the released model in bf16, and what CUDA takes for itself


@pytest.fixture(scope="module")
def full_size():
    """The released model's shapes, without its memory."""
    return pretend_model(parse_config(json.loads(RELEASED_CONFIG.read_text())), timesteps=2)


@pytest.mark.parametrize(("card_gib", "streams"), [(6, 1), (8, 5), (12, 48), (80, 66)])
def test_streams_follow_the_free_memory_up_to_the_cards_speed(full_size, monkeypatch, caplog, card_gib, streams):
    monkeypatch.setattr(memory, "free_bytes", lambda device: int(card_gib * GIB - WEIGHTS_AND_CONTEXT))
    monkeypatch.setattr(memory, "most_streams", lambda device: 66)
    assert memory.default_streams(full_size, memory_reserve()) == streams
    assert ("may run out of memory" in caplog.text) == (card_gib == 6)


@pytest.fixture
def card(monkeypatch):
    """A GPU's meters, over a model that really runs on the CPU."""
    card = SimpleNamespace(free=5 * 10**9, graph=0, seconds_a_stream=0.001, rows=0)
    peaks = iter([700 * 10**6, 8 * 100 * 10**6])  # a prompt's, and a step's of 8 streams

    def peak_bytes():
        card.free -= 10**9  # which the libraries keep
        return next(peaks)

    def capture(function):
        card.free -= card.graph
        return lambda: setattr(card, "rows", len(function.args[1]))

    card.capture = capture
    monkeypatch.setattr(memory, "is_measurable", lambda device: True)
    monkeypatch.setattr(torch.cuda, "reset_peak_memory_stats", lambda: None)
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda: 0)
    monkeypatch.setattr(torch.cuda, "max_memory_reserved", peak_bytes)
    monkeypatch.setattr(memory, "free_bytes", lambda device: card.free)
    monkeypatch.setattr(memory, "most_streams", lambda device: 66)
    monkeypatch.setattr(Timer, "wait", lambda timer: card.rows * card.seconds_a_stream)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (card.free, 8 * 10**9))
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    return card


@pytest.mark.parametrize(
    ("graph", "seconds_a_stream", "streams"),
    [
        (0, 0.001, 9),  # 2 GB are left after the caches, for just over 200 MB each
        (25 * 10**6, 0.001, 6),  # 27 graphs, and the 4 that were measured
        (0, 0.015, 8),
        (0, 0.030, 4),
        (0, 0.500, 1),
    ],
)
@torch.inference_mode()
def test_a_gpu_is_sized_by_its_memory_its_graphs_and_its_speed(standin, card, graph, seconds_a_stream, streams):
    card.graph, card.seconds_a_stream = graph, seconds_a_stream
    assert memory.default_streams(open_model(standin, timesteps=2), reserve=0, capture=card.capture) == streams


@torch.inference_mode()
def test_a_gpu_is_sized_even_if_no_graph_can_be_captured(standin, card):
    def refuse(function):
        raise RuntimeError("operation not permitted when stream is capturing")

    assert memory.default_streams(open_model(standin, timesteps=2), reserve=0, capture=refuse) == 9


@torch.inference_mode()
def test_the_graphs_that_are_budgeted_are_those_that_a_runner_captures(standin, monkeypatch):
    monkeypatch.setattr(graphs, "SPAN_BUCKETS", (24, 32))  # short ones, which are quick to check
    model, captured = open_model(standin, timesteps=2), []
    Runner(model, 5, lambda function: captured.append(function) or function)
    assert count_graphs(model, 5) == len(captured)


def test_the_warm_up_encodes_a_clip(standin, monkeypatch):
    encode, clips = prefill.encode_clip, []
    monkeypatch.setattr(prefill, "encode_clip", lambda *call: clips.append(call) or encode(*call))
    open_engine(standin, timesteps=2).close()
    assert len(clips) == 1


V2 = {"proc/self/cgroup": "0::/pod/box\n", "sys/fs/cgroup/pod/box/memory.max": "max\n"}
STAT = "anon 1000\nfile 5000\nshmem 200\nanon_thp 77\n"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 10_240),
        (V2 | {"sys/fs/cgroup/pod/box/memory.stat": STAT}, 10_240),
        (V2 | {"sys/fs/cgroup/pod/memory.max": "7000\n", "sys/fs/cgroup/pod/memory.stat": STAT}, 5800),
        ({"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "1100\n", "sys/fs/cgroup/memory.stat": STAT}, 0),
        (
            {
                "proc/self/cgroup": "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n",
                "sys/fs/cgroup/memory/memory.limit_in_bytes": "4000\n",
                "sys/fs/cgroup/memory/memory.stat": "rss 9\ntotal_rss 1000\ntotal_rss_huge 5\ntotal_shmem 0\n",
            },
            3000,
        ),
    ],
    ids=["no groups", "no limit", "a parent's limit", "a full container", "version 1"],
)
def test_a_containers_limit_counts_and_its_page_cache_does_not(tmp_path, files, expected):
    assert available_bytes(tmp_path) is None
    for name, text in (files | {"proc/meminfo": "MemTotal:  99 kB\nMemAvailable:   10 kB\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert available_bytes(tmp_path) == expected


@pytest.mark.parametrize(("free", "asked", "streams"), [(None, None, 4), (9e9, None, 4), (0.51e9, None, 2), (0, 6, 6)])
def test_a_whisper_on_the_cpu_takes_no_room_from_the_streams(standin, monkeypatch, free, asked, streams):
    monkeypatch.setattr(memory, "free_bytes", lambda device: free and int(free))
    counts = {}

    def scheduler(max_streams, max_queue):
        counts["scheduled"] = max_streams
        return Scheduler(max_streams, max_queue)

    class Counted(Synthesizer):
        def __init__(self, engine, *rest):
            counts["reported"] = engine.info.max_streams
            super().__init__(engine, *rest)

    monkeypatch.setattr(worker, "Scheduler", scheduler)
    Counted.load(standin, device="cpu", timesteps=2, max_streams=asked).close()
    assert counts == {"scheduled": streams, "reported": streams}


@pytest.mark.gpu
def test_a_gpu_sizes_itself(standin):
    engine = open_engine(standin, device="cuda", timesteps=2)
    engine.close()
    assert engine.info.max_streams == memory.most_streams(torch.device("cuda"))
