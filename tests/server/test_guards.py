import base64
import http.client as http_client
import json
from contextlib import ExitStack

import httpx
import openai
import pytest

from helpers.scripted import HOURS, ScriptedEngine, serving
from helpers.support import open_engine, wait_until
from helpers.wire import http, load, metric, open_request, open_socket, post, request_head, sdk
from vox_serving.child_server import live_server
from vox_serving.middleware import stalls
from vox_serving.protocol import body
from vox_serving.protocol.body import MAX_BODY_BYTES
from vox_serving.server import warn_if_open
from vox_serving.settings import Settings

KEY = {"authorization": "Bearer sk-right"}


def read_reply(connection):
    reply = http_client.HTTPResponse(connection)
    reply.begin()
    return reply


@pytest.fixture(scope="module")
def guarded():
    origins = ["--cors-origin", "https://app.example/", "--cors-origin", "http://localhost:3000,https://B.example"]
    with live_server("--model", "piper", "--api-key", "sk-right", "--max-input-chars", "20", *origins) as server:
        yield server


@pytest.mark.parametrize(
    "header", [b"", b"Bearer", b"Bearer sk-righ", b"Bearer sk-right1", b"Basic sk-right", b"Bearer \xff"]
)
def test_a_wrong_key_is_a_401(guarded, header):
    reply = post(guarded, headers={"authorization": header})
    assert (reply.status_code, reply.json()["error"]["code"]) == (401, "invalid_api_key")


def test_the_key_opens_everything_and_is_never_logged(guarded):
    request = {"model": "tts-1", "voice": "alloy", "input": "Hello."}
    assert sdk(guarded, "sk-right").audio.speech.create(**request).content
    with pytest.raises(openai.AuthenticationError):
        sdk(guarded, "sk-wrong").audio.speech.create(**request)
    assert "sk-" not in guarded.log.read_text()


def test_only_health_and_the_lists_stay_open(guarded):
    paths = http.get(f"{guarded.url}/openapi.json", headers=KEY).json()["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods]
    routes += [("get", "/docs"), ("get", "/openapi.json"), ("post", "/v1/audio/voices")]
    open_routes = {path for method, path in routes if http.request(method, guarded.url + path).status_code != 401}
    assert open_routes == {"/health", "/v1/models", "/v1/audio/models", "/v1/audio/voices"}


def test_health_shows_the_hash_of_the_pronunciations_only_with_the_key(guarded):
    assert http.get(f"{guarded.url}/health", headers=KEY).json()["speech_fingerprint"]
    assert http.get(f"{guarded.url}/health").json()["speech_fingerprint"] is None


@pytest.mark.parametrize("origin", ["https://app.example", "http://localhost:3000", "https://b.example"])
def test_a_listed_origin_can_read_replies_and_errors(guarded, origin):
    asks = {"access-control-request-method": "POST", "access-control-request-headers": "authorization"}
    assert http.options(f"{guarded.url}/v1/audio/speech", headers={"origin": origin} | asks).status_code == 200
    for key in (KEY, {}):
        reply = post(guarded, headers={"origin": origin} | key)
        assert reply.headers["access-control-allow-origin"] == origin
        assert "x-seed" in reply.headers["access-control-expose-headers"]


def test_other_origins_cannot(guarded, scripted):
    for server in (guarded, scripted):
        reply = post(server, input="1", headers={"origin": "https://other.example"} | KEY)
        assert "access-control-allow-origin" not in reply.headers


def test_the_text_limit_is_a_setting(guarded):
    assert post(guarded, input="a " * 10, headers=KEY).status_code == 200
    assert "the limit is 20" in post(guarded, input="a " * 10 + "a", headers=KEY).json()["error"]["message"]


def test_a_body_that_declares_too_much_is_refused_unread(scripted):
    with open_socket(scripted, request_head(MAX_BODY_BYTES + 1)) as connection:
        reply = read_reply(connection)
        assert (reply.status, json.load(reply)["error"]["code"]) == (413, "too_large")


def test_a_body_that_never_ends_is_refused_while_it_is_read(scripted):
    head = b"POST /v1/audio/speech HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n"
    chunks = (b"100000\r\n" + b" " * 2**20 + b"\r\n") * (MAX_BODY_BYTES // 2**20 + 1)
    with open_socket(scripted, head + chunks) as connection:
        assert read_reply(connection).status == 413


def test_a_clip_over_the_limit_is_a_413(server):
    reply = post(server, ref_audio=base64.b64encode(bytes(25 * 2**20 + 1)).decode())
    assert (reply.status_code, reply.json()["error"]["param"]) == (413, "ref_audio")


def test_a_body_of_countless_values_is_refused_unparsed(scripted):
    assert post(scripted, input="1", padding=[[]] * 200_000).status_code == 413


def test_slow_uploads_share_a_budget_that_spares_small_requests(monkeypatch):
    monkeypatch.setattr(body, "MAX_HELD_BYTES", 2**20)
    large = {"input": "1", "padding": "x" * 2**19}
    with serving(ScriptedEngine()) as server:
        with open_socket(server, request_head(2**21) + b" " * 2**20):
            wait_until(lambda: server.service.bodies.held_bytes == 2**20)
            assert (post(server, **large).status_code, post(server, input="1").status_code) == (429, 200)
        wait_until(lambda: post(server, **large).status_code == 200)


def test_slow_speech_counts_for_more_in_a_whole_reply(guarded):
    slow = {"input": "Hello there.", "speed": 0.5, "headers": KEY}
    assert "Stream it instead" in post(guarded, **slow).json()["error"]["message"]
    assert post(guarded, **slow, stream_format="audio").status_code == 200


def test_a_burst_of_healthy_clients_is_not_taken_for_stalled(monkeypatch):
    monkeypatch.setattr(stalls, "MAX_STALLED", 2)
    monkeypatch.setattr(stalls, "GRACE_SECONDS", 600)
    data = b'{"input": "0.1"}'
    with serving(ScriptedEngine()) as server, ExitStack() as stack:
        connections = [stack.enter_context(open_socket(server, request_head(len(data)))) for _ in range(8)]
        assert load(server) == (0, 0)
        for connection in connections:
            connection.sendall(data)
        assert {read_reply(connection).status for connection in connections} == {200}


def test_a_client_that_stops_reading_holds_no_slot(endless_standin):
    engine = open_engine(endless_standin, timesteps=2, max_streams=1)
    eight_megabytes = {"input": "图" * 20, "max_new_tokens": 100, "speed": 0.25, "response_format": "wav"}
    with serving(engine) as server, open_request(server, **eight_megabytes, stream=True) as stalled:
        reply = read_reply(stalled)
        assert post(server).status_code == 200
        assert b"speech.audio.done" in reply.read()


def test_a_client_that_stops_reading_stalls_nobody_and_is_let_go():
    with serving(ScriptedEngine(), stall_timeout=1) as server:
        with open_request(server, input=HOURS, response_format="pcm") as stalled:
            wait_until(lambda: server.engine.chunks_made)
            assert post(server, input="1").status_code == 200
            wait_until(lambda: metric(server, "vox_tts_errors_total", cause="client_stalled") == 1)
            assert load(server) == (0, 0)
            assert server.engine.chunks_made < 500, "audio was made beyond what the sockets hold"
            with pytest.raises(http_client.IncompleteRead):
                read_reply(stalled).read()
        with open_socket(server, request_head(100) + b'{"input"') as silent:
            assert read_reply(silent).status == 408


@pytest.mark.slow
def test_only_so_many_stalled_clients_are_waited_for(monkeypatch):
    monkeypatch.setattr(stalls, "MAX_STALLED", 4)
    monkeypatch.setattr(stalls, "GRACE_SECONDS", 0)
    with serving(ScriptedEngine()) as server, ExitStack() as connections:
        for _ in range(8):
            connections.enter_context(open_request(server, input=HOURS, stream_format="audio", response_format="wav"))
        wait_until(lambda: metric(server, "vox_tts_errors_total", cause="client_stalled") >= 4)
        assert load(server)[0] <= 4
        assert post(server, input="1").status_code == 200


@pytest.mark.slow
def test_listening_beyond_loopback_without_a_key_gets_a_warning(monkeypatch):
    monkeypatch.setenv("VOX_TTS_API_KEY", "")
    with live_server("--model", "piper", "--host", "0.0.0.0") as server:
        assert httpx.URL(server.url).host == "127.0.0.1"
        assert "without --api-key" in server.log.read_text()


@pytest.mark.parametrize(
    ("host", "key", "warns"),
    [("0.0.0.0", None, True), ("0.0.0.0", "k", False), ("localhost", None, False), ("127.0.0.1", None, False)],
)
def test_a_key_or_loopback_needs_no_warning(caplog, host, key, warns):
    warn_if_open(host, 8000, Settings(api_key=key))
    assert ("without --api-key" in caplog.text) == warns
