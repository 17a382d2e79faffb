"""The same stand-in gives the same waveform here and in the makers' package."""

import asyncio
from contextlib import closing

import numpy as np
import pytest
import torch

from helpers.parts import assert_parts_agree
from helpers.support import PATCH_SAMPLES, open_engine, recording, relative_error
from make_standin import make_standin
from oracle import import_oracle, load_oracle
from vox_tts import SpeechRequest, Synthesizer
from vox_tts.audio.clips import decode_clip
from vox_tts.engine import Reference, Segment
from vox_tts.voxcpm.config import read_config
from vox_tts.voxcpm.model.flow import time_features, time_grid
from vox_tts.voxcpm.model.transformer import rope_tables

# Those that need no mending: each ends in a stop, and a transcript in the space that its text wants.
TEXTS = {
    "english": ("Good evening,  and\twelcome to\nthe library.", " This is  the voice. "),
    "chinese": ("图书馆明天上午开门。", "图书馆明天上午开门。"),
    "mixed": ("Hello 你好，this is 一个测试 ᚠ!", "欢迎 to the world. "),
}
MODES = ["plain", "reference", "continuation", "both"]


@pytest.fixture
def compare(tts, oracle_speaks):
    def check(text, seed, mode="plain", ref_audio=None, ref_text=None):
        expected = oracle_speaks(text, seed, mode, ref_audio, ref_text)
        cloning = {} if mode == "plain" else {"ref_audio": ref_audio, "ref_text": ref_text, "clone_mode": mode}
        actual = tts.speak(SpeechRequest(text, seed=seed, **cloning)).samples
        assert expected.std() > 0.03, "any two programs agree on silence"
        assert len(actual) == len(expected), "the stopping points differ"
        assert relative_error(actual, expected) < 1e-4
        return len(actual) // PATCH_SAMPLES

    return check


@pytest.mark.parametrize("language", TEXTS)
@pytest.mark.parametrize("mode", MODES)
def test_every_mode_and_language(compare, mode, language):
    text, transcript = TEXTS[language]
    compare(text, len(mode + language), mode, recording(150_001, rate=44_100, channels=2), transcript)


@pytest.mark.parametrize("text", [" Hello 🍐", "Good evening. "])
def test_what_clean_up_would_remove_is_the_makers_in_the_engine(standin, oracle_speaks, text):
    async def speak():
        reference = Reference(decode_clip(recording(), 16_000), "Hi.", "continuation")
        with closing(open_engine(standin)) as engine:
            return [chunk async for chunk in await engine.start(Segment(text, reference=reference, seed=1))]

    expected = oracle_speaks(text, 1, "continuation", recording(), "Hi.")
    assert relative_error(np.concatenate(asyncio.run(speak())), expected) < 1e-4


@pytest.mark.parametrize("samples", [2560 * 7 - 1, 2560 * 7, 2560 * 7 + 1])
@pytest.mark.parametrize("mode", MODES[1:])
def test_clips_around_a_whole_number_of_patches(compare, mode, samples):
    compare("Good morning.", samples, mode, recording(samples), "Hello. ")


def test_seeds_stop_at_different_points(compare):
    lengths = {compare("Hello world.", seed) for seed in (0, 1, 2, 3, 2**63 - 1)}
    assert len(lengths) >= 3


@pytest.mark.parametrize("mode", ["plain", "reference"])
def test_instructions_become_a_leading_description(tts, oracle_speaks, mode):
    clip = recording() if mode == "reference" else None
    expected = oracle_speaks("(温柔的女声 warm)今天天气真好。", 5, mode, clip)
    for request in (
        SpeechRequest("今天天气真好。", instructions=" 温柔的（女声）  (warm) ", seed=5, ref_audio=clip),
        SpeechRequest("(温柔的女声 warm)今天天气真好。", seed=5, ref_audio=clip, ref_text=clip and "Hello."),
    ):
        assert relative_error(tts.speak(request).samples, expected) < 1e-4


@pytest.mark.parametrize("cfg", [0, 1, 3.5])
def test_cfg_value(tts, oracle_speaks, cfg):
    actual = tts.speak(SpeechRequest("Hello.", seed=1, cfg_value=cfg, max_new_tokens=3)).samples
    assert relative_error(actual, oracle_speaks("Hello.", 1, cfg_value=cfg, max_len=3)) < 1e-4


@pytest.mark.parametrize("timesteps", [2, 50])  # from 49 on, two intervals are idle
def test_timesteps(standin, oracle_speaks, timesteps):
    with Synthesizer.load(standin, device="cpu", timesteps=timesteps) as tts:
        actual = tts.speak(SpeechRequest("Hello.", seed=1, max_new_tokens=2)).samples
    assert relative_error(actual, oracle_speaks("Hello.", 1, inference_timesteps=timesteps, max_len=2)) < 1e-4


@pytest.mark.slow
def test_the_longest_clip(compare):
    compare("Good evening.", 3, "both", recording(60 * 16_000), "Hello world. " * 40)


@pytest.mark.parametrize("timesteps", range(4, 31))
def test_bf16_time_tables_match_bit_for_bit(timesteps):
    dit = import_oracle().modules.locdit
    times = []

    class Probe(torch.nn.Module):
        """Stands in the oracle's solver for its DiT, and answers 1 in this call's own channel."""

        def forward(self, x, mu, t, cond, dt):
            times.append(t[0])
            return torch.zeros_like(x).index_fill(1, torch.tensor(len(times) - 1), 1)

    solver = dit.UnifiedCFM(32, dit.CfmConfig(), Probe())
    zeros = torch.zeros(1, 32, 1, dtype=torch.bfloat16)
    moved = solver(zeros[:, 0], timesteps, 1, zeros, temperature=0.0)

    starts, lengths = time_grid(timesteps, torch.bfloat16, torch.device("cpu"))
    assert torch.equal(starts, torch.stack(times))
    assert torch.equal(lengths, -moved[0, : len(times), 0])
    embed = dit.local_dit_v2.SinusoidalPosEmb(1024)
    assert torch.equal(time_features(starts, 1024), torch.cat([embed(t) for t in times]))


def test_bf16_rope_tables_match_bit_for_bit(standin):
    theirs = load_oracle(standin, "bfloat16").tts_model.base_lm.rope_emb
    rope = read_config(standin / "config.json").base_lm.rope
    cos, sin = rope_tables(rope, 2048, torch.device("cpu"), torch.bfloat16)
    assert torch.equal(cos[:, 0], theirs.cos_cached[:2048].float())
    assert torch.equal(sin[:, 0, 8:], theirs.sin_cached[:2048, 8:].float())


def test_bf16_draws_the_oracles_noise(standin):
    """One patch, before the two runs drift apart."""
    oracle = load_oracle(standin, "bfloat16")
    torch.manual_seed(4)
    expected = oracle.generate("Hello world.", max_len=1, retry_badcase=False)
    with Synthesizer.load(standin, device="cpu", dtype="bfloat16") as tts:
        actual = tts.speak(SpeechRequest("Hello world.", seed=4, max_new_tokens=1)).samples
    assert actual.dtype == np.float32
    assert relative_error(actual, expected) < 5e-2


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_each_part_agrees(standin, dtype):
    assert_parts_agree(standin, dtype)


@pytest.mark.full_size
@pytest.mark.timeout(1800)
def test_each_part_agrees_at_full_size(tmp_path):
    make_standin(tmp_path, "full")
    try:
        assert (tmp_path / "model.safetensors").stat().st_size == 4_580_080_592  # as released
        for dtype in ("bfloat16", "float32"):
            assert_parts_agree(tmp_path, dtype)
    finally:
        (tmp_path / "model.safetensors").unlink()  # pytest keeps its last three folders
