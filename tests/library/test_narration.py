"""Long text over an engine whose every segment the test can hold, release or spoil."""

import asyncio
import gc
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.support import PATCH_SAMPLES, audio_file, open_engine, relative_error, tone
from vox_tts import BusyError, RunawayError, SpeechRequest, SynthesisError, Synthesizer, UnavailableError, VoiceStore
from vox_tts.asr.recogniser import Recogniser
from vox_tts.audio.shaping import Shaper
from vox_tts.engine import AudioStream, Engine, EngineInfo
from vox_tts.narration.client import Client
from vox_tts.narration.condition import Condition
from vox_tts.narration.generation import Generation
from vox_tts.narration.narrator import Narrator
from vox_tts.narration.pauses import PAUSE_SECONDS, pause
from vox_tts.narration.speaker import Speaker
from vox_tts.pipeline import Pipeline
from vox_tts.speech import read_all

RATE = 48_000
CLIP = audio_file(tone(6), RATE)


def chapter(segments):
    """Each sentence fills a segment, and opens with its number."""
    return " ".join(f"{number} is " + "a long, long way to run and " * 7 + "no more." for number in range(segments))


class Puppet(Engine):
    """Segment n is `seconds` at the level (n + 1) / 100. It ends when `ends` allows, and runs away as often as told."""

    status = None

    def __init__(self, *, seconds=6, runaways=(), chunks=1, max_streams=8, held=False):
        self.info = EngineInfo("puppet", RATE, 16_000, True, True, None, max_streams)
        self.seconds, self.runaways, self.chunks, self.held = seconds, list(runaways), chunks, held
        self.segments, self.admissions, self.open = [], [], []

    async def start(self, segment, *, admitted=False):
        self.segments.append(segment)
        self.admissions.append(admitted)
        return PuppetStream(self, segment)

    def close(self):
        self.open.clear()

    @property
    def speaking(self):
        return [stream.number for stream in self.open]

    async def end(self, number):
        self.open[self.speaking.index(number)].may_end.set()
        await settle()


class PuppetStream(AudioStream):
    def __init__(self, engine, segment):
        self.engine, self.number, self.may_end = engine, int(segment.text.split()[0]), asyncio.Event()
        self.runs_away = self.number in engine.runaways
        if self.runs_away:
            engine.runaways.remove(self.number)
        level = -0.5 if self.runs_away else (self.number + 1) / 100 + 0.01
        length = min(engine.seconds * RATE, (segment.max_patches or 10**6) * PATCH_SAMPLES)
        self.chunks = np.split(np.full(int(length), level, np.float32), engine.chunks)
        engine.open.append(self)

    async def __anext__(self):
        if self.chunks:
            return self.chunks.pop()
        if self.engine.held:
            await self.may_end.wait()
        raise RunawayError if self.runs_away else StopAsyncIteration

    def close(self):
        with suppress(ValueError):
            self.engine.open.remove(self)


async def settle():
    """Lets every task run until it waits."""
    for _ in range(100):
        await asyncio.sleep(0)


async def servers_stream(engine, request):
    return await Pipeline(engine, VoiceStore(), Recogniser()).stream(request, Client())


def numbers_in(chunks):
    """The segments that were heard, in order; -1 for a runaway."""
    levels = [chunk[0] for chunk in chunks if np.ptp(chunk) == 0]
    return [-1 if level < 0 else round(level * 100) - 2 for level in levels]


def test_one_reference_is_behind_every_segment_and_the_style_holds():
    engine = Puppet()
    Synthesizer(engine).speak("(an old man)" + chapter(6))
    first, *later = engine.segments
    assert (first.reference, len(later)) == (None, 5)
    assert {segment.style for segment in engine.segments} == {"an old man"}
    assert {(segment.reference.clip.digest, segment.reference.mode) for segment in later} == {
        (later[0].reference.clip.digest, "reference")
    }
    assert np.median(later[0].reference.clip.samples) == pytest.approx(0.02, rel=1e-3)  # the first segment's level
    assert engine.admissions == [False] + [True] * 5
    assert len({segment.seed for segment in engine.segments}) == 6


def test_the_opening_grows_until_it_holds_five_seconds():
    engine = Puppet(seconds=2)
    Synthesizer(engine).speak(chapter(6))
    references = [segment.reference for segment in engine.segments[1:]]
    assert [len(reference.clip.samples) / 16_000 for reference in references] == pytest.approx([2, 4.35, 6.7, 6.7, 6.7])
    assert (references[-1].transcript, references[-1].mode) == (chapter(3) + " ", "both")


def test_an_overlong_opening_is_cut_and_loses_its_transcript():
    engine = Puppet(seconds=45)
    Synthesizer(engine).speak(chapter(2))
    reference = engine.segments[1].reference
    assert (len(reference.clip.samples), reference.mode) == (30 * 16_000, "reference")


def test_a_given_clip_is_the_reference_of_every_segment():
    engine = Puppet()
    Synthesizer(engine).speak(SpeechRequest(chapter(4), ref_audio=CLIP, ref_text="Hello."))
    assert [segment.reference for segment in engine.segments] == [engine.segments[0].reference] * 4
    assert engine.segments[0].reference.transcript == "Hello."


def test_a_later_parenthesis_is_spoken():
    engine = Puppet()
    Synthesizer(engine).speak("(calm)" + chapter(2).replace("1 is", "(1 is)"))
    assert [(segment.style, segment.text[:6]) for segment in engine.segments] == [
        ("calm", "0 is a"),
        ("calm", "1 is a"),
    ]


def test_segments_run_ahead_in_parallel_and_are_read_in_order():
    async def listen(engine):
        async with await Synthesizer(engine).astream(SpeechRequest(chapter(6), ref_audio=CLIP)) as stream:
            chunks = [await anext(stream)]  # the first streams before it is complete
            await settle()
            assert engine.speaking == [0, 1, 2, 3]
            for number in (3, 1, 2, 0):
                await engine.end(number)
            assert (engine.speaking, len(engine.segments)) == ([], 4), "a reader that has paused holds no slot"
            engine.held = False
            return chunks + [chunk async for chunk in stream]

    assert numbers_in(asyncio.run(listen(Puppet(held=True)))) == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(("max_streams", "alone", "with_another"), [(1, 1, 2), (2, 1, 2), (4, 3, 4), (8, 4, 6)])
def test_running_ahead_leaves_slots_for_newcomers(max_streams, alone, with_another):
    async def fill(engine):
        tts, request, loads, streams = Synthesizer(engine), SpeechRequest(chapter(9), ref_audio=CLIP), [], []
        for _ in range(2):
            streams.append(await tts.astream(request))
            await settle()
            loads.append(len(engine.open))
        return loads

    assert asyncio.run(fill(Puppet(held=True, max_streams=max_streams))) == [alone, with_another]


@pytest.mark.parametrize("way", ["close", "forget", "cancel"])
def test_leaving_ends_every_segment_and_task(way):
    async def leave(engine):
        tts, request = Synthesizer(engine), SpeechRequest(chapter(9), ref_audio=CLIP)
        reader = asyncio.ensure_future(tts.aspeak(request)) if way == "cancel" else await tts.astream(request)
        while len(engine.open) < 4:
            await settle()
        if way != "forget":
            getattr(reader, way)()
        del reader
        gc.collect()
        await settle()
        assert (engine.open, len(asyncio.all_tasks())) == ([], 1)
        async with await tts.astream(request):  # which finds its whole share of the slots free again
            await settle()
            assert len(engine.open) == 4

    asyncio.run(leave(Puppet(held=True)))


@pytest.mark.parametrize("text", [chapter(1), chapter(3)], ids=["one segment", "three"])
@pytest.mark.parametrize("is_read_out", [True, False])
def test_a_request_that_is_over_is_freed_without_the_cycle_collector(text, is_read_out):
    def count_alive():
        return sum(type(each) in (Narrator, Speaker, Condition, Generation) for each in gc.get_objects())

    async def listen(tts):
        async with await tts.astream(text) as stream:
            async for _ in stream:
                if not is_read_out:
                    break
            assert count_alive() > before
        del stream
        await asyncio.get_running_loop().shutdown_default_executor()
        await settle()
        return count_alive()

    gc.collect()
    before = count_alive()
    gc.disable()
    try:
        assert asyncio.run(listen(Synthesizer(Puppet(held=not is_read_out)))) <= before
    finally:
        gc.enable()


@pytest.mark.parametrize(("speed", "later"), [(1, [6, 6, 6, 6]), (0.5, [3] * 8)])
def test_a_servers_first_chunk_leaves_alone_and_later_ones_are_joined_up_to_a_second(monkeypatch, speed, later):
    sizes = []
    push = Shaper.push

    def measured(shaper, chunk, *arguments, **options):  # before its speed is changed
        sizes.append(len(chunk) // PATCH_SAMPLES)
        return push(shaper, chunk, *arguments, **options)

    async def listen(engine):
        stream = await servers_stream(engine, SpeechRequest(chapter(1), speed=speed))
        await settle()
        await read_all(stream)

    monkeypatch.setattr(Shaper, "push", measured)
    asyncio.run(listen(Puppet(seconds=4, chunks=25)))
    assert list(filter(None, sizes)) == [1, *later]


def test_no_chunk_is_kept_from_a_listener_who_has_little_in_hand():
    async def listen(engine):
        async with await servers_stream(engine, SpeechRequest(chapter(1))) as stream:
            await anext(stream)
            second = asyncio.ensure_future(anext(stream))
            await settle()
            return len(second.result())

    assert asyncio.run(listen(Puppet(seconds=0.32, chunks=2, held=True))) == PATCH_SAMPLES


def test_a_read_that_timed_out_loses_nothing():
    async def listen(engine):
        async with await Synthesizer(engine).astream(chapter(2), realtime=False) as stream:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(stream), 0.01)
            engine.held = False
            await engine.end(0)
            return [chunk async for chunk in stream]

    assert numbers_in(asyncio.run(listen(Puppet(held=True)))) == [0, 1]


@given(runaways=st.lists(st.sampled_from([0, 0, 1, 1, 2, 2, 3, 3]), max_size=6), max_streams=st.integers(1, 6))
def test_whole_speech_has_each_segment_once_or_fails_after_three_tries(runaways, max_streams):
    engine = Puppet(seconds=0.1, runaways=runaways, max_streams=max_streams)
    stream = Synthesizer(engine).stream(SpeechRequest(chapter(4), ref_audio=CLIP), realtime=False)
    if hopeless := [number for number in range(4) if runaways.count(number) >= 3]:
        heard = []
        with pytest.raises(RunawayError):
            heard.extend(stream)
        assert numbers_in(heard) == list(range(hopeless[0]))
    else:
        assert numbers_in(stream) == [0, 1, 2, 3]
        assert len({segment.seed for segment in engine.segments}) == 4 + len(runaways)


def test_a_retrys_seed_follows_from_the_requests():
    engines = Puppet(runaways=[0, 0, 1]), Puppet(runaways=[0, 0, 1])
    assert [Synthesizer(engine).speak(SpeechRequest(chapter(2), seed=7)).seed for engine in engines] == [7, 7]
    first, second = ([segment.seed for segment in engine.segments] for engine in engines)
    assert (first, first[0], len(set(first))) == (second, 7, 5)


def test_a_streams_first_segment_is_never_retried():
    engine, heard = Puppet(runaways=[0]), []

    async def listen():
        stream = await Synthesizer(engine).astream(chapter(3))
        for error in (RunawayError, SynthesisError):  # nor does a second look find it whole
            with pytest.raises(error):  # noqa: PT012
                async for chunk in stream:
                    heard.append(chunk)

    asyncio.run(listen())
    assert (numbers_in(heard), len(engine.segments)) == ([-1], 1)


@pytest.mark.parametrize(("seconds", "expected"), [(120, [0, 1]), (0.1, [0, -1])], ids=["in hand", "running dry"])
def test_a_later_segment_is_held_for_a_retry_unless_the_listener_needs_it(seconds, expected):
    heard = []

    async def listen(engine):
        async def read():
            async for chunk in await Synthesizer(engine).astream(SpeechRequest(chapter(2), ref_audio=CLIP)):
                heard.append(chunk)

        reading = asyncio.ensure_future(read())
        while len(engine.open) < 2:
            await settle()
        await engine.end(0)
        engine.held = False
        await engine.end(1)
        return (await asyncio.gather(reading, return_exceptions=True))[0]

    outcome = asyncio.run(listen(Puppet(seconds=seconds, held=True, runaways=[1])))
    assert numbers_in(heard) == expected
    assert isinstance(outcome, RunawayError) == (-1 in expected)


@pytest.mark.parametrize("patches", [1, 37, 38, 45, 100])
def test_max_new_tokens_counts_over_the_whole_request(patches):
    length = len(Synthesizer(Puppet()).speak(SpeechRequest(chapter(6), max_new_tokens=patches)).samples)
    assert patches - 4 <= length / PATCH_SAMPLES <= patches


@pytest.mark.parametrize(("patches", "at_once"), [(700, 1), (800, 2), (4096, 4)])
def test_segments_that_max_new_tokens_cannot_cut_still_run_in_parallel(patches, at_once):
    async def count(engine):
        async with await Synthesizer(engine).astream(SpeechRequest(chapter(6), ref_audio=CLIP, max_new_tokens=patches)):
            await settle()
            return len(engine.open)

    assert asyncio.run(count(Puppet(held=True))) == at_once


def test_a_silent_design_is_tried_again_and_never_stored(tmp_path):
    engine = Puppet()
    tts = Synthesizer(engine, VoiceStore(tmp_path))
    with pytest.raises(SynthesisError, match="only silence"):
        tts.design_voice("narrator", "calm", ref_text="-2 is at the level 0.", seed=1)
    assert (len({segment.seed for segment in engine.segments}), tts.voices.list()) == (3, [])


@pytest.mark.parametrize("ending", PAUSE_SECONDS)
def test_a_pause_has_its_length_and_no_click(ending):
    before, after = tone(1)[:-20], tone(1)[25:]  # both cut near a crest
    joined = np.concatenate([before, *pause(before, [after], PAUSE_SECONDS[ending], RATE), after])
    assert len(joined) - len(before) - len(after) == PAUSE_SECONDS[ending] * RATE
    assert np.abs(np.diff(joined)).max() <= np.abs(np.diff(tone(1))).max()


def test_quiet_that_the_model_made_counts_towards_the_pause():
    before, after = np.pad(tone(1)[:-20], (0, RATE // 10)), np.pad(tone(1)[25:], (RATE // 20, 0))
    assert sum(map(len, pause(before, [after], 0.35, RATE))) / RATE == pytest.approx(0.35 - 0.1 - 0.05)


@pytest.mark.slow
def test_load_does_not_change_a_seeds_result(standin):
    request = SpeechRequest(chapter(7), seed=3, ref_audio=CLIP)

    async def under_load(tts):
        others = [tts.aspeak(SpeechRequest(chapter(2), seed=seed)) for seed in range(3)]
        return (await asyncio.gather(tts.aspeak(request), *others))[0]

    with Synthesizer.load(standin, device="cpu", timesteps=2, max_streams=1) as one_by_one:
        expected = one_by_one.speak(request).samples
    with Synthesizer.load(standin, device="cpu", timesteps=2, max_streams=6) as tts:
        for samples in (np.concatenate(list(tts.stream(request))), asyncio.run(under_load(tts)).samples):
            assert relative_error(samples, expected) < 1e-5


def test_a_request_that_is_in_never_meets_a_full_queue(terse_standin):
    async def crowd(tts):
        refusals = 0
        async with await tts.astream(chapter(5)) as stream:
            async for _ in stream:
                outcomes = await asyncio.gather(*(tts.aspeak("Hi.") for _ in range(2)), return_exceptions=True)
                refusals += sum(isinstance(outcome, BusyError) for outcome in outcomes)
        return refusals

    with Synthesizer(open_engine(terse_standin, timesteps=2, max_streams=1, max_queue=0)) as tts:
        assert asyncio.run(crowd(tts))


def test_an_engine_that_closes_between_segments_fails_the_stream(terse_standin):
    with Synthesizer.load(terse_standin, device="cpu", timesteps=2) as tts:
        chunks = iter(tts.stream(chapter(9)))
        next(chunks)
    with pytest.raises(UnavailableError):
        list(chunks)
