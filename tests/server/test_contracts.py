"""Every field that OpenAI's SDK or vLLM-Omni's clients can send works, is refused by name, or is named in a warning.

OpenAI's fields are read from its SDK, so a new one fails here until it is given a row. vLLM-Omni's are those of 0.30.0.
"""

import inspect
import json
from typing import get_args, get_type_hints

import openai
import pytest
from openai.types import ErrorObject, Model, realtime
from openai.types.audio import Voice, VoiceDeleted, speech_create_params, voice_create_params
from openai.types.beta.realtime import session_update_event_param

from helpers.scripted import serving
from helpers.sockets import REALTIME, talk
from helpers.support import data_url, open_engine, read_audio, recording
from helpers.wire import audio_of, http, post, sdk

BATCH, VOICES = "/v1/audio/speech/batch", "/v1/audio/voices"
CLIP = data_url(recording())

# Each changes the reply from that of `wire.SHORT`.
WORKING = {
    "input": "Good evening.",
    "voice": "alloy",
    "speaker": "alloy",
    "instructions": "calm",
    "response_format": "flac",
    "sample_rate": 16_000,
    "speed": 2,
    "stream_format": "sse",
    "stream": True,
    "seed": -1,
    "max_new_tokens": 2,
    "ref_audio": CLIP,
    "references": [{"audio_path": CLIP}],
    "extra_params": {"cfg_value": 3},
}
WARNED = {
    "language": "English",
    "task_type": "Base",
    "ref_audio_2": CLIP,
    "ambient_sound": "rain",
    "duration_seconds": 2.0,
    "x_vector_only_mode": True,
    "speaker_embedding": [0.1],
    "initial_codec_chunk_frames": 0,
    "non_streaming_mode": False,
}
REFUSED = [
    ("ref_text", "Without a clip."),
    ("ref_audio", [CLIP, CLIP]),
    ("ref_audio", "file:///clip.wav"),
    ("references", [{"audio_path": CLIP}] * 2),
    ("references", [{"text": "Hello."}]),
]


@pytest.fixture(scope="module")
def server(terse_standin, tmp_path_factory):
    voices = str(tmp_path_factory.mktemp("voices"))
    with serving(
        open_engine(terse_standin, timesteps=2), voices_dir=voices, asr_model="openai/whisper-tiny"
    ) as running:
        yield running


def fields_of(*kinds):
    return {name for kind in kinds for name in get_type_hints(kind)}


def named(warnings):
    warnings = warnings.split("; ") if isinstance(warnings, str) else warnings
    return {warning.split()[0].partition("[")[0] for warning in warnings}


def test_the_tables_have_all_of_openais_speech_fields():
    assert fields_of(speech_create_params.SpeechCreateParams) <= {"model", *WORKING}


@pytest.mark.parametrize("name", WORKING)
def test_a_speech_field_that_works(server, name):
    reply = post(server, **{name: WORKING[name]})
    assert (reply.status_code, name in named(reply.headers.get("x-warning", []))) == (200, False)
    assert reply.content != post(server).content


@pytest.mark.parametrize(("name", "value"), REFUSED, ids=[name for name, _ in REFUSED])
def test_a_speech_field_that_is_refused(server, name, value):
    reply = post(server, **{name: value})
    assert (reply.status_code, reply.json()["error"]["param"].partition(".")[0]) == (400, name)


def test_the_other_speech_fields_are_named_on_every_route(server):
    fields, expected = WARNED | {"extra_params": {"top_k": 5}}, {*WARNED, "extra_params.top_k"}
    assert named(post(server, **fields).headers["x-warning"]) == expected
    for body in ({"items": [{"input": "Hi."} | fields]}, {"items": [{"input": "Hi."}]} | fields):
        assert named(http.post(server.url + BATCH, json=body).json()["results"][0]["warnings"]) == expected
    with talk(server, config=fields) as socket:
        socket.say("Hi.")
        assert named(socket.utterance().done["warnings"]) == expected


def test_countless_odd_names_still_fit_a_header(server):
    reply = post(server, **{f"\ud800\r\n名{number}" * 50: 1 for number in range(1000)})
    assert (reply.status_code, len(reply.headers["x-warning"]) < 4000) == (200, True)


def test_references_stand_for_ref_audio_and_ref_text(server):
    expected, references = post(server, ref_audio=CLIP, ref_text="Hi.").content, [{"audio_path": CLIP, "text": "Hi."}]
    assert post(server, references=references, ref_audio="").content == expected
    result = post(server, BATCH, input=None, references=references, items=[{"input": "Hello world."}]).json()
    assert data_url(expected).endswith(result["results"][0]["audio_data"])
    assert "differ" in post(server, references=references, ref_text="Other.").text
    assert "not opened" in post(server, references=[{"audio_path": "/clip.wav"}]).text


def test_blank_means_absent_and_a_negative_seed_is_its_low_bits(server):
    assert post(server, ref_audio=" ", ref_text="", references=[]).content == post(server).content
    reply = post(server, seed=-(2**63) + 5)
    assert (reply.headers["x-seed"], reply.content) == (str(-(2**63) + 5), post(server, seed=5).content)
    assert post(server, seed=-1).content == post(server, seed=2**32 - 1).content


@pytest.mark.parametrize("text", ["🙂", "...", ".", "```\ncode\n```"])
def test_input_without_words_is_a_short_silence(server, text):
    for fields in ({}, {"response_format": "mp3"}, {"stream_format": "sse", "speed": 4}):
        reply = post(server, input=text, **fields)
        samples, rate = read_audio(audio_of(reply))
        assert (0 < len(samples) < rate / 2, samples.any(), "no words" in reply.headers["x-warning"]) == (
            True,
            False,
            True,
        )
    with talk(server, config={}) as socket:
        socket.say(text)
        done = socket.utterance().done
    assert (done["status"], "no words" in done["warnings"][0]) == ("completed", True)


def test_a_bracket_alone_is_spoken(server):
    assert post(server, input="(See above.) ").content == post(server, input="See above.").content
    with talk(server, config={}) as socket:
        socket.say("(See above.)")
        assert socket.utterance().texts == ["See above."]


def test_models_have_the_sdks_type(server):
    listed = http.get(f"{server.url}/v1/models").json()["data"]
    retrieved = http.get(f"{server.url}/v1/models/tts-1").json()
    for model in [*listed, retrieved]:
        assert Model.model_validate(model, strict=True).object == "model"


def test_voices_have_the_sdks_types(server):
    url = server.url + VOICES
    recorded = http.post(url, data={"name": "typed"}, files={"audio_sample": recording()})
    assert Voice.model_validate_json(recorded.content, strict=True).type == "audio_sample"
    assert VoiceDeleted.model_validate_json(http.delete(f"{url}/typed").content, strict=True).deleted


def test_errors_have_the_sdks_type(server):
    for reply in (post(server, speed=9), http.get(f"{server.url}/v1/nothing"), http.put(server.url + VOICES)):
        assert ErrorObject.model_validate(reply.json()["error"], strict=True).type == "invalid_request_error"


def test_any_model_can_be_retrieved(server):
    assert [sdk(server).models.retrieve(name).id for name in ("tts-1", "openbmb/VoxCPM2")] == [
        "tts-1",
        "openbmb/VoxCPM2",
    ]
    assert http.get(f"{server.url}/v1/models/openbmb/VoxCPM2").json()["object"] == "model"


def test_the_consent_calls_are_refused_with_the_way_that_works(server):
    consents = sdk(server).audio.voice_consents
    for call in (
        lambda: consents.create(name="Anna", language="en", recording=recording()),
        consents.list,
        lambda: consents.delete("cons_1"),
    ):
        with pytest.raises(openai.BadRequestError, match=r"voice_consents.*audio\.voices\.create"):
            call()


def test_voice_fields(server):
    working = {"name", "type", "audio_sample", "consent", "prompt", "script_hint"}  # see test_voices.py
    assert fields_of(*get_args(voice_create_params.VoiceCreateParams)) == {*working, "model"}
    assert "model" in named(
        sdk(server).audio.voices.create(name="Old", type="prompt", prompt="Old", model="auto").warnings
    )
    form = {"name": (None, "Anna"), "consent": (None, "Yes"), "speaker_embedding": (None, "[0.1]")}
    reply = http.post(server.url + VOICES, files=form)
    assert (reply.status_code, "speaker_embedding" in reply.text) == (400, True)


@pytest.mark.slow
def test_transcription_fields(server):
    create = sdk(server).audio.transcriptions.with_raw_response.create
    working = {"file": recording(), "model": "whisper-1", "language": "en", "response_format": "text"}
    warned = {
        "chunking_strategy": {"type": "server_vad"},
        "include": ["logprobs"],
        "keywords": ["vox"],
        "known_speaker_names": ["Anna"],
        "known_speaker_references": [CLIP],
        "languages": ["en", "zh"],
        "prompt": "Gardens",
        "temperature": 0.5,
        "timestamp_granularities": ["word"],
    }
    sent = {name for name in inspect.signature(create).parameters if not name.startswith(("extra_", "timeout"))}
    assert sent == {*working, *warned, "stream"}
    assert named(create(**working, **warned).headers["x-warning"]) == set(warned)
    for name, value in ("stream", True), ("response_format", "diarized_json"):
        with pytest.raises(openai.BadRequestError, match=name):
            create(**working | {name: value})


def test_realtime_fields(server):
    working = {
        "type",
        "model",
        "conversation",
        "audio",
        "output_audio_format",
        "output_modalities",
        "input",
        "metadata",
    }
    session = fields_of(realtime.RealtimeSessionCreateRequestParam, session_update_event_param.Session) - working
    response = fields_of(realtime.RealtimeResponseCreateParamsParam) - working
    message = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hi."}]}
    with talk(server, REALTIME) as socket:
        for name in session:
            socket.send("session.update", session={"type": "realtime", "audio": {"input": {}}, name: "x"})
            assert named(socket.until("session.updated")[-1]["warnings"]) == {name, "audio.input"}
        socket.send("response.create", response=dict.fromkeys(response, "x") | {"input": [message]})
        assert named(socket.until("response.done")[-1]["response"]["warnings"]) == response
        for name, value in ("output_modalities", ["text"]), ("audio", {"output": {"format": {"type": "audio/opus"}}}):
            socket.send("session.update", session={name: value})
            assert name in json.dumps(socket.until("error")[-1])
