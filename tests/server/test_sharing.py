"""One client's load is not another's wait, and a reply costs the server no more than it must."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from helpers.scripted import ScriptedEngine, serving
from helpers.sockets import REALTIME, talk
from helpers.support import wait_until
from helpers.wire import audio_of, http, open_request, post
from vox_tts import BusyError, VoiceStore

SLOTS = ScriptedEngine.info.max_streams


@contextmanager
def batch(server):
    with open_request(server, "/v1/audio/speech/batch", items=[{"input": "hang"}] * 32):
        yield


@contextmanager
def responses(server):
    with talk(server, REALTIME) as socket:
        for _ in range(16):
            socket.send("response.create", response={"input": [{"content": [{"text": "hang"}]}]})
        yield


@pytest.mark.parametrize("heavy_client", [batch, responses])
def test_a_heavy_client_takes_all_the_slots_but_one(heavy_client):
    with serving(ScriptedEngine()) as server:
        with heavy_client(server):
            wait_until(lambda: len(server.engine.open) == SLOTS - 1)
            assert post(server, input="0.32").status_code == 200
            wait_until(lambda: len(server.engine.open) == SLOTS - 1)
        wait_until(lambda: not server.engine.open)


def test_a_batch_gets_its_429_however_long_its_refusals_take(monkeypatch):
    async def start(segment, **_):
        async with turn:  # so that the first item is trying again before the last has been refused
            await asyncio.sleep(0.15)
        raise BusyError

    turn = asyncio.Lock()
    with serving(ScriptedEngine()) as server:
        monkeypatch.setattr(server.engine, "start", start)
        assert post(server, "/v1/audio/speech/batch", items=[{"input": "1"}] * 8).status_code == 429


def test_codecs_go_on_while_every_thread_of_the_loop_waits_for_the_disk(monkeypatch):
    def stuck(store):
        waiting.set()
        released.wait()
        return []

    waiting, released = threading.Event(), threading.Event()
    monkeypatch.setattr("asyncio.base_events.concurrent.futures.ThreadPoolExecutor", lambda **_: ThreadPoolExecutor(1))
    with serving(ScriptedEngine()) as server, ThreadPoolExecutor() as clients:
        monkeypatch.setattr(VoiceStore, "list", stuck)
        try:
            clients.submit(http.get, f"{server.url}/v1/audio/voices")
            wait_until(waiting.is_set)
            assert (
                len(audio_of(post(server, input="2", response_format="mp3", speed=1.5, max_new_tokens=None))) > 20_000
            )
        finally:
            released.set()


def test_no_line_of_events_is_too_long_for_a_clients_reader(scripted):
    reply = post(scripted, input="loud", response_format="pcm", stream_format="sse", sample_rate=48_000)
    assert len(audio_of(reply)) == 96_000
    assert max(map(len, reply.content.splitlines())) < 2**16
