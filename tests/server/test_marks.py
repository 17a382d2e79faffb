"""Pauses and voices that the text asks for, as they are heard on every route."""

import base64

import numpy as np
import pytest

from helpers.humming import QUIET_SECONDS, RATE, Humming, quiets
from helpers.scripted import serving
from helpers.sockets import REALTIME, talk
from helpers.support import decode, recording
from helpers.wire import post
from vox_tts import SpeechRequest, Synthesizer

WHOLE = {"max_new_tokens": None}
EDGE = QUIET_SECONDS


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with serving(Humming(), voices_dir=str(tmp_path_factory.mktemp("voices")), max_input_chars=2_000) as server:
        server.service.voices.add("Ann", recording(seed=1))
        server.service.voices.add("Bob", recording(seed=2))
        yield server


@pytest.fixture
def server(running):
    running.engine.segments.clear()
    return running


def heard(server, text, **fields):
    return decode(post(server, input=text, **WHOLE | fields).content, "wav")[0]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("One [pause:2.5s] two [pause:100ms] three [pause:5s][pause:1s] four.", [EDGE, 2.5, 0.1, 6, EDGE]),
        ('[pause:1s] One.\n\n<break time="200ms"/>Two. [pause:2s]', [1, 0.2, 2]),
        ("[pause:3s]", [3]),
    ],
)
@pytest.mark.parametrize("speed", [1, 2])
def test_a_pause_is_the_whole_quiet(server, text, seconds, speed):
    expected = [each / speed if each == EDGE else each for each in seconds]
    assert quiets(heard(server, text, speed=speed)) == pytest.approx(expected, abs=0.002 if speed == 1 else 0.05)


def test_a_heading_and_a_scene_break_have_their_pauses():
    speech = Synthesizer(Humming()).speak("# One\nIt began.\n\n* * *\n\nIt went on.\n# Two\nIt ended.")
    expected = [EDGE, 1, 1.5, 1.5, 1, EDGE]
    assert quiets(speech.samples) == pytest.approx(expected, abs=0.002)


def test_each_voice_keeps_its_speaker_and_a_later_one_changes_nothing_before_it(server):
    line = "This is a line that lasts long enough to be an opening, for it goes on and on and on."
    text = f"{line} [voice:Ann] {line} [voice:bob] {line} [voice:default] {line} [voice: ann] {line} [voice:%s] End."
    first = heard(server, text % "Ann")
    clips = [segment.reference and segment.reference.clip.digest for segment in server.engine.segments]
    assert [clips.index(clip) for clip in clips] == [0, 1, 2, 3, 1, 1]
    assert server.engine.segments[3].reference.is_opening
    assert np.array_equal(heard(server, text % "Bob")[: -2 * RATE], first[: -2 * RATE])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("One. [voice:nobody] Two.", "no voice 'nobody'. The voices are default, Ann"),
        ('One. <voice name="nobody"></voice>', "no voice 'nobody'"),
        ("One. [pause:31s]", "at most 30 s"),
        ("[pau\u200bse:30s]" * 5, "the limit is 2,000"),
    ],
)
def test_a_refusal_comes_before_any_audio(server, text, cause):
    reply = post(server, input=text, stream=True, **WHOLE)
    assert (reply.status_code, reply.json()["error"]["param"], server.engine.segments) == (400, "input", [])
    assert cause in reply.json()["error"]["message"]


def test_the_other_routes_count_silence_too(server):
    minute = "[pause:30s]" * 2
    reply = post(server, "/v1/audio/speech/batch", items=[{"input": minute}] * 3, **WHOLE).json()
    assert (reply["succeeded"], reply["failed"]) == (2, 1)
    with talk(server, config={"stream_audio": True}) as client:
        client.say(f"{minute} One. " * 3)
        utterance = client.utterance()
        assert (len(utterance.texts), "the limit is" in utterance.errors[0]["message"]) == (2, True)
    with talk(server, REALTIME) as client:
        client.send("response.create", response={"input": [{"content": [{"text": minute * 3}]}]})
        assert "the limit is" in client.until("error")[-1]["error"]["message"]
        client.send("response.create", response={"input": [{"content": [{"text": "[pause:1s]"}]}]})
        client.until("response.created")
        deltas = [event["delta"] for event in client.until("response.done") if "delta" in event]
        assert sum(len(base64.b64decode(delta)) for delta in deltas) == 48_000


def test_live_text_goes_on_past_an_unknown_voice(server):
    with talk(server, config={"stream_audio": True, "sample_rate": RATE}) as client:
        for character in "[voice:Ann] One. [pause:1.5s] Two. [voice:nobody] [voice: low] Three. [pause:1s]":
            client.say(character, done=False)
        client.send("input.done")
        utterance = client.utterance()
    assert utterance.texts == ["One.", "Two.", "[voice: low] Three.", ""]
    assert len({segment.reference.clip.digest for segment in server.engine.segments}) == 1
    assert ["nobody" in utterance.done["warnings"][0], "[voice: low]" in utterance.done["warnings"][1]] == [True] * 2
    gaps = quiets(decode(b"".join(sentence["audio"] for sentence in utterance.sentences), "pcm", RATE)[0])
    assert [gaps[1], gaps[-1]] == pytest.approx([1.5, 1], abs=0.002)


@pytest.mark.parametrize("text", ["[pause:30s] One.", "One. [pause:30s] Two.", "One [pause:1s] " + "and on " * 30])
def test_max_new_tokens_counts_pauses(text):
    engine = Humming()
    speech = Synthesizer(engine).speak(SpeechRequest(text, max_new_tokens=20))
    if len(engine.segments) == 2:  # the engine is told what is left, though this one goes on regardless
        assert engine.segments[1].max_patches <= 20 - 1.5 / 0.16
    else:
        assert len(speech.samples) / RATE == pytest.approx(20 * 0.16, abs=0.8)
