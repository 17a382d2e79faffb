"""What a batch holds, and how often it works on a clip that its items share."""

import base64
import hashlib
import tracemalloc
from dataclasses import replace

import pytest

from helpers.scripted import ScriptedEngine, serving
from helpers.support import data_url, recording
from helpers.wire import http, post
from vox_serving.protocol import parsing
from vox_serving.protocol.schema import BatchReply
from vox_tts import BusyError

BATCH = "/v1/audio/speech/batch"


class CloningEngine(ScriptedEngine):
    info = replace(ScriptedEngine.info, clip_sample_rate=16_000)
    refusals = 0  # of the segments that say "2"

    async def start(self, segment, *, admitted=False):
        if self.refusals and segment.text.startswith("2"):
            self.refusals -= 1
            raise BusyError
        return await super().start(segment, admitted=admitted)


@pytest.fixture
def server():
    with serving(CloningEngine()) as running:
        yield running


def spy(monkeypatch, owner, name):
    """The first argument of each call."""
    function, calls = getattr(owner, name), []
    monkeypatch.setattr(owner, name, lambda first, **more: calls.append(first) or function(first, **more))
    return calls


def test_a_shared_clip_is_decoded_and_hashed_once_for_all_items_and_retries(server, monkeypatch):
    shared, own = recording(seed=1), recording(seed=2)
    decoded, hashed = spy(monkeypatch, parsing, "decode_base64"), spy(monkeypatch, hashlib, "sha256")
    server.engine.refusals = 2
    items = [{"input": "1"}, {"input": "1", "ref_audio": data_url(own)}, {"input": "1"}, {"input": "2"}]
    assert post(server, BATCH, items=items, ref_audio=data_url(shared)).json()["succeeded"] == 4
    assert (server.engine.refusals, len(decoded), hashed.count(shared), hashed.count(own)) == (0, 2, 1, 1)


@pytest.mark.parametrize("clip", ["not base64!", data_url(b"RIFF and no more")], ids=["text", "file"])
def test_a_bad_shared_clip_fails_each_item_as_it_would_alone(server, monkeypatch, clip):
    items = [
        {"input": "1"},
        {"input": "1", "inference_timesteps": 3},
        {"input": " "},
        {"input": "1", "ref_audio": data_url(recording())},
    ]
    alone = [post(server, **{"ref_audio": clip} | item) for item in items]
    assert [reply.status_code for reply in alone] == [400, 400, 400, 200]
    decoded = spy(monkeypatch, parsing, "decode_base64")
    results = post(server, BATCH, items=items, ref_audio=clip).json()["results"]
    errors = [reply.json()["error"]["message"] for reply in alone[:3]]
    assert ([result.get("error") for result in results], decoded.count(clip)) == ([*errors, None], 1)


def test_the_reply_is_its_models_json_with_each_file_in_its_place(server):
    """The files end at each place in a group of base64, and an error quotes the key that marks their places."""
    items = [{"input": "5", "sample_rate": rate} for rate in (44_100, 44_101, 44_102)]
    reply = post(server, BATCH, items=[{"input": "1", "voice": '旁白"audio_data":"'}, *items], max_new_tokens=None)
    batch = BatchReply.model_validate_json(reply.content)
    assert reply.content == batch.model_dump_json(exclude_none=True).encode()
    assert int(reply.headers["content-length"]) == len(reply.content)
    files = [post(server, **item, max_new_tokens=None).content for item in items]
    assert {len(file) % 3 for file in files} == {0, 1, 2}
    assert [result.audio_data for result in batch.results] == [None, *(base64.b64encode(f).decode() for f in files)]


def test_a_batch_holds_less_than_it_sends(server):
    body = {"response_format": "wav", "items": [{"input": "Drone on."}] * 32}
    assert post(server, BATCH, items=[{"input": "1"}]).json()["succeeded"]  # so that no import is counted
    tracemalloc.start()
    try:
        with http.stream("POST", server.url + BATCH, json=body) as reply:
            sent = sum(map(len, reply.iter_raw()))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < sent
