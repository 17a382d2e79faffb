"""`/v1/audio/speech/stream`, and what it shares with `/v1/realtime`."""

import json
from dataclasses import replace

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosedOK, InvalidStatus

from helpers.scripted import HOURS, ScriptedEngine, serving
from helpers.sockets import LIVE, REALTIME, talk
from helpers.support import ONE_WORD, SENTENCE, data_url, decode, pitch, recording, wait_until
from helpers.wire import load, metric, post
from vox_serving import service
from vox_serving.routes.sockets import MAX_UTTERANCES
from vox_tts.engine import EngineConfig
from vox_tts.piper import PiperEngine
from vox_tts.voxcpm.engine import VoxCpmEngine

STREAMED = {"stream_audio": True}


@pytest.fixture(scope="module")
def spied(terse_standin, tmp_path_factory):
    """A server on the stand-in, whose every sentence lasts 0.64 s. `segments` are what its engine was given."""

    class Spied(VoxCpmEngine):
        async def start(self, segment, **options):
            segments.append(segment)
            return await super().start(segment, **options)

    segments, voices = [], str(tmp_path_factory.mktemp("voices"))
    engine = Spied(EngineConfig(str(terse_standin), device="cpu", timesteps=2))
    # Whether a short sentence finds another to join depends on when the messages arrive.
    engine.info = replace(engine.info, limits=replace(engine.info.limits, shortest_seconds=0))
    with serving(engine, voices_dir=voices) as server:
        server.segments = segments
        yield server


@pytest.mark.slow
def test_speech_starts_before_the_text_is_done_and_whisper_reads_it_back(piper_server, error_rate):
    with talk(piper_server, config=STREAMED) as client:
        for character in SENTENCE[:30]:
            client.say(character, done=False)
        start, *audio, _ = client.until("audio.done")
        assert start == {
            "type": "audio.start",
            "utterance_index": 0,
            "sentence_index": 0,
            "sentence_text": "Good morning, everyone.",
            "format": "pcm",
            "sample_rate": 24_000,
        }
        client.say(SENTENCE[30:])
        audio += [frame for frame in client.until("session.done") if isinstance(frame, bytes)]
    assert error_rate(SENTENCE, *decode(b"".join(audio), "pcm")) < ONE_WORD


@pytest.mark.parametrize(
    ("granularity", "expected"),
    [
        (None, ["Dr. Lee paid 3.50 for them, so we left.", "你好。"]),
        ("clause", ["Dr. Lee paid 3.50 for them,", "so we left.", "你好。"]),
        ("none", ["Dr. Lee paid 3.50 for them, so we **left**. 你好。"]),
    ],
)
def test_where_the_messages_are_cut_changes_nothing(spied, granularity, expected):
    text, heard = "Dr. Lee paid 3.50 for them, so we **left**. 你好。", []
    for pieces in ([text], text):
        with talk(spied, config={"split_granularity": granularity, "seed": 3}) as client:
            for piece in pieces:
                client.say(piece, done=False)
            client.send("input.done")
            heard.append(client.utterance())
    assert heard[0].texts == expected
    assert heard[0] == heard[1]
    assert (heard[0].done["seed"], heard[0].errors) == (3, [])


def test_javascript_may_part_the_halves_of_a_character(spied):
    with talk(spied, config={}) as client:
        for piece in ("\ud842", "\udfb7野 \ud83c", "\udf50"):
            client.say(piece, done=False)
        client.send("input.done")
        heard = client.utterance()
    assert (heard.texts, heard.errors) == (["𠮷野"], [])


def test_one_sentence_is_the_file_that_http_gives(spied):
    fields = {"seed": 5, "ref_audio": data_url(recording()), "ref_text": "Hi.", "speed": 1.5, "cfg_value": 3}
    with talk(spied, config=fields) as client:
        client.say("Hello world.")
        assert client.utterance().sentences[0]["audio"] == post(spied, **fields, max_new_tokens=None).content


@pytest.mark.parametrize("stream_audio", [False, True])
@pytest.mark.parametrize("format", ["pcm", "wav", "mp3", "opus"])
def test_each_sentence_is_a_file_of_its_own(scripted, format, stream_audio):
    with talk(scripted, config={"response_format": format, "stream_audio": stream_audio}) as client:
        client.say("1\n\n2")
        sentences = client.utterance().sentences
    for sentence, seconds in zip(sentences, (1, 0.7 + 2), strict=True):  # the pause leads the second
        samples, rate = decode(sentence["audio"], format)
        assert (rate, len(samples) / rate) == (sentence["sample_rate"], pytest.approx(seconds, abs=0.06))
        assert pitch(samples, rate) == pytest.approx(440, abs=2)


def test_one_speaker_lasts_for_the_connection(spied):
    spied.segments.clear()
    with talk(spied, config={}) as client:
        client.say("One. Two.")
        client.send("session.config", speed=2, response_format="mp3")  # the same voice, in another way
        client.say("Three. Four. Five. Six. Seven.")
        client.say("(whispering)Eight.")
        seeds = {client.utterance().done["seed"] for _ in range(3)}
    first, *later = spied.segments
    assert (first.reference, len(seeds)) == (None, 1)
    assert [segment.reference.transcript for segment in later[:3]] == ["One. ", "One. Two. ", "One. Two. Three. "]
    opening = later[0].reference.clip.samples[:8000]
    assert all(np.allclose(segment.reference.clip.samples[:8000], opening, atol=1e-4) for segment in later)
    assert later[-1].reference.clip is later[-2].reference.clip
    assert (later[-1].text, later[-1].style, later[-1].reference.mode) == ("Eight.", "whispering", "reference")


def test_a_stored_voice_lasts_though_it_is_replaced(spied):
    spied.segments.clear()
    spied.service.voices.add("anchor", recording(seed=1))
    with talk(spied, config={"voice": "anchor"}) as client:
        for _ in range(2):
            client.say("Hello.")
            client.utterance()
            spied.service.voices.add("anchor", recording(seed=2))
    assert len({segment.reference.clip.digest for segment in spied.segments}) == 1


def test_a_sentence_that_was_cut_short_is_cloned_without_its_transcript(spied):
    spied.segments.clear()
    with talk(spied, config={"max_new_tokens": 2}) as client:
        client.say("One. Two.")
        client.say("Three.")
        assert [client.utterance().texts for _ in range(2)] == [["One."], ["Three."]]
    assert spied.segments[-1].reference.mode == "reference"


@pytest.mark.parametrize("way", ["hang up", "input.cancel"])
def test_stopping_frees_the_slot(scripted, way):
    with talk(scripted, config=STREAMED) as client:
        client.say("Hang.")
        client.say("1")
        client.say("2", done=False)
        assert (client.next()["type"], load(scripted)) == ("audio.start", (1, 0))
        if way == "input.cancel":
            client.send("input.cancel")
            client.say("0.5")
            *audio, cut, done = client.until("session.done")
            assert (cut["error"], cut["total_bytes"], done["status"]) == (True, len(b"".join(audio)), "cancelled")
            queued, unfinished, after = (client.utterance() for _ in range(3))
            assert (done["total_sentences"], queued.texts, unfinished.texts) == (1, [], [])
            assert [each.done["status"] for each in (queued, unfinished, after)] == [*["cancelled"] * 2, "completed"]
            assert (after.done["utterance_index"], len(after.sentences[0]["audio"])) == (3, 24_000)
            assert load(scripted) == (0, 0)
    wait_until(lambda: load(scripted) == (0, 0))


def test_closing_first_speaks_all_that_was_sent(scripted):
    with talk(scripted, config={}) as client:
        client.say("1")
        client.say("")
        client.say("2", done=False)
        client.send("session.close")
        assert [client.utterance().texts for _ in range(3)] == [["1"], [], ["2"]]
        with pytest.raises(ConnectionClosedOK):
            client.next()


@pytest.mark.parametrize(("text", "code"), [("Cut off.", "synthesis_failed"), ("Bug.", "internal_error")])
def test_a_failure_ends_its_utterance_visibly_and_no_other(scripted, text, code):
    errors = metric(scripted, "vox_tts_errors_total", cause=code)
    with talk(scripted, config=STREAMED) as client:
        client.say(f"{text}\n\n1")
        client.say("1")
        failed, after = client.utterance(), client.utterance()
    assert [sentence["error"] for sentence in failed.sentences + after.sentences] == [True, False]
    assert [(error["code"], error["utterance_index"]) for error in failed.errors] == [(code, 0)]
    assert (failed.done["status"], after.done["status"]) == ("failed", "completed")
    assert "internal detail" not in failed.errors[0]["message"]
    assert metric(scripted, "vox_tts_errors_total", cause=code) == errors + 1


def test_text_that_the_engine_cannot_read_is_an_error_after_what_it_could(piper_server):
    with talk(piper_server, config={}) as client:
        client.say("Hello. 你好。")
        heard = client.utterance()
    assert (heard.texts, [error["param"] for error in heard.errors]) == (["Hello."], ["input"])
    assert heard.done["status"] == "failed"


def test_what_is_not_spoken_or_honoured_is_told(piper_server):
    with talk(piper_server, config={"seed": 1, "stream": True}) as client:
        client.say("(calm)Run this.", done=False)
        client.until("audio.done")
        client.say("\n\n```sh\nls\n```")
        warnings = client.until("session.done")[-1]["warnings"]
        assert [warning.split()[0] for warning in warnings] == ["fenced", "seed", "instructions", "stream"]
        client.say("(One moment, please.)")
        assert client.utterance().texts == ["One moment, please."]


def test_a_bare_amount_is_normalized_in_the_language_before_it(spied):
    with talk(spied, config={"normalize": True}) as client:
        client.say("价格是：\n- 3.5kg\n\nI have 2 pears.")
        assert client.utterance().texts[1:] == ["三点五千克", "I have two pears."]


def test_verify_asks_no_words_of_an_interjection(monkeypatch):
    async def hear_nothing(recordings, language, **_):
        return [""] * len(recordings)

    with serving(PiperEngine(EngineConfig("piper", max_streams=1, max_queue=1))) as server, talk(server) as client:
        monkeypatch.setattr(server.service.recogniser, "atranscribe", hear_nothing)
        client.send("session.config", verify=True)
        client.say("Hmm. Here is the thing that you asked for.")
        heard = client.utterance()
    assert [sentence["error"] for sentence in heard.sentences] == [False, True]
    assert heard.errors[0]["code"] == "verification_failed"


def test_nothing_is_spoken_after_a_piece_that_was_too_long():
    with serving(ScriptedEngine(), max_input_chars=8) as server, talk(server, config={}) as client:
        for piece in ("1", "\n\n2\n\n3\n\n", "\n\n4"):
            client.say(piece, done=False)
        client.send("input.done")
        client.say("0.5")
        cut, after = client.utterance(), client.utterance()
    assert (cut.texts, cut.done["status"], after.texts) == (["1"], "failed", ["0.5"])
    assert "--max-input-chars" in cut.errors[0]["message"]


def test_a_bad_message_gets_an_error_and_the_connection_lives_on(scripted):
    def message(kind, **fields):
        return json.dumps({"type": kind, **fields})

    with talk(scripted) as client:
        for bad, words in [
            (message("input.text", text="1"), "session.config first"),
            (message("session.config", speed=9), "speed must be"),
            (message("session.config", voice="nobody"), "no voice 'nobody'"),
            (message("session.config", split_granularity="word"), "split_granularity"),
            (message("session.config", ref_audio=f"{scripted.url}/a.wav"), "not opened"),
            (message("session.config") + "}", "not valid JSON"),
            (b"\xff\x00\x01", "not valid JSON"),
            ("", "not valid JSON"),
            ("[]", "JSON object"),
            (message(["input.text"]), "this route takes"),
            (message("input.text", text=5), "must be a string"),
            (message("input.text", text="\udf50"), "surrogate pair"),
        ]:
            client.socket.send(bad)
            assert words in client.next()["message"]
        client.send("session.config")
        client.say("0.", done=False)
        client.send("session.config", speed=2)
        assert "input.done first" in client.next()["message"]
        client.say("5")
        assert client.utterance().texts == ["0.5"]


def test_unfinished_utterances_are_bounded(scripted):
    with talk(scripted, config={}) as client:
        for _ in range(MAX_UTTERANCES):
            client.say("Hang.")
        client.say("1", done=False)
        assert "unfinished" in client.until("error")[-1]["message"]
        refused = client.until("session.done")[-1]
        assert (refused["utterance_index"], refused["status"]) == (MAX_UTTERANCES, "failed")
    wait_until(lambda: load(scripted) == (0, 0))


def test_vllm_omnis_defaults():
    with serving(ScriptedEngine(), compat="vllm-omni") as server, talk(server, config=STREAMED) as client:
        client.say("Drone on. Drone on.")
        (sentence,) = client.utterance().sentences
    assert (sentence["sentence_text"], sentence["sample_rate"]) == ("Drone on. Drone on.", 48_000)


@pytest.mark.parametrize("path", [LIVE, REALTIME])
def test_the_key_the_origins_and_the_cap_apply(path, monkeypatch):
    def status(**options):
        try:
            with talk(server, path, **options) as client:
                return client.socket.response.status_code
        except InvalidStatus as refusal:
            assert json.loads(refusal.response.body)["error"]["message"]  # noqa: PT017
            return refusal.response.status_code
        finally:
            wait_until(lambda: server.service.socket_places.locked() == is_full)

    monkeypatch.setattr(service, "MAX_SOCKETS", 1)
    key, is_full = {"additional_headers": {"authorization": "Bearer sk-1"}}, False
    with serving(ScriptedEngine(), api_key="sk-1", cors_origin="https://app.example") as server:
        assert [status(), status(additional_headers={"authorization": "Bearer sk-2"}), status(**key)] == [401, 401, 101]
        assert [status(subprotocols=["realtime", f"openai-insecure-api-key.sk-{n}"]) for n in (1, 2)] == [101, 401]
        origins = ("https://app.example", server.url, "https://other.example", "null")
        assert [status(origin=origin, **key) for origin in origins] == [101, 101, 403, 403]
        with talk(server, path, **key):
            is_full = True
            assert status(**key) == 429


def test_a_connection_with_nothing_to_do_is_closed_and_a_busy_one_is_not():
    with serving(ScriptedEngine()) as server, talk(server, config={}) as busy:
        busy.say("Hang.")
        busy.send("no such type")
        busy.until("error")  # so it is busy before the timeout is short
        server.service.settings = server.service.settings.model_copy(update={"idle_timeout": 0.1})
        busy.send("session.config")  # which would start the clock, were it idle
        for path in (LIVE, REALTIME):  # by the end of which the first has outlasted the timeout twice
            with talk(server, path) as idle:
                assert "--idle-timeout" in json.dumps(idle.until("error")[-1])
                with pytest.raises(ConnectionClosedOK, match="idle_timeout"):
                    idle.next()
        busy.send("input.cancel")
        assert "error" not in [event["type"] for event in busy.until("session.done")]


def test_a_reader_that_stalls_is_dropped():
    with (
        serving(ScriptedEngine(), stall_timeout=0.5) as server,
        talk(server, config=STREAMED, max_queue=1, compression=None) as client,
    ):
        client.say(HOURS)
        wait_until(lambda: metric(server, "vox_tts_errors_total", cause="client_stalled"))
        assert load(server) == (0, 0)
        assert server.engine.chunks_made < 1_900 * 20 / 4
