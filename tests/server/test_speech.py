"""The speech route, over real sockets."""

import base64
import struct
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import openai
import pytest
import soxr

from helpers.held import held_server
from helpers.scripted import serving
from helpers.support import ONE_WORD, SENTENCE, data_url, open_engine, read_audio, recording, wait_until
from helpers.wire import http, load, open_request, post, sdk
from vox_tts.text.writing_systems import space_between

STEP = 1 / 32768  # of 16-bit audio


@pytest.fixture(scope="module")
def endless_server(endless_standin):
    """A long request lasts until it is cancelled."""
    flags = ["--device", "cpu", "--timesteps", "2", "--max-streams", "1", "--max-queue", "1"]
    with held_server("--model", str(endless_standin), *flags) as running:
        yield running


@pytest.mark.parametrize("text", ["Good evening, world.", "图书馆明天上午开门。", "Hello 你好, this is 测试."])
@pytest.mark.parametrize("mode", ["plain", "reference", "continuation", "both"])
def test_the_sdk_gets_the_oracles_waveform(server, oracle_speaks, mode, text):
    clip, transcript = recording(60_000, 44_100, channels=2), "今天 is warm."
    transcript += space_between(transcript, text)  # so that the two need no mending
    cloning = {} if mode == "plain" else {"ref_audio": data_url(clip), "ref_text": transcript, "clone_mode": mode}
    reply = sdk(server).audio.speech.create(
        model="tts-1", voice="default", input=text, response_format="wav", extra_body={"seed": 11, **cloning}
    )
    samples, rate = read_audio(reply.content)
    assert rate == 48_000
    np.testing.assert_allclose(samples, oracle_speaks(text, 11, mode, clip, transcript), rtol=0, atol=0.6 * STEP)


def test_whisper_hears_the_sentence_that_piper_was_sent(piper_server, error_rate):
    reply = sdk(piper_server).audio.speech.create(model="tts-1", voice="alloy", input=SENTENCE, response_format="pcm")
    samples = np.frombuffer(reply.content, "<i2").astype(np.float32) * STEP
    assert error_rate(SENTENCE, samples, 24_000) < ONE_WORD
    assert error_rate("The museum closes early on Friday night.", samples, 24_000) > 0.5


@pytest.mark.parametrize("rate", [None, 8_000, 44_100])
def test_whole_and_streamed_carry_the_same_samples(server, rate):
    whole, streamed = post(server, sample_rate=rate), post(server, sample_rate=rate, stream_format="audio")
    assert whole.headers["content-length"] == str(len(whole.content))
    assert struct.unpack_from("<I32xI", whole.content, 4) == (len(whole.content) - 8, len(whole.content) - 44)
    assert streamed.headers["transfer-encoding"] == "chunked"
    assert struct.unpack_from("<I32xI", streamed.content, 4) == (0xFFFFFFFF, 0xFFFFFFFF)
    assert streamed.content[44:] == whole.content[44:]
    assert len(read_audio(streamed.content)[0]) == 0.48 * (rate or 48_000)
    for stream, header in ((None, "transfer-encoding"), (False, "content-length")):
        pcm = post(server, response_format="pcm", sample_rate=rate or 48_000, stream=stream)
        assert pcm.content == whole.content[44:]
        assert header in pcm.headers


def test_pcm_is_24_khz_unless_asked(server):
    reply = post(server, response_format="pcm")
    expected = soxr.resample(read_audio(post(server).content)[0], 48_000, 24_000)
    assert (reply.headers["content-type"], reply.headers["x-audio-sample-rate"]) == ("audio/pcm", "24000")
    np.testing.assert_allclose(np.frombuffer(reply.content, "<i2") * STEP, expected, atol=2 * STEP)


def test_the_returned_seed_repeats_the_speech(server):
    first, second = post(server, seed=None), post(server, seed=None)
    assert first.content != second.content
    assert first.headers["x-request-id"] != second.headers["x-request-id"]
    assert post(server, seed=int(first.headers["x-seed"])).content == first.content
    assert first.headers["x-model"] == "standin"


@pytest.mark.parametrize(
    "fields",
    [
        {"seed": 1},
        {"cfg_value": 1.0},
        {"extra_params": {"cfg_value": 1.0}},
        {"instructions": "warm"},
        {"ref_audio": data_url(recording())},
        {"max_new_tokens": 2},
        {"speed": 1.1},
        {"sample_rate": 16_000},
        {"language": "zh"},
        {"normalize": True, "language": "de"},
        {"voice": " Alloy "},
        {"speaker": {"id": "nova"}},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_a_field_changes_the_audio_or_is_named_in_a_warning(server, fields):
    reply = post(server, **fields)
    assert reply.status_code == 200
    named = next(iter(fields)).replace("speaker", "voice") in reply.headers.get("x-warning", "")
    assert (reply.content != post(server).content) != named


def test_nulls_unknown_fields_and_defaults_change_nothing(server):
    harmless = {
        "voice": None,
        "instructions": "None",
        "speed": 1.0,
        "inference_timesteps": 10,
        "mood": "bright",
        "model": "",
    }
    reply = post(server, **harmless)
    assert reply.content == post(server).content
    assert reply.headers["x-warning"] == "mood is ignored: it is not supported"


def test_a_clip_in_any_spelling_of_base64(server):
    clip = recording(20_001)
    spellings = [data_url(clip), base64.encodebytes(clip).decode(), base64.urlsafe_b64encode(clip).decode().rstrip("=")]
    replies = [post(server, ref_audio=spelling) for spelling in spellings]
    assert {(reply.status_code, reply.content) for reply in replies} == {(200, replies[0].content)}


def test_simultaneous_clients_each_get_their_own_speech(server):
    def speak(seed):
        return read_audio(post(server, seed=seed, max_new_tokens=4 + seed % 3).content)[0]

    with ThreadPoolExecutor(8) as threads:
        together = list(threads.map(speak, range(8)))
    for seed, samples in enumerate(together):
        np.testing.assert_allclose(samples, speak(seed), rtol=0, atol=1.01 * STEP)


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"input": None}, "input"),
        ({"input": " \n"}, "input"),
        ({"input": "\ud83d"}, "input"),
        ({"input": ["Hello"]}, "input"),
        ({"instructions": "图" * 3000}, "instructions"),
        ({"voice": "narrator\r\n<b>"}, "voice"),
        ({"voice": {}}, "voice"),
        ({"response_format": "midi"}, "response_format"),
        ({"speed": float("nan")}, "speed"),
        ({"speed": 0}, "speed"),
        ({"speed": 4.01}, "speed"),
        ({"response_format": "opus", "sample_rate": 44_100}, "sample_rate"),
        ({"input": "a" * 20_001}, "input"),
        ({"instructions": "a" * 20_001}, "instructions"),
        ({"seed": "seven"}, "seed"),
        ({"cfg_value": float("inf")}, "cfg_value"),
        ({"sample_rate": 0}, "sample_rate"),
        ({"extra_params": {"inference_timesteps": 4}}, "inference_timesteps"),
        ({"verify": True}, "verify"),
        ({"ref_audio": "not base64!"}, "ref_audio"),
        ({"ref_audio": "clips/voice.wav"}, "ref_audio"),
        ({"ref_audio": data_url(b"RIFF and no more")}, "ref_audio"),
        ({"ref_text": "Hello."}, "ref_text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_a_400_that_names_the_field(server, fields, param):
    reply = post(server, stream_format="audio", **fields)
    error = reply.json()["error"]
    assert (reply.status_code, error["type"], error["param"], error["code"]) == (
        400,
        "invalid_request_error",
        param,
        None,
    )
    assert param in error["message"]
    assert post(server, max_new_tokens=1).status_code == 200


@pytest.mark.parametrize("body", [b"", b"{input", b"[]", b'{"input": "\xff"}', b"[" * 100_000], ids=range(5))
def test_a_body_that_is_not_a_json_object(server, body):
    reply = http.post(f"{server.url}/v1/audio/speech", content=body)
    assert reply.status_code == 400
    assert "JSON" in reply.json()["error"]["message"]


def test_wrong_routes_get_the_same_error_shape(server):
    for path, status in (("/v1/nothing", 404), ("/v1/audio/speech", 405)):
        reply = http.get(server.url + path)
        assert (reply.status_code, set(reply.json()["error"])) == (status, {"message", "type", "param", "code"})


def test_piper_says_what_it_cannot_do(piper_server):
    reply = post(piper_server, cfg_value=2, instructions="sleepy")
    assert reply.status_code == 200
    assert "x-seed" not in reply.headers
    assert all(name in reply.headers["x-warning"] for name in ("seed", "cfg_value", "instructions"))
    for fields in ({"input": "你好。"}, {"input": "Hi.", "extra_body": {"ref_audio": data_url(recording())}}):
        with pytest.raises(openai.BadRequestError, match="--model openbmb/VoxCPM2"):
            sdk(piper_server).audio.speech.create(model="tts-1", voice="default", **fields)


@pytest.mark.parametrize("response_format", ["wav", "pcm"], ids=["before the first byte", "mid-stream"])
def test_hanging_up_frees_the_slot_and_the_queue(endless_server, response_format):
    with open_request(endless_server, input="图" * 280, response_format=response_format) as speaking:
        wait_until(lambda: load(endless_server) == (1, 0))
        if response_format == "pcm":
            assert speaking.recv(100).startswith(b"HTTP/1.1 200")
        with open_request(endless_server, input="图" * 280, response_format=response_format):
            wait_until(lambda: load(endless_server) == (1, 1))
            refused = post(endless_server)
            assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        wait_until(lambda: load(endless_server) == (1, 0))
    wait_until(lambda: load(endless_server) == (0, 0))
    assert post(endless_server, max_new_tokens=1).status_code == 200
    assert "Traceback" not in endless_server.log.read_text()


def test_speech_that_never_stops_is_never_a_success(endless_standin):
    with serving(open_engine(endless_standin, timesteps=2)) as server:
        whole = post(server, input="Good evening.", max_new_tokens=None)
        assert (whole.status_code, whole.json()["error"]["code"]) == (500, "runaway")
        with pytest.raises(httpx.RemoteProtocolError):
            post(server, input="Good evening.", max_new_tokens=None, response_format="pcm")
        assert post(server).status_code == 200
