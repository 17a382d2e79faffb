"""What goes between two segments. Their own sound is never altered."""

from collections.abc import AsyncIterable, AsyncIterator, Iterator, Sequence

import numpy as np

from vox_tts.engine import PATCH_SECONDS, AudioStream, Samples
from vox_tts.text.segmenting import Ending, TextSegment
from vox_tts.text.writing import milliseconds

PAUSE_SECONDS: dict[Ending, float] = {"heading": 1, "paragraph": 0.7, "sentence": 0.35, "clause": 0.15, "word": 0.03}
SCENE_SECONDS = 1.5  # also before a heading

NOTHING: Samples = np.empty(0, np.float32)

_RAMP_SECONDS = 0.005
_BLOCK_SECONDS = 2  # a long pause is given out in parts, and never held whole
_QUIET = 0.01  # -40 dBFS
_FAINT_SECONDS = 0.02  # a word begins and ends more quietly than that, for about this long


def seconds_between(before: Ending | None, text: TextSegment) -> float | None:
    """None at the start, unless the text asks for a pause there."""
    if text.pause_before is not None or before is None:
        return text.pause_before
    return SCENE_SECONDS if text.opens_scene else PAUSE_SECONDS[before]


def charged_seconds(before: TextSegment | None, text: TextSegment) -> float:
    """How much of the pause before `text` counts against a limit on text.

    Speech pays for a pause of a quarter of its length, so that prose counts as its characters alone.
    """
    if text.pause_before is not None or before is None:
        return text.pause_before or 0
    return max(0, (seconds_between(before.ending, text) or 0) - milliseconds(before.text) / 4000)


def shows_its_quiet(chunks: Sequence[Samples], seconds: float, rate: int) -> bool:
    """Whether a segment's first chunks are enough for `pause`: they hold a sound, or as much quiet as the pause."""
    return sum(map(len, chunks)) >= seconds * rate or any(_quiet_length(chunk) < len(chunk) for chunk in chunks)


def pause(before: Samples, following: Sequence[Samples], seconds: float, rate: int) -> Iterator[Samples]:
    """Tops up the quiet that the two already have. It slopes down from one and up to the other, so nothing clicks."""
    after = np.concatenate([NOTHING, *following])
    length, ramp_length = round(seconds * rate), round(_RAMP_SECONDS * rate)
    present = _quiet_length(before[::-1][:length]) + _quiet_length(after[:length])
    length = max(length - present, 2 * ramp_length)
    ramp, blocks = np.sin(np.linspace(0, np.pi / 2, ramp_length)) ** 2, -(-length // (_BLOCK_SECONDS * rate))
    for index in range(blocks):
        block = np.zeros((length + index) // blocks, np.float32)
        if index == 0 and len(before):
            block[:ramp_length] = before[-1] * ramp[::-1]
        if index == blocks - 1 and len(after):
            block[-ramp_length:] = after[0] * ramp
        yield block


def trimmed(chunks: AsyncIterable[Samples], text: TextSegment, rate: int) -> AsyncIterable[Samples]:
    """Beside a pause that the text asks for, the model's own quiet may fill at most half of it."""

    def share(seconds: float) -> int:
        return round(max(_FAINT_SECONDS, seconds / 2 - _RAMP_SECONDS) * rate)

    if text.pause_before is not None:
        chunks = _trim_start(chunks, share(text.pause_before))
    if text.pause_after is not None:
        chunks = _trim_end(chunks, share(text.pause_after))
    return chunks


async def _trim_start(chunks: AsyncIterable[Samples], most: int) -> AsyncIterator[Samples]:
    held: list[Samples] | None = []
    async for chunk in chunks:
        if held is None:
            yield chunk
        elif _quiet_length(chunk) == len(chunk):
            held.append(chunk)
        else:
            start, held = np.concatenate([*held, chunk]), None
            yield start[max(0, _quiet_length(start) - most) :]
    for chunk in held or ():
        yield chunk


async def _trim_end(chunks: AsyncIterable[Samples], most: int) -> AsyncIterator[Samples]:
    held, quiet = NOTHING, 0  # what would be dropped if the speech ended now; the samples since the last sound
    async for chunk in chunks:
        own = _quiet_length(chunk[::-1])
        quiet = own + quiet * (own == len(chunk))
        held = np.concatenate([held, chunk])
        ready, held = np.split(held, [len(held) - max(0, quiet - most)])
        if len(ready):
            yield ready


def _quiet_length(samples: Samples) -> int:
    loud = ~(np.abs(samples) <= _QUIET)  # NaN too, so that it is never dropped unseen
    return int(loud.argmax()) if loud.any() else len(samples)


class Silence(AudioStream):
    """One patch of it, since players refuse an empty file."""

    def __init__(self, sample_rate: int) -> None:
        self._chunks = [np.zeros(round(PATCH_SECONDS * sample_rate), np.float32)]

    async def __anext__(self) -> Samples:
        if not self._chunks:
            raise StopAsyncIteration
        return self._chunks.pop()

    def close(self) -> None:
        self._chunks.clear()
