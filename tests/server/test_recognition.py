"""Transcriptions, `ref_text: "auto"` and `verify`, with real Whisper and Piper's speech."""

import asyncio
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from operator import length_hint
from pathlib import Path

import httpx
import jiwer
import numpy as np
import openai
import pytest
from openai.types.audio import Transcription, TranscriptionVerbose
from whisper.tokenizer import get_tokenizer

from helpers.scripted import ScriptedEngine, serving
from helpers.support import ONE_WORD, SENTENCE, audio_file, data_url, decode, open_engine, recording, wait_until
from helpers.wire import http, metric, post, sdk
from vox_serving import service
from vox_serving.cli import main
from vox_tts import VoiceStore
from vox_tts.asr.recogniser import Recogniser
from vox_tts.asr.transcriber import Transcriber
from vox_tts.audio import decoding
from vox_tts.engine import EngineConfig
from vox_tts.piper import PiperEngine

pytestmark = pytest.mark.slow

TINY = "openai/whisper-tiny"
TRANSCRIPTIONS = "/v1/audio/transcriptions"
WRONG = "The museum closes early on Friday night."
VERIFIED = {"verify": True, "language": "en", "max_new_tokens": None}
SILENCE = audio_file(np.zeros(64_000), 16_000)


class Stumbling(PiperEngine):
    """Says the wrong sentence for each true value that it takes from `stumbles`."""

    stumbles = iter(())

    async def start(self, segment, **options):
        return await super().start(replace(segment, text=WRONG) if next(self.stumbles, False) else segment, **options)


@pytest.fixture(scope="module")
def piper():
    with serving(Stumbling(EngineConfig("piper")), asr_model="openai/whisper-base") as running:
        yield running


@pytest.fixture(scope="module")
def cloner(terse_standin, tmp_path_factory):
    engine = open_engine(terse_standin, timesteps=2)
    with serving(engine, asr_model=TINY, voices_dir=str(tmp_path_factory.mktemp("voices"))) as running:
        yield running


@pytest.fixture(scope="module")
def speech(piper):
    return post(piper, input=SENTENCE, max_new_tokens=None, response_format="mp3").content


def transcribe(server, audio, **fields):
    return http.post(server.url + TRANSCRIPTIONS, files={"file": ("speech.wav", audio)}, data=fields)


def word_errors(heard):
    return jiwer.wer(*("".join(filter(lambda c: c.isalpha() or c == " ", text.lower())) for text in (SENTENCE, heard)))


def test_the_sdk_gets_json_and_text(piper, speech):
    create = sdk(piper).audio.transcriptions.create
    heard = Transcription.model_validate_json(transcribe(piper, speech).content, strict=True).text
    assert word_errors(heard) < ONE_WORD
    assert create(model="whisper-1", file=("a.mp3", speech), language="en", response_format="text").strip() == heard
    with pytest.raises(openai.BadRequestError, match="response_format"):
        create(model="whisper-1", file=("a.mp3", speech), response_format="diarized_json")


def test_words_and_segments_keep_their_places_past_thirty_seconds(piper, speech):
    samples, rate = decode(speech, "mp3")
    file = "a.wav", audio_file(np.concatenate([samples, np.zeros(62 * rate - len(samples)), samples]), rate)
    create = partial(sdk(piper).audio.transcriptions.with_raw_response.create, model="whisper-1", file=file)
    reply = create(response_format="verbose_json", timestamp_granularities=["word", "segment"])
    heard = TranscriptionVerbose.model_validate_json(reply.content, strict=True)
    assert (heard.language, heard.duration) == ("english", pytest.approx(62 + len(samples) / rate))
    assert " ".join(word.word for word in heard.words) == heard.text
    assert "".join(segment.text for segment in heard.segments) == " " + heard.text
    for segment in heard.segments:
        assert get_tokenizer(multilingual=True).decode(segment.tokens) == segment.text
        assert 0 <= segment.start - segment.seek / 100 < 30
        assert -1 < segment.avg_logprob < 0 < segment.no_speech_prob < 1
        assert 0.5 < segment.compression_ratio < 2.4
    late = [word for word in heard.words if word.start > 31]
    assert word_errors(" ".join(word.word for word in late)) < ONE_WORD
    assert [late[0].start, heard.segments[-1].end] == pytest.approx([62, heard.duration], abs=0.5)
    assert re.search(r"\n00:01:02,\d+ --> .*\nGood morning", create(response_format="srt").text)


def test_the_clients_that_ask_for_verbose_json(piper, speech, monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    from litellm import transcription
    from livekit import rtc
    from livekit.plugins.openai import STT

    async def livekit():
        samples, rate = decode(speech, "mp3")
        frame = rtc.AudioFrame((samples * 32767).astype("<i2").tobytes(), rate, 1, len(samples))
        stt = STT(model="whisper-1", base_url=f"{piper.url}/v1", api_key="unused", use_realtime=False)
        return (await stt.recognize(frame)).alternatives[0].text

    by_litellm = transcription("openai/whisper-1", ("a.mp3", speech), api_base=f"{piper.url}/v1", api_key="unused")
    assert word_errors(by_litellm.text) < ONE_WORD
    assert word_errors(asyncio.run(livekit())) < ONE_WORD


def test_silence_has_no_cues(piper):
    assert transcribe(piper, SILENCE, response_format="vtt").text == "WEBVTT\n"
    assert transcribe(piper, SILENCE, response_format="verbose_json").json()["segments"] == []


def test_silence_has_no_words_and_ignored_fields_are_named(piper):
    reply = transcribe(piper, SILENCE, prompt="Thank you.", temperature="0")
    assert (reply.json(), reply.headers["x-warning"]) == ({"text": ""}, "prompt is ignored")
    assert reply.headers["x-model"] == "openai/whisper-base"


@pytest.mark.parametrize(
    ("audio", "fields", "status", "param"),
    [
        (b"RIFF and no more", {}, 400, "file"),
        (audio_file(np.zeros(1801 * 8000, np.int16), 8000, "FLAC"), {}, 400, "file"),
        (bytes(25 * 2**20 + 1), {}, 413, "file"),
        (SILENCE, {"language": "Klingon"}, 400, "language"),
        (SILENCE, {"stream": "true"}, 400, "stream"),
    ],
    ids=["corrupt", "too long", "too large", "language", "stream"],
)
def test_a_bad_transcription_request_names_its_field(piper, audio, fields, status, param):
    reply = transcribe(piper, audio, **fields)
    assert (reply.status_code, reply.json()["error"]["param"]) == (status, param)


def test_auto_is_the_clips_transcript_in_a_request_and_on_upload(cloner, speech):
    heard = transcribe(cloner, speech).json()["text"]
    expected = post(cloner, ref_audio=data_url(speech), ref_text=heard).content
    assert post(cloner, ref_audio=data_url(speech), ref_text="auto").content == expected
    assert post(cloner, ref_audio=data_url(speech)).content != expected
    form = {"name": "narrator", "ref_text": "auto"}
    assert (
        http.post(f"{cloner.url}/v1/audio/voices", data=form, files={"audio_sample": speech}).json()["ref_text"]
        == heard
    )
    assert post(cloner, voice="narrator").content == expected


def test_auto_on_the_command_line(cloner, speech, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("me.mp3").write_bytes(speech)
    assert main(["voices", "add", "me", "me.mp3", "--ref-text", "auto", "--asr-model", TINY, "--voices-dir", "v"]) == 0
    assert word_errors(VoiceStore("v").list()[0].ref_text) < 0.3
    before = metric(cloner, "vox_tts_requests_total", route=TRANSCRIPTIONS, status="200")
    assert main(["say", "Hi.", "--ref-audio", "me.mp3", "--ref-text", "auto", "--url", cloner.url, "-o", "o.wav"]) == 0
    assert metric(cloner, "vox_tts_requests_total", route=TRANSCRIPTIONS, status="200") == before + 1


@pytest.mark.parametrize("delivery", [{"stream": False}, {"stream_format": "audio"}], ids=["whole", "streamed"])
def test_verify_makes_a_bad_segment_again_and_sends_only_the_good_one(piper, delivery):
    piper.engine.stumbles = iter([True])
    reply = post(piper, input=SENTENCE, **VERIFIED, **delivery)
    assert next(piper.engine.stumbles, None) is None
    assert word_errors(transcribe(piper, reply.content).json()["text"]) < ONE_WORD


def test_verify_fails_before_any_audio_when_no_try_passes(piper):
    piper.engine.stumbles = iter([True] * 4)
    reply = post(piper, input=SENTENCE, **VERIFIED, stream_format="audio")
    assert (reply.status_code, reply.json()["error"]["code"]) == (500, "verification_failed")
    assert (reply.headers["x-should-retry"], len(list(piper.engine.stumbles))) == ("false", 1)


def test_verify_aborts_a_stream_at_a_later_segment_that_never_passes(piper):
    first = f"{SENTENCE} We will walk down to the river together, and then we will have our lunch under the old trees."
    second = "After that, the children can play in the garden, while their parents sit by the window and talk about it."
    piper.engine.stumbles, received = iter([False, True, True, True]), []
    body = {"input": f"{first}\n\n{second} Then we will all go home before it gets dark.", "response_format": "pcm"}
    stream = http.stream("POST", f"{piper.url}/v1/audio/speech", json=body | VERIFIED)
    with stream as reply, pytest.raises(httpx.RemoteProtocolError):
        received.extend(reply.iter_bytes())
    heard = transcribe(piper, audio_file(*decode(b"".join(received), "pcm"))).json()["text"]
    assert ("lunch" in heard, "museum" in heard) == (True, False)


def test_verify_accepts_a_word_as_it_is_written_or_as_it_is_replaced(piper):
    piper.engine.stumbles = iter([True, True])  # so that Whisper writes what the input has
    entries = {"museum": "gallery of art", "closes early": "shuts before long", "Friday": "the fifth day"}
    for stumbles in (1, 0, 0):
        assert post(piper, input=WRONG, pronunciations=entries, **VERIFIED).status_code == 200
        assert length_hint(piper.engine.stumbles) == stumbles


def test_verify_refuses_an_unknown_language_before_speaking(piper):
    piper.engine.stumbles = iter([False])
    assert post(piper, **VERIFIED | {"language": "Klingon"}).json()["error"]["param"] == "language"
    assert list(piper.engine.stumbles) == [False]


def test_a_batch_that_does_not_fit_is_halved(cloner, speech, monkeypatch):
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    def encode_one(encoder, mels, forward=WhisperEncoder.forward):
        batches.append(len(mels))
        if len(mels) > 1:
            raise MemoryError
        return forward(encoder, mels)

    batches = []
    monkeypatch.setattr(WhisperEncoder, "forward", encode_one)
    first, second = cloner.service.recogniser.transcribe([decoding.decode(speech)] * 2)
    assert (first, word_errors(first) < 0.3) == (second, True)
    assert batches == [2, 1, 1]


def test_verify_fails_the_stand_ins_noise(cloner):
    assert post(cloner, input=SENTENCE, **VERIFIED).json()["error"]["code"] == "verification_failed"


def test_say_verifies_what_it_keeps(piper, tmp_path, monkeypatch):
    monkeypatch.setattr(Stumbling, "stumbles", iter([True]))
    monkeypatch.setattr("vox_tts.piper.PiperEngine", Stumbling)
    flags = ["--model", "piper", "--verify", "--language", "en", "--asr-model", TINY]
    assert main(["say", SENTENCE, *flags, "-o", str(tmp_path / "out.wav")]) == 0
    assert next(Stumbling.stumbles, None) is None
    assert word_errors(transcribe(piper, (tmp_path / "out.wav").read_bytes()).json()["text"]) < ONE_WORD


def test_a_stuck_recogniser_blocks_no_speech_and_its_line_is_bounded(monkeypatch, speech):
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    entered, proceed = threading.Event(), threading.Event()

    def stuck(encoder, mels, forward=WhisperEncoder.forward):
        entered.set()
        proceed.wait()
        return forward(encoder, mels)

    monkeypatch.setattr(WhisperEncoder, "forward", stuck)
    monkeypatch.setattr(service, "MAX_TRANSCRIPTIONS", 1)
    with serving(ScriptedEngine(), asr_model=TINY) as server, ThreadPoolExecutor() as threads, ExitStack() as stack:
        stack.callback(proceed.set)
        waiting = threads.submit(transcribe, server, speech)
        wait_until(entered.is_set)
        assert post(server, input="1", response_format="mp3").status_code == 200
        assert transcribe(server, speech).status_code == 429
        proceed.set()
        assert waiting.result().status_code == 200


def test_a_recogniser_that_cannot_load_is_its_own_fault(tmp_path, speech):
    with serving(ScriptedEngine(), asr_model=str(tmp_path)) as server:
        for reply in (transcribe(server, speech), post(server, input="1", **VERIFIED)):
            assert (reply.status_code, reply.json()["error"]["code"]) == (500, "recogniser_failed")
        assert post(server, input="1").status_code == 200


def test_a_clip_without_words_cannot_be_its_own_transcript(cloner, speech, monkeypatch):
    async def hears_nothing(recogniser, recordings, **_):
        return [""]

    monkeypatch.setattr(Recogniser, "atranscribe", hears_nothing)
    error = post(cloner, ref_audio=data_url(speech[:-2000]), ref_text="auto").json()["error"]
    assert (error["param"], "no words were heard" in error["message"]) == ("ref_text", True)


def music(seconds):
    """Plucked chords, four a second."""
    time = np.arange(4_000) / 16_000
    pitches = 220 * 2 ** (np.random.default_rng(0).choice([0, 3, 5, 7, 10, 12], (4 * seconds, 3, 1)) / 12)
    notes = sum(np.sin(2 * np.pi * harmonic * pitches * time) / harmonic**2 for harmonic in (1, 2, 3))
    return audio_file(0.1 * (notes.sum(1) * np.exp(-6 * time)).ravel(), 16_000)


@pytest.mark.parametrize(
    "heard", [None, "Music", "Thank you.", "音乐"], ids=lambda heard: heard or "whatever Whisper hears"
)
def test_music_is_never_given_a_transcript(cloner, monkeypatch, heard):
    if heard:
        monkeypatch.setattr(Transcriber, "hear", lambda self, windows: [heard] * len(windows))
    clip, form = music(6 + len(heard or "")), {"name": "music", "ref_text": "auto"}
    for reply in (
        post(cloner, ref_audio=data_url(clip), ref_text="auto"),
        http.post(f"{cloner.url}/v1/audio/voices", data=form, files={"audio_sample": clip}),
    ):
        assert (reply.status_code, reply.json()["error"]["param"]) == (400, "ref_text")


@pytest.mark.parametrize(
    ("detected", "language", "expected"),
    [
        ("zh", None, "图书馆开门了"),
        ("zh", "zh-CN", "图书馆开门了"),
        ("zh", "zh-TW", "圖書館開門了"),
        ("ja", None, "圖書館开门了"),
    ],
)
def test_mandarin_is_simplified_unless_the_language_says_otherwise(cloner, monkeypatch, detected, language, expected):
    def hear(transcriber, windows):
        windows[0].transcript.language = detected
        return ["圖書館开门了"]

    async def start(segment, start=cloner.engine.start, **options):
        transcripts.append(segment.reference.transcript)
        return await start(segment, **options)

    clip, transcripts = recording(24_000 + ord(detected[0])), []
    monkeypatch.setattr("vox_tts.asr.windows.is_audible", lambda samples: True)
    monkeypatch.setattr(Transcriber, "hear", hear)
    monkeypatch.setattr(cloner.engine, "start", start)
    post(cloner, ref_audio=data_url(clip), ref_text="auto", clone_mode="both", language=language)
    assert transcribe(cloner, clip, language=language).json()["text"] == expected
    assert [transcript.rstrip("。 ") for transcript in transcripts] == [expected]


def test_an_upload_with_an_automatic_transcript_is_decoded_once(cloner, speech, monkeypatch):
    decoded = []
    monkeypatch.setattr("vox_tts.audio.clips.decode", lambda *given: decoded.append(1) or decoding.decode(*given))
    reply = http.post(
        f"{cloner.url}/v1/audio/voices", data={"name": "once", "ref_text": "auto"}, files={"audio_sample": speech}
    )
    assert (reply.status_code, len(decoded)) == (200, 1)


def test_without_the_extra_each_says_what_to_install(cloner, speech, monkeypatch):
    monkeypatch.setitem(sys.modules, "jiwer", None)
    form = {"name": "narrator", "ref_text": "auto"}
    for reply in (
        transcribe(cloner, speech),
        post(cloner, **VERIFIED),
        post(cloner, ref_audio=data_url(speech), ref_text="auto"),
        http.post(f"{cloner.url}/v1/audio/voices", data=form, files={"audio_sample": speech}),
    ):
        assert (reply.status_code, "pip install 'vox-tts[asr]'" in reply.json()["error"]["message"]) == (400, True)
