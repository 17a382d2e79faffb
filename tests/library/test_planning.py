"""What a model with limits is given: every word once, in texts that it says whole."""

import asyncio
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.humming import RATE, Humming, quiets
from helpers.support import audio_file
from vox_tts import SpeechRequest, Synthesizer
from vox_tts.text.language_guessing import differ_in_language
from vox_tts.text.live import LiveText
from vox_tts.text.resizing import joined_if_short
from vox_tts.text.segment import TextSegment
from vox_tts.text.writing_systems import SPEAKABLE, milliseconds, with_full_stop
from vox_tts.voxcpm.limits import LIMITS

SENTENCE = "The keeper of the light climbed the stairs, and he lit the lamp. "  # 4.5 s
CHINESE = "看守人每天黄昏都会爬上楼梯，点亮那盏灯。"  # 20 characters
TRANSCRIPT = "This is the sound of my voice."


def clip(seconds, level=0.2, quiet=(0, 0.1)):
    speech = level * np.sign(np.sin(np.arange(round(seconds * RATE)) / 5))
    return audio_file(np.pad(speech, [round(each * RATE) for each in quiet]), RATE, subtype="FLOAT")


def speak(text, limits=LIMITS, quiet_seconds=0.3, **options):
    """The speech, and all that the model was given, in order."""
    engine = Humming(max_streams=1, limits=limits, quiet_seconds=quiet_seconds)
    with Synthesizer(engine) as tts:
        return tts.speak(SpeechRequest(text, **{"seed": 0} | options)), engine.segments


def cloning(seconds, **options):
    return {"ref_audio": clip(seconds), "ref_text": TRANSCRIPT} | options


def seconds_of(reference):
    return len(reference.clip.samples) / RATE


def letters(texts):
    return "".join(SPEAKABLE.findall("".join(texts)))


SCRIPTS = [
    ["the", "and", "keeper", "of", "lighthouse", "1,250", "Dr.", "(aside)", '"so"', "{K AE1 T}", "[sigh]"],
    ["看守人", "每天", "黄昏", "都会爬上楼梯", "2025年", "（旁白）", "“好”"],
    ["灯台守は", "毎晩", "ランプを", "ともした"],
    ["смотритель", "маяка", "зажёг", "лампу"],
    ["रखवाला", "हर", "शाम", "दीया", "जलाता"],
    ["ผู้ดูแล", "ประภาคาร", "จุด", "ตะเกียง"],
    ["등대지기는", "매일", "불을", "켰다"],
]
GAPS = [[" "], [""], [" "] * 9 + [", "], [""] * 5 + ["，", "。"], [" "] * 6 + [", ", ". ", "... ", " — ", "\n\n"]]


@settings(max_examples=150)
@given(
    words=st.sampled_from(SCRIPTS),
    gaps=st.sampled_from(GAPS),
    count=st.integers(1, 150),
    seed=st.integers(0, 2**32),
    seconds=st.none() | st.floats(1, 40),
    mode=st.sampled_from([None, None, "both", "continuation"]),
)
@pytest.mark.slow
def test_no_continued_text_passes_the_limit_and_every_word_is_given_once(words, gaps, count, seed, seconds, mode):
    rng = np.random.default_rng(seed)
    text = (
        "So " * (words is SCRIPTS[0]) + words[0] + "".join(rng.choice(gaps) + rng.choice(words) for _ in range(count))
    )
    voice = cloning(seconds, ref_text=" ".join(words[:3]), clone_mode=mode) if seconds else {}
    speech, segments = speak(text, **voice)
    assert letters(segment.text for segment in segments) == letters(text)
    for segment in segments:
        assert segment.text == with_full_stop(segment.text)
        assert segment.text[0] not in "(（"
        if segment.reference and segment.reference.mode != "reference":
            heard, estimate = seconds_of(segment.reference), milliseconds(segment.text) / 1000
            is_warned = any("may lose words" in warning for warning in speech.warnings)
            assert is_warned == (heard > 20)
            assert estimate <= 5 if is_warned else heard + estimate <= 25
            assert heard <= 12 or (seconds and mode)


@pytest.mark.parametrize(
    ("voice", "mode", "sentences", "warning"),
    [
        (cloning(6), "both", [4], None),
        (cloning(11), "both", [2, 2], None),
        (cloning(13), "reference", [4], "without its transcript"),
        (cloning(15, clone_mode="continuation"), "continuation", [2, 2], None),
        (cloning(24, clone_mode="both"), "both", [1, 1, 1, 1], "may lose words"),
        (cloning(6, ref_audio=clip(6, quiet=(10, 10))), "both", [4], None),
    ],
)
def test_a_clips_length_chooses_the_mode_and_the_cuts(voice, mode, sentences, warning):
    speech, segments = speak(4 * SENTENCE, **voice)
    assert [segment.text for segment in segments] == [(count * SENTENCE).strip() for count in sentences]
    assert {segment.reference.mode for segment in segments} == {mode}
    assert [warning in each for each in speech.warnings] == [True] * bool(warning)
    assert len({segment.seed for segment in segments}) == len(segments)


def test_an_engine_without_limits_gets_the_text_and_the_clip_as_they_are():
    _, (segment,) = speak(4 * SENTENCE + "And so", limits=None, **cloning(20, ref_audio=clip(20, 0.01, (5, 5))))
    assert (segment.text[-6:], segment.reference.mode, seconds_of(segment.reference)) == ("And so", "both", 30)


@pytest.mark.parametrize("start", ["", "# One\n\n", "Yes.\n\n"])
def test_an_opening_is_5_to_10_seconds_and_is_continued(start):
    _, segments = speak(start + 12 * SENTENCE)
    last = segments[-1].reference
    assert (last.mode, 5 <= seconds_of(last) <= 10) == ("both", True)
    assert all(segment.text.endswith(("lamp.", "One.")) for segment in segments)


def test_a_text_that_is_one_segment_needs_no_opening():
    assert len(speak(4 * SENTENCE)[1]) == 1


@pytest.mark.parametrize(("style", "mode"), [(None, "both"), ("calm", "reference")])
def test_chinese_comes_in_at_most_50_characters_and_in_one_voice(style, mode):
    _, (first, second) = speak(4 * CHINESE, instructions=style)
    assert (first.text, second.text) == (2 * CHINESE, 2 * CHINESE)
    assert (first.reference, second.reference.mode) == (None, mode)


@pytest.mark.parametrize(("patches", "parts"), [(10, 1), (70, 2)])
def test_max_new_tokens_holds_over_a_segments_parts(patches, parts):
    speech, segments = speak(4 * SENTENCE, max_new_tokens=patches, **cloning(11))
    assert (len(speech.samples), len(segments)) == (round(patches * 0.16 * RATE), parts)


def test_a_part_never_ends_at_an_abbreviation_and_a_chinese_clause_may_run_over():
    sentence = (
        "Go down " + "the long road and " * 6 + "ask for Dr. Smith who lives " + "by the old mill and " * 5 + "wait."
    )
    assert [segment.text[-4:] == " Dr." for segment in speak(sentence, **cloning(11.5))[1]] == [False, False]
    assert len(speak("看守人每天黄昏都会爬上楼梯" * 4 + "点灯。")[1]) == 1


def test_closing_a_stream_between_its_parts_frees_the_engine():
    engine = Humming(limits=LIMITS)
    with (
        Synthesizer(engine) as tts,
        tts.stream(SpeechRequest(4 * SENTENCE, **cloning(24, clone_mode="both"))) as stream,
    ):
        next(iter(stream))
        stream.close()
        assert not engine.open


@pytest.mark.parametrize(
    ("text", "given"),
    [
        ("Hello there", "Hello there."),
        ('He said, "wait,"', 'He said, "wait."'),
        ("And then...", "And then."),
        ("Really?…", "Really?"),
        ('"Go!"', '"Go!"'),
        ("好的，", "好的。"),
        ("然后……", "然后。"),
        ("नमस्ते", "नमस्ते।"),
        ("Τι κάνεις;", "Τι κάνεις;"),
        ("สวัสดี", "สวัสดี"),
    ],
)
def test_the_models_text_ends_in_its_scripts_stop(text, given):
    assert [segment.text for segment in speak(text)[1]] == [given]


@pytest.mark.parametrize(
    ("transcript", "text", "read"),
    [
        ("my voice", "Hello.", "my voice. Hello."),
        ("My voice. \n", "Hello.", "My voice. Hello."),
        ("my voice,", "Hello.", "my voice, Hello."),
        ("我的声音", "你好。", "我的声音。你好。"),
    ],
)
def test_the_transcript_and_the_text_read_as_one(transcript, text, read):
    _, (segment,) = speak(text, **cloning(6, ref_text=transcript))
    assert segment.reference.transcript + segment.text == read


@pytest.mark.parametrize(
    ("text", "differs"),
    [
        (SENTENCE, False),
        ("Paris, 1889.", False),
        ("2025", False),
        ("El farero subió por la escalera y encendió las luces.", True),
        ("Der Wärter stieg die Treppe hinauf und zündete das Licht an.", True),
        ("我们用 Python 写程序。", True),
        ("Смотритель зажёг лампу.", True),
    ],
)
def test_another_language_does_not_continue_the_clip_unless_that_is_asked_for(text, differs):
    assert differ_in_language(text, TRANSCRIPT) == differs
    assert speak(text, **cloning(6))[1][0].reference.mode == ("reference" if differs else "both")
    assert speak(text, **cloning(6, clone_mode="both"))[1][0].reference.mode == "both"


@pytest.mark.parametrize(("level", "used"), [(0.002, 0.08), (0.03, 0.08), (0.05, 0.05)])
def test_a_quiet_clip_is_raised(level, used):
    _, (segment,) = speak("Hello.", ref_audio=clip(6, level))
    assert segment.reference.clip.samples.std() == pytest.approx(used, rel=0.02)


def test_but_never_into_clipping():
    samples = 0.002 * np.sign(np.sin(np.arange(6 * RATE) / 5))
    samples[RATE] = 0.5
    _, (segment,) = speak("Hello.", ref_audio=audio_file(samples, RATE, subtype="FLOAT"))
    assert (segment.reference.clip.samples.max(), seconds_of(segment.reference)) == (pytest.approx(0.95), 6)


@pytest.mark.parametrize(("click", "hiss"), [(0.5, 0), (0, 0.003)])
def test_neither_a_click_nor_a_rooms_noise_passes_for_speech(click, hiss):
    samples = np.random.default_rng(0).normal(0, hiss, 22 * RATE)
    samples[400:420] += click
    samples[20 * RATE : round(21.4 * RATE)] += 0.1 * np.sign(np.sin(np.arange(round(1.4 * RATE)) / 5))
    speech, (segment,) = speak("Hello.", ref_audio=audio_file(samples, RATE, subtype="FLOAT"))
    assert (speech.warnings[0][:22], seconds_of(segment.reference)) == ("the clip is 1.4 s long", pytest.approx(1.9))
    assert segment.reference.clip.samples.max() < 0.12


def test_quiet_speech_after_a_loud_bump_is_kept():
    syllables = 0.002 * np.sin(np.arange(8 * RATE) / 5) * np.sin(np.arange(8 * RATE) / RATE * 4 * np.pi) ** 2
    bump = 0.25 * np.sign(np.sin(np.arange(RATE // 4) / 9))
    _, (segment,) = speak("Hello.", ref_audio=audio_file(np.concatenate([bump, syllables]), RATE, subtype="FLOAT"))
    assert seconds_of(segment.reference) == 8.25


def test_long_quiet_is_trimmed_from_the_ends_alone_also_in_a_stored_voice(tmp_path):
    word = 0.2 * np.sign(np.sin(np.arange(RATE) / 5))
    hiss = np.random.default_rng(0).normal(0, 0.001, 28 * RATE)
    recording = hiss + np.concatenate([np.zeros(20 * RATE), word, np.zeros(2 * RATE), word, np.zeros(4 * RATE)])
    engine = Humming(limits=LIMITS)
    with Synthesizer(engine) as tts:
        voice = tts.voices.add("trimmed", audio_file(recording, RATE), ref_text=TRANSCRIPT)
        stored = {path: path.read_bytes() for path in tts.voices.folder.glob("*.voice")}
        tts.speak(SpeechRequest("Hello.", voice="trimmed"))
        assert stored == {path: path.read_bytes() for path in stored}
        tts.voices.remove("trimmed")
    assert (voice.seconds, [warning[:22] for warning in voice.warnings]) == (28, ["the clip is 4.0 s long"])
    (segment,) = engine.segments
    assert quiets(segment.reference.clip.samples) == pytest.approx([0.2, 2, 0.3], abs=0.01)
    assert segment.reference.mode == "both"


@pytest.mark.parametrize("voice", [{}, cloning(11)], ids=["between segments", "between parts"])
def test_all_of_the_quiet_that_speech_starts_with_counts_towards_the_pause(voice):
    text = "\n\n".join([4 * SENTENCE] * 2) if not voice else 4 * SENTENCE
    speech, segments = speak(text, limits=LIMITS if voice else None, quiet_seconds=0.17 if voice else 0.3, **voice)
    assert len(segments) == 2
    assert quiets(speech.samples)[1] == pytest.approx(0.35 if voice else 0.7, abs=0.01)


@pytest.mark.parametrize(
    ("written", "segments"),
    [
        ("Yes. I can do that for you. And this is next.", ["Yes. I can do that for you.", "And this is next."]),
        ("I can do that for you. Thanks!", ["I can do that for you. Thanks!"]),
        ("Sure\n\nI can do that for you.", ["Sure. I can do that for you."]),
        ("好的。我现在就帮你查一下天气。", ["好的。我现在就帮你查一下天气。"]),
        ("Yes. [pause:1s] I can do that for you.", ["Yes.", "I can do that for you."]),
        ("# Notes\nI can do that for you.", ["Notes", "I can do that for you."]),
    ],
)
def test_a_live_word_or_two_joins_a_sentence_that_is_there(written, segments):
    async def read():
        text = LiveText()
        text.write(written)
        text.end()
        return [segment.text async for segment in text.segments(shortest=1500)]

    assert asyncio.run(read()) == segments


def test_and_never_waits_for_one():
    async def read():
        text = LiveText()
        text.write("Yes. I can")
        with pytest.raises(StopIteration) as first:
            anext(text.segments(shortest=1500)).send(None)  # it is given without a turn of the loop
        return first.value.value.text

    assert asyncio.run(read()) == "Yes."


def test_nor_joins_another_voice():
    yes, rest = TextSegment("Yes.", "sentence"), TextSegment("I can do that.", "sentence")
    assert joined_if_short(yes, rest, 1500)
    assert not joined_if_short(yes, replace(rest, voice="nova"), 1500)


def test_words_are_timed_as_the_user_wrote_them(monkeypatch):
    async def align(segment, recording):
        return [(0, 0)] * len(segment.words)

    monkeypatch.setattr("vox_tts.pipeline.aligner", lambda *_: align)
    text = 4 * SENTENCE + "And so,"
    speech, _ = speak(text, word_timestamps=True, **cloning(11))
    assert [word.word for word in speech.words] == re.findall(r"\S+", text)
