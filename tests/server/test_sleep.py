"""`POST /sleep` and `--unload-after`, as clients meet them."""

import asyncio
import gc
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import psutil
import pytest

from helpers.humming import Humming
from helpers.scripted import HOURS, ScriptedEngine, serving
from helpers.sockets import REALTIME, talk
from helpers.support import open_engine, recording, wait_until
from helpers.whispers import TINY
from helpers.wire import SHORT, http, open_request, post
from vox_serving.child_server import live_server
from vox_tts.asr.recogniser import Recogniser
from vox_tts.voxcpm import memory

RESPONSE = {"input": [{"content": [{"text": "Hello."}]}]}
PAUSE = 0.2  # seconds in which something that must not happen could


class Counting(ScriptedEngine):
    """It counts its unloads, and is never idle."""

    unloads = 0

    def unload(self):
        self.unloads += 1


@pytest.fixture(scope="module")
def sleeper(terse_standin):
    with serving(open_engine(terse_standin, timesteps=2, max_streams=2)) as running:
        yield running


@pytest.fixture
def threads(monkeypatch):
    monkeypatch.setattr(gc, "collect", lambda: 0)  # in this process it takes longer than all else here
    with ThreadPoolExecutor(8) as pool:
        yield pool


def sleep(server, **options):
    return http.post(f"{server.url}/sleep?level=1", **options)


def is_loaded(server):
    return http.get(f"{server.url}/health").raise_for_status().json()["loaded"]


def test_only_speech_wakes_it_and_gets_the_same_audio(sleeper, threads):
    before = post(sleeper).content
    with talk(sleeper, config={"seed": 0}) as earlier, talk(sleeper, config={"seed": 0}) as client:
        earlier.say("Hello.")
        said = earlier.utterance().sentences[0]["audio"]
        assert [reply.status_code for reply in threads.map(sleep, [sleeper] * 2)] == [200, 200]
        for path in ("/v1/models", "/v1/audio/voices", "/metrics"):
            http.get(sleeper.url + path).raise_for_status()
        assert post(sleeper, speed=99).status_code == 400
        assert not is_loaded(sleeper)
        client.say("Hello.")
        assert client.utterance().sentences[0]["audio"] == said
    assert is_loaded(sleeper)
    sleep(sleeper)
    assert post(sleeper).content == before


def test_memory_that_was_taken_is_a_503_on_every_way_in(sleeper, threads, monkeypatch):
    sleep(sleeper)
    with monkeypatch.context() as patch, talk(sleeper, config={}) as live, talk(sleeper, REALTIME) as realtime:
        patch.setattr(memory, "free_bytes", lambda device: 0)
        for reply in (
            post(sleeper),
            post(sleeper, input="[pause:1s] Hello.", response_format="pcm", stream_format="sse"),
            http.post(f"{sleeper.url}/v1/audio/speech/batch", json={"items": [SHORT] * 3}),
        ):
            assert (reply.status_code, reply.headers["retry-after"]) == (503, "5")
            assert "was taken" in reply.json()["error"]["message"]
        live.say("Hello.")
        utterance = live.utterance()
        assert (utterance.sentences, utterance.errors[0]["code"]) == ([], "engine_unavailable")
        realtime.send("response.create", response=RESPONSE)
        assert "was taken" in realtime.until("error")[-1]["error"]["message"]
        assert not is_loaded(sleeper)

        patch.undo()
        live.say("Hello.")
        assert live.utterance().done["status"] == "completed"


@pytest.mark.slow
def test_steady_traffic_is_served_and_does_not_keep_it_waiting(sleeper, threads):
    stop = threading.Event()

    def speak():
        replies = [post(sleeper)]
        while not stop.is_set():
            replies.append(post(sleeper))
        return {reply.status_code for reply in replies}

    clients = [threads.submit(speak) for _ in range(3)]
    try:
        for _ in range(2):
            wait_until(lambda: sleeper.engine.status().active_streams)
            assert sleep(sleeper).status_code == 200
    finally:
        stop.set()
    assert [client.result() for client in clients] == [{200}] * 3


@pytest.mark.parametrize("way", ["http", "sentence", "none", "realtime"])
def test_it_waits_for_a_request_between_segments_and_newcomers_wait_for_it(threads, way):
    with serving(Counting()) as server, talk(server) as live, talk(server, REALTIME) as realtime:
        if way == "http":
            connection = open_request(server, input=HOURS, response_format="pcm")
            connection.recv(1)
            end = connection.close
        elif way in ("sentence", "none"):
            live.send("session.config", split_granularity=way)
            live.say("1", done=False)
            live.send("input.flush")
            live.until("audio.done")
            end = lambda: live.send("input.done")  # noqa: E731
        else:
            realtime.send("response.create", response={"input": [{"content": [{"text": "hang"}]}]})
            realtime.until("response.output_audio.delta")
            end = lambda: realtime.send("response.cancel")  # noqa: E731
        sleeping = threads.submit(sleep, server)
        assert not wait([sleeping], PAUSE).done
        newcomer = threads.submit(lambda: (post(server, input="1").status_code, server.engine.unloads))
        end()
        assert (sleeping.result().status_code, newcomer.result()) == (200, (200, 1))


def test_newcomers_on_both_websockets_wait_for_it(threads):
    with (
        serving(Counting()) as server,
        open_request(server, input=HOURS, response_format="pcm") as connection,
        talk(server, config={}) as live,
        talk(server, REALTIME) as realtime,
    ):
        connection.recv(1)
        sleeping = threads.submit(sleep, server)
        assert not wait([sleeping], PAUSE).done
        live.say("1")
        realtime.send("response.create", response={"input": [{"content": [{"text": "1"}]}]})
        replies = [threads.submit(live.utterance), threads.submit(realtime.until, "response.done")]
        assert not wait(replies, PAUSE).done
        connection.close()
        assert replies[0].result().done["status"] == replies[1].result()[-1]["response"]["status"] == "completed"


def test_a_built_in_voice_that_is_first_named_meanwhile_is_made(threads, tmp_path):
    with (
        serving(Humming(), voices_dir=str(tmp_path)) as server,
        talk(server, config={}) as live,
        talk(server) as newcomer,
    ):
        live.say("Hello.", done=False)
        live.send("input.flush")
        live.until("audio.done")
        sleeping = threads.submit(sleep, server)
        assert not wait([sleeping], PAUSE).done
        newcomer.send("session.config", voice="alloy")  # it is made on another event loop than the server's
        newcomer.say("Hello.")
        assert not wait([sleeping], PAUSE).done
        live.send("input.done")
        assert (sleeping.result().status_code, newcomer.utterance().done["status"]) == (200, "completed")


def test_it_waits_for_words_that_follow_their_audio(threads, monkeypatch):
    may_finish = threading.Event()

    async def align(self, recording, words, language):
        await asyncio.to_thread(may_finish.wait)
        return [(0, 0)] * len(words)

    monkeypatch.setattr(Recogniser, "aalign", align)
    with serving(Humming()) as server, talk(server, config={"word_timestamps": True}) as live:
        live.say("Hello.")
        live.until("audio.done")
        sleeping = threads.submit(sleep, server)
        has_answered = wait([sleeping], PAUSE).done
        may_finish.set()
        assert not has_answered
        assert live.until("audio.words")[-1]["words"]
        assert sleeping.result().status_code == 200


def test_an_utterance_is_waited_for_no_longer_than_the_drain_timeout_and_can_go_on(threads):
    with serving(Counting(), drain_timeout=0) as server, talk(server, config={}) as live:
        live.say("1", done=False)
        live.send("input.flush")
        live.until("audio.done")
        assert (sleep(server).status_code, server.engine.unloads) == (200, 1)
        live.say("1")
        assert live.until("session.done")[-1]["total_sentences"] == 2


def test_it_needs_the_key_and_is_closed_to_other_sites(scripted):
    assert sleep(scripted, headers={"origin": "https://other.example"}).status_code == 403
    with serving(Counting(), api_key="secret") as server:
        assert (sleep(server).status_code, server.engine.unloads) == (401, 0)
        assert sleep(server, headers={"authorization": "Bearer secret"}).status_code == 200


@pytest.mark.slow
def test_an_idle_server_unloads_the_model_and_whisper_each_by_itself(terse_standin):
    flags = ["--model", str(terse_standin), "--device", "cpu", "--timesteps", "2", "--asr-model", TINY]
    with live_server(*flags, "--asr-device", "cpu", "--unload-after", "0.2") as server:
        before = post(server).content
        wait_until(lambda: not is_loaded(server))
        http.post(f"{server.url}/v1/audio/transcriptions", files={"file": recording()}).raise_for_status()
        wait_until(lambda: f"Unloaded {TINY}" in server.log.read_text())
        assert not is_loaded(server)
        maps = [mapped.path for mapped in psutil.Process(server.process.pid).memory_maps()]
        assert [path for path in maps if "whisper-tiny" in path or str(terse_standin) in path] == []
        assert post(server).content == before
