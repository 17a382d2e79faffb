"""Prompts come in a piece at a time, between steps, and a voice's prefix is computed once."""

import gc
import threading
import weakref

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.support import open_engine, open_model, recording, relative_error, wait_until
from vox_tts import SpeechRequest, Synthesizer, UnavailableError
from vox_tts.engine import Clip, Reference, Segment
from vox_tts.voxcpm import graphs, prefill
from vox_tts.voxcpm.model.backbone import Backbone
from vox_tts.voxcpm.prompt import build_prompt
from vox_tts.voxcpm.runner import Newcomer, Runner
from vox_tts.voxcpm.tokenizer import Tokenizer
from vox_tts.voxcpm.worker import PREFILL_BUDGET

TRANSCRIPT = "Good morning to the world and to the library"


@pytest.fixture(scope="module")
def model(standin):
    return open_model(standin, timesteps=2)


@pytest.fixture(scope="module")
def prompt_for(standin):
    tokenizer = Tokenizer(standin / "tokenizer.json")

    def build(text, mode=None, patches=8, transcript=TRANSCRIPT, clip_seed=0, clip_mean=0):
        clip = Clip(np.random.default_rng(clip_seed).normal(clip_mean, 0.1, 2560 * patches - 7).astype(np.float32))
        return build_prompt(Segment(text, reference=mode and Reference(clip, transcript, mode)), tokenizer, 2560)

    return build


@pytest.fixture(scope="module")
def runners(model):
    """Runners of four rows, which tests leave empty. The second pads each call up to a graph's bucket."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(graphs, "SPAN_BUCKETS", (256, 768))  # each graph is checked, and the longest cost the most
        padded = Runner(model, 4, capture=lambda function: function)
    assert padded.prefill_eager_reason is None
    return {"exact": Runner(model, 4), "padded": padded}


@pytest.fixture
def prefilled(monkeypatch):
    """The number of positions in each call of the language models that is no step."""
    lengths, call = [], Backbone.__call__

    def count(backbone, tokens, *rest, **more):
        lengths.extend(tokens.shape[1:] if tokens.shape[1] > 1 else [])
        return call(backbone, tokens, *rest, **more)

    monkeypatch.setattr(Backbone, "__call__", count)
    return lengths


def speak(runner, prompt):
    row = runner.admit(prompt, seed=1, cfg=2.0)
    audio = np.concatenate([runner.step()[row].audio for _ in range(2)])
    runner.release(row)
    return audio


@pytest.mark.parametrize("mode", ["reference", "continuation", "both"])
def test_a_known_voice_skips_its_prefix_and_sounds_the_same_to_the_bit(model, prompt_for, prefilled, mode):
    runner, prompt = Runner(model, 1), prompt_for(" Good evening.", mode)
    speak(runner, prompt_for(" Hello 你好", mode))
    prefilled.clear()
    cached = speak(runner, prompt)
    assert prompt.prefix_length >= 8
    assert prefilled == [len(prompt.tokens) - 1 - prompt.prefix_length]
    assert np.array_equal(cached, speak(Runner(model, 1), prompt))


def test_no_voice_gets_the_prefix_of_another(model, prompt_for):
    shared = Runner(model, 1)
    for options in (
        {},
        {"clip_seed": 1},  # the same tokens, over other audio
        {"transcript": TRANSCRIPT.replace("world", "voice")},
        {"transcript": "欢迎你", "text": "好。"},  # the end of the transcript merges with the text
        {"transcript": "欢迎你", "text": "明天。"},
        {"mode": "continuation"},
    ):
        prompt = prompt_for(**{"text": "Hello.", "mode": "both"} | options)
        assert np.array_equal(speak(shared, prompt), speak(Runner(model, 1), prompt)), options


@settings(max_examples=10)
@given(
    st.lists(st.tuples(st.integers(1, 30), st.sampled_from([None, "reference", "both"])), min_size=2, max_size=4),
    st.sampled_from(["exact", "padded"]),
)
@pytest.mark.slow
def test_prompts_that_share_a_pass_sound_as_they_do_alone(runners, prompt_for, kinds, shapes):
    runner = runners[shapes]
    prompts = [prompt_for("图" * length, mode, clip_seed=length % 2) for length, mode in kinds]
    alone = [speak(runner, prompt) for prompt in prompts]  # which makes their voices known
    rows = runner.admit_together([Newcomer(prompt, 1, 2.0) for prompt in prompts])
    steps = [runner.step() for _ in range(2)]
    for row in rows:
        runner.release(row)
    for row, expected in zip(rows, alone, strict=True):
        assert relative_error(np.concatenate([patches[row].audio for patches in steps]), expected) < 1e-5


def test_nan_in_one_prompt_of_a_pass_reaches_no_other(model, prompt_for):
    runner = Runner(model, 3)
    sound = prompt_for("Hello.")
    spoilt = prompt_for("Hello.", "continuation", clip_mean=np.nan)
    expected = speak(runner, sound)
    rows = runner.admit_together([Newcomer(prompt, 1, 2.0) for prompt in (sound, spoilt, sound)])
    steps = [runner.step() for _ in range(2)]
    before, between, after = (np.concatenate([patches[row].audio for patches in steps]) for row in rows)
    assert np.isnan(between).all()
    assert max(relative_error(before, expected), relative_error(after, expected)) < 1e-5


def test_the_prefixes_stay_within_their_memory(model, prompt_for, prefilled, monkeypatch):
    monkeypatch.setattr(prefill, "PREFIX_CACHE_BYTES", 30_000)  # two of these, at 12,800 bytes each
    runner, passes = Runner(model, 1), []
    for clip_seed in (0, 1, 0, 2, 0, 1):
        prefilled.clear()
        speak(runner, prompt_for("Hello world.", "reference", clip_seed=clip_seed))
        passes.append(len(prefilled))
    assert passes == [2, 2, 1, 2, 1, 2]


@settings(max_examples=15)
@given(st.lists(st.sampled_from(["prepare", "prepare", "step", "join", "leave"]), max_size=8))
@pytest.mark.slow
def test_whatever_happens_between_the_pieces_changes_nothing(model, prompt_for, actions):
    prompt, other = prompt_for("图" * 270, "both", patches=20), prompt_for("Hello.")
    runner, rows = Runner(model, 3), []
    for action in actions:
        if action == "prepare":
            runner.prepare(prompt, PREFILL_BUDGET)
        elif action == "join" and len(rows) < 2:  # which abandons the pieces so far
            rows.append(runner.admit(other, seed=0, cfg=2.0))
        elif action == "step" and rows:
            runner.step()
        elif action == "leave" and rows:
            runner.release(rows.pop(0))
    assert relative_error(speak(runner, prompt), speak(Runner(model, 1), prompt)) < 1e-5


def test_a_graphs_padding_spoils_no_prompt_that_ends_at_the_edge_of_its_span(runners, prompt_for):
    prompts = [prompt_for("图" * length, "reference") for length in (244, 245, 246)]
    assert [len(prompt.tokens) - 1 for prompt in prompts] == [255, 256, 257]
    for prompt in prompts:
        assert relative_error(speak(runners["padded"], prompt), speak(runners["exact"], prompt)) < 1e-5


def test_long_newcomers_take_turns_and_one_that_is_left_halfway_keeps_no_memory(terse_standin, monkeypatch):
    def prepare(runner, prompt, budget, prepare=Runner.prepare):
        wait_until(lambda: streams)
        runners.add(runner)
        left = prepare(runner, prompt, budget)
        if prompt.text_tokens < 5:
            threading.Thread(target=engine.close).start()  # which waits for this thread to end
            wait_until(lambda: engine.status().failure)
        return left

    engine, streams, runners = open_engine(terse_standin, timesteps=2), [], weakref.WeakSet()
    monkeypatch.setattr(Runner, "prepare", prepare)
    texts = ("Good evening to the world.", "Good morning to the world.", "Hello.")
    gc.disable()
    try:
        with Synthesizer(engine) as tts:
            requests = [SpeechRequest(text, ref_audio=recording(600_000, seed=n)) for n, text in enumerate(texts)]
            streams += [tts.stream(request) for request in requests[:2]]
            assert [len(list(stream)) for stream in streams] == [4, 4]
            with pytest.raises(UnavailableError):
                tts.speak(requests[2])
        assert not runners
    finally:
        gc.enable()


def test_a_piece_that_fails_is_done_again(model, prompt_for, monkeypatch):
    runner, prompt = Runner(model, 1), prompt_for("图" * 270, "reference")
    assert runner.prepare(prompt, PREFILL_BUDGET) < 0
    with monkeypatch.context() as patch:
        patch.setattr(Backbone, "__call__", lambda *_: torch.empty(2**60, dtype=torch.uint8))
        with pytest.raises(RuntimeError, match="alloc"):
            runner.prepare(prompt, PREFILL_BUDGET)
    assert np.array_equal(speak(runner, prompt), speak(Runner(model, 1), prompt))


@pytest.mark.parametrize("hangs_up", [False, True])
def test_a_running_stream_goes_on_stepping_while_a_long_clip_comes_in(
    endless_standin, prefilled, monkeypatch, hangs_up
):
    turns, step = [], Runner.launch  # the streams in each step, and the positions prefilled before it

    def noted_step(runner):
        wait_until(lambda: streams)
        if hangs_up and len(turns) == 3:
            streams[1].close()
        launched = step(runner)
        turns.append((len(launched.rows), sum(prefilled)))
        prefilled.clear()
        return launched

    engine, streams = open_engine(endless_standin, timesteps=2, max_streams=2), []
    monkeypatch.setattr(Runner, "launch", noted_step)
    with Synthesizer(engine) as tts:
        running = SpeechRequest("图" * 10, seed=0, max_new_tokens=25)
        clip = recording(60 * 16_000 - 1)
        long_clip = SpeechRequest("Hi.", ref_audio=clip, ref_text=TRANSCRIPT, clone_mode="both", max_new_tokens=1)
        streams += [tts.stream(running), tts.stream(long_clip)]
        heard = np.concatenate(list(streams[0]))
        sizes = [size for size, _ in turns]
        assert max(positions for _, positions in turns) <= PREFILL_BUDGET
        assert 2 not in sizes if hangs_up else sizes.index(2) > 12  # 750 patches to encode, and 780 positions
        assert engine.status().active_streams == 0
        assert relative_error(heard, tts.speak(running).samples) < 1e-5
