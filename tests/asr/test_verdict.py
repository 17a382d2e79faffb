import subprocess
import sys

import httpx
import numpy as np
import pytest

from helpers.support import SENTENCE, tone
from vox_tts.asr.verdict import judge
from vox_tts.audio.decoding import Recording, decode
from vox_tts.audio.encoding import FORMATS, encode
from vox_tts.text.language_guessing import language_by_script
from vox_tts.text.writing_systems import milliseconds

STORY = " ".join(f"The {animal} ran to the river." for animal in ["cat", "dog", "fox", "hen", "cow", "pig", "rat"])
BABBLE = "blah grum fen tor wick sal mo den"
TALE = "星期六的早上天气非常好，我和家人一起去城外爬山。路上的车不多，我们很快就到了山下。开始的时候大家都走得很快。"


@pytest.fixture(scope="module")
def speak(piper_server):
    def speak(text):
        body = {"input": text, "response_format": "wav"}
        return decode(httpx.post(f"{piper_server.url}/v1/audio/speech", json=body, timeout=60).content)

    return speak


@pytest.fixture(scope="module")
def speech(speak):
    return speak(SENTENCE)


def noise(seconds):
    return Recording(np.random.default_rng(0).normal(0, 0.1, round(seconds * 8_000)).astype(np.float32), 8_000)


def twice(samples, chunk):
    return np.concatenate([np.tile(part, 2) for part in np.split(samples, range(chunk, len(samples), chunk))])


@pytest.mark.parametrize(
    ("text", "heard", "problem"),
    [
        ("Close the door.", "Close the drawer.", None),
        ("Hello world.", "Hello word.", None),
        ("请把门关上", "请把门观赏", None),
        ("[sigh]", "", None),
        ("Hi.", "High.", None),
        ("他说。", "她说", None),
        ("再见", "在见", None),
        ("We all want some ice cream.", "We all want some scream.", None),
        (f"{TALE}Visual Studio Code", f"{TALE}ビジュアルスタジオコード", None),
        ("再见", "再", "50 % of characters differ"),
        ("再见", "你好", "100 % of characters differ"),
        ("你好，这是一个测试程序。", "你好，这是一个测试", "the last 2 characters are missing"),
        (STORY, STORY.removesuffix(" the river."), "the last 2 words are missing"),
        (STORY, STORY.replace("dog ran to the river. The fox ran", BABBLE), "8 words in a row differ"),
        (STORY, f"{STORY} {BABBLE}", "8 words in a row differ"),
        (TALE, TALE[:-13] + "啦咕嘎哈呜哩" * 2, "12 characters in a row differ"),
        (STORY, STORY.replace("hen ran", "ten rang"), None),
        ("Yes.", "No.", "100 % of words differ"),
        ("Thank you.", "Thank", "50 % of words differ"),
        ("Close the door.", "What a day.", "100 % of words differ"),
        ("Please close the door.", "Please close", "50 % of words differ"),
        ("你好，这是一个测试程序。", "你好，这是一", "50 % of characters differ"),
        ("Close the door.", "Close the door. Close the door.", "100 % of words differ"),
        ("Close the door.", "[Music]", "no words were heard"),
        (STORY, STORY.removesuffix(" to the river."), "the last 3 words are missing"),
        (STORY, STORY.replace("dog ran to the river. The fox ran ", ""), "8 words in a row are missing"),
    ],
)
def test_a_slip_passes_and_other_words_fail(text, heard, problem):
    verdict = judge(text, heard, noise(milliseconds(text) / 1000))
    assert verdict.problems == ((problem,) if problem else ())
    assert verdict.passed == (problem is None)


def test_one_last_word_may_be_missing_unless_the_audio_stops_short():
    text, heard, cut = "Please close the door now.", "Please close the door.", noise(1.5)
    assert judge(text, heard, cut).problems == ("the audio stops before the last word",)
    assert judge(text, heard, Recording(np.pad(cut.samples, (0, 800)), cut.rate)).passed


@pytest.mark.parametrize(
    ("at", "seconds", "speed", "problems"),
    [
        (1, 4, 1, ("a silence of 4.0 s within the speech",)),
        (1, 4, 0.5, ()),
        (1, 2, 2, ()),
        (0, 4, 1, ()),
        (2, 4, 1, ()),
    ],
)
def test_a_long_silence_fails_within_the_speech(at, seconds, speed, problems):
    samples = np.insert(noise(2).samples, at * 8_000, np.zeros(seconds * 8_000))
    assert judge(SENTENCE, SENTENCE, Recording(samples, 8_000), speed=speed).problems == problems


def test_a_long_noise_after_the_speech_fails(speech):
    noisy = Recording(np.concatenate([speech.resampled(8_000), noise(4).samples]), 8_000)
    assert "a steady noise beside the speech" in judge(SENTENCE, SENTENCE, noisy).problems


def test_the_threshold_can_be_moved():
    assert not judge("Close the door.", "Close the drawer.", noise(1), max_error_rate=0).passed
    assert judge("Close the door.", "What a day.", noise(1), max_error_rate=1).passed


def test_silence_fails_whatever_was_heard():
    assert judge("Thank you.", "Thank you.", Recording(np.zeros(64_000, np.float32), 16_000)).problems == ("silent",)


def test_clipping_fails(speech):
    loud = Recording((20 * speech.samples).clip(-1, 1), speech.rate)
    assert "clipped" in judge(SENTENCE, SENTENCE, loud).problems


@pytest.mark.parametrize(
    ("seconds", "speed", "problems"),
    [
        (1, 1, ("too short for the text (1.0 s)",)),
        (1, 4, ()),
        (20, 1, ("too long for the text (20.0 s)",)),
        (20, 0.25, ()),
    ],
)
def test_the_length_must_suit_the_text_and_the_speed(seconds, speed, problems):
    assert judge(SENTENCE, SENTENCE, noise(seconds), speed=speed).problems == problems


@pytest.mark.parametrize("format", ["wav", "mp3"])
@pytest.mark.parametrize("chunk", [10**6, 11_025, 3_528], ids=["whole", "500 ms", "160 ms"])
def test_doubled_audio_fails_though_whisper_drops_the_repeat(speech, chunk, format):
    doubled = decode(encode(twice(speech.samples, chunk), FORMATS[format], speech.rate))
    assert "the audio repeats itself" in judge(SENTENCE, SENTENCE, doubled).problems


@pytest.mark.parametrize("text", [SENTENCE, "Oh.", "No, no, no, no, no.", "The train is late. The train is late."])
def test_good_speech_has_no_flaws(speak, text):
    assert judge(text, text, speak(text)).problems == ()


def test_a_repeated_sentence_may_have_the_same_samples_but_not_be_doubled():
    text, once = "The train is late. The train is late.", noise(1.3)
    assert judge(text, text, Recording(np.tile(once.samples, 2), once.rate)).passed
    assert judge(text, text, Recording(np.tile(once.samples, 4), once.rate)).problems == ("the audio repeats itself",)


def test_a_held_note_is_no_repeat():
    assert judge("Aah.", "Aah.", Recording(tone(1), 48_000)).passed


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("你好", "zh"),
        ("我用 Python and Rust 写", "zh"),
        ("東京へ行く", "ja"),
        ("東京都庁前", "ja"),
        ("这位是辻先生", "zh"),
        ("這是一個測試", "zh"),
        ("안녕하세요", "ko"),
        ("สวัสดี", "th"),
        ("The sign over the door of the shop said 茶.", None),
        ("Its area is π.", None),
        ("Привет", None),
        ("[laughing] {ni3} 12", None),
    ],
)
def test_only_some_scripts_settle_the_language(text, language):
    assert language_by_script(text) == language


def test_importing_loads_no_heavy_library():
    code = "import sys, vox_tts.asr.verdict; print({'jiwer', 'opencc', 'transformers', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
