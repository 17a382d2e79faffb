"""`input.flush`, `context_id`, and what both sockets do when the server stops."""

import asyncio
import signal
import threading

import pytest

from helpers.held import HELD_AT, RELEASE, held_server
from helpers.scripted import ScriptedEngine, ScriptedStream, script, serving
from helpers.sockets import REALTIME, close_code, talk
from helpers.support import tone, wait_until
from helpers.wire import load
from vox_tts.text.reasoning import NEVER_OPENED


class Brief(ScriptedEngine):
    async def start(self, segment, **_):
        return ScriptedStream(self, script("hang" if segment.text == "Hang." else "0.1"))


@pytest.fixture(scope="module")
def brief():
    with serving(Brief()) as running:
        yield running


@pytest.mark.parametrize("granularity", ["sentence", "clause", "none"])
def test_flush_speaks_what_is_held_and_leaves_the_utterance_open(brief, granularity):
    with talk(brief, config={"split_granularity": granularity}) as client:
        client.send("input.flush")
        client.say("Let me check order 3", done=False)
        client.send("input.flush")
        client.send("input.flush")
        assert client.until("audio.done")[0]["sentence_text"] == "Let me check order 3"
        client.say(" for you.")
        start, *_, done = client.until("session.done")
    assert (start["sentence_text"], start["sentence_index"]) == ("for you.", 1)
    assert (done["utterance_index"], done["total_sentences"]) == (0, 2)


@pytest.mark.parametrize(
    ("first", "rest", "spoken"),
    [
        ("So <b>far</b>.<think>They want", " more.</think> Good.", ["So far.", "Good."]),
        ("Run this:\n```sh\nrm a", "\nrm b\n```\nGood.", ["Run this:", "Good."]),
        ("(calm)", "Good.", ["Good."]),
        ("(well, so", " be it) Good.", ["well, so", "be it) Good."]),
    ],
)
def test_flush_speaks_nothing_that_is_hidden(brief, first, rest, spoken):
    with talk(brief, config={}) as client:
        client.say(first, done=False)
        client.send("input.flush")
        client.say(rest)
        assert client.utterance().texts == spoken


def test_a_lone_closing_tag_drops_the_sentences_that_are_queued():
    release = threading.Event()

    def held():
        yield tone(1)
        yield asyncio.to_thread(lambda: release.wait(120) and tone(0.1))

    class HoldsTheFirst(ScriptedEngine):
        async def start(self, segment, **_):
            return ScriptedStream(self, held() if "first" in segment.text else script("0.1"))

    with serving(HoldsTheFirst()) as server, talk(server, config={"stream_audio": True}) as client:
        client.say("The first thought is here. " + "The PIN is not to be told. " * 20, done=False)
        frames = client.until("audio.start")
        client.say("</think>I can't say it.")
        client.send("unknown")  # its error shows that the tag has been read
        frames += client.until("error")
        release.set()
        frames += client.until("session.done")
    begun = [frame["sentence_text"] for frame in frames if isinstance(frame, dict) and frame["type"] == "audio.start"]
    assert begun == ["The first thought is here.", "I can't say it."]
    assert frames[-1]["warnings"] == [NEVER_OPENED]


def test_two_contexts_are_never_merged(brief):
    with talk(brief, config={}) as client:
        client.send("input.text", text="Mine", context_id="a")
        for kind in ("input.text", "input.flush", "input.done"):
            client.send(kind, text=" yours", context_id="b")
        client.send("input.text", text=" alone.", context_id="a")
        client.send("input.done")
        said = client.utterance()
    assert (said.texts, [error["param"] for error in said.errors]) == (["Mine alone."], ["context_id"] * 3)
    assert said.sentences[0]["context_id"] == said.done["context_id"] == "a"


def test_cancelling_one_context_spares_the_next(brief):
    with talk(brief, config={}) as client:
        client.send("input.text", text="Hang.", context_id="a")
        client.send("input.done")
        client.send("input.text", text="Next.", context_id="b")
        client.send("input.cancel", context_id="a")
        client.send("input.done", context_id="b")
        outcomes = [client.utterance().done for _ in range(2)]
    assert [(done["context_id"], done["status"]) for done in outcomes] == [("a", "cancelled"), ("b", "completed")]


@pytest.mark.slow
def test_sigterm_lets_both_sockets_finish_what_they_accepted(endless_standin):
    flags = ["--model", str(endless_standin), "--device", "cpu", "--timesteps", "2", "--drain-timeout", "3600"]
    config = {"stream_audio": True, "max_new_tokens": HELD_AT + 5}
    with (
        held_server(*flags) as server,
        talk(server, config=config) as live,
        talk(server, config=config) as writing,
        talk(server, config=config) as idle,
        talk(server, REALTIME) as realtime,
    ):
        writing.say("This was never finished by its", done=False)
        live.say("Good evening, all.")
        realtime.send("response.create", response={"input": [{"content": [{"text": "Hi."}]}]})
        wait_until(lambda: load(server) == (2, 0))
        server.process.send_signal(signal.SIGTERM)
        assert close_code(idle) == 1012
        realtime.send("response.create", response={"input": [{"content": [{"text": "Late."}]}]})
        assert "stopping" in realtime.until("error")[-1]["error"]["message"]
        server.process.send_signal(RELEASE)
        for client in (live, writing):
            assert [len(sentence["audio"]) for sentence in client.utterance().sentences] == [(HELD_AT + 5) * 7680]
        assert realtime.until("response.done")[-1]["response"]["status_details"]["error"]["code"] == "runaway"
        assert [close_code(client) for client in (live, writing, realtime)] == [1012] * 3
        assert server.process.wait() == 0
        assert "Traceback" not in server.log.read_text()


def test_the_drain_has_a_limit():
    with serving(Brief(), drain_timeout=1) as server, talk(server, config={"stream_audio": True}) as client:
        client.say("Hang.")
        client.until("audio.start")
        server.stop()
        assert close_code(client) == 1012
