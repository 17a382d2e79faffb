"""`Speech.save` with a name that ends in .srt or .vtt."""

import av
import pytest

from helpers.humming import Humming
from helpers.whispers import TINY, EvenRecogniser
from vox_tts import InvalidRequestError, SpeechRequest, Synthesizer
from vox_tts.voxcpm.limits import LIMITS


def cues(path):
    """As FFmpeg reads them: start, end and text."""
    with av.open(path) as file:
        return [(cue.pts, cue.pts + cue.duration, bytes(cue).decode()) for cue in file.demux() if cue.size]


def timed(text, recogniser=None, **options):
    with Synthesizer(Humming(limits=LIMITS), recogniser=recogniser or EvenRecogniser()) as tts:
        return tts.speak(SpeechRequest(text, word_timestamps=True, **options))


@pytest.mark.slow
def test_a_cue_starts_when_its_sentence_does(tmp_path):
    with Synthesizer.load("piper", asr_model=TINY) as tts:
        speech = tts.speak(SpeechRequest("Good evening. [pause:3s] The garden is open.", word_timestamps=True))
    for name in ("talk.srt", "talk.VTT"):
        speech.save(tmp_path / name)
        (start, end, first), (later_start, _, second) = cues(tmp_path / name)
        assert (first, second) == ("Good evening.", "The garden is open.")
        assert start < 500 < end < 2000
        assert later_start == pytest.approx(end + 3000, abs=500)
    assert (tmp_path / "talk.VTT").read_text().startswith("WEBVTT")


@pytest.mark.parametrize(
    ("text", "options", "lines"),
    [
        ("(A calm voice) # News\n\nIt is **cold**.", {}, ["News", "It is cold."]),
        ("It is $3.50 for SQL.", {"normalize": True, "pronunciations": {"SQL": "sequel"}}, ["It is $3.50 for SQL."]),
        ("我们用 GPT 系统。谢谢。", {}, ["我们用 GPT 系统。", "谢谢。"]),
        ("Ask her. [voice:alloy] Who, me?", {}, ["Ask her.", "Who, me?"]),
        ("🙂", {}, []),
    ],
)
def test_subtitles_show_the_clean_text_as_it_was_written(tmp_path, text, options, lines):
    timed(text, **options).save(tmp_path / "talk.vtt")
    assert [line for *_, line in cues(tmp_path / "talk.vtt")] == lines


def test_without_timed_words_the_error_says_why_and_no_file_is_touched(tmp_path):
    path = tmp_path / "talk.srt"
    path.write_text("earlier")
    with Synthesizer(Humming()) as tts, pytest.raises(InvalidRequestError, match="word_timestamps=True") as refusal:
        tts.speak("Hello.").save(path)
    assert refusal.value.param == "word_timestamps"
    with pytest.raises(InvalidRequestError, match="stop after 2 words: The test's fault"):
        timed("# The start\n\nIt ends here.", EvenRecogniser(calls=1)).save(path)
    with pytest.raises(InvalidRequestError, match=r"\.wav.*\.srt, \.vtt"):
        timed("Hello.").save(tmp_path / "talk.ass")
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "earlier")]
