"""Choosing a LoRA by its name, on every way in."""

import base64
import logging
from urllib.parse import unquote

import httpx
import numpy as np
import pytest
import torch
from openai import OpenAI

from helpers.loras import LONG_START, HummingLoras, clip_of, lora_of
from helpers.scripted import serving
from helpers.sockets import REALTIME, talk
from helpers.support import data_url, open_engine, read_audio, recording, wait_until
from make_standin import make_lora
from oracle import load_oracle
from vox_demo.voices import Voices
from vox_demo.wording import UserError
from vox_tts import InvalidRequestError, SpeechRequest, Synthesizer, VoiceStore
from vox_tts.voices.folder import VoiceFolder

KEY = {"authorization": "Bearer key"}
FINGERPRINTS = {"Anna": "1", "bob": "2", "nova": "3", "安娜": "4", "twin": "1"}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """A server on which bob has a stored clip, and carol is a stored voice without a LoRA."""
    store = VoiceStore(tmp_path_factory.mktemp("voices"))
    store.add("Bob", recording(seed=1))
    store.add("carol", recording(seed=2))
    with serving(HummingLoras(**FINGERPRINTS), voices_dir=str(store.folder), api_key="key") as server:
        server.client = OpenAI(base_url=f"{server.url}/v1", api_key="key", max_retries=0)
        yield server


@pytest.fixture
def server(running):
    running.engine.segments.clear()
    return running


def speak(server, text="Good evening.", model="tts-1", voice="default", **more):
    """Return the reply's headers, and the segments that were made for it."""
    server.engine.segments.clear()
    reply = server.client.audio.speech.create(
        model=model, voice=voice, input=text, response_format="wav", extra_body=more
    )
    return reply.response.headers, list(server.engine.segments)


def stored_clip(server, name):
    """The key of a stored voice's clip, or None."""
    found = name and VoiceFolder(server.service.voices.folder).load(name, server.engine.info.clip_sample_rate)
    return found and found[1].digest


@pytest.mark.parametrize(
    ("model", "voice", "lora", "clip"),
    [
        ("tts-1", "default", None, None),
        ("humming", "carol", None, "carol"),
        ("ANNA", "default", "Anna", None),
        ("tts-1", "anna", "Anna", None),
        ("bob", "default", "bob", "bob"),
        ("tts-1", "bob", "bob", "bob"),
        ("bob", "carol", "bob", "carol"),
        ("tts-1", "nova", "nova", None),
        ("安娜", "default", "安娜", None),
    ],
)
def test_model_or_voice_chooses_the_lora_and_a_stored_voice_of_its_name_is_its_clip(server, model, voice, lora, clip):
    headers, (segment,) = speak(server, model=model, voice=voice)
    assert lora_of(segment) == lora
    assert clip_of(segment) == stored_clip(server, clip)
    assert unquote(headers["x-model"]) == (lora or "humming")
    assert "x-warning" not in headers


def test_of_two_loras_the_voices_speaks_with_a_warning(server):
    headers, (segment,) = speak(server, model="bob", voice="anna")
    assert (lora_of(segment), clip_of(segment)) == ("Anna", None)
    assert headers["x-warning"].startswith("model is ignored")


def test_a_lora_clones_the_requests_own_clip(server):
    _, (segment,) = speak(server, voice="bob", ref_audio=data_url(recording(seed=3)))
    assert lora_of(segment) == "bob"
    assert clip_of(segment) not in (None, stored_clip(server, "bob"))


def test_each_set_of_weights_makes_its_own_built_in_voice_once(server):
    clips = set()
    for lora in (None, "Anna", "bob"):
        _, (design, speech) = speak(server, model=lora or "tts-1", voice="alloy")
        assert (lora_of(design), clip_of(design), lora_of(speech)) == (lora, None, lora)
        _, (again,) = speak(server, model=lora or "tts-1", voice="alloy")
        assert clip_of(again) == clip_of(speech)
        clips.add(clip_of(speech))
    assert len(clips) == 3
    assert {path.name for path in (server.service.voices.folder / "built-in").iterdir()} == {"f00d", "1", "2"}


def test_marks_move_between_loras_and_the_base_and_each_keeps_its_own_opening(server):
    turns = ["anna", "nova", "default", "ANNA", "nova", "default", "twin"]
    text = " ".join(f"[voice:{name}] Turn {number} is spoken now." for number, name in enumerate(turns))
    headers, segments = speak(server, text, seed=1)
    segments.sort(key=lambda segment: segment.text)
    assert [lora_of(segment) for segment in segments] == ["Anna", "nova", None, "Anna", "nova", None, "Anna"]
    assert [segment.reference and segment.reference.transcript.count("Turn") for segment in segments] == [
        *[None] * 3,
        *[1] * 3,
        2,
    ]
    for first, later in zip(segments[:3], segments[3:6], strict=True):
        assert later.reference.transcript.strip() == first.text
    assert headers["x-model"] == "Anna, nova, humming"


@pytest.mark.parametrize(("choice", "lora"), [({"model": "anna"}, "Anna"), ({"voice": "anna"}, None)])
def test_a_mark_replaces_voice_and_leaves_model(server, choice, lora):
    headers, (segment,) = speak(server, "[voice:carol] Good evening.", **choice)
    assert (lora_of(segment), clip_of(segment)) == (lora, stored_clip(server, "carol"))
    assert headers["x-model"] == (lora or "humming")


def test_a_loras_opening_is_cut_short_however_it_is_chosen(server):
    _, base = speak(server, LONG_START)
    for start, choice in [("", {"model": "anna"}), ("", {"voice": "anna"}), ("[voice:anna] ", {})]:
        _, segments = speak(server, start + LONG_START, **choice)
        assert segments[0].text == base[0].text
    _, cloned = speak(server, LONG_START, model="bob")
    assert len(cloned[0].text) > len(base[0].text)


def test_a_batchs_items_choose_for_themselves(server):
    items = [{"input": "One."}, {"input": "Two.", "voice": "bob"}, {"input": "Three.", "model": "tts-1"}]
    body = {"model": "anna", "response_format": "wav", "items": items}
    reply = httpx.post(f"{server.url}/v1/audio/speech/batch", json=body, headers=KEY, timeout=120)
    assert [result["model"] for result in reply.json()["results"]] == ["Anna", "bob", "humming"]
    assert reply.headers["x-model"] == "Anna, bob, humming"
    spoken = {segment.text: lora_of(segment) for segment in server.engine.segments}
    assert spoken == {"One.": "Anna", "Two.": "bob", "Three.": None}


def test_a_conversation_keeps_a_speaker_for_each_lora(server):
    configs = [{"model": "anna"}, {}, {"voice": "Anna"}, {"model": "gpt-4o-mini-tts"}]
    models = []
    with talk(server, additional_headers=KEY) as client:
        for number, config in enumerate(configs):
            client.send("session.config", **config)
            client.say(f"Turn {number} is spoken now.")
            models += [sentence["model"] for sentence in client.utterance().sentences]
        client.say("[voice:bob] Good evening to you all. [voice:default] And the same to you, sir.")
        models += [sentence["model"] for sentence in client.utterance().sentences]
    assert models == ["Anna", "humming", "Anna", "humming", "bob", "humming"]
    openings = [segment.reference and segment.reference.transcript[:6] for segment in server.engine.segments[:4]]
    assert openings == [None, None, "Turn 0", "Turn 1"]


def test_a_realtime_session_takes_its_model_from_the_address_and_from_updates(server):
    def respond(**options):
        client.send("response.create", response={"input": [{"content": [{"text": "Hello."}]}], **options})
        said = client.until("response.done")[-1]["response"]["model"]
        assert said == (lora_of(server.engine.segments[-1]) or "humming")
        return said

    def update(**session):
        client.send("session.update", session=session)
        return client.next()["session"]["model"]

    with talk(server, f"{REALTIME}?model=anna", additional_headers=KEY) as client:
        assert client.next()["session"]["model"] == respond() == "Anna"
        assert update(audio={"output": {"speed": 1}}) == respond() == "Anna"
        assert respond(audio={"output": {"voice": "bob"}}) == "bob"
        assert update(model="gpt-realtime") == respond() == "humming"
        assert update(audio={"output": {"voice": {"id": "bob"}}}) == respond() == "bob"


def test_names_are_listed_once_and_only_with_the_key(server):
    def listed(route, field, headers):
        return [entry["id"] for entry in httpx.get(f"{server.url}/v1/{route}", headers=headers).json()[field]]

    assert [model.id for model in server.client.models.list()] == ["humming", *FINGERPRINTS]
    assert listed("audio/models", "models", KEY) == ["humming", *FINGERPRINTS]
    voices = listed("audio/voices", "voices", KEY)
    assert voices[:8] == ["default", "bob", "carol", "Anna", "nova", "安娜", "twin", "alloy"]
    assert voices.count("nova") == 1

    assert listed("models", "data", {}) == listed("audio/models", "models", {}) == ["humming"]
    assert set(listed("audio/voices", "voices", {})).intersection(FINGERPRINTS) == {"nova"}  # the built-in one

    assert [lora["name"] for lora in httpx.get(f"{server.url}/health", headers=KEY).json()["loras"]] == [*FINGERPRINTS]
    assert httpx.get(f"{server.url}/health").json()["loras"] == []


def test_the_log_says_what_spoke(server, caplog):
    caplog.set_level(logging.INFO, "vox_serving")
    speak(server, "Good evening. [voice:anna] And to you.")
    wait_until(lambda: " model=Anna,humming " in caplog.text)


def test_the_demo_tells_a_lora_from_a_built_in_voice(server):
    voices = Voices.from_listing(httpx.get(f"{server.url}/v1/audio/voices", headers=KEY).json())
    assert "would become its clip" in voices.question_before_saving("anna")
    assert "is a built-in voice" in voices.question_before_saving("alloy")
    assert voices.question_before_deleting("bob").startswith("Delete the voice Bob?")
    with pytest.raises(UserError, match="anna is a LoRA"):
        voices.question_before_deleting("anna")


def test_python_chooses_in_the_same_way(tmp_path):
    engine = HummingLoras(anna="1", bob="2")
    (tmp_path / "book.txt").write_text("Good evening.")
    with Synthesizer(engine, VoiceStore(tmp_path)) as tts:
        tts.speak(SpeechRequest("Good evening.", model="anna"))
        tts.speak(SpeechRequest(iter(["Good ", "evening."]), model="bob"))
        report = tts.narrate(tmp_path / "book.txt", tmp_path / "book.wav", model="anna")
        with pytest.raises(InvalidRequestError, match="default, anna, bob, alloy"):
            tts.speak(SpeechRequest("Good evening.", voice="ana"))
    assert [lora_of(segment) for segment in engine.segments] == ["anna", "bob", "anna"]
    assert report.model == "anna"


@pytest.mark.slow
def test_through_http_each_lora_matches_the_oracle(standin, tmp_path):
    text = "Hello world."
    folders = {"anna": tmp_path / "a", "bob": tmp_path / "b"}
    make_lora(folders["anna"], standin)
    make_lora(folders["bob"], standin, rank=8, seed=1)
    engine = open_engine(standin, named_loras={name: str(folder) for name, folder in folders.items()}, timesteps=3)
    items = [{"input": text, "model": "anna"}, {"input": text, "voice": "bob"}, {"input": text}]
    with serving(engine) as server:
        body = {"response_format": "wav", "seed": 4, "items": items}
        results = httpx.post(f"{server.url}/v1/audio/speech/batch", json=body, timeout=120).json()["results"]
    assert [result["model"] for result in results] == ["anna", "bob", "standin"]
    assert len({result["audio_data"] for result in results}) == 3

    for result, folder in zip(results[:2], folders.values(), strict=True):
        oracle = load_oracle(standin, "float32", lora=folder)
        torch.manual_seed(4)
        expected = oracle.generate(text, retry_badcase=False, inference_timesteps=3)
        samples, _ = read_audio(base64.b64decode(result["audio_data"]))
        np.testing.assert_allclose(samples, expected, rtol=0, atol=1e-4)
