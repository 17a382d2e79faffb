"""A model with VoxCPM2's habits, in Piper's voice: without its limits Whisper misses words, and with them none."""

from dataclasses import replace

import numpy as np
import pytest

from helpers.humming import Humming
from helpers.scripted import serving
from helpers.sockets import REALTIME, talk
from helpers.support import data_url, read_audio, recording
from helpers.wire import http, post
from vox_serving.commands.remote_engine import WholeSegment
from vox_tts.engine import Engine, EngineConfig
from vox_tts.piper import PiperEngine
from vox_tts.voxcpm.limits import LIMITS

CLIP_RATE = 16_000
STORY = (
    "The old man climbed the stairs every evening before dark. He cleaned the glass and lit the lamp with a match. "
    "Then he sat by the window and watched the boats come home. His daughter brought him bread and a bowl of hot soup."
)


class Habitual(Engine):
    """Stops once a continued clip and its speech reach 30 s, and chops the end of a text that has no final stop."""

    def __init__(self, piper, limits):
        self.piper = piper
        self.info = replace(piper.info, clip_sample_rate=CLIP_RATE, limits=limits)

    async def start(self, segment, *, admitted=False):
        return WholeSegment(self.speak(segment))

    async def speak(self, segment):
        audio, rate = await self.piper.start(replace(segment, reference=None)), self.info.sample_rate
        samples = np.concatenate([chunk async for chunk in audio])
        if not segment.text.endswith((".", "!", "?")):
            samples = samples[: np.flatnonzero(np.abs(samples) > 0.05)[-1] - round(0.3 * rate)]
        if segment.reference and segment.reference.mode != "reference":
            samples = samples[: round((30 - len(segment.reference.clip.samples) / CLIP_RATE) * rate)]
        return samples

    def status(self):
        return self.piper.status()

    def close(self):
        pass


@pytest.fixture(scope="module")
def piper():
    engine = PiperEngine(EngineConfig("piper"))
    yield engine
    engine.close()


def voice(seconds, **fields):
    return {"ref_audio": data_url(recording(seconds * CLIP_RATE)), "ref_text": "This is my voice."} | fields


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "fields"),
    [(STORY, voice(22)), (STORY, voice(19, clone_mode="both")), ("Please bring me the green book", {})],
    ids=["a long clip", "continued by name", "no final stop"],
)
def test_words_that_were_lost_are_all_said(piper, error_rate, text, fields):
    def word_errors(limits):
        with serving(Habitual(piper, limits)) as server:
            reply = post(server, input=text, max_new_tokens=None, **fields).raise_for_status()
        return round(error_rate(text, *read_audio(reply.content)) * len(text.split()))

    assert word_errors(None) >= (5 if fields else 1)
    assert word_errors(LIMITS) == 0


def test_every_route_keeps_to_the_limits_that_health_states():
    engine, text = Humming(limits=LIMITS), "Yes. I can do that for you"

    def given():
        segments, engine.segments = engine.segments, []
        return [(segment.text, segment.reference and segment.reference.mode) for segment in segments]

    with serving(engine) as server:
        assert http.get(f"{server.url}/health").json()["limits"]["continued_seconds"] == 25
        post(server, input=text, max_new_tokens=None, **voice(20))
        assert given() == [(f"{text}.", "reference")]
        http.post(f"{server.url}/v1/audio/speech/batch", json={"items": [{"input": text}], **voice(20)})
        assert given() == [(f"{text}.", "reference")]
        with talk(server, config=voice(20)) as client:
            client.say(f"{text}\n\n")
            assert client.utterance().texts == [text]
        assert given() == [(f"{text}.", "reference")]
        with talk(server, REALTIME) as client:
            message = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": STORY}]}
            for _ in range(2):
                client.send("response.create", response={"input": [message]})
                client.until("response.done")
        assert [mode for _, mode in given()][:3] == [None, "both", "both"]


def test_an_aside_is_spoken_and_a_description_is_not():
    engine = Humming()
    with serving(engine) as server:
        for bracket in ("He had never seen the sea.", "A calm old man"):
            post(server, input=f"({bracket}) The boy walked on.", max_new_tokens=None)
    assert [(segment.style, segment.text) for segment in engine.segments] == [
        ("", "He had never seen the sea. The boy walked on."),
        ("A calm old man", "The boy walked on."),
    ]


def test_every_pause_counts_against_the_limit_but_prose_counts_as_its_characters():
    headings, prose = "# a\n" * 20, ("It was a long way to the sea. " * 8 + "\n\n") * 2
    with serving(Humming(), max_input_chars=len(prose)) as server:
        assert post(server, input=prose, max_new_tokens=None).status_code == 200
        assert "--max-input-chars" in post(server, input=headings * 2).json()["error"]["message"]
        with talk(server, config={}) as client:
            client.say(headings * 2)
            assert "--max-input-chars" in client.utterance().errors[0]["message"]


@pytest.mark.parametrize(
    ("text", "language", "named"),
    [
        ("दीपावली भारत का त्योहार है।", None, "hi"),
        ("Habari za asubuhi, karibu katika duka letu la vitabu kwa furaha.", None, "sw"),
        ("侬好，伊今朝勿来唻。", "zh", "wuu"),
        ("Hej.", "da", "da"),
    ],
)
def test_in_a_language_that_whisper_cannot_hear_only_the_sound_is_verified(monkeypatch, text, language, named):
    async def transcribe(self, recordings, *_, **__):
        assert not recordings, "Whisper was asked to listen"
        return []

    problems = []
    monkeypatch.setattr("vox_tts.asr.recogniser.Recogniser.atranscribe", transcribe)
    monkeypatch.setattr("vox_tts.narration.verifying.flaws", lambda *_: problems)
    with serving(Humming(), asr_model="openai/whisper-small") as server:
        request = {"input": text, "language": language, "verify": True, "max_new_tokens": None}
        assert f"only the sound, and not the words, in {named}" in post(server, **request).headers["x-warning"]
        with talk(server, config={"language": language, "verify": True}) as client:
            client.say(text)
            assert named in client.utterance().done["warnings"][0]
        problems.append("silent")
        assert post(server, **request).json()["error"]["code"] == "verification_failed"
