"""Speaking a segment within a model's limits: what the model is really given, in one part or several.

All that lies above sees the user's own text and clip, so timestamps, subtitles and kept speech are theirs.
"""

import asyncio
import math
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vox_tts.audio.decoding import Recording
from vox_tts.audio.mending import mended
from vox_tts.engine import (
    PATCH_SECONDS,
    AudioStream,
    Clip,
    Engine,
    EngineInfo,
    EngineStatus,
    Reference,
    Samples,
    Segment,
)
from vox_tts.narration.generation import derive_seed
from vox_tts.narration.pauses import PAUSE_SECONDS, pause, shows_its_quiet
from vox_tts.text.cutting import Ending
from vox_tts.text.dividing import divide
from vox_tts.text.guessing import differ_in_language, likely_language
from vox_tts.text.writing import milliseconds, missing_full_stop, space_between, with_full_stop

_CHINESE_CHARACTER = milliseconds("字")
_LEEWAY = 1.3
_LONGEST_STOP = milliseconds("。")


class Part(NamedTuple):
    segment: Segment  # as the model gets it
    ending: Ending | None = None  # where it was cut from the rest
    rest: str = ""


def within_limits(engine: Engine) -> Engine:
    return _Planner(engine) if engine.info.limits and not engine.plans_itself else engine


def first_part(segment: Segment, info: EngineInfo) -> Part:
    """As much of the segment as the model says whole."""
    assert info.limits, "an engine without limits needs no plan"
    reference = segment.reference and _usable(segment.reference, info, segment.text, segment.style)
    rooms = [_room(reference, info)]
    if likely_language(segment.text) == "zh":  # an aim, which gives way before a clause is cut
        aim = info.limits.chinese_characters * _CHINESE_CHARACTER
        rooms = [min(room, rooms[0]) for room in (aim, _LEEWAY * aim)]
    for room in rooms:
        text, ending, rest = _cut_to_fit(segment.text, room, 1000 * info.limits.shortest_seconds)
        if ending != "word":
            break
    text = with_full_stop(text)
    if reference and reference.mode != "reference":
        reference = replace(reference, transcript=_leading_up_to(text, reference.transcript))
    return Part(replace(segment, text=text, reference=reference), ending, rest)


def _cut_to_fit(text: str, room: float, shortest: float) -> tuple[str, Ending | None, str]:
    """In milliseconds. It aims at parts of equal length."""
    if milliseconds(with_full_stop(text)) <= room:
        return text, None, ""
    whole, longest = milliseconds(text), room - _LONGEST_STOP
    even = whole / max(2, math.ceil(whole / longest))
    head, rest = divide(text, shortest, even, min(longest, whole - shortest))
    return head.text, head.ending, rest


def warnings_on(reference: Reference | None, info: EngineInfo) -> list[str]:
    """What the plan does with a long clip, for whoever gave its transcript."""
    if not (reference and info.limits) or reference.mode == "reference" or reference.is_opening:
        return []
    limits, seconds = info.limits, _seconds(_usable(reference, info).clip, info)
    if not reference.is_mode_named and seconds > limits.continued_clip_seconds:
        return [
            f"the clip is over {limits.continued_clip_seconds:g} s long, so it is cloned in reference mode, without "
            "its transcript: a shorter one gives a closer likeness"
        ]
    if seconds + limits.least_room_seconds > limits.continued_seconds:
        longest = limits.continued_seconds - limits.least_room_seconds
        return [
            f"the clip is over {longest:g} s long, so clone_mode {reference.mode} may lose words: "
            "leave clone_mode out, or use a shorter clip"
        ]
    return []


def _usable(reference: Reference, info: EngineInfo, text: str = "", style: str = "") -> Reference:
    """With its clip mended, and in reference mode unless continuing it is safe or was asked for by name."""
    assert info.limits
    assert info.clip_sample_rate, "only an engine that clones is given a reference"
    # An opening keeps its level, or the speech would grow louder after it.
    clip = mended(reference.clip, info.clip_sample_rate, may_raise=not reference.is_opening)
    reference = replace(reference, clip=clip)
    if reference.mode == "reference" or reference.is_mode_named:
        return reference
    is_long = _seconds(reference.clip, info) > info.limits.continued_clip_seconds
    # A style would be read aloud, and another language would get the clip's accent.
    if is_long or style or differ_in_language(reference.transcript, text):
        return replace(reference, transcript="", mode="reference")
    return reference


def _room(reference: Reference | None, info: EngineInfo) -> float:
    """The milliseconds of speech that may follow the clip."""
    assert info.limits
    if reference is None or reference.mode == "reference":
        return math.inf
    return 1000 * max(info.limits.continued_seconds - _seconds(reference.clip, info), info.limits.least_room_seconds)


def _seconds(clip: Clip, info: EngineInfo) -> float:
    return len(clip.samples) / (info.clip_sample_rate or math.inf)


def _leading_up_to(text: str, transcript: str) -> str:
    """The model reads the two as one text."""
    transcript = transcript.rstrip()
    transcript += missing_full_stop(transcript)
    return transcript + space_between(transcript, text)


class _Planner(Engine):
    """An engine with limits, as one that takes any segment."""

    plans_itself = True

    def __init__(self, engine: Engine) -> None:
        self.info = engine.info
        self._engine = engine

    async def start(self, segment: Segment, *, admitted: bool = False) -> AudioStream:
        part = first_part(segment, self.info)
        audio = await self._engine.start(part.segment, admitted=admitted)
        return _Parts(self._engine, segment, part, audio) if part.rest else audio

    def check(self, text: str) -> None:
        self._engine.check(text)

    def status(self) -> EngineStatus:
        return self._engine.status()

    def close(self) -> None:
        self._engine.close()


class _Parts(AudioStream):
    """A segment's parts, one after another, with pauses between them."""

    def __init__(self, engine: Engine, segment: Segment, first: Part, audio: AudioStream) -> None:
        self._engine = engine
        self._rate = engine.info.sample_rate
        self._audio = audio
        self._closed = False
        self._samples_left = math.inf  # under `max_patches`
        if segment.max_patches is not None:
            self._samples_left = round(segment.max_patches * PATCH_SECONDS * self._rate)
        self._chunks = self._speak(segment, first)

    async def __anext__(self) -> Samples:
        if self._samples_left <= 0:
            raise StopAsyncIteration
        chunk = await anext(self._chunks)
        if len(chunk) > self._samples_left:
            chunk = chunk[: int(self._samples_left)]
        self._samples_left -= len(chunk)
        return chunk

    def close(self) -> None:
        self._closed = True
        self._audio.close()

    async def _speak(self, segment: Segment, part: Part) -> AsyncIterator[Samples]:
        made: list[Samples] = []
        while True:
            async for chunk in self._audio:
                made.append(chunk)
                yield chunk
            self._audio.close()
            if self._closed or not (part.rest and part.ending):
                return
            before, seconds = np.concatenate(made), PAUSE_SECONDS[part.ending]
            patches = segment.max_patches and math.ceil(self._samples_left / self._rate / PATCH_SECONDS)
            if segment.reference is None:  # the rest must be in the voice that has just been drawn
                segment = replace(segment, reference=await asyncio.to_thread(self._opening, before, part.segment.text))
            seed = derive_seed(segment.seed, f"after {len(part.rest)}", 0)
            part = first_part(replace(segment, text=part.rest, seed=seed, max_patches=patches), self._engine.info)
            self._audio = await self._engine.start(part.segment, admitted=True)
            if self._closed:  # from another thread, meanwhile
                self._audio.close()
                return
            start: list[Samples] = []
            while (
                not shows_its_quiet(start, seconds, self._rate)
                and (first := await anext(self._audio, None)) is not None
            ):
                start.append(first)
            for chunk in (*pause(before, start, seconds, self._rate), *start):
                made.append(chunk)
                yield chunk

    def _opening(self, samples: Samples, text: str) -> Reference | None:
        clip_rate = self._engine.info.clip_sample_rate
        if not clip_rate:
            return None
        return Reference(Clip(Recording(samples, self._rate).resampled(clip_rate)), text, "both", is_opening=True)
