"""Word times, from real Whispers, on speech whose words were made apart so that their places are known."""

import asyncio
import json
from itertools import combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import whispers
from vox_tts import Synthesizer
from vox_tts.asr.aligner import best_path
from vox_tts.asr.recogniser import Recogniser
from vox_tts.audio.decoding import Recording

pytestmark = pytest.mark.slow

PHRASES = ["Good morning, everyone.", "The garden opens on Sunday.", "Please bring your own basket."]


@pytest.fixture(scope="module")
def takes():
    """Four readings of the phrases, each phrase without the quiet around it."""
    with Synthesizer.load("piper") as tts:
        spoken = [[tts.speak(phrase).samples for phrase in PHRASES] for _ in range(4)]
    return [[each[slice(*np.flatnonzero(np.abs(each) > 0.01)[[0, -1]])] for each in take] for take in spoken]


@pytest.fixture
def phrases(takes):
    return takes[0]


def worst_error(model, phrases, pause):
    """Of any phrase's first word's start and last word's end, in seconds."""
    parts = [part for samples in phrases for part in (np.zeros(round(pause * 22_050), np.float32), samples)]
    edges = np.cumsum([len(part) / 22_050 for part in parts])
    words = [f" {word}" for phrase in PHRASES for word in phrase.split()]
    spans = np.array(asyncio.run(Recogniser(model, "cpu").aalign(Recording(np.concatenate(parts), 22_050), words)))
    assert (np.diff(spans.ravel()) >= 0).all()
    return np.abs(spans.ravel()[[0, 5, 6, 15, 16, 25]] - edges).max()


@given(st.integers(1, 4), st.integers(1, 6), st.integers(0, 99))
def test_the_path_is_the_best_there_is(tokens, frames, seed):
    scores = np.random.default_rng(seed).random((tokens, frames), np.float32)

    def total(starts):
        return sum(row[start:end].sum() for row, start, end in zip(scores, starts, [*starts[1:], frames], strict=True))

    paths = [[0, *rest] for rest in combinations_with_replacement(range(frames + 1), tokens - 1)]
    assert best_path(scores) in paths
    assert total(best_path(scores)) == pytest.approx(max(map(total, paths)))


@pytest.mark.parametrize("pause", [1, 9], ids=["one window", "longer"])
def test_a_pause_belongs_to_no_word(takes, pause):
    assert max(worst_error(whispers.TINY, take, pause) for take in takes) < 0.3


def test_checkpoints_without_alignment_heads_work(phrases, tmp_path):
    config = tmp_path / "generation_config.json"
    folder = whispers.fine_tuned(tmp_path)
    config.write_text(json.dumps(json.loads(config.read_text()) | {"alignment_heads": None}))
    assert worst_error(folder, phrases, 1) < 0.3
    assert worst_error(whispers.as_pt(tmp_path / "tiny.pt"), phrases, 1) < 0.3


def test_more_text_than_the_decoder_holds_is_still_timed(phrases):
    recording = Recording(np.concatenate(phrases), 22_050)
    spans = np.array(asyncio.run(Recogniser(whispers.TINY, "cpu").aalign(recording, ["မြန်"] * 200, "my")))
    assert spans.shape == (200, 2)
    assert (np.diff([0, *spans.ravel(), recording.seconds]) >= 0).all()
