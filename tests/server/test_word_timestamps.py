"""`word_timestamps` in every delivery, and what is made of it, with Piper's speech and a real Whisper."""

import asyncio
import base64
import json
import re
import threading
from pathlib import Path

import numpy as np
import pytest

from helpers.scripted import ScriptedEngine, serving
from helpers.sockets import talk
from helpers.support import SENTENCE, data_url, decode
from helpers.whispers import TINY
from helpers.wire import audio_of, events, http, post
from vox_serving.cli import main
from vox_tts import SpeechRequest, SynthesisError, Synthesizer, pipeline
from vox_tts.asr.recogniser import Recogniser
from vox_tts.engine import EngineConfig
from vox_tts.piper import PiperEngine

pytestmark = pytest.mark.slow

TIMED = {"word_timestamps": True, "max_new_tokens": None, "seed": None}
TWO_SEGMENTS = (
    "The ferry left the harbour at dawn, and nobody on board knew that the weather was about to turn against them. "
    "By noon the waves were higher than the deck, and the captain had stopped answering any questions.\n\n"
    "They reached the island after dark, cold and hungry, and glad to find a light in the window of the only inn."
)


@pytest.fixture(scope="module")
def piper():
    with serving(PiperEngine(EngineConfig("piper")), asr_model=TINY) as running:
        yield running


def assert_fits(words, text, samples, rate):
    """Every word once and in order; the words cover the sound, and none holds a pause."""
    assert [word["word"] for word in words] == text.split()
    times = [word[edge] * rate // 1000 for word in words for edge in ("start_ms", "end_ms")]
    assert (np.diff([0, *times, len(samples)]) >= 0).all()
    spans = [samples[start:end] for start, end in zip(times[::2], times[1::2], strict=True)]
    assert sum(np.square(span).sum() for span in spans) > 0.8 * np.square(samples).sum()
    assert max(np.diff(np.flatnonzero(np.abs(span) > 0.005), prepend=0).max(initial=0) for span in spans) < 0.3 * rate


def test_a_whole_reply_has_the_words_as_they_were_written(piper):
    fields = {"normalize": True, "pronunciations": {"SQL": "structured query language"}, "language": "en"}
    reply = post(piper, input="The **café** pays $1,234.56 for SQL now.", **TIMED, **fields)
    words = json.loads(reply.headers["x-word-timestamps"])
    assert_fits(words, "The café pays $1,234.56 for SQL now.", *decode(reply.content, "wav"))
    longest = sorted(words, key=lambda word: word["start_ms"] - word["end_ms"])[:2]
    assert ([word["word"] for word in longest], reply.headers.get("x-warning")) == (["$1,234.56", "SQL"], None)


def test_events_count_from_the_start_whatever_the_speed_and_rate(piper):
    reply = post(piper, input=TWO_SEGMENTS, stream=True, response_format="pcm", sample_rate=8_000, speed=1.5, **TIMED)
    *rest, done = events(reply.text)
    assert (done["type"], rest[0]["type"]) == ("speech.audio.done", "speech.audio.delta")
    types = [event["type"] for event in rest]
    assert set(types[types.index("speech.audio.end") + 1 :]) == {"speech.audio.words"}
    words = [word for event in rest for word in event.get("words", ())]
    assert_fits(words, TWO_SEGMENTS, *decode(audio_of(reply), "pcm", 8_000))


def test_a_batch_has_words_and_a_long_header_is_omitted(piper):
    text = "A" + " -" * 120
    first, second = post(piper, "/v1/audio/speech/batch", items=[{"input": text}, {"input": "🙂"}], **TIMED).json()[
        "results"
    ]
    assert ([word["word"] for word in first["words"]], second["words"]) == (text.split(), [])
    headers = post(piper, input=text, **TIMED).headers
    assert re.fullmatch(r"oversize; bytes=\d+; limit=4096", headers["x-word-timestamps-omitted"])
    assert "x-word-timestamps" not in headers


def test_chinese_is_timed_by_character(terse_standin):
    with Synthesizer.load(terse_standin, device="cpu", timesteps=2, asr_model=TINY) as tts:
        speech = tts.speak(SpeechRequest("(平静)你好，共25个。", normalize=True, word_timestamps=True))
    assert [word.word for word in speech.words] == ["你", "好，", "共", "25", "个。"]
    assert speech.words[-1].end_ms <= 1000 * len(speech.samples) / speech.sample_rate


def test_verify_and_timing_share_the_encoder(piper, monkeypatch):
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    def noting(name, function):
        def noted(*arguments, **options):
            calls.append(name)
            return function(*arguments, **options)

        return noted

    calls = []
    monkeypatch.setattr(WhisperEncoder, "forward", noting("encode", WhisperEncoder.forward))
    monkeypatch.setattr(piper.engine, "start", noting("start", piper.engine.start))
    reply = post(piper, input=SENTENCE, verify=True, **TIMED)
    assert_fits(json.loads(reply.headers["x-word-timestamps"]), SENTENCE, *decode(reply.content, "wav"))
    assert calls == ["start", "encode"] * (len(calls) // 2)


def test_live_audio_does_not_wait_for_words_which_come_in_order(piper, monkeypatch):
    released, one_is_aligned, align = threading.Event(), threading.Event(), Recogniser.aalign
    gates = iter([one_is_aligned, released])  # the second sentence overtakes the first

    async def held(*given):
        await asyncio.to_thread(next(gates).wait, 120)
        words = await align(*given)
        one_is_aligned.set()
        return words

    monkeypatch.setattr(Recogniser, "aalign", held)
    with talk(piper, config={"word_timestamps": True, "stream_audio": True}) as client:
        client.say(SENTENCE)
        sentences = [client.until("audio.done") for _ in range(2)]
        released.set()
        *timed, _ = client.until("session.done")
    assert [(each["type"], each["sentence_index"]) for each in timed] == [("audio.words", 0), ("audio.words", 1)]
    for (start, *audio, _), each in zip(sentences, timed, strict=True):
        assert_fits(each["words"], start["sentence_text"], *decode(b"".join(audio), "pcm"))


def test_vllm_omnis_clients_get_chunks(piper, monkeypatch):
    monkeypatch.setattr(piper.service, "settings", piper.service.settings.model_copy(update={"compat": "vllm-omni"}))
    with talk(piper, config={"word_timestamps": True, "stream_audio": True}) as client:
        client.say(SENTENCE)
        start, *chunks, last, done = client.until("audio.done")
    assert start["word_timestamps"] is True
    audio = b"".join(base64.b64decode(chunk["audio_b64"]) for chunk in chunks)
    assert [(chunk["chunk_id"], chunk["timestamps"]) for chunk in chunks] == [
        (n, None) for n in range(last["chunk_id"])
    ]
    assert (done["total_bytes"], last["chunk_end_ms"]) == (len(audio), round(500 * len(audio) / start["sample_rate"]))
    assert_fits(last["timestamps"], SENTENCE, *decode(audio, "pcm", start["sample_rate"]))


def test_speech_comes_with_a_warning_where_words_cannot(tmp_path, monkeypatch):
    with serving(ScriptedEngine(), asr_model=str(tmp_path)) as server:
        whole = post(server, input="1", **TIMED)
        assert (len(decode(whole.content, "wav")[0]), whole.headers["x-word-timestamps"]) == (48_000, "[]")
        assert "could not be loaded" in whole.headers["x-warning"]
        assert "could not be loaded" in events(post(server, input="1", stream=True, **TIMED).text)[-1]["warnings"][0]
        with talk(server, config={"word_timestamps": True}) as client:
            client.say("1")
            assert "could not be loaded" in client.utterance().done["warnings"][0]
        assert "stream_format sse" in post(server, input="1", stream_format="audio", **TIMED).headers["x-warning"]
        monkeypatch.setattr(pipeline, "is_installed", lambda: False)
        assert "vox-tts[asr]" in post(server, input="1", **TIMED).headers["x-warning"]


def test_speech_that_exists_is_aligned(piper):
    speech = post(piper, input=SENTENCE, max_new_tokens=None).content
    url = f"{piper.url}/v1/audio/alignments"
    words = http.post(url, json={"audio": data_url(speech), "text": SENTENCE}).json()["words"]
    assert_fits(words, SENTENCE, *decode(speech, "wav"))
    for param, value in ("audio", "http://"), ("audio", "AAAA"), ("text", "a" * 2_001):
        reply = http.post(url, json={"audio": data_url(speech), "text": "A", param: value})
        assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)


def assert_subtitles_fit(path, text):
    cues = re.findall(r"00:00:(\d\d)[,.](\d+) --> 00:00:(\d\d)[,.](\d+)\n(.+(?:\n.+)?)", Path(path).read_text())
    samples, rate = decode(Path("out.wav").read_bytes(), "wav")
    assert " ".join(cue[-1] for cue in cues).split() == text.split()
    for start, start_ms, end, end_ms, _ in cues:
        samples[round(float(f"{start}.{start_ms}") * rate) : round(float(f"{end}.{end_ms}") * rate)] = 0
    assert (np.abs(samples) > 0.1).sum() < 0.1 * rate


def test_say_writes_subtitles_or_fails_before_speaking(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    command = ["say", SENTENCE, "--model", "piper", "-o", "out.wav", "--subtitles"]
    assert main([*command, "out.txt"]) == main([*command, "out.vtt", "--asr-model", str(tmp_path)]) == 1
    assert re.search(r"(?s)\.srt or \.vtt.*could not be loaded", capsys.readouterr().err)
    assert list(tmp_path.iterdir()) == []
    assert main([*command, "out.vtt", "--asr-model", TINY]) == 0
    assert_subtitles_fit("out.vtt", SENTENCE)


def test_say_has_the_server_time_what_an_earlier_run_made(piper, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = []

    async def failing_once(segment, start=piper.engine.start, **options):
        made.append(segment.text[:4])
        if made == ["The ", "They"]:
            raise SynthesisError("The test's fault.")
        return await start(segment, **options)

    monkeypatch.setattr(piper.engine, "start", failing_once)
    command = ["say", TWO_SEGMENTS, "--url", piper.url, "--asr-model", "./absent", "-o", "out.wav"]
    assert main(command) == 1
    assert main([*command, "--subtitles", "out.srt"]) == 0
    assert made == ["The ", "They", "They"]
    assert_subtitles_fit("out.srt", TWO_SEGMENTS)
