"""Speaking a segment within a model's limits: what the model is really given, in one part or several.

All that lies above sees the user's own text and clip, so timestamps, subtitles and kept speech are theirs.
"""

import asyncio
import math
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vox_tts.audio.mending import mended
from vox_tts.engine import PATCH_SECONDS, AudioStream, Clip, Engine, EngineInfo, Reference, Samples, Segment
from vox_tts.narration.opening import Opening
from vox_tts.narration.pauses import PAUSE_SECONDS, after_pause
from vox_tts.narration.seeds import derive_seed
from vox_tts.text.language_guessing import differ_in_language, likely_language
from vox_tts.text.resizing import divide
from vox_tts.text.segment import Ending
from vox_tts.text.writing_systems import milliseconds, missing_full_stop, space_between, with_full_stop

_CHINESE_CHARACTER = milliseconds("字")
_CHINESE_LEEWAY = 1.3  # times the aim for a Chinese text, where that spares a cut within a clause
_LONGEST_STOP = milliseconds("。")


class Part(NamedTuple):
    """As much of a segment as the model says whole."""

    segment: Segment  # as the model gets it
    ending: Ending | None  # where it was cut from the rest
    rest: str


async def start_within_limits(engine: Engine, segment: Segment, *, admitted: bool) -> AudioStream:
    """`engine.start`, for a segment that may lie beyond the engine's limits."""
    if engine.plans_itself or not engine.info.limits:
        return await engine.start(segment, admitted=admitted)
    part = first_part(segment, engine.info)
    audio = await engine.start(part.segment, admitted=admitted)
    if part.rest:
        return _Parts(engine, segment, part, audio)
    return audio


def first_part(segment: Segment, info: EngineInfo) -> Part:
    """Cut a segment's first part from it, and mend that part's text and reference."""
    assert info.limits, "an engine without limits needs no plan"
    reference = segment.reference
    if reference:
        reference = _usable(reference, info, segment.text, segment.style)

    room = _room(reference, info)
    rooms = [room]
    if likely_language(segment.text) == "zh":  # an aim, which gives way before a clause is cut
        aim = info.limits.chinese_characters * _CHINESE_CHARACTER
        rooms = [min(room, aim), min(room, _CHINESE_LEEWAY * aim)]
    for room in rooms:
        text, ending, rest = _cut_to_fit(segment.text, room, 1000 * info.limits.shortest_seconds)
        if ending != "word":
            break

    text = with_full_stop(text)
    if reference and reference.mode != "reference":
        reference = replace(reference, transcript=_leading_up_to(text, reference.transcript))
    return Part(replace(segment, text=text, reference=reference), ending, rest)


def warnings_on(reference: Reference, info: EngineInfo) -> list[str]:
    """Say what the plan does with a long clip, for whoever gave its transcript."""
    limits = info.limits
    if not limits or reference.mode == "reference" or reference.is_opening:
        return []
    seconds = _seconds(_usable(reference, info).clip, info)
    if not reference.is_mode_named and seconds > limits.continued_clip_seconds:
        return [
            f"the clip is over {limits.continued_clip_seconds:g} s long, so it is cloned in reference mode, without "
            "its transcript: a shorter one gives a closer likeness"
        ]
    longest = limits.continued_seconds - limits.least_room_seconds
    if seconds > longest:
        return [
            f"the clip is over {longest:g} s long, so clone_mode {reference.mode} may lose words: "
            "leave clone_mode out, or use a shorter clip"
        ]
    return []


def _cut_to_fit(text: str, room: float, shortest: float) -> tuple[str, Ending | None, str]:
    """Return a first part, its ending and the rest, aiming at parts of equal length. Lengths are in milliseconds."""
    if milliseconds(with_full_stop(text)) <= room:
        return text, None, ""
    whole = milliseconds(text)
    longest = room - _LONGEST_STOP
    parts = max(2, math.ceil(whole / longest))
    head, rest = divide(text, shortest, whole / parts, min(longest, whole - shortest))
    return head.text, head.ending, rest


def _usable(reference: Reference, info: EngineInfo, text: str = "", style: str = "") -> Reference:
    """Mend the reference's clip, and put it in reference mode unless continuing it is safe or was asked for by name."""
    assert info.limits
    assert info.clip_sample_rate, "only an engine that clones is given a reference"
    # An opening keeps its level, or the speech would grow louder after it.
    clip = mended(reference.clip, info.clip_sample_rate, may_raise=not reference.is_opening)
    reference = replace(reference, clip=clip)
    if reference.mode == "reference" or reference.is_mode_named:
        return reference
    is_long = _seconds(clip, info) > info.limits.continued_clip_seconds
    # A style would be read aloud, and another language would get the clip's accent.
    if is_long or style or differ_in_language(reference.transcript, text):
        return replace(reference, transcript="", mode="reference")
    return reference


def _room(reference: Reference | None, info: EngineInfo) -> float:
    """Return the milliseconds of speech that may follow the clip."""
    assert info.limits
    if reference is None or reference.mode == "reference":
        return math.inf
    left = info.limits.continued_seconds - _seconds(reference.clip, info)
    return 1000 * max(left, info.limits.least_room_seconds)


def _seconds(clip: Clip, info: EngineInfo) -> float:
    assert info.clip_sample_rate
    return len(clip.samples) / info.clip_sample_rate


def _leading_up_to(text: str, transcript: str) -> str:
    """End the transcript in a stop and a space, since the model reads it and the text as one."""
    transcript = transcript.rstrip()
    transcript += missing_full_stop(transcript)
    return transcript + space_between(transcript, text)


class _Parts(AudioStream):
    """A segment's parts, one after another, with pauses between them."""

    def __init__(self, engine: Engine, segment: Segment, first: Part, audio: AudioStream) -> None:
        """`audio` is that of the `first` part, which has been started."""
        self._engine = engine
        self._rate = engine.info.sample_rate
        self._audio = audio
        self._is_closed = False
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
        self._is_closed = True
        self._audio.close()

    async def _speak(self, segment: Segment, part: Part) -> AsyncIterator[Samples]:
        made: list[Samples] = []
        chunks: AsyncIterator[Samples] = self._audio
        while True:
            async for chunk in chunks:
                made.append(chunk)
                yield chunk
            self._audio.close()
            if self._is_closed or not (part.rest and part.ending):
                return

            spoken = np.concatenate(made)
            seconds = PAUSE_SECONDS[part.ending]
            clip_rate = self._engine.info.clip_sample_rate
            if segment.reference is None and clip_rate:  # the rest must be in the voice that has just been drawn
                opening = Opening(self._rate, clip_rate)
                opening.add(spoken, part.segment.text, part.ending)
                segment = replace(segment, reference=await asyncio.to_thread(opening.reference))

            part = self._part_after(part, segment)
            self._audio = await self._engine.start(part.segment, admitted=True)
            if self._is_closed:  # from another thread, meanwhile
                self._audio.close()
                return
            chunks = after_pause(spoken, self._audio, seconds, self._rate)

    def _part_after(self, part: Part, segment: Segment) -> Part:
        rest = replace(segment, text=part.rest, seed=derive_seed(segment.seed, f"after {len(part.rest)}", 0))
        if segment.max_patches:
            rest = replace(rest, max_patches=math.ceil(self._samples_left / self._rate / PATCH_SECONDS))
        return first_part(rest, self._engine.info)
