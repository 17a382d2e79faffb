"""`vox-tts say` on subtitles: one track, with each cue's speech at its time."""

import asyncio
import random
import re
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

from helpers.humming import RATE, Humming
from helpers.saying import speaker, texts
from helpers.support import ONE_WORD, recording
from vox_serving.cli import main
from vox_tts import VoiceStore
from vox_tts.audiobook.dubbing import Track
from vox_tts.documents import read_document
from vox_tts.documents.document import Cue
from vox_tts.loading import load_engine
from vox_tts.text.segment import TextSegment

pytestmark = pytest.mark.usefixtures("humming_model")

TOLERANCE = 0.05  # seconds


def lasting(seconds, name):
    """A text that `Humming` hums for so long."""
    return f"Cue {name} ".ljust(round(16 * seconds) - 1, "a") + "."


def srt(cues):
    def clock(seconds):
        ms = round(1000 * seconds)
        return f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02},{ms % 1000:03}"

    return "".join(f"{n}\n{clock(start)} --> {clock(start + 1)}\n{text}\n\n" for n, (start, text) in enumerate(cues, 1))


def dub(engine, content, *flags, name="film.srt", status=0):
    """Return the segments that were made."""
    engine.segments.clear()
    Path(name).write_text(content if isinstance(content, str) else srt(content))
    assert main(["say", "--file", name, "-o", "film.wav", *flags]) == status
    return list(engine.segments)


def sounds(path="film.wav", gap=0.012):
    """The start and end of each stretch of sound, as [stretch, 2]."""
    rate = soundfile.info(path).samplerate
    block = 2**20
    blocks = enumerate(soundfile.blocks(path, block, dtype="float32"))
    times = np.concatenate([np.flatnonzero(abs(samples) > 0.02) + index * block for index, samples in blocks]) / rate
    breaks = np.flatnonzero(np.diff(times) > gap)
    return np.stack([times[np.r_[0, breaks + 1]], times[np.r_[breaks, -1]]], axis=1)


@pytest.mark.parametrize("flags", ["", "--sample-rate 22050", "--speed 1.25", "--speed 0.8", "--loudness -20"])
def test_each_cue_sounds_at_its_time(engine, way, flags):
    cues = [
        (0, lasting(1, "a")),
        (7.777, lasting(2, "c")),
        (2.5, lasting(3, "b")),
        (6.9, "♪"),
        (12, "[pause:1s] Last."),
    ]
    dub(engine, cues, *flags.split(), *way)
    assert sounds()[:, 0] == pytest.approx([0, 2.5, 7.777, 12], abs=0.03)
    assert soundfile.info("film.wav").duration == pytest.approx(13, abs=0.001)


@pytest.mark.parametrize("name", ["film.mp3", "film.aac", "film.m4a", "film.opus"])
def test_a_codecs_delay_makes_no_cue_late(name):
    Path("film.srt").write_text(srt([(1, lasting(1, "a"))]))
    assert main(["say", "--file", "film.srt", "-o", name, "--sample-rate", "16000"]) == 0
    with av.open(name) as file:
        frames = list(file.decode(audio=0))
    samples = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    assert np.flatnonzero(abs(samples) > 0.05)[0] / frames[0].sample_rate == pytest.approx(1, abs=0.015)


def test_a_dub_is_brought_to_its_loudness(engine):
    def level(loudness):
        dub(engine, [(1, lasting(4, "a")), (20, lasting(4, "b"))], "--loudness", loudness, "--keep")
        return 20 * np.log10(soundfile.read("film.wav")[0].std())

    assert level("-20") - level("-30") == pytest.approx(10, abs=0.2)


def test_a_quiet_start_and_end_are_not_cut():
    segment = TextSegment("Hush.", "sentence", cue=1)
    speech = np.repeat(np.float32([0, 0.01, 0.5, 0.01, 0]), RATE // 2)
    track = Track([Cue(1, 1000, 2000, ())], [segment], RATE, RATE, speed=1, max_speed=1, delay=0)
    placed = np.concatenate(list(track.place([(segment, speech)])))
    assert np.count_nonzero(placed) == np.count_nonzero(speech)


@pytest.mark.parametrize(("phrase", "redone"), [("no", "No."), ("Yes!", "Yes!")])
def test_a_short_cue_can_be_redone(engine, phrase, redone):
    cues = list(enumerate(["No.", "I do not know.", "Yes.", "Yes!"]))
    dub(engine, cues, "--keep", "--voice", "onyx")
    assert texts(dub(engine, cues, "--keep", "--voice", "onyx", "--redo", phrase)) == [redone]


def test_styles_in_braces_and_sounds_in_round_brackets_are_not_said():
    Path("film.srt").write_text(srt([(0, "{i}Hello{/i}"), (1, "(door slams)\nWho?"), (2, "(I mean it.)")]))
    film = read_document("film.srt")
    assert [turn.text for cue in film.cues for turn in cue.turns] == ["Hello", "Who?", "(I mean it.)"]
    assert film.left_out == {"descriptions of sounds": 2}


@pytest.mark.slow
def test_nothing_drifts_in_two_hours(engine):
    starts = [1.001 + 23.987 * number for number in range(301)]
    dub(engine, [(start, lasting(1, number)) for number, start in enumerate(starts)], "--sample-rate", "11025")
    assert sounds()[:, 0] == pytest.approx(starts, abs=0.005)


def test_a_cue_uses_the_quiet_is_sped_up_and_then_runs_over(engine, capsys):
    cues = [(1, lasting(3, "a")), (5, lasting(3, "b")), (7.6, lasting(4, "c")), (9, lasting(1, "d")), (12, "Cue e.")]
    dub(engine, cues, "--subtitles", "reached.vtt")
    heard = sounds()
    assert heard[:, 0] == pytest.approx([1, 5, 7.6, 10.73, 12], abs=TOLERANCE)
    assert np.diff(heard).ravel() == pytest.approx([3, 2.54, 4 / 1.3, 1, 0.375], abs=TOLERANCE)
    assert capsys.readouterr().err.splitlines()[-4:] == [
        "Cues: 5 placed, 2 sped up, 1 ran over.",
        f" 0:00:05  cue 2 sped up 1.18 times: {cues[1][1]}",
        f" 0:00:08  cue 3 sped up 1.30 times, ran over by 1.74 s: {cues[2][1]}",
        f" 0:00:11  cue 4 began 1.74 s late: {cues[3][1]}",
    ]
    reached = read_document("reached.vtt").cues
    assert ["".join(cue.turns[0].text.split()) for cue in reached] == ["".join(text.split()) for _, text in cues]
    assert np.array([[cue.start_ms, cue.end_ms] for cue in reached]) / 1000 == pytest.approx(heard, abs=TOLERANCE)


@pytest.mark.parametrize("seed", range(5))
def test_no_cue_is_cut_or_early_and_each_is_as_prompt_as_it_can_be(seed, monkeypatch):
    rng = random.Random(seed)
    engine = Humming(quiet_seconds=rng.choice([0, 0.3]))
    monkeypatch.setattr("vox_serving.commands.say.load_engine", lambda _: engine)
    max_speed = rng.choice([1, 1.3, 2])
    cues = [(rng.randrange(60_000) / 1000, rng.randrange(12, 64) / 16) for _ in range(20)]
    dub(engine, [(start, lasting(length, n)) for n, (start, length) in enumerate(cues)], "--max-speed", str(max_speed))
    earliest = 0
    for (due, length), (start, end) in zip(sorted(cues), sounds(), strict=True):
        assert length / max_speed - TOLERANCE < end - start < length + TOLERANCE
        assert due - TOLERANCE < start < max(due + TOLERANCE, earliest)
        earliest = end + 0.12


def test_speeding_up_keeps_the_pitch(engine):
    def pitch(*flags):
        dub(engine, [(0, lasting(4, "a")), (2, "Next.")], "--seed", "3", *flags)
        samples, _ = soundfile.read("film.wav", frames=RATE, start=RATE // 2)
        return np.abs(np.fft.rfft(samples)).argmax()

    assert pitch("--max-speed", "2") == pytest.approx(pitch("--max-speed", "1"), rel=0.02)


def test_cues_are_made_in_parallel_and_in_one_voice(engine):
    async def before_audio():
        while len(engine.segments) > 1 and engine.most_open < 8:  # noqa: ASYNC110 (it may be on any loop)
            await asyncio.sleep(0.001)

    engine.before_audio = before_audio
    first, *others = dub(engine, [(7 * number, lasting(6, number)) for number in range(12)])
    assert (first.reference, engine.most_open) == (None, 8)
    assert len({speaker(segment) for segment in others}) == 1


def test_moving_a_cue_makes_no_speech_and_a_redo_makes_one(engine, way):
    lines = [lasting(12, "a").replace("a" * 80, "a" * 78 + ", ", 1), "The second.", "The third."]
    assert len(dub(engine, list(zip([0, 20, 25], lines, strict=True)), "--keep", *way)) == 3
    moved = list(zip([30, 1, 3], lines, strict=True))
    assert dub(engine, moved, "--keep", "--max-speed", "2", *way) == []
    assert sounds()[:, 0] == pytest.approx([1, 3, 30], abs=TOLERANCE)
    assert texts(dub(engine, moved, "--keep", "--redo", "third", *way)) == ["The third."]


def test_a_speaker_or_a_mark_chooses_a_voice_for_its_cue_alone(engine, caplog, capsys):
    for name, length in [("main", 20_000), ("Anna", 24_000), ("Old Tom", 28_000)]:
        VoiceStore("voices").add(name, recording(length))
    turns = ["<v anna>One.</v> <v Old Tom>Two.", "Three.", "[voice:Anna] Four.", "Five.", "<v Stranger>Six."]
    film = "WEBVTT\n\n" + "".join(f"00:0{n}.000 --> 00:0{n + 1}.000\n{text}\n\n" for n, text in enumerate(turns))
    flags = ["--voice", "main", "--voices-dir", "voices"]
    made = dub(engine, film, *flags, name="film.vtt")
    lengths = {segment.text: len(segment.reference.clip.samples) // 1000 for segment in made}
    assert lengths == {"One.": 12, "Two.": 14, "Three.": 10, "Four.": 12, "Five.": 10, "Six.": 10}
    assert "no stored voice, and get the main one: Stranger" in caplog.text
    assert dub(engine, [(0, "[voice:nobody] Hi.")], *flags, status=1) == []
    assert "no voice 'nobody'" in capsys.readouterr().err


def test_a_dry_run_lists_the_cues_in_the_order_of_their_times(capsys):
    Path("film.srt").write_text(srt([(64, "<i>Later</i>"), (1, "- Who?\n- Me.")]))
    assert main(["say", "--file", "film.srt", "--dry-run"]) == 0
    printed = capsys.readouterr()
    assert printed.out.splitlines()[1:] == ["Who?", "Me.", "Later."]
    assert "0:01:05  in total" in printed.err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--max-speed 0.9", "from 1 to 4"),
        ("--max-speed nan", "from 1 to 4"),
        ("--chapters 1", "is for books"),
        ("--chapter-pattern x", "is for books"),
        ("--subtitles film.srt", "would overwrite"),
    ],
)
def test_a_bad_flag_is_refused(engine, capsys, flags, cause):
    assert dub(engine, [(0, "Hi.")], *flags.split(), status=1) == []
    assert cause in capsys.readouterr().err


@pytest.mark.slow
def test_whisper_hears_each_cues_words_inside_its_window(engine, monkeypatch, error_rate, capsys):
    monkeypatch.setattr("vox_serving.commands.say.load_engine", load_engine)
    cues = [
        (0.5, "Everybody was waiting at the station early in the morning."),
        (5, "Nobody on board knew that the weather was about to turn."),
        (7.9, "They reached the island after dark, cold and hungry."),
        (13, "My sister is making dinner for all of the children tonight."),
    ]
    dub(engine, cues, "--model", "piper", "--max-speed", "1.6")
    assert re.search(r"4 placed, [12] sped up, 0 ran over", capsys.readouterr().err)
    samples, rate = soundfile.read("film.wav", dtype="float32")
    ends = [start for start, _ in cues[1:]] + [len(samples) / rate]
    errors = []
    for (start, text), end in zip(cues, ends, strict=True):
        window = samples[round((start - TOLERANCE) * rate) : round((end - 0.02) * rate)]
        errors.append(error_rate(text, window, rate))
        assert np.abs(window[: round(2 * TOLERANCE * rate)]).max() > 0.002
    assert np.mean(errors) < ONE_WORD
