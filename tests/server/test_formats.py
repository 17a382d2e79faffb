"""Formats and delivery, on a tone whose length and pitch are known."""

import io
import threading

import av
import httpx
import numpy as np
import pytest

from helpers.scripted import ScriptedEngine, serving
from helpers.support import data_url, decode, open_engine, pitch, read_audio, recording, tone
from helpers.wire import SHORT, audio_of, events, http, open_socket, post, request_head
from vox_tts.audio import encoding, shaping
from vox_tts.audio.encoding import FORMATS

DELIVERIES = {"whole": {"stream": False}, "audio": {"stream_format": "audio"}, "sse": {"stream_format": "sse"}}


def delivery_of(reply):
    if "content-length" in reply.headers:
        return "whole"
    return "sse" if reply.headers["content-type"] == "text/event-stream" else "audio"


def assert_is_the_tone(reply, format, seconds):
    rate = int(reply.headers["x-audio-sample-rate"])
    samples, decoded_rate = decode(audio_of(reply), format, rate)
    assert decoded_rate == (48_000 if format == "opus" else rate)
    padding = {"mp3": 2 * 1152, "aac": 2 * 1024}.get(format, 0)  # samples: the codec's delay, and its last frame
    assert -1 <= len(samples) - seconds * decoded_rate <= padding + 1
    assert pitch(samples, decoded_rate) == pytest.approx(440, abs=2)


def test_a_second_of_pcm_is_48_000_bytes_at_the_same_pitch(scripted):
    reply = post(scripted, input="1", response_format="pcm")
    assert len(reply.content) == 48_000
    assert pitch(*decode(reply.content, "pcm", 24_000)) == 440


@pytest.mark.parametrize("speed", [1, 0.25, 4])
@pytest.mark.parametrize("delivery", DELIVERIES)
@pytest.mark.parametrize("format", FORMATS)
def test_no_format_loses_its_end(scripted, format, delivery, speed):
    reply = post(scripted, input="2.7", response_format=format, speed=speed, **DELIVERIES[delivery])
    assert delivery_of(reply) == delivery
    assert_is_the_tone(reply, format, 2.7 / speed)


@pytest.mark.parametrize("format", FORMATS)
def test_every_allowed_sample_rate(scripted, format):
    for rate in FORMATS[format].rates or (8_000, 12_345, 44_100):
        reply = post(scripted, input="1", response_format=format, sample_rate=rate, stream_format="audio")
        assert reply.headers["x-audio-sample-rate"] == str(rate)
        assert_is_the_tone(reply, format, 1)


def test_opus_from_a_model_at_a_rate_that_it_lacks(piper_server):
    assert post(piper_server, response_format="opus").headers["x-audio-sample-rate"] == "24000"


@pytest.mark.parametrize(
    ("format", "media_type", "delivery"),
    [
        (None, "audio/mpeg", "audio"),
        ("opus", "audio/ogg", "audio"),
        ("aac", "audio/aac", "audio"),
        ("pcm", "audio/pcm", "audio"),
        (" WAV ", "audio/wav", "whole"),
        ("flac", "audio/flac", "whole"),
    ],
)
def test_default_delivery(scripted, format, media_type, delivery):
    reply = post(scripted, input="1", response_format=format)
    assert (reply.headers["content-type"], delivery_of(reply)) == (media_type, delivery)


def test_http_1_0_gets_whole_replies_since_a_cut_would_not_show(scripted):
    for text, expected in ((b'{"input": "1.00000"}', b"content-length"), (b'{"input": "cut off"}', b" 500 ")):
        with open_socket(scripted, request_head(len(text)).replace(b"1.1", b"1.0") + text) as connection:
            assert expected in connection.recv(1000)


def test_stream_and_stream_format_together(scripted):
    assert delivery_of(post(scripted, input="1", stream=True)) == "sse"
    assert delivery_of(post(scripted, input="1", stream=True, stream_format="audio")) == "audio"
    contradiction = post(scripted, input="1", stream=False, stream_format="sse")
    assert (delivery_of(contradiction), contradiction.headers["x-warning"][:17]) == ("sse", "stream is ignored")


@pytest.mark.parametrize("delivery", ["whole", "audio"])
def test_a_wav_of_three_sentences_has_one_header(piper_server, delivery):
    text = "One fish swims. Two fish swim. Red fish swim."
    data = post(piper_server, input=text, max_new_tokens=None, **DELIVERIES[delivery]).content
    assert data.count(b"WAVEfmt") == 1
    assert len(read_audio(data)[0]) == (len(data) - 44) / 2 > 2 * 22_050
    assert int.from_bytes(data[40:44], "little") == (len(data) - 44 if delivery == "whole" else 0xFFFFFFFF)


def test_mp3_replies_join_end_to_end(scripted):
    parts = [post(scripted, input="1", response_format="mp3", stream=stream).content for stream in (None, False)]
    joined = b"".join(parts)
    assert {joined[start : start + 2] for start in range(0, len(joined), 384)} == {
        b"\xff\xfb"
    }  # frames, and no ID3 tag
    assert not any(tag in joined for tag in (b"Xing", b"Info"))
    assert {packet.size for packet in av.open(io.BytesIO(joined)).demux() if packet.size} == {384}  # 128 kbit/s
    assert len(decode(joined, "mp3")[0]) == sum(len(decode(part, "mp3")[0]) for part in parts)


def test_events_end_with_usage(scripted):
    *deltas, done = events(post(scripted, input="1.6", stream_format="sse", speed=2).text)
    assert len(deltas) >= 2
    assert {delta["type"] for delta in deltas} == {"speech.audio.delta"}
    usage = {"input_tokens": 3, "output_tokens": 10, "total_tokens": 13}
    assert done == {"type": "speech.audio.done", "usage": usage}


@pytest.mark.parametrize("format", ["pcm", "flac"])
def test_loud_samples_are_clamped(scripted, format):
    samples, _ = decode(post(scripted, input="loud", response_format=format, sample_rate=48_000).content, format)
    np.testing.assert_allclose(samples, tone(1, peak=1.3).clip(-1, 1), atol=1.01 / 32768)


@pytest.mark.parametrize("delivery", DELIVERIES)
def test_nan_is_an_error_before_the_headers(scripted, delivery):
    reply = post(scripted, input="nan", response_format="mp3", **DELIVERIES[delivery])
    assert (reply.status_code, reply.json()["error"]["code"]) == (500, "synthesis_failed")


@pytest.mark.parametrize(("fault", "code"), [("cut off", "synthesis_failed"), ("bug", "internal_error")])
def test_a_late_failure_sends_an_event_and_aborts(scripted, fault, code):
    lines, body = [], {"input": fault, "stream": True}
    stream = http.stream("POST", f"{scripted.url}/v1/audio/speech", json=body)
    with stream as reply, pytest.raises(httpx.RemoteProtocolError):
        lines.extend(reply.iter_lines())
    last = events("\n".join(lines))[-1]
    assert (last["type"], last["error"]["code"]) == ("speech.audio.error", code)
    whole = post(scripted, input=fault)
    assert (whole.status_code, whole.json()["error"]) == (500, last["error"])
    assert "internal detail" not in whole.text


@pytest.mark.parametrize("delivery", DELIVERIES)
def test_shaping_and_encoding_have_threads_of_their_own(standin, monkeypatch, delivery):
    threads = {}

    def watch(owner, name):
        original = getattr(owner, name)

        def watched(*arguments, **options):
            threads.setdefault(name, set()).add(threading.current_thread().name.partition("_")[0])
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, watched)

    watch(shaping.Shaper, "push")
    for method in ("__init__", "write", "finish"):
        watch(encoding._CodecEncoder, method)
    with serving(open_engine(standin, timesteps=2)) as server:
        post(server, response_format="mp3", speed=2, **DELIVERIES[delivery])
    assert (len(threads), set().union(*threads.values()) - {"first-audio"}) == (4, {"later-audio"})


def test_vllm_omni_compat_changes_the_defaults():
    with serving(ScriptedEngine(), compat="vllm-omni") as server:
        default, pcm = (post(server, input="1", response_format=format) for format in (None, "pcm"))
        assert (default.headers["content-type"], delivery_of(default)) == ("audio/wav", "whole")
        assert (len(pcm.content), delivery_of(pcm)) == (96_000, "whole")
        assert delivery_of(post(server, input="1", response_format="mp3", stream_format="audio")) == "audio"
        assert http.get(f"{server.url}/v1/audio/voices").json()["voices"][:2] == ["default", "alloy"]


def test_vllm_omni_compat_continues_a_transcribed_clip(standin, server):
    cloning = SHORT | {"ref_audio": data_url(recording()), "ref_text": "Hello."}
    with serving(open_engine(standin), compat="vllm-omni") as compat:
        for asked, mode in (
            ({}, "continuation"),
            ({"clone_mode": "both"}, "both"),
            ({"instructions": "x"}, "reference"),
        ):
            assert (
                post(compat, **cloning, **asked).content
                == post(server, **cloning | asked | {"clone_mode": mode}).content
            )
