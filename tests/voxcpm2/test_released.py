"""The released weights. `VOX_TTS_TEST_CHECKPOINT` names a folder or hub id; by default the hub's cache is used."""

import os

import psutil
import pytest
from huggingface_hub import try_to_load_from_cache

from helpers.parts import assert_parts_agree
from helpers.support import audio_file
from vox_tts import SpeechRequest, Synthesizer
from vox_tts.engine import DEFAULT_MODEL
from vox_tts.voxcpm.tokenizer import RELEASED_IDS, Tokenizer
from vox_tts.voxcpm.weights import find_checkpoint

pytestmark = [pytest.mark.released, pytest.mark.timeout(3600)]

# Whisper writes Chinese in either script, so these sentences use only characters that the two share.
SENTENCES = {
    "en": ("The library opens tomorrow morning.", "Good evening, and welcome to the show that everyone is watching."),
    "zh": ("明天上午我和朋友一起去公司。", "你好，今天是星期六，我想在家休息，下午再去看我的姐姐。"),
}


@pytest.fixture(scope="module")
def checkpoint():
    model = os.environ.get("VOX_TTS_TEST_CHECKPOINT")
    if not model and not isinstance(try_to_load_from_cache(DEFAULT_MODEL, "model.safetensors"), str):
        pytest.skip(f"{DEFAULT_MODEL} is not in the hub's cache, and VOX_TTS_TEST_CHECKPOINT is not set")
    return find_checkpoint(model or DEFAULT_MODEL)


@pytest.fixture(scope="module")
def released(checkpoint):
    with Synthesizer.load(checkpoint.model.parent, max_streams=1) as synthesizer:
        yield synthesizer


def test_token_ids(checkpoint):
    tokenizer = Tokenizer(checkpoint.tokenizer)
    assert tokenizer.size == 73_448
    assert tokenizer.split([23_523]) == [59_496, 59_495]
    assert {text: tokenizer.encode(text) for text in RELEASED_IDS} == RELEASED_IDS


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_single_steps_match_the_oracle(checkpoint, dtype):
    if psutil.virtual_memory().available < 16e9:
        pytest.skip("the oracle needs 16 GB of free memory")
    assert_parts_agree(checkpoint.model.parent, dtype)


@pytest.mark.parametrize("language", SENTENCES)
def test_whisper_hears_the_text_plain_and_cloned(released, error_rate, language):
    text, transcript = SENTENCES[language]
    plain = released.speak(SpeechRequest(transcript, seed=1))
    clip = audio_file(plain.samples, plain.sample_rate)
    cloned = released.speak(SpeechRequest(text, seed=2, ref_audio=clip, ref_text=transcript))
    rates = [
        error_rate(said, speech.samples, speech.sample_rate, language, "openai/whisper-small")
        for said, speech in ((transcript, plain), (text, cloned))
    ]
    assert max(rates) <= 0.2
