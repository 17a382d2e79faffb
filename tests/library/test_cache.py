"""The key of cached speech, and what a generation stores under it."""

import asyncio
from dataclasses import dataclass, fields, replace

import numpy as np
import pytest

from helpers.humming import RATE, Humming
from vox_tts import RunawayError, VerificationError, VoiceStore
from vox_tts.asr.recogniser import Recogniser
from vox_tts.audiobook import narrate
from vox_tts.documents import Document
from vox_tts.engine import Clip, EngineInfo, Limits, Reference, Segment
from vox_tts.narration.cache import SegmentCache
from vox_tts.pipeline import Pipeline

REFERENCE = Reference(Clip(np.zeros(RATE, np.float32)), "Hello.")
SEGMENT = Segment("Good evening.", reference=REFERENCE)
INFO = Humming().info


def key(tmp_path, segment=SEGMENT, info=INFO, index=1):
    engine = Humming()
    engine.info = info
    cache = SegmentCache(tmp_path, engine, redone={}, old_names=lambda take: (), first_text="")
    return cache.path(cache.take(segment, "Good evening.", index))


def another(value):
    """Return a different value, of a type that the key can hold."""
    match value:
        case bool():
            return not value
        case Clip():
            return Clip(value.samples + 0.1)
        case Reference():
            return None
        case _:
            return f"not {value}"


def fields_outside_the_key(record, key_with):
    changed = {
        each.name: replace(record, **{each.name: another(getattr(record, each.name))}) for each in fields(record)
    }
    return {name for name, other in changed.items() if key_with(other) == key_with(record)}


def test_every_field_is_in_the_key_but_those_that_shape_no_audio(tmp_path):
    assert fields_outside_the_key(SEGMENT, lambda segment: key(tmp_path, segment)) == {"is_extra"}
    assert fields_outside_the_key(REFERENCE, lambda other: key(tmp_path, replace(SEGMENT, reference=other))) == set()
    assert fields_outside_the_key(INFO, lambda info: key(tmp_path, info=info)) == {"max_streams", "limits", "loras"}
    assert key(tmp_path, index=1) == key(tmp_path, index=2)


def test_a_new_field_is_in_the_key_by_itself_and_spares_earlier_files_at_its_default(tmp_path):
    @dataclass(frozen=True)
    class NewSegment(Segment):
        temperature: float = 1

    @dataclass(frozen=True)
    class NewInfo(EngineInfo):
        guard: Limits | None = None

    segment = NewSegment(**vars(SEGMENT))
    info = NewInfo(**vars(INFO))
    assert key(tmp_path, segment, info) == key(tmp_path)
    assert key(tmp_path, replace(segment, temperature=0.5), info) != key(tmp_path)
    assert key(tmp_path, segment, replace(info, guard=Limits(1, 2, 3, 4, 5, 6))) != key(tmp_path)


@pytest.fixture
def read(tmp_path):
    def read(engine, **options):
        pipeline = Pipeline(engine, VoiceStore(), Recogniser())
        narrate(lambda: pipeline, Document.from_text("Hello."), tmp_path / "out.wav", keep=True, seed=1, **options)
        return (tmp_path / "out.wav").read_bytes()

    return read


def test_a_runaway_is_not_met_again(read):
    engine = Humming()

    async def run_away_at_first():
        await asyncio.sleep(0)
        if len(engine.segments) == 1:
            raise RunawayError("The test's fault.")

    engine.before_audio = run_away_at_first
    audio = read(engine)
    assert len(engine.segments) == 2
    engine.segments.clear()
    assert read(engine) == audio
    assert engine.segments == []


def test_verify_judges_a_kept_take_and_stores_only_one_that_passes(read, monkeypatch):
    verdicts = []

    async def verifier(*_):
        async def check(text, recording):
            if not verdicts.pop(0):
                raise VerificationError("The test's fault.")

        return check

    monkeypatch.setattr("vox_tts.pipeline.verifier", verifier)
    engine = Humming()
    unchecked = read(engine)
    verdicts[:] = [False, False, False]
    with pytest.raises(VerificationError):
        read(engine, verify=True)
    assert read(engine) == unchecked

    verdicts[:] = [False, True]
    passed = read(engine, verify=True)
    assert passed != unchecked
    engine.segments.clear()
    assert read(engine) == passed
    assert engine.segments == []
