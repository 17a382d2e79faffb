"""Real clients, given only a base URL. Each must get the speech, and must notice when it is cut off."""

import asyncio
import os

import numpy as np
import openai
import pytest

from helpers.support import ONE_WORD, SENTENCE, decode, pitch
from helpers.wire import sdk

pytestmark = pytest.mark.slow

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # else importing it fetches a price list

REQUEST = {"model": "gpt-4o-mini-tts", "voice": "alloy"}


class PipecatError(Exception):
    """Pipecat reports a failure as a frame."""


def sdk_sync(server, text):
    return decode(sdk(server).audio.speech.create(input=text, **REQUEST).content, "mp3")


def sdk_streaming(server, text):
    speech = sdk(server).audio.speech.with_streaming_response
    with speech.create(input=text, response_format="opus", **REQUEST) as reply:
        return decode(b"".join(reply.iter_bytes()), "opus")


async def sdk_async(server, text):
    async with openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0) as client:
        return decode((await client.audio.speech.create(input=text, response_format="aac", **REQUEST)).content, "aac")


async def sdk_async_streaming(server, text):
    async with openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0) as client:
        speech = client.audio.speech.with_streaming_response
        async with speech.create(input=text, response_format="pcm", **REQUEST) as reply:
            return decode(b"".join([chunk async for chunk in reply.iter_bytes()]), "pcm")


async def pipecat(server, text):
    from pipecat.frames.frames import ErrorFrame, TTSAudioRawFrame, TTSSpeakFrame
    from pipecat.services.openai.tts import OpenAITTSService
    from pipecat.tests.utils import run_test

    # It takes 3 s without audio for the end, too few for Piper on a slow machine. After a cut it waits them all out.
    patience = 3 if text == "Cut off." else 120
    service = OpenAITTSService(base_url=f"{server.url}/v1", api_key="unused", stop_frame_timeout_s=patience)
    downstream, upstream = await run_test(service, frames_to_send=[TTSSpeakFrame(text)], start_timeout=120)
    if errors := [frame.error for frame in (*downstream, *upstream) if isinstance(frame, ErrorFrame)]:
        raise PipecatError(errors)
    frames = [frame for frame in downstream if isinstance(frame, TTSAudioRawFrame)]
    return decode(b"".join(frame.audio for frame in frames), "pcm", frames[0].sample_rate)


async def livekit(server, text):
    from livekit.agents import APIConnectOptions
    from livekit.plugins.openai import TTS

    async with TTS(base_url=f"{server.url}/v1", api_key="unused") as tts:
        frame = await tts.synthesize(text, conn_options=APIConnectOptions(max_retry=0)).collect()
    return decode(bytes(frame.data), "pcm", frame.sample_rate)


def litellm(server, text):
    from litellm import speech

    reply = speech(model="openai/tts-1", voice="alloy", input=text, api_base=f"{server.url}/v1", api_key="unused")
    return decode(reply.content, "mp3")


def speak(client, server, text):
    result = client(server, text)
    return asyncio.run(result) if asyncio.iscoroutine(result) else result


CLIENTS = [sdk_sync, sdk_streaming, sdk_async, sdk_async_streaming, pipecat, livekit, litellm]


@pytest.mark.parametrize("client", CLIENTS)
def test_whisper_hears_what_the_client_played(client, piper_server, error_rate):
    assert error_rate(SENTENCE, *speak(client, piper_server, SENTENCE)) < ONE_WORD


@pytest.mark.parametrize("client", CLIENTS)
def test_the_client_plays_it_all_and_notices_a_cut(client, scripted):
    samples, rate = speak(client, scripted, "2.")
    # LiveKit's decoder discards the first mp3 frame that it probes, which costs it 11 ms.
    lost = 0.011 if client is livekit else 0
    assert np.ptp(np.flatnonzero(np.abs(samples) > 0.25)) / rate == pytest.approx(2 - lost, abs=0.005)
    assert pitch(samples, rate) == pytest.approx(440, abs=1)
    with pytest.raises(Exception, match=r"(?i)connection|incomplete chunked read"):
        speak(client, scripted, "Cut off.")
