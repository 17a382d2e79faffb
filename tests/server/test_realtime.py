"""`/v1/realtime`, through the OpenAI SDK's client."""

import base64
from dataclasses import replace

import pytest
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter

from helpers.scripted import ScriptedEngine, serving
from helpers.sockets import REALTIME, talk
from helpers.support import ONE_WORD, SENTENCE, decode, wait_until
from helpers.wire import load, sdk
from vox_serving.routes.sockets import MAX_UTTERANCES

EVENT = TypeAdapter(RealtimeServerEvent)


def saying(text, **options):
    content = [{"type": "input_text", "text": text}]
    return {"conversation": "none", "input": [{"type": "message", "role": "user", "content": content}], **options}


def until(connection, kind):
    """The SDK itself checks nothing, so each event is held to its types here."""
    events = [EVENT.validate_json(connection.recv_bytes(), strict=True)]
    while events[-1].type != kind:
        events.append(EVENT.validate_json(connection.recv_bytes(), strict=True))
    return events


def audio_of(events, response_id=None):
    deltas = [event for event in events if event.type == "response.output_audio.delta"]
    return b"".join(base64.b64decode(event.delta) for event in deltas if response_id in (None, event.response_id))


@pytest.fixture
def connection(scripted):
    with sdk(scripted).realtime.connect(model="gpt-realtime") as connection:
        until(connection, "session.created")
        yield connection
    wait_until(lambda: load(scripted) == (0, 0))


def test_the_sdk_gets_speech_that_whisper_reads_back(piper_server, error_rate):
    with sdk(piper_server).realtime.connect(model="gpt-realtime") as connection:
        assert until(connection, "session.created")[0].session.audio.output.format.rate == 24_000
        output = {"voice": "marin", "format": {"type": "audio/pcm", "rate": 24_000}}
        session = {"type": "realtime", "instructions": "Read the text aloud.", "audio": {"output": output}}
        connection.session.update(session=session)
        assert until(connection, "session.updated")[0].session.audio.output.voice == "marin"
        connection.response.create(response=saying(SENTENCE, metadata={"turn": "7"}, instructions="Verbatim."))
        created, *events, done = until(connection, "response.done")
    assert (created.type, events[-1].type) == ("response.created", "response.output_audio.done")
    assert created.response.metadata == done.response.metadata == {"turn": "7"}
    assert (done.response.status, done.response.usage.input_tokens) == ("completed", len(SENTENCE))
    assert done.response.warnings == [  # and nothing of a style
        "voice is ignored: this model has one voice",
        "instructions is ignored: it is not supported",
    ]
    assert error_rate(SENTENCE, *decode(audio_of(events, created.response.id), "pcm")) < ONE_WORD


def test_an_update_changes_only_what_it_names(connection):
    for output in ({"speed": 2}, {"voice": {"id": "alloy"}}):
        connection.session.update(session={"type": "realtime", "audio": {"output": output}})
    connection.response.create(response=saying("1", audio={"output": {"voice": "echo"}}))
    assert len(audio_of(until(connection, "response.done"))) == pytest.approx(24_000, abs=4)


@pytest.mark.parametrize("format", ["audio/pcm", "audio/pcmu", "audio/pcma"])
def test_a_response_names_a_voice_that_was_given_by_id(connection, format):
    output = {"voice": {"id": "alloy"}, "format": {"type": format}}
    connection.session.update(session={"type": "realtime", "audio": {"output": output}})
    connection.response.create(response=saying("0.5"))
    updated, created, *_, done = until(connection, "response.done")
    assert updated.session.audio.output.voice.id == "alloy"
    assert created.response.audio.output.voice == done.response.audio.output.voice == "alloy"


@pytest.mark.parametrize("by_id", [True, False])
def test_responses_overlap_and_a_cancel_stops_them(connection, scripted, by_id):
    for text in ("Hang.", "Hang.", "0.5"):
        connection.response.create(response=saying(text))
    events = until(connection, "response.done")
    first, second, third = (event.response.id for event in events if event.type == "response.created")
    assert (events[-1].response.id, len(audio_of(events, third))) == (third, 24_000)
    wait_until(lambda: load(scripted) == (2, 0))

    connection.response.cancel(**{"response_id": second} if by_id else {})
    for expected in [second] if by_id else [first, second]:
        done = until(connection, "response.done")[-1].response
        assert (done.id, done.status, done.status_details.reason) == (expected, "cancelled", "client_cancelled")
    assert load(scripted) == (by_id, 0)
    connection.response.cancel(response_id=second, event_id="again")
    error = until(connection, "error")[-1].error
    assert (error.code, error.event_id) == ("response_cancel_not_active", "again")


@pytest.mark.parametrize(
    ("response", "words"),
    [
        (saying("Cut off."), "fault"),
        (saying("1", audio={"output": {"voice": "nobody"}}), "no voice"),
    ],
)
def test_a_failure_never_ends_like_a_success(connection, response, words):
    connection.response.create(response=response, event_id="mine")
    *events, error, done = until(connection, "response.done")
    assert (error.error.event_id, done.response.status) == ("mine", "failed")
    assert words in error.error.message
    assert "response.output_audio.done" not in [event.type for event in events]


def test_a_bad_message_gets_an_error_and_the_connection_lives_on(connection):
    def update(**output):
        return {"type": "session.update", "session": {"type": "realtime", "audio": {"output": output}}}

    for bad, param in [
        (update(format={"type": "audio/opus"}), "session.audio.output.format.type"),
        (update(speed=9), "speed"),
        (update(voice="nobody"), "voice"),
        ({"type": "response.create"}, "response.input"),
        (
            {"type": "response.create", "response": saying("1", output_modalities=["text"])},
            "response.output_modalities.0",
        ),
        ({"type": "response.create", "response": saying("1" * 20_001)}, "input"),
        ({"type": "response.create", "response": saying("1", metadata={"n": 1})}, "response.metadata.n"),
        ({"type": "response.create", "response": {"input": [{}] * 65}}, "response.input"),
        ({"type": "input_audio_buffer.append", "audio": ""}, "type"),
    ]:
        connection.send(bad)
        assert [event.error.param for event in until(connection, "error")] == [param]
    prompt = {"role": "developer", "content": [{"type": "input_text", "text": "Read verbatim."}]}
    connection.response.create(response={"input": [prompt, *saying("1")["input"]]})
    assert len(audio_of(until(connection, "response.done"))) == 48_000


def test_unfinished_responses_are_bounded(connection):
    for _ in range(MAX_UTTERANCES + 1):
        connection.response.create(response=saying("Hang."))
    assert "unfinished" in until(connection, "error")[-1].error.message


class Unending(ScriptedEngine):
    """It can clone, notes each segment's reference, and never finishes one."""

    info = replace(ScriptedEngine.info, clip_sample_rate=16_000)

    def __init__(self):
        super().__init__()
        self.references = []

    async def start(self, segment, **options):
        self.references.append(segment.reference)
        return await super().start(replace(segment, text="hang"), **options)


def test_the_speaker_outlasts_an_interruption_and_is_shared_by_overlapping_responses():
    with serving(Unending()) as server, talk(server, REALTIME) as client:
        for _ in range(2):
            client.send("response.create", response=saying("图" * 60))
        speaking = client.until("response.output_audio.delta")[-1]["response_id"]
        client.send("response.cancel", response_id=speaking)
        client.until("response.done")
        assert client.until("response.output_audio.delta")[-1]["response_id"] != speaking
    first, second = server.engine.references
    assert first is None
    assert second.mode == "reference"
