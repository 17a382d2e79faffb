"""The silence between two segments. Their own sound is never altered."""

import math
from collections.abc import AsyncIterable, AsyncIterator, Iterator, Sequence

import numpy as np

from vox_tts.engine import PATCH_SECONDS, AudioStream, Samples
from vox_tts.text.segment import Ending, TextSegment
from vox_tts.text.writing_systems import milliseconds

PAUSE_SECONDS: dict[Ending, float] = {"heading": 1, "paragraph": 0.7, "sentence": 0.35, "clause": 0.15, "word": 0.03}
SCENE_SECONDS = 1.5  # also before a heading

NOTHING: Samples = np.empty(0, np.float32)

_RAMP_SECONDS = 0.005
_BLOCK_SECONDS = 2  # a long pause is given out in parts, and never held whole
_QUIET = 0.01  # -40 dBFS
_FAINT_SECONDS = 0.02  # a word begins and ends more quietly than that, for about this long


def seconds_between(before: Ending | None, text: TextSegment) -> float | None:
    """Return the length of the pause before `text`: None at the start, unless the text asks for one there."""
    if text.pause_before is not None or before is None:
        return text.pause_before
    if text.opens_scene:
        return SCENE_SECONDS
    return PAUSE_SECONDS[before]


def charged_seconds(before: TextSegment | None, text: TextSegment) -> float:
    """Return how much of the pause before `text` counts against a limit on text.

    Speech pays for a pause of a quarter of its length, so that prose counts as its characters alone.
    """
    if text.pause_before is not None or before is None:
        return text.pause_before or 0
    seconds = seconds_between(before.ending, text) or 0
    paid_for = milliseconds(before.text) / 1000 / 4
    return max(0, seconds - paid_for)


def shows_its_quiet(chunks: Sequence[Samples], seconds: float, rate: int) -> bool:
    """Whether a segment's first chunks are enough for `pause`: they hold a sound, or as much quiet as the pause."""
    if sum(map(len, chunks)) >= seconds * rate:
        return True
    return any(_leading_quiet(chunk) < len(chunk) for chunk in chunks)


def pause(before: Samples, following: Sequence[Samples], seconds: float, rate: int) -> Iterator[Samples]:
    """Yield the silence that tops up the quiet between two segments to `seconds`.

    It slopes down from one and up to the other, so that nothing clicks.
    """
    after = np.concatenate([NOTHING, *following])
    wanted = round(seconds * rate)
    present = _leading_quiet(before[::-1][:wanted]) + _leading_quiet(after[:wanted])
    ramp_length = round(_RAMP_SECONDS * rate)
    ramp = np.sin(np.linspace(0, np.pi / 2, ramp_length)) ** 2
    length = max(wanted - present, 2 * ramp_length)
    blocks = math.ceil(length / (_BLOCK_SECONDS * rate))
    for index in range(blocks):
        block = np.zeros((length + index) // blocks, np.float32)  # these lengths add up to `length`
        if index == 0 and len(before):
            block[:ramp_length] = before[-1] * ramp[::-1]
        if index == blocks - 1 and len(after):
            block[-ramp_length:] = after[0] * ramp
        yield block


async def after_pause(
    before: Samples, chunks: AsyncIterator[Samples], seconds: float, rate: int
) -> AsyncIterator[Samples]:
    """Yield the `pause` after `before`, as soon as `chunks` show their quiet, and then the chunks."""
    start: list[Samples] = []
    async for chunk in chunks:
        start.append(chunk)
        if shows_its_quiet(start, seconds, rate):
            break
    for chunk in [*pause(before, start, seconds, rate), *start]:
        yield chunk
    async for chunk in chunks:
        yield chunk


def trimmed(chunks: AsyncIterable[Samples], text: TextSegment, rate: int) -> AsyncIterable[Samples]:
    """Trim the model's own quiet beside a pause that the text asks for, so that it fills at most half of that."""

    def most_quiet(seconds: float) -> int:
        return round(max(_FAINT_SECONDS, seconds / 2 - _RAMP_SECONDS) * rate)

    if text.pause_before is not None:
        chunks = _trim_start(chunks, most_quiet(text.pause_before))
    if text.pause_after is not None:
        chunks = _trim_end(chunks, most_quiet(text.pause_after))
    return chunks


def with_little_leading_quiet(samples: Samples, rate: int) -> Samples:
    """Return the samples with at most one patch of quiet before their first sound."""
    quiet = _leading_quiet(samples)
    if quiet == len(samples):
        return samples
    excess = max(0, quiet - round(PATCH_SECONDS * rate))
    return samples[excess:]


async def _trim_start(chunks: AsyncIterable[Samples], most_quiet: int) -> AsyncIterator[Samples]:
    held: list[Samples] = []
    has_sounded = False
    async for chunk in chunks:
        if has_sounded:
            yield chunk
        elif _leading_quiet(chunk) == len(chunk):
            held.append(chunk)
        else:
            has_sounded = True
            start = np.concatenate([*held, chunk])
            held.clear()
            excess = max(0, _leading_quiet(start) - most_quiet)
            yield start[excess:]
    for chunk in held:  # it was all quiet
        yield chunk


async def _trim_end(chunks: AsyncIterable[Samples], most_quiet: int) -> AsyncIterator[Samples]:
    held = NOTHING  # what would be dropped if the speech ended now
    quiet = 0  # samples since the last sound
    async for chunk in chunks:
        trailing = _leading_quiet(chunk[::-1])
        if trailing == len(chunk):
            quiet += trailing
        else:
            quiet = trailing
        held = np.concatenate([held, chunk])
        excess = max(0, quiet - most_quiet)
        ready, held = np.split(held, [len(held) - excess])
        if len(ready):
            yield ready


def _leading_quiet(samples: Samples) -> int:
    """Count the samples before the first sound."""
    loud = ~(np.abs(samples) <= _QUIET)  # NaN too, so that it is never dropped unseen
    return int(loud.argmax()) if loud.any() else len(samples)


class Silence(AudioStream):
    """One patch of silence, for a text without words, since players refuse an empty file."""

    def __init__(self, sample_rate: int) -> None:
        self._chunks = [np.zeros(round(PATCH_SECONDS * sample_rate), np.float32)]

    async def __anext__(self) -> Samples:
        if not self._chunks:
            raise StopAsyncIteration
        return self._chunks.pop()

    def close(self) -> None:
        self._chunks.clear()
