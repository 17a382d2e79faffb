"""The trial's process, real and faulty, and the cache of its verdicts."""

import os
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import torch

from helpers.interpreter import CPU, SHORT
from helpers.support import wait_until
from vox_tts.voxcpm.kernels import verdict
from vox_tts.voxcpm.kernels.cases import Case
from vox_tts.voxcpm.kernels.tiles import first_layout
from vox_tts.voxcpm.kernels.verdict import Outcome, TrialRequest, recall_or_try

CASE = Case("encoder", 1)
REQUEST = TrialRequest(SHORT, CPU, torch.float32, {CASE: [first_layout(SHORT, CASE)]})

# A user's program, with no guard around what it does.
CALLER = """
import pickle, sys
from pathlib import Path
from vox_tts.voxcpm.kernels.verdict import run_trial
with open("runs", "a") as runs:
    print("once", file=runs)
(outcome,) = run_trial(pickle.loads(Path(sys.argv[1]).read_bytes())).values()
print(outcome.fault, outcome.error < 1e-5, outcome.speed_up > 0)
"""


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "vox-tts"


def start_caller(tmp_path, request):
    (tmp_path / "program").mkdir()
    (tmp_path / "program" / "caller.py").write_text(CALLER)
    (tmp_path / "torch.py").write_text("raise ImportError('the working folder is not on the path')")
    (tmp_path / "request").write_bytes(pickle.dumps(request))
    command = [sys.executable, "program/caller.py", "request"]
    return subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True)


@pytest.mark.slow
def test_a_real_trial_never_runs_the_callers_script_again(tmp_path):
    with start_caller(tmp_path, REQUEST) as caller:
        assert caller.stdout.read() == "None True True\n"
    assert (tmp_path / "runs").read_text() == "once\n"


@pytest.mark.slow
def test_the_trial_ends_with_a_parent_that_is_killed(tmp_path):
    hours_of_work = replace(REQUEST, layouts={(case := Case("dit", 128)): [first_layout(SHORT, case)]})
    with start_caller(tmp_path, hours_of_work) as caller:
        parent = psutil.Process(caller.pid)
        wait_until(lambda: any("trial" in " ".join(child.cmdline()) for child in parent.children()))
        (child,) = parent.children()
        caller.kill()
    wait_until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.parametrize(
    ("program", "reason", "kept"),
    [
        ("os.kill(os.getpid(), 11)", "crashed (SIGSEGV)", True),
        ("sys.exit('CUDA error: an illegal memory access')", "crashed (CUDA error: an illegal memory access)", True),
        ("os.kill(os.getpid(), 9)", "stopped (SIGKILL)", False),
        ("print('out of memory'); sys.exit(75)", "stopped (out of memory)", False),
        ("pass", "could not be run", False),
        ("time.sleep(3600)", "did not end within", False),
    ],
)
def test_a_trial_that_fails_costs_only_the_kernels(monkeypatch, program, reason, kept):
    monkeypatch.setattr(verdict, "COMMAND", (sys.executable, "-c", f"import os, sys, time; {program}"))
    if "sleep" in program:
        monkeypatch.setattr(verdict, "TIME_LIMIT", 0.1)
    before = psutil.Process().children()
    assert reason in recall_or_try(REQUEST, "a card")[CASE].fault
    assert set(psutil.Process().children()) <= set(before)
    monkeypatch.setattr(verdict, "run_trial", lambda request: {CASE: Outcome()})
    assert (recall_or_try(REQUEST, "a card")[CASE].fault is not None) == kept


@pytest.mark.parametrize("end", ["os.kill(os.getpid(), 11)", "time.sleep(3600)"], ids=["crash", "hang"])
def test_a_trial_that_fails_in_dependent_launch_costs_only_that(monkeypatch, caplog, end):
    unchained = {CASE: Outcome(speed_up=2.0)}
    program = f"import os, pathlib, sys, time; pathlib.Path(sys.argv[2]).write_bytes({pickle.dumps(unchained)}); {end}"
    monkeypatch.setattr(verdict, "COMMAND", (sys.executable, "-c", program))
    wait = subprocess.Popen.wait

    def give_up_after_the_answer(child, timeout=None):
        wait_until(lambda: Path(child.args[-1]).exists() and Path(child.args[-1]).stat().st_size)
        return wait(child, timeout and 1)

    monkeypatch.setattr(subprocess.Popen, "wait", give_up_after_the_answer)
    assert recall_or_try(REQUEST, "a card")[CASE].speed_up == 2
    assert "Not all of the kernels can be used" in caplog.text
    monkeypatch.setattr(verdict, "run_trial", lambda request: {CASE: Outcome(speed_up=2.0, chained_speed_up=1.2)})
    assert recall_or_try(REQUEST, "a card")[CASE].gains_from_chaining == ("sleep" in end)


def test_a_race_that_a_later_trial_finds_stops_dependent_launch_everywhere(monkeypatch):
    large = Case("dit", 128)
    outcomes = {CASE: Outcome(speed_up=2.0, chained_speed_up=1.2), large: Outcome(speed_up=2.0)}
    monkeypatch.setattr(verdict, "run_trial", lambda request: {case: outcomes[case] for case in request.layouts})
    requests = REQUEST, replace(REQUEST, layouts=REQUEST.layouts | {large: [{}]}), REQUEST
    assert [recall_or_try(request, "a card")[CASE].gains_from_chaining for request in requests] == [True, False, False]


@pytest.fixture
def trials(monkeypatch):
    """The requests that have been tried. Each passes."""
    tried = []
    monkeypatch.setattr(verdict, "run_trial", lambda request: tried.append(request) or {CASE: Outcome(speed_up=2.0)})
    return tried


def test_a_verdict_is_kept_until_anything_that_it_depends_on_changes(trials, monkeypatch):
    def is_tried(request=REQUEST, card="a card"):
        trials.clear()
        assert recall_or_try(request, card) == {CASE: Outcome(speed_up=2.0)}
        return bool(trials)

    assert [is_tried(), is_tried(), is_tried(card="another")] == [True, False, True]
    assert is_tried(replace(REQUEST, layouts={CASE: [first_layout(SHORT, Case("encoder", 64))]}))
    assert is_tried(replace(REQUEST, config=replace(SHORT, encoder=SHORT.base_lm)))
    for version in ("triton.__version__", "torch.__version__", "torch.version.cuda"):
        monkeypatch.setattr(version, "99.0")
        assert is_tried()
    read = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read(path) + b"#" * (path.name == "norm.py"))
    assert [is_tried(), is_tried()] == [True, False]


def test_only_a_case_that_lacked_memory_is_tried_again(monkeypatch):
    large, tried = Case("dit", 128), []
    request = replace(REQUEST, layouts=REQUEST.layouts | {large: [{}]})

    def run_trial(request):
        tried.append(list(request.layouts))
        return {case: Outcome("no memory", lasting=False) if case == large else Outcome() for case in request.layouts}

    monkeypatch.setattr(verdict, "run_trial", run_trial)
    assert recall_or_try(request, "a card") == recall_or_try(request, "a card")
    assert tried == [[CASE, large], [large]]


@pytest.mark.parametrize("damage", [b"", b"[]", b'{"encoder 1": {"new": 1}}', b"\xff"])
def test_a_damaged_verdict_is_replaced(trials, cache_folder, damage):
    recall_or_try(REQUEST, "a card")
    next(cache_folder.iterdir()).write_bytes(damage)
    for _ in range(2):
        assert recall_or_try(REQUEST, "a card")[CASE].speed_up == 2
    assert len(trials) == 2


def test_a_cache_that_cannot_be_written_is_a_warning(trials, monkeypatch, caplog):
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    assert recall_or_try(REQUEST, "a card")[CASE].speed_up == 2
    assert "can't be saved" in caplog.text
