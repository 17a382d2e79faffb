"""G.711, over HTTP and both sockets."""

import base64

import numpy as np
import pytest

from helpers.scripted import ScriptedEngine, ScriptedStream, serving
from helpers.sockets import REALTIME, talk
from helpers.support import SENTENCE, decode, pitch
from helpers.wire import post

LAWS = [("mulaw", "audio/pcmu", "g711_ulaw"), ("alaw", "audio/pcma", "g711_alaw")]


@pytest.mark.parametrize(("format", "media_type", "older_name"), LAWS)
def test_every_route_gives_the_same_8_000_bytes_a_second(scripted, format, media_type, older_name):
    reply = post(scripted, input="1", response_format=format)
    assert (reply.headers["content-type"], reply.headers["transfer-encoding"]) == (media_type, "chunked")
    assert (len(reply.content), pitch(*decode(reply.content, format, 8_000))) == (8_000, 440)
    with talk(scripted, config={"response_format": format, "stream_audio": True}) as client:
        client.say("1")
        assert client.utterance().sentences[0]["audio"] == reply.content
    for session in {"audio": {"output": {"format": {"type": media_type}}}}, {"output_audio_format": older_name}:
        with talk(scripted, REALTIME) as client:
            client.send("session.update", session=session)
            assert client.until("session.updated")[-1]["session"]["audio"]["output"]["format"]["type"] == media_type
            client.send("response.create", response={"input": [{"content": [{"text": "1"}]}]})
            deltas = [base64.b64decode(event.get("delta", "")) for event in client.until("response.done")]
        assert b"".join(deltas) == reply.content


def test_what_a_line_cannot_carry_does_not_fold_back():
    class Whistling(ScriptedEngine):
        async def start(self, segment, **_):
            return ScriptedStream(self, iter([np.sin(2 * np.pi * 4_500 / 48_000 * np.arange(48_000)).astype("f4")]))

    with serving(Whistling()) as server:
        samples, _ = decode(post(server, response_format="mulaw").content, "mulaw", 8_000)
    assert np.abs(samples[400:-400]).max() < 0.001


@pytest.mark.slow
@pytest.mark.parametrize("format", ["mulaw", "alaw"])
def test_whisper_reads_it_back(piper_server, error_rate, format):
    reply = post(piper_server, input=SENTENCE, response_format=format, max_new_tokens=None)
    assert error_rate(SENTENCE, *decode(reply.content, format, 8_000)) < 0.2
