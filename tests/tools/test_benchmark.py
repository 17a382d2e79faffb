import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.flop_counter import FlopCounterMode

import benchmark
import count_operators
from bench import in_process, machine, provenance
from bench.checkout import THIS_CHECKOUT
from bench.cost import step_cost
from bench.flags import parse_arguments, plan_from
from bench.makers import Makers
from bench.ours import Ours
from bench.report import render
from bench.runner import run_cases
from bench.timeline import Chunk, Timeline, speed, spread, stutter
from bench.workload import Case, Plan, RequestFactory, Voice
from make_standin import config_document
from vox_tts.engine import EngineConfig, Segment
from vox_tts.voxcpm.config import parse_config
from vox_tts.voxcpm.prompt import build_prompt
from vox_tts.voxcpm.tokenizer import Tokenizer

KEY = "sk-not-for-publication"


def timeline(*arrivals, sent=0, seconds=0.16, failure=None):
    return Timeline(sent, [Chunk(arrived, seconds) for arrived in arrivals], failure)


def test_the_p95_is_a_value_that_was_seen():
    assert spread(range(100, 0, -1)) == {"median": 50.5, "p95": 95, "samples": 100}
    assert spread([1, 9, 2]) == {"median": 2, "p95": 9, "samples": 3}


def test_speed_counts_queueing_and_leaves_out_the_time_between_waves():
    together = [timeline(1, 3, 4, 5), timeline(3, 4, 5, 8)]  # both speak from 3 to 5
    in_turn = [timeline(101, 101.1, sent=100), timeline(102, 102.1, sent=100)]
    figures = speed([together, in_turn])
    assert figures["first_audio"] == {"median": 1.5, "p95": 3, "samples": 4}
    assert figures["rtf"] == pytest.approx((2.1 / 0.32 + 5 / 0.64) / 2)
    assert figures["throughput"] == pytest.approx(12 * 0.16 / (8 + 2.1))
    assert (figures["underruns"], figures["longest_gap"], figures["patches"]) == (6, 3, [4, 4, 2, 2])
    assert figures["steady_step"] == pytest.approx(1)
    assert speed([in_turn])["steady_step"] is None


def test_a_failed_request_gives_its_time_and_not_its_audio():
    broken = timeline(1, 4, failure="cut off")
    figures = speed([[timeline(1, 2), broken]])
    assert (figures["throughput"], figures["first_audio"]["samples"]) == (pytest.approx(0.32 / 4), 1)
    assert speed([[broken]]) is None


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 6)), min_size=1, max_size=30))
def test_underruns_are_those_of_a_player_that_ticks(waits_and_lengths):
    now, buffered, stalls, chunks = 0, 0, 0, []
    for wait, length in waits_and_lengths:
        starved = False
        for _ in range(wait):
            starved |= buffered == 0
            now, buffered = now + 1, max(buffered - 1, 0)
        stalls += starved and bool(chunks)
        buffered += length
        chunks.append(Chunk(now, length))
    assert Timeline(0, chunks).underruns == stalls


def test_stutter_sets_the_longest_gap_after_the_newcomer_against_the_usual_one_before():
    running = timeline(0, 0.001, 0.002, 1, 1.001, 1.002, 2, 7, 8)  # each chunk comes in three pieces
    figures = stutter(running, timeline(7, sent=2.5))
    assert figures == pytest.approx({"usual_gap": 0.998, "longest_gap": 5, "newcomer_first_audio": 4.5})
    assert stutter(running, timeline(9, sent=2.5)) is None


def test_requests_differ_from_each_other_and_not_between_subjects(standin):
    def requests(kind, seed=0):
        script = RequestFactory(Plan((), 12, 1, seed), Case(kind))
        return [script.request(kind, 12) for _ in range(200)]

    new = requests("new")
    assert new == requests("new")
    assert len({request.text for request in new}) == len({request.voice for request in new}) == 200
    assert not {request.voice for request in new} & {request.voice for request in requests("new", seed=1)}
    assert len({request.voice for request in requests("both")}) == 1
    tokenizer = Tokenizer(standin / "tokenizer.json")
    assert {len(tokenizer.encode(request.text)) for request in new} == {19}


def test_cases_take_their_own_streams_or_the_common_ones():
    args = parse_arguments(["--cases", "plain:1,8", "both", "stutter", "--streams", "2", "4"])
    plan = plan_from(args)
    assert list(map(str, plan.cases)) == ["plain:1", "plain:8", "both:2", "both:4", "stutter"]
    assert [plan.waves(case) for case in plan.cases[:4]] == [3, 1, 2, 1]


def test_the_command_is_fit_to_publish():
    arguments = ["--url=http://private:1", "--api-key", KEY, "--model", "/home/someone/full", "--makers"]
    assert provenance.command(arguments) == "scripts/benchmark.py --url URL --api-key KEY --model full --makers"


@pytest.mark.parametrize(
    "flags",
    [
        "--cases loud",
        "--cases plain:0",
        "--cases stutter:2",
        "--patches 1",
        "--http-overhead --makers",
        "--beside no-such-commit",
        "--json absent/results.json",
        "--plot results.txt",
        "--plot-from absent.json",
        "--url ftp://127.0.0.1",
        "--url 127.0.0.1:port",
        "--url 127.0.0.1:{closed_port}",
    ],
)
def test_a_mistake_gets_one_line(flags, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        assert benchmark.main(flags.format(closed_port=reserved.getsockname()[1]).split()) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_in_process_it_needs_only_the_engines_libraries(endless_standin, tmp_path, capsys):
    # Through sitecustomize, so that the child processes are just as bare.
    absent = "av soxr soundfile pydantic fastapi huggingface_hub transformers piper httpx psutil matplotlib"
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({absent.split()}))")
    flags = "--device cpu --timesteps 2 --patches 4 --requests 2 --cases plain:3 both new stutter"
    command = [sys.executable, benchmark.__file__, "--model", endless_standin, *flags.split()]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "--plot-from benchmark.json" in result.stdout

    text = (tmp_path / "benchmark.json").read_text()
    assert str(endless_standin) not in text
    results = json.loads(text)
    *timed, stuttered = (run := results["runs"]["vox-tts"])["outcomes"]
    assert [outcome["speed"]["patches"] for outcome in timed] == [[4] * 3, [4] * 2, [4] * 2]
    assert stuttered["stutter"].keys() == {"usual_gap", "longest_gap", "newcomer_first_audio"}
    assert 10**8 < run["footprint"]["peak_resident"] < 10**10
    assert results["roofline"].keys() == {"bandwidth", "arithmetic", "step_bytes", "step_flop"}

    assert benchmark.main(["--plot-from", str(tmp_path / "benchmark.json")]) == 0
    assert (tmp_path / "benchmark.png").read_bytes().startswith(b"\x89PNG")
    assert render(results) in capsys.readouterr().out


@pytest.mark.slow
def test_the_makers_make_our_patches_and_ratios_need_that(standin, oracle, tmp_path, monkeypatch):
    built, build = [], oracle.tts_model.build_prompt_cache
    monkeypatch.setattr(oracle.tts_model, "build_prompt_cache", lambda **clip: built.append(clip) or build(**clip))
    plan = Plan((Case("plain", 2), Case("both"), Case("stutter")), patches=3, requests=2, seed=0)
    makers = run_cases("voxcpm", Makers(oracle, 2, tmp_path), plan)
    with closing(Ours(EngineConfig(str(standin), device="cpu", timesteps=2), max_streams=2)) as subject:
        ours = run_cases("vox-tts", subject, Plan(plan.cases[:2], 3, 2, 0))
    assert len(built) == 1
    assert "one request at a time" in makers["outcomes"].pop()["skipped"]
    assert [outcome["speed"]["patches"] for run in (ours, makers) for outcome in run["outcomes"]] == [[3, 3]] * 4

    ours["outcomes"][0]["speed"] = speed([[timeline(1, 2, 3), timeline(1, 2, 3)]])
    makers["outcomes"][0]["speed"] = speed([[timeline(2, 4, 6), timeline(8, 10, 12)]])
    makers["outcomes"][1]["speed"]["patches"][0] = 2
    roofline = {"bandwidth": 10e9, "arithmetic": 100e9, "step_bytes": 2e9, "step_flop": 30e9}
    results = {"setting": provenance.host() | {"patches": 3}, "runs": {"vox-tts": ours, "voxcpm": makers}}
    lines = [" ".join(line.split()) for line in render(results | {"roofline": roofline}).splitlines()]
    assert [line for line in lines if "sooner" in line] == ["voxcpm plain:2 5.00 times sooner 4.00 times"]
    assert "plain:2 1.00 s 20% 60%" in lines
    assert lines[-1].startswith("both:1: no ratio")


class CarelessPeer(BaseHTTPRequestHandler):
    """Always says one second, names no sample rate and ignores clips. Its server's `faults` are by request."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        fault = self.server.faults.pop(0) if self.server.faults else None
        if self.headers["authorization"] != f"Bearer {KEY}":
            fault = 401
        if "ref_text" in body:
            fault = 422
        audio = Voice(0, seconds=1).wav()[0 if body["response_format"] == "wav" else 44 :]
        reply = f"No, {self.headers['authorization']}".encode() if isinstance(fault, int) else audio
        self.send_response(fault if isinstance(fault, int) else 200)
        self.send_header("content-length", str(len(reply) + (fault == "cut off")))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


@pytest.fixture
def against(tmp_path):
    def run(url, flags):
        status = benchmark.main(["--url", url, "--json", str(tmp_path / "peer.json"), *flags.split()])
        if status == 2:
            return status, None
        text = (tmp_path / "peer.json").read_text()
        assert KEY not in text
        assert "127.0.0.1" not in text
        return status, json.loads(text)["runs"]["server"]

    return run


@pytest.fixture
def careless():
    with ThreadingHTTPServer(("127.0.0.1", 0), CarelessPeer) as peer:
        peer.faults, peer.url = [], f"127.0.0.1:{peer.server_port}/v1/"
        threading.Thread(target=peer.serve_forever, args=(0.01,), daemon=True).start()
        yield peer
        peer.shutdown()


def test_a_careless_peer_is_measured_by_what_it_sends(against, careless):
    status, run = against(careless.url, f"--api-key {KEY} --patches 2 --requests 2 --cases plain:2 reference both")
    plain, reference, both = run["outcomes"]
    assert (status, plain["speed"]["patches"]) == (0, [pytest.approx(1 / 0.16, abs=0.1)] * 2)
    assert all(words in " ".join(run["notes"]) for words in ("ignores max_new_tokens", "16000 Hz", "whole"))
    assert "ignores ref_audio" in reference["skipped"]
    assert "HTTP 422" in both["skipped"]
    assert "speed" not in reference | both


def test_failed_requests_are_reported(against, careless, capsys):
    assert against(careless.url, "--api-key wrong") == (2, None)
    assert "HTTP 401" in capsys.readouterr().err

    careless.faults = [None, None, 500, "cut off"]  # after the check and the warm-up
    status, run = against(careless.url, f"--api-key {KEY} --sample-rate 16000 --cases plain")
    (outcome,) = run["outcomes"]
    assert (status, outcome["speed"]["first_audio"]["samples"]) == (1, 1)
    assert [failure.partition(":")[0] for failure in outcome["failures"]] == ["HTTP 500", "the reply broke off"]
    assert capsys.readouterr().out.count("FAILED") == 2


def test_our_server_is_measured_plain_and_cloned(against, server):
    status, run = against(server.url, "--patches 3 --requests 1 --cases plain:2 both")
    assert (status, run["notes"]) == (0, [])
    assert [outcome["speed"]["patches"] for outcome in run["outcomes"]] == [[3, 3], [3]]


def test_each_kind_of_kernel_is_a_subject_and_one_may_fail(endless_standin, tmp_path, monkeypatch):
    for module in (benchmark, in_process):
        monkeypatch.setattr(module, "in_child", lambda function, *arguments: function(*arguments))
    for measure in ("bandwidth", "arithmetic"):
        monkeypatch.setattr(machine, measure, lambda *_: 1.0)
    flags = "--kernels plain fused --enforce-eager --device cpu --timesteps 2 --patches 2 --requests 1 --cases plain"
    assert benchmark.main([*flags.split(), f"--model={endless_standin}", f"--json={tmp_path / 'both.json'}"]) == 1
    runs = json.loads((tmp_path / "both.json").read_text())["runs"]
    assert all(flag in runs["vox-tts"]["notes"][0] for flag in ("--kernels plain", "--enforce-eager"))
    assert "widths" in runs["vox-tts fused"]["failure"]


@pytest.mark.slow
def test_another_commits_engine_is_a_subject(endless_standin, tmp_path, monkeypatch, capsys):
    def check_out(commit, folder):
        engine = shutil.copytree(THIS_CHECKOUT / "vox_tts", folder / "vox_tts") / "voxcpm/loader.py"
        engine.write_text(engine.read_text().replace('"dtype":', '"its own dtype":'))
        return folder

    monkeypatch.setattr(benchmark, "check_out", check_out)
    flags = (
        f"--beside earlier --device cpu --timesteps 2 --patches 2 --requests 1 --cases plain --model {endless_standin}"
    )
    assert benchmark.main([*flags.split(), f"--json={tmp_path / 'both.json'}"]) == 0
    runs = json.loads((tmp_path / "both.json").read_text())["runs"]
    assert {name: "its own dtype" in run["notes"][0] for name, run in runs.items()} == {
        "vox-tts": False,
        "earlier": True,
    }
    assert re.search(r"earlier +plain:1 +\S+ times sooner", capsys.readouterr().out)


@pytest.mark.slow
def test_http_overhead_is_measured_in_pairs(endless_standin, tmp_path, monkeypatch):
    monkeypatch.setattr(benchmark, "in_child", lambda function, *arguments: function(*arguments))
    for measure in ("bandwidth", "arithmetic"):  # seconds of work that this mode doesn't report
        monkeypatch.setattr(machine, measure, lambda *_: 1.0)
    flags = f"--http-overhead --device cpu --timesteps 2 --patches 2 --requests 1 --model {endless_standin}"
    assert benchmark.main([*flags.split(), "--json", str(tmp_path / "http.json")]) == 0
    engine, http, added = json.loads((tmp_path / "http.json").read_text())["http_overhead"].values()
    assert engine["samples"] == http["samples"] == added["samples"] == 1
    assert added["median"] == pytest.approx(http["median"] - engine["median"])


@pytest.mark.slow
def test_the_hosts_loads_run_and_count_what_they_asked_for(tmp_path):
    flags = [
        "--host",
        "cost: realtime",
        "feeding: pcm",
        "5% full",
        "a batch",
        "--streams=4",
        "--seconds=1",
        "--rounds=1",
    ]
    assert benchmark.main([*flags, f"--json={tmp_path / 'host.json'}"]) == 0
    host = {
        name: figures["vox-tts"] for name, figures in json.loads((tmp_path / "host.json").read_text())["host"].items()
    }
    assert len(host) == 9
    assert host["cost: realtime; audio seconds a second"] > 0
    assert host["turns: a batch of 32; steps waited, most"] >= 1


@pytest.mark.slow
def test_the_cost_of_a_step_is_what_torch_counts(standin):
    runner = count_operators.pretend_runner("full", timesteps=3, streams=1, graphs=False)
    config, tokenizer = parse_config(config_document("full")), Tokenizer(standin / "tokenizer.json")
    in_place = {torch.ops.aten.addmm_: lambda total, x, matrix, **_: 2 * total.numel() * x[1]}  # torch leaves it out
    with count_operators.counting():
        runner.admit(build_prompt(Segment("Hello."), tokenizer, config.input_samples_per_patch), seed=0, cfg=2.0)
        with FlopCounterMode(display=False, custom_mapping=in_place) as counter:
            runner.step()
    assert step_cost(config, 3, weight_bytes=2).flop == pytest.approx(counter.get_total_flops(), rel=0.03)
    assert step_cost(config, 10, weight_bytes=2).bytes == pytest.approx(7.7e9, rel=0.02)


@pytest.mark.parametrize(
    ("call", "work", "views", "sync"),
    [
        (lambda x, host: (x + x).view(-1).to(x.dtype)[1:].mul_(2), 2, 3, None),
        (lambda x, host: x.copy_(host, non_blocking=True), 1, 0, None),
        (lambda x, host: x.copy_(host), 1, 0, "blocking upload"),
        (lambda x, host: host.to(x.device), 1, 0, "blocking upload"),
        (lambda x, host: torch.tensor([1], device=x.device), 1, None, "blocking upload"),
        (lambda x, host: x.cpu(), 1, 0, "copy to the host"),
        (lambda x, host: host.copy_(x), 1, 0, "copy to the host"),
        (lambda x, host: x.sum().item(), 2, 0, "scalar read"),
        (lambda x, host: host.sum().item(), 2, 0, None),
        (lambda x, host: x.index_put_((x > 0,), x), 2, 0, "boolean index"),
    ],
)
def test_calls_and_syncs_are_told_apart(call, work, views, sync):
    x, host = torch.empty(4, device="meta"), torch.ones(4)
    with count_operators.counting() as tally:
        call(x, host)
    assert (tally.work.total(), dict(tally.syncs)) == (work, {sync: 1} if sync else {})
    assert views in (tally.views, None)
