import asyncio
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from itertools import count
from types import SimpleNamespace

import jiwer
import numpy as np
import pytest
import torch
from transformers.models.whisper.english_normalizer import BasicTextNormalizer

from helpers import whispers
from vox_tts import InvalidRequestError, Synthesizer
from vox_tts.asr import transcriber
from vox_tts.asr.recogniser import Recogniser
from vox_tts.asr.whisper_models import open_whisper
from vox_tts.asr.windows import RATE, Transcript, Window
from vox_tts.audio.decoding import Recording
from vox_tts.errors import RecogniserError

pytestmark = pytest.mark.slow

SENTENCES = """\
The children walked to school in the morning.
My brother bought a new house near the river.
Please close the window before you leave the room.
We watched the stars from the top of the mountain.
Her father works in a hospital in the city.
They found a small dog under the kitchen table.
The train arrived late because of the weather.
I would like a cup of coffee with my breakfast.
Our teacher told us a story about the ocean.
The farmer planted potatoes behind his garden.
She wrote a long letter to her grandmother.
Nobody knows the answer to that question.
The library opens early during the summer.
He forgot his umbrella at the restaurant.
Many people travel north in the winter.
The doctor asked me to drink more water.
A beautiful bird was singing in the forest.
You should never cross the street without looking.
The museum has a famous picture of a horse.
Everyone enjoyed the music at the wedding.""".splitlines()
NO_SOUND = Recording(np.zeros(4 * RATE, np.float32), RATE)


def assert_says(heard, text):
    normalize = BasicTextNormalizer()
    assert jiwer.wer(normalize(text), normalize(heard)) <= 0.25, heard


def hiss(seconds, level):
    return level * np.random.default_rng(0).standard_normal(seconds * RATE, dtype=np.float32)


def babble(seconds):
    """Noise that comes and goes as syllables do."""
    return Recording(hiss(seconds, 0.1) * np.sin(np.arange(seconds * RATE, dtype=np.float32) * 12 / RATE) ** 2, RATE)


@pytest.fixture(scope="module")
def speech():
    """Of each sentence, at Whisper's rate."""
    with Synthesizer.load("piper") as piper:
        spoken = [piper.speak(sentence) for sentence in SENTENCES]
    return [np.pad(Recording(each.samples, each.sample_rate).resampled(RATE), (RATE // 10, 0)) for each in spoken]


@pytest.fixture(scope="module")
def reading(speech):
    def read(seconds, sentences):
        """The sentences, spread evenly over the time, and their text."""
        slots = np.array_split(np.zeros(seconds * RATE, np.float32), len(sentences))
        for slot, index in zip(slots, sentences, strict=True):
            slot[: len(speech[index])] = speech[index]
        return Recording(np.concatenate(slots), RATE), " ".join(SENTENCES[index] for index in sentences)

    return read


@pytest.fixture(scope="module")
def tiny():
    with closing(Recogniser(whispers.TINY, "cpu")) as recogniser:
        yield recogniser


def test_clips_of_5_70_and_31_seconds_give_three_whole_transcripts_in_order(tiny, reading):
    plan = [(5, range(19, 20)), (70, range(16)), (31, range(19, 12, -1))]
    clips, texts = zip(*(reading(*each) for each in plan), strict=True)

    for heard, text in zip(tiny.transcribe(clips), texts, strict=True):
        assert_says(heard, text)
        words = text.rstrip(".").split()
        assert set(words[-4:]) & set(heard.rstrip(".").split()[-2:]), heard


def test_silence_and_hiss_give_no_words_and_quiet_speech_does(tiny, speech):
    rumble = Recording(np.convolve(hiss(4, 1e-3), np.ones(80, np.float32)), RATE)  # too uneven to be told by its level
    quiet = Recording(Recording(speech[0] / 100, RATE).resampled(44_100), 44_100)
    nothing = Recording(np.zeros(0, np.float32), 24_000)

    *silent, heard = tiny.transcribe([NO_SOUND, nothing, Recording(hiss(4, 0.01), RATE), rumble, quiet], "en")

    assert silent == [""] * 4
    assert_says(heard, SENTENCES[0])


def test_a_long_silence_inside_a_clip_adds_no_words(tiny, speech):
    samples = np.concatenate([speech[0], hiss(90, 0.002), speech[1]])

    (heard,) = tiny.transcribe([Recording(samples, RATE)], "English")

    assert_says(heard, " ".join(SENTENCES[:2]))
    assert len(heard.split()) <= len(" ".join(SENTENCES[:2]).split()) + 1


def test_a_language_may_be_written_as_people_write_it(tiny):
    assert all(map(tiny.knows, ["zh", "zh-CN", "en_US", "Chinese", "German", "fil", "Haitian Creole", "auto", " "]))
    assert not any(map(tiny.knows, ["yue", "Cantonese", "Klingon"]))  # Cantonese came with large-v3
    with pytest.raises(InvalidRequestError, match="Klingon") as refusal:
        tiny.transcribe([NO_SOUND], "Klingon")
    assert refusal.value.param == "language"


def test_the_first_window_of_speech_settles_the_language_of_its_clip_alone(speech):
    detected, given = Transcript(), Transcript("ru")
    windows = [Window(hiss(4, 0.003), detected), Window(speech[0], detected), Window(speech[0], given)]

    _, english, russian = transcriber.Transcriber(whispers.TINY, torch.device("cpu")).hear(windows)

    assert (detected.language, given.language) == ("en", "ru")
    assert_says(english, SENTENCES[0])
    assert russian != english


@pytest.mark.parametrize(
    ("tokens", "seconds", "runaway"),
    [
        pytest.param(list(range(440)), 30, False, id="dense speech"),
        pytest.param(list(range(10)) * 10, 30, False, id="a sentence said ten times"),
        pytest.param([1, 2, 3] * 20, 5, True, id="a short loop"),
        pytest.param(list(range(70)) * 3, 30, True, id="a long loop"),
        pytest.param(list(range(50)), 1, True, id="rambling"),
    ],
)
def test_decoding_ends_once_it_runs_away(tokens, seconds, runaway):
    window = Window(np.zeros(seconds * RATE), Transcript())

    assert transcriber.Hypothesis(window, no_speech_probability=0, tokens=tokens).is_runaway == runaway


def test_a_model_that_loops_on_noise_is_stopped_early(tmp_path):
    with closing(Recogniser(whispers.fine_tuned(tmp_path, whispers.only_saying("x")), "cpu")) as recogniser:
        (heard,) = recogniser.transcribe([babble(3)])

    assert 0 < len(heard) < 60  # of the 444 tokens that there is room for


def test_a_fine_tune_with_128_mel_bins_no_timestamps_and_a_stale_config_works(tmp_path, speech):
    folder = whispers.fine_tuned(tmp_path, whispers.with_128_mel_bins, whispers.without_timestamps)
    whispers.force_translation_from_german(tmp_path)

    with closing(Recogniser(folder, "cpu")) as recogniser:
        assert_says(*recogniser.transcribe([Recording(np.concatenate(speech[:3]), RATE)]), " ".join(SENTENCES[:3]))


def test_a_window_with_more_words_than_the_decoder_holds_is_heard_in_parts(tmp_path, reading):
    clip, text = reading(22, range(5))

    with closing(Recogniser(whispers.fine_tuned(tmp_path, whispers.with_a_short_context), "cpu")) as recogniser:
        assert_says(*recogniser.transcribe([clip]), text)


def test_a_checkpoint_with_the_english_vocabulary_is_given_no_language_and_no_task(monkeypatch):
    whisper = open_whisper(whispers.TINY, torch.device("cpu"), torch.float32)
    whisper.special_tokens["<|endoftext|>"] = 50_256  # GPT-2's, so that it passes for an English-only model
    decoding = whisper.decoding
    given = []

    @contextmanager
    def watched_decoding(audio):
        with decoding(audio) as (step, keep):

            def watched_step(tokens):
                given.append(whisper.text(tokens[0].tolist()))
                return step(tokens)

            yield watched_step, keep

    whisper.decoding = watched_decoding
    monkeypatch.setattr(transcriber, "open_whisper", lambda *_: whisper)
    english = transcriber.Transcriber(whispers.TINY, torch.device("cpu"))

    english.hear([Window(babble(1).samples, Transcript("en"))])

    assert given[:2] == ["<|startoftranscript|>", "<|notimestamps|>"]
    assert (english.code_of("english"), english.code_of("zh")) == ("en", None)


def test_a_pt_file_hears_what_the_same_weights_hear_through_transformers(tmp_path, tiny, speech):
    clips = [Recording(speech[0], RATE), Recording(np.concatenate(speech[1:4]), RATE)]

    with closing(Recogniser(whispers.as_pt(tmp_path / "tiny.pt"), "cpu")) as recogniser:
        heard = recogniser.transcribe(clips)

    assert heard == tiny.transcribe(clips)
    assert_says(heard[1], " ".join(SENTENCES[1:4]))


@pytest.mark.parametrize(
    ("fault", "cause"), [(whispers.only_saying("<|endoftext|>"), "hears no words"), (whispers.overflowing, "NaN")]
)
def test_a_broken_model_is_the_recognisers_fault(tmp_path, speech, fault, cause):
    with (
        closing(Recogniser(whispers.fine_tuned(tmp_path, fault), "cpu")) as recogniser,
        pytest.raises(RecogniserError, match=f"{cause}.*--asr-model"),
    ):
        recogniser.transcribe([Recording(speech[0], RATE)])


def test_a_failed_load_names_its_cause_and_is_tried_again(tmp_path):
    folder = tmp_path / "model"
    with closing(Recogniser(str(folder), "cpu")) as recogniser:
        with pytest.raises(RecogniserError, match=r"no such file or folder.*--asr-model"):
            recogniser.transcribe([NO_SOUND])
        folder.mkdir()
        (folder / "config.json").write_text('{"model_type": "wav2vec2"}')
        with pytest.raises(RecogniserError, match="of a Whisper model"):
            recogniser.knows("en")
        whispers.fine_tuned(folder)
        (folder / "tokenizer.json").rename(tmp_path / "tokenizer.json")
        with pytest.raises(RecogniserError, match="tokenizer"):
            recogniser.knows("en")
        (tmp_path / "tokenizer.json").rename(folder / "tokenizer.json")
        assert recogniser.knows("en")


@pytest.mark.parametrize(
    ("device", "asr_device", "planned", "free", "size"),
    [
        ("cpu", "auto", "auto", 9e9, "small"),
        ("cuda", "auto", "auto", 9e9, "large-v3-turbo"),
        ("cuda", "auto", "auto", 1e9, "small"),
        ("cuda", "cpu", "auto", 9e9, "small"),
        ("cpu", "cuda", "auto", 1e9, "large-v3-turbo"),
        ("cuda", "auto", "cpu", 9e9, "small"),  # as when the engine of a short card is unloaded
        ("cuda", "auto", "cuda:0", 1e9, "large-v3-turbo"),
    ],
)
def test_the_default_suits_the_device(monkeypatch, device, asr_device, planned, free, size):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "init", lambda: None)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free, 10**10))
    recogniser = Recogniser(None, device, asr_device)
    recogniser.share_with(SimpleNamespace(asr_device=planned))
    assert recogniser.name == f"openai/whisper-{size}"


@pytest.mark.parametrize("model", [None, whispers.TINY])
def test_a_wrong_device_is_not_blamed_on_the_model(model):
    with closing(Recogniser(model, asr_device="gpu")) as recogniser, pytest.raises(RecogniserError) as refusal:
        recogniser.knows("en")
    assert str(refusal.value).endswith("not 'gpu'). Choose another with --asr-device.")


def test_it_imports_lazily_is_quiet_and_lets_python_exit_in_the_middle_of_a_long_clip():
    script = f"""
import asyncio, sys
from importlib.resources import files
from vox_tts.asr.recogniser import Recogniser
from vox_tts.audio.decoding import decode

recogniser = Recogniser({whispers.TINY!r}, "cpu")
clip = decode(files("vox_tts.asr").joinpath("known_good.opus").read_bytes())
assert not {{"torch", "transformers", "whisper", "jiwer"}} & set(sys.modules)
recogniser.knows("en")
print("loaded", file=sys.stderr)
loop = asyncio.new_event_loop()
endless = loop.create_task(recogniser.atranscribe([clip] * 100_000))
loop.set_exception_handler(lambda *_: None)  # that task is left pending on purpose
print(*loop.run_until_complete(recogniser.atranscribe([clip])))
assert not endless.done()
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300, check=True)

    assert_says(run.stdout, "The quick brown fox jumps over the lazy dog.")
    assert run.stderr.endswith("loaded\n")


@pytest.fixture
def gated(monkeypatch):
    """A recogniser whose first batch waits at a gate. It hears each window's number among all that it was given."""
    model = SimpleNamespace(batch_size=4, code_of={"en": "en"}.get, batches=[], threads=set(), failures=[])
    model.started, model.gate, numbers = threading.Event(), threading.Event(), count()

    def hear(windows):
        model.batches.append(len(windows))
        model.threads.add(threading.current_thread().name)
        model.started.set()
        model.gate.wait(60)
        if model.failures:
            raise model.failures.pop()
        return [str(next(numbers)) for _ in windows]

    model.hear = hear
    monkeypatch.setattr(transcriber, "Transcriber", lambda *_: model)
    with closing(Recogniser("gated", "cpu")) as recogniser:
        yield recogniser, model
        model.gate.set()


async def held_at_the_gate(recogniser, model, *calls):
    """Tasks for a clip of many windows, which is in its first batch, and for these calls, which wait behind it."""
    tasks = [asyncio.create_task(recogniser.atranscribe([babble(400)]))]
    await asyncio.to_thread(model.started.wait, 60)
    tasks += [asyncio.create_task(recogniser.atranscribe([babble(3)], language)) for language in calls]
    await asyncio.sleep(0)
    return tasks


def test_short_clips_share_the_next_batch_with_a_long_one(gated):
    recogniser, model = gated

    async def run():
        tasks = await held_at_the_gate(recogniser, model, None, "xx", "en")
        model.gate.set()
        return await asyncio.gather(*tasks, return_exceptions=True)

    (long,), first, refused, second = asyncio.run(run())

    assert (first, second) == (["5"], ["6"])
    assert isinstance(refused, InvalidRequestError)
    assert long.split() == [str(number) for number in range(sum(model.batches)) if number not in (5, 6)]
    assert len(model.batches) > 3
    assert set(model.batches[:-1]) == {4}
    assert model.threads == {"recogniser_0"}


def test_cancelling_a_call_drops_its_windows(gated):
    recogniser, model = gated

    async def run():
        long, short = await held_at_the_gate(recogniser, model, None)
        long.cancel()
        await asyncio.wait([long])
        model.gate.set()
        return await short

    assert asyncio.run(run()) == ["4"]
    assert model.batches == [4, 1]


def test_a_batch_that_fails_ends_only_its_own_calls(gated):
    recogniser, model = gated
    model.failures.append(torch.OutOfMemoryError("CUDA out of memory."))

    async def run():
        long, short = await held_at_the_gate(recogniser, model, None)
        model.gate.set()
        with pytest.raises(RecogniserError, match=r"out of memory.*--asr-model"):
            await long
        return await short

    assert asyncio.run(run()) == ["0"]


async def refused(recogniser):
    """Return once the recogniser refuses a call at once, as it does from the moment that it starts to close."""
    while True:
        call = asyncio.create_task(recogniser.atranscribe([NO_SOUND]))
        await asyncio.wait([call], timeout=0.05)
        if not call.cancel():
            assert isinstance(call.exception(), RecogniserError)
            return


def test_closing_fails_the_calls_that_are_left_and_any_that_follow(gated):
    recogniser, model = gated

    async def run():
        tasks = await held_at_the_gate(recogniser, model, None)
        closed = asyncio.create_task(asyncio.to_thread(recogniser.close))
        await refused(recogniser)
        model.gate.set()
        await closed
        return await asyncio.gather(*tasks, recogniser.atranscribe([NO_SOUND]), return_exceptions=True)

    assert list(map(repr, asyncio.run(run()))) == [repr(RecogniserError("The recogniser was closed."))] * 3
    assert model.batches == [4]
