"""The batch route, the lists and the OpenAPI document."""

import base64
from dataclasses import replace

import numpy as np
import pytest

from helpers.scripted import ScriptedEngine, serving
from helpers.support import open_engine, read_audio, wait_until
from helpers.wire import http, load, open_request, post, sdk
from vox_tts import BusyError

BATCH = "/v1/audio/speech/batch"


class Cramped(ScriptedEngine):
    """Two slots, and no queue."""

    info = replace(ScriptedEngine.info, max_streams=2)

    async def start(self, segment, *, admitted=False):
        if len(self.open) >= self.info.max_streams and not admitted:
            raise BusyError
        return await super().start(segment, admitted=admitted)


@pytest.fixture(scope="module")
def cramped():
    with serving(Cramped()) as server:
        yield server


@pytest.fixture(scope="module")
def quick(standin, tmp_path_factory):
    """The real engine, with few timesteps, two slots and no queue."""
    engine = open_engine(standin, timesteps=2, max_streams=2, max_queue=0)
    with serving(engine, voices_dir=str(tmp_path_factory.mktemp("voices"))) as server:
        yield server


def test_batch_items_inherit_defaults_and_fail_alone(server):
    items = [
        {"input": "One."},
        {"input": " "},
        {"input": "你好。", "seed": 5, "response_format": "flac", "speaker": "nova", "stream": True},
        {"input": "Two.", "voice": "nobody"},
    ]
    reply = post(server, BATCH, items=items, voice="default", cfg_value=1.5, input=None)
    batch = reply.json()
    assert (batch["id"], batch["total"], batch["succeeded"], batch["failed"]) == (
        reply.headers["x-request-id"],
        4,
        2,
        2,
    )
    assert [(result["index"], result["status"]) for result in batch["results"]] == [
        *enumerate(["success", "error"] * 2)
    ]
    assert "no text" in batch["results"][1]["error"]
    assert [warning.split()[0] for warning in batch["results"][2]["warnings"]] == ["stream"]
    for index, media_type in ((0, "audio/wav"), (2, "audio/flac")):
        result, alone = batch["results"][index], post(server, **items[index] | {"cfg_value": 1.5, "stream": False})
        assert result["media_type"] == media_type
        samples = read_audio(base64.b64decode(result["audio_data"]))[0]
        np.testing.assert_allclose(samples, read_audio(alone.content)[0], atol=1.01 / 32768)


@pytest.mark.parametrize(
    ("items", "param"),
    [
        (None, "items"),
        ([], "items"),
        ([{"input": "Hi."}] * 33, "items"),
        ([{"input": "a" * 11_000}] * 2, "items"),
        ([{"input": "Hi."}, {"input": "Hi.", "seed": "x"}], "items.1.seed"),
    ],
)
def test_a_malformed_batch_is_a_400(server, items, param):
    reply = post(server, BATCH, items=items)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)


def test_a_batch_larger_than_the_queue_succeeds(quick):
    assert post(quick, BATCH, items=[{"input": "Hi."}] * 8, max_new_tokens=1).json()["succeeded"] == 8


def test_a_batch_meets_a_full_server_with_a_429_and_a_hang_up_cancels_it(cramped):
    batch = {"items": [{"input": "hang"}] * 5}
    with open_request(cramped, BATCH, **batch), open_request(cramped, BATCH, **batch):
        wait_until(lambda: load(cramped) == (2, 0))
        assert post(cramped, BATCH, items=[{"input": "1"}] * 2).status_code == 429
    wait_until(lambda: load(cramped) == (0, 0))
    assert post(cramped, input="1").status_code == 200


def test_a_batch_that_has_begun_waits_for_the_queue(cramped):
    with open_request(cramped, input="hang", response_format="wav"):
        wait_until(lambda: load(cramped) == (1, 0))
        assert post(cramped, BATCH, items=[{"input": "1"}] * 6).json()["succeeded"] == 6
    wait_until(lambda: load(cramped) == (0, 0))


def test_an_items_cfg_wins_wherever_it_is_written(server):
    batch = post(server, BATCH, items=[{"input": "Hi.", "extra_params": {"cfg_value": 8}}], cfg_value=1).json()
    assert base64.b64decode(batch["results"][0]["audio_data"]) == post(server, input="Hi.", cfg_value=8).content


def test_the_lists(quick):
    assert [model.id for model in sdk(quick).models.list()] == ["standin"]
    assert http.get(f"{quick.url}/v1/audio/models").json() == {"models": [{"id": "standin", "name": "standin"}]}
    voices = http.get(f"{quick.url}/v1/audio/voices").json()["voices"]
    assert len(voices) == 14
    assert {post(quick, voice=voice, max_new_tokens=1).status_code for voice in voices} == {200}


def test_docs_describe_every_field_and_their_examples_work(server):
    assert "swagger" in http.get(f"{server.url}/docs").text
    schemas = http.get(f"{server.url}/openapi.json").json()["components"]["schemas"]
    for name, path in (("SpeechBody", "/v1/audio/speech"), ("BatchBody", BATCH)):
        assert all(field["description"] and field["examples"] for field in schemas[name]["properties"].values())
        for example in schemas[name]["examples"]:
            assert http.post(server.url + path, json=example | {"max_new_tokens": 1}).status_code == 200
