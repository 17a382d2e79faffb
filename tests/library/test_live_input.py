"""An `input` that is an iterable of strings, as a chat model's tokens are."""

import asyncio
import contextvars
import io
import itertools
import queue
import subprocess
import sys
import threading

import numpy as np
import pytest

from helpers.humming import RATE, Humming
from helpers.scripted import serving
from helpers.sockets import talk
from helpers.support import ONE_WORD, SENTENCE, wait_until
from helpers.whispers import TINY, EvenRecogniser
from vox_tts import InvalidRequestError, SpeechRequest, SynthesisError, Synthesizer, UnavailableError, VerificationError
from vox_tts.live_input import READ_AHEAD
from vox_tts.voxcpm.limits import LIMITS

REPLY = "(A calm voice) <think>Hm.</think># Lunch\n\nDr. Lee paid **3.50** for it. [pause:1s] Then he left."
FIRST = "The first sentence is here."


@pytest.fixture
def engine():
    return Humming()


@pytest.fixture
def tts(engine):
    """Every test must leave no thread reading its input, and nothing open in the engine."""
    with Synthesizer(engine, recogniser=EvenRecogniser()) as synthesizer:
        yield synthesizer
        wait_until(lambda: not engine.open and not input_threads())


def input_threads():
    return [thread for thread in threading.enumerate() if thread.name == "vox-tts-input"]


def tokens(text):
    for start in range(0, len(text), 3):
        yield text[start : start + 3]
        yield ""


async def async_tokens(text):
    for token in tokens(text):
        yield token


def writer(*pieces):
    """A queue that holds these pieces, and an iterator that blocks on it until it is given None."""
    waiting = queue.SimpleQueue()
    for piece in pieces:
        waiting.put(piece)
    return waiting, iter(waiting.get, None)


async def other_tasks_end():
    async with asyncio.timeout(60):
        while len(asyncio.all_tasks()) > 1:  # noqa: ASYNC110
            await asyncio.sleep(0.01)


@pytest.mark.parametrize("pieces", [tokens, async_tokens, list, io.StringIO])
def test_every_call_takes_every_kind_of_iterable(tts, pieces):
    def request():
        return SpeechRequest(pieces(REPLY), seed=3)

    async def with_asyncio():
        async with await tts.astream(request()) as stream:
            streamed = np.concatenate([chunk async for chunk in stream])
        spoken = await tts.aspeak(request())
        await other_tasks_end()
        return [streamed, spoken.samples]

    expected = tts.speak(SpeechRequest([REPLY], seed=3)).samples
    results = [tts.speak(request()).samples, np.concatenate(list(tts.stream(request()))), *asyncio.run(with_asyncio())]
    for samples in results:
        np.testing.assert_array_equal(samples, expected)


def test_the_text_is_read_as_the_websocket_reads_it(tts, engine):
    with serving(Humming()) as server, talk(server, config={"seed": 3}) as client:
        client.say(REPLY)
        client.utterance()
        over_the_socket = [(segment.text, segment.style, segment.seed) for segment in server.engine.segments]
    tts.speak(SpeechRequest(tokens(REPLY), seed=3))
    assert [(segment.text, segment.style, segment.seed) for segment in engine.segments] == over_the_socket
    assert engine.texts[-2:] == ["Dr. Lee paid 3.50 for it.", "Then he left."]
    assert {segment.style for segment in engine.segments} == {"A calm voice"}


def test_it_keeps_one_voice_and_the_seed_that_it_tells_repeats_it(tts, engine):
    text = f"{FIRST} " * 8
    with tts.stream(tokens(text)) as stream:
        seed = stream.seed
        samples = np.concatenate(list(stream))
    first, *_, before_last, last = engine.segments
    assert first.reference is None
    assert before_last.reference.clip.digest == last.reference.clip.digest
    np.testing.assert_array_equal(tts.speak(SpeechRequest(tokens(text), seed=seed)).samples, samples)


def test_in_a_list_a_word_always_joins_its_neighbour():
    engine = Humming(limits=LIMITS)
    Synthesizer(engine).speak(["Yes.", f" {FIRST}", " No."])
    assert engine.texts[0].startswith(f"Yes. {FIRST}")


@pytest.mark.parametrize("options", [{}, {"speed": 2, "sample_rate": 16_000}], ids=["as made", "shaped"])
@pytest.mark.parametrize("more", ["", " And"], ids=["the writer pauses", "the next has begun"])
def test_all_of_a_sentence_is_heard_while_the_iterator_blocks(tts, options, more):
    alone = tts.speak(SpeechRequest(FIRST, **options))
    waiting, pieces = writer()
    with tts.stream(SpeechRequest(pieces, **options)) as stream:  # which returns before any text
        waiting.put(FIRST + more)
        chunks = iter(stream)
        heard = 0
        while heard < len(alone.samples):
            heard += len(next(chunks))
        assert (heard, stream.sample_rate) == (len(alone.samples), alone.sample_rate)
        waiting.put(" So it ends.")
        waiting.put(None)
        assert list(chunks)


def test_a_blocked_iterator_holds_up_neither_the_loop_nor_other_requests(tts):
    async def run():
        writers = [writer() for _ in range(40)]  # more than asyncio has threads
        streams = [await tts.astream(pieces) for _, pieces in writers]
        assert len((await tts.aspeak(tokens(FIRST))).samples)
        for stream, (waiting, _) in zip(streams, writers, strict=True):
            stream.close()
            waiting.put(None)
        await other_tasks_end()

    asyncio.run(run())


def test_the_iterator_sees_the_callers_context(tts, engine):
    name = contextvars.ContextVar("name")
    name.set("Anna.")
    tts.speak(name.get() for _ in range(1))
    assert engine.texts == ["Anna."]


@pytest.mark.parametrize("error", [ConnectionError("lost"), TimeoutError("slow"), SystemExit(3)])
@pytest.mark.parametrize("is_async", [False, True])
def test_an_error_in_the_iterator_reaches_the_caller_after_the_speech_before_it(tts, error, is_async):
    def failing():
        yield FIRST
        raise error

    async def async_failing():
        for piece in failing():
            yield piece

    pieces = async_failing if is_async else failing
    chunks = []
    with pytest.raises(type(error)) as raised:
        chunks.extend(tts.stream(pieces()))
    assert raised.value.args == error.args
    assert sum(map(len, chunks)) == len(tts.speak(FIRST).samples)
    with pytest.raises(type(error)):
        tts.speak(pieces())


def test_a_failed_stream_never_ends_quietly(tts):
    async def cancelled_upstream():
        yield FIRST
        raise asyncio.CancelledError

    async def run():
        with pytest.raises(asyncio.CancelledError):
            await tts.aspeak(cancelled_upstream())
        stream = await tts.astream(itertools.repeat("This will fail. "))
        for _ in range(2):
            with pytest.raises(SynthesisError):
                await anext(stream)
        await other_tasks_end()

    asyncio.run(run())


@pytest.mark.parametrize(("piece", "cause"), [(None, "not NoneType"), (b"a", "not bytes"), ("\ud83d", "surrogate")])
@pytest.mark.parametrize("kind", [list, iter])
def test_a_piece_that_is_no_text_is_refused(tts, piece, cause, kind):
    with pytest.raises(InvalidRequestError, match=cause) as refusal:
        tts.speak(kind([FIRST, piece]))
    assert refusal.value.param == "input"


def test_wrong_options_are_refused_before_the_iterator_is_touched(tts):
    pieces = iter([FIRST])
    with pytest.raises(InvalidRequestError, match="no voice 'nobody'"):
        tts.stream(SpeechRequest(pieces, voice="nobody"))
    assert list(pieces) == [FIRST]


@pytest.mark.parametrize("pieces", [[], ["", " "], ["🙂"]])
def test_a_reply_without_words_is_a_moment_of_silence(tts, pieces):
    speech = tts.speak(iter(pieces))
    assert len(speech.samples)
    assert not speech.samples.any()
    assert "no words" in speech.warnings[0]


def test_warnings_about_the_options_come_at_once_and_those_about_the_text_at_the_end(tts):
    with tts.stream(SpeechRequest(tokens("Run this.\n```\nls\n```\n"), language="en")) as stream:
        (about_options,) = stream.warnings
        list(stream)
    assert "language is ignored" in about_options
    assert set(stream.warnings) == {about_options, "fenced code in input is not spoken: 1 lines"}


@pytest.mark.parametrize("leave", ["break", "close", "drop"])
def test_an_endless_iterator_is_read_only_a_little_ahead_and_is_let_go(tts, leave):
    read = []
    released = threading.Event()

    def endless():
        try:
            while True:
                read.append(len(FIRST) + 1)
                yield f"{FIRST} "
        finally:
            released.set()

    stream = tts.stream(endless())
    wait_until(lambda: sum(read) >= READ_AHEAD)
    tts.speak(tokens(f"{FIRST} " * 20))  # which gives it time to read too far
    if leave == "break":
        for _ in stream:
            break
    elif leave == "close":
        stream.close()
    else:
        del stream
    wait_until(released.is_set)
    assert sum(read) < 3 * READ_AHEAD


def test_closing_leaves_the_rest_of_the_iterator_to_its_owner(tts):
    lines = io.StringIO(f"{FIRST}\n\n" * 1_000)
    for _ in tts.stream(lines):
        break
    wait_until(lambda: not input_threads())
    assert FIRST in lines.read()


def test_closing_wakes_the_reader_and_cancels_an_async_iterator(tts):
    async def run():
        waiting = asyncio.Event()

        async def stalled():
            waiting.set()
            yield await asyncio.Future()

        stream = await tts.astream(stalled())
        read = asyncio.ensure_future(anext(stream, "ended"))
        await waiting.wait()
        await asyncio.to_thread(stream.close)
        assert await read == "ended"
        await other_tasks_end()

    asyncio.run(run())


def test_a_read_that_times_out_loses_nothing(tts):
    async def run():
        waiting, pieces = writer()
        async with await tts.astream(SpeechRequest(pieces, seed=1)) as stream:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(stream), 0.01)
            waiting.put(FIRST)
            waiting.put(None)
            return np.concatenate([chunk async for chunk in stream])

    np.testing.assert_array_equal(asyncio.run(run()), tts.speak(SpeechRequest(FIRST, seed=1)).samples)


def test_python_exits_while_an_iterator_is_blocked():
    program = """
import queue, threading
from vox_tts import Synthesizer

entered = threading.Event()
with Synthesizer.load("piper") as tts:
    stream = tts.stream(iter(lambda: entered.set() or queue.Queue().get(), None))
    entered.wait()
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert (run.returncode, run.stderr) == (0, "")


@pytest.mark.parametrize("speed", [1, 2])
def test_words_are_timed_from_the_start_of_the_stream(tts, tmp_path, speed):
    text = "It is $3.50. 我们用 GPT 系统。 [pause:2s] The end"
    options = {"word_timestamps": True, "speed": speed, "normalize": True, "sample_rate": 2 * RATE}
    speech = tts.speak(SpeechRequest(tokens(text), **options))

    assert " ".join(word.word for word in speech.words) == "It is $3.50. 我 们 用 GPT 系 统。 The end"
    times = [time for word in speech.words for time in word[1:]]
    assert times == sorted(times)
    assert times[-1] == pytest.approx(1000 * len(speech.samples) / speech.sample_rate, abs=3)
    speech.save(tmp_path / "reply.srt")
    assert (tmp_path / "reply.srt").read_text().splitlines()[2::4] == ["It is $3.50.", "我们用 GPT 系统。", "The end"]


def test_audio_does_not_wait_for_words_and_closing_cancels_them(engine):
    class Stalled(EvenRecogniser):
        async def aalign(self, *_):
            await asyncio.Future()

    async def run():
        tts = Synthesizer(engine, recogniser=Stalled())
        async with await tts.astream(SpeechRequest([f"{FIRST} "] * 20, word_timestamps=True)) as stream:
            while len(engine.segments) < 20:
                await anext(stream)
        await other_tasks_end()
        assert stream.words == ()

    asyncio.run(run())


def test_if_whisper_fails_the_words_stop_and_the_speech_goes_on(engine):
    tts = Synthesizer(engine, recogniser=EvenRecogniser(calls=2))
    speech = tts.speak(SpeechRequest([f"{FIRST} "] * 9, word_timestamps=True))
    assert (len(engine.segments), len(speech.words)) == (9, 10)
    assert speech.warnings == ("word_timestamps stop after 10 words: The test's fault.",)


@pytest.mark.slow
def test_piper_says_a_stream_of_tokens_and_whisper_verifies_it(error_rate):
    with Synthesizer.load("piper", asr_model=TINY) as tts:
        speech = tts.speak(SpeechRequest(tokens(SENTENCE), verify=True, word_timestamps=True, seed=1))
        cut = tts.speak(SpeechRequest(itertools.repeat(f"{FIRST} "), max_new_tokens=20))
    assert error_rate(SENTENCE, speech.samples, speech.sample_rate) < ONE_WORD
    assert [word.word for word in speech.words] == SENTENCE.split()
    assert (speech.seed, speech.warnings) == (None, ("seed is ignored: this model has none",))
    assert len(cut.samples) / cut.sample_rate == pytest.approx(20 * 0.16, abs=0.8)
    with pytest.raises(UnavailableError):
        tts.speak(tokens(SENTENCE))


def test_verify_refuses_a_sentence_that_is_not_heard(engine):
    class Deaf(EvenRecogniser):
        name = "deaf"

        async def atranscribe(self, recordings, *_, **__):
            return [""] * len(recordings)

    with pytest.raises(VerificationError):
        next(iter(Synthesizer(engine, recogniser=Deaf()).stream(SpeechRequest(tokens(FIRST), verify=True))))
    assert engine.texts == [FIRST] * 3
