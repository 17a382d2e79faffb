"""What whole replies hold together while nobody reads them. The limits are scaled down."""

import gc
import http.client as http_client
import socket
import tracemalloc
from contextlib import ExitStack

import httpx
import pytest

from helpers.scripted import ScriptedEngine, serving
from helpers.sockets import talk
from helpers.support import wait_until
from helpers.wire import metric, open_request, post
from vox_serving.protocol import spool
from vox_tts.audio.encoding import FORMATS

SPEECH, BATCH = "/v1/audio/speech", "/v1/audio/speech/batch"
LONG = {"input": "1 [pause:30s] [pause:30s] [pause:30s] [pause:30s] 1", "response_format": "wav", "seed": 0}
LONG_BYTES = 11_000_000  # at least; more than sockets hold


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(spool, "MAX_FILE_MEMORY", 15_000_000)
    monkeypatch.setattr(spool, "MAX_MESSAGE_MEMORY", 15_000_000)
    with serving(ScriptedEngine()) as running:
        yield running
        wait_until(lambda: held(running) == 0)


@pytest.fixture
def traced():
    tracemalloc.start()
    yield
    tracemalloc.stop()


def held(server):
    return server.service.spool.memory_bytes + server.service.spool.disk_bytes


def read_head(connection):
    reply = http_client.HTTPResponse(connection)
    reply.begin()
    return reply


@pytest.mark.parametrize(("path", "body"), [(SPEECH, LONG), (BATCH, {"items": [LONG]})], ids=["speech", "batch"])
def test_unread_replies_share_the_memory_and_all_stay_whole(server, traced, path, body):
    with ExitStack() as stack:
        connections = [stack.enter_context(open_request(server, path, **body)) for _ in range(8)]
        replies = [read_head(connection) for connection in connections]
        assert tracemalloc.get_traced_memory()[0] < 3 * LONG_BYTES
        assert post(server, input="1").status_code == 200
        assert len(replies[-1].read()) > LONG_BYTES
        for reply in replies:
            reply.close()


def test_unread_sentences_share_the_memory_and_all_stay_whole(server, traced):
    config = {"split_granularity": "none", "response_format": "wav"}
    with ExitStack() as stack:
        clients = []
        for _ in range(6):
            connection = socket.create_connection(("127.0.0.1", httpx.URL(server.url).port))
            # With a full queue, this client stops reading.
            client = stack.enter_context(talk(server, config=config, sock=connection, max_queue=0, compression=None))
            client.say(LONG["input"])
            clients.append(client)
        wait_until(lambda: metric(server, "vox_tts_active_streams") == 0 and held(server) > 5 * LONG_BYTES)
        assert tracemalloc.get_traced_memory()[0] < 4 * LONG_BYTES
        with talk(server, config={}) as other:
            other.say("1")
            assert other.utterance().done["status"] == "completed"
        for client in clients[1:]:
            client.socket.socket.shutdown(socket.SHUT_RDWR)
        clients[0].until("audio.start")
        assert len(clients[0].next()) > LONG_BYTES


@pytest.mark.parametrize("format", FORMATS)
def test_a_file_that_moves_to_disk_is_the_same(server, monkeypatch, format):
    request = {"input": "2", "response_format": format, "stream": False, "max_new_tokens": None}
    expected = post(server, **request).content
    monkeypatch.setattr(spool, "MAX_FILE_MEMORY", len(expected) // 2)
    assert post(server, **request).content == expected


def test_a_full_disk_refuses_only_new_whole_replies(server, monkeypatch):
    monkeypatch.setattr(spool, "MAX_FILE_MEMORY", 0)
    monkeypatch.setattr(spool, "MAX_DISK", 1000)
    with open_request(server, **LONG) as connection, talk(server, config={}) as client:
        started = read_head(connection)
        assert post(server, input="1").status_code == 429
        assert post(server, BATCH, items=[{"input": "1"}]).status_code == 429
        client.say("1")
        assert [error["code"] for error in client.utterance().errors] == ["queue_full"]
        assert post(server, input="1", stream_format="audio").status_code == 200
        assert len(started.read()) > LONG_BYTES
    wait_until(lambda: post(server, input="1").status_code == 200)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("format", ["wav", "flac", "opus"])
def test_a_hang_up_gives_back_a_file_that_is_being_made(server, capfd, format):
    with open_request(server, input="5 [pause:1s] hang", response_format=format, stream=False):
        wait_until(lambda: held(server))
    wait_until(lambda: held(server) == 0)
    gc.collect()  # an encoder that is dropped ends its file, which has been closed
    assert "Traceback" not in capfd.readouterr().err
