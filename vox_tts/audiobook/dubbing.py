"""Dubbing: placing each cue's speech on one track, at the cue's time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from vox_tts.audio.shaping import Shaper
from vox_tts.documents.document import Cue
from vox_tts.engine import Samples
from vox_tts.errors import InvalidRequestError
from vox_tts.text.segment import TextSegment
from vox_tts.text.writing_systems import join

DEFAULT_MAX_SPEED = 1.3
_HIGHEST_SPEED = 4

_SOUND = 0.01  # of a cue's peak: -40 dB. Being relative, it holds for a quiet voice, and after any change of loudness
# A word begins and ends more quietly than that, so this much is kept around it.
_LEAD_SECONDS = 0.025
_TAIL_SECONDS = 0.05
_FADE_SECONDS = 0.005
_BLOCK_SECONDS = 2  # a long silence is given out in parts, and never held whole


@dataclass(frozen=True)
class DubbedCue:
    """Where a cue's speech was placed. Times are in seconds.

    Attributes:
        number: The cue's place in its file, from 1.
        start, end: Its first and last sound on the track.
        late: How long after the cue's time it starts, since the one before ran over.
        sped_up: The factor by which it was made faster to fit, or 1.
        over: How far it runs into the next cue's time even so.
    """

    number: int
    text: str
    start: float
    end: float
    late: float
    sped_up: float
    over: float


def checked_max_speed(max_speed: float | None, cues: Sequence[Cue]) -> float:
    if max_speed is None:
        return DEFAULT_MAX_SPEED
    if not cues:
        raise InvalidRequestError("--max-speed fits cues to their times, so it needs an .srt or .vtt file.")
    if not 1 <= max_speed <= _HIGHEST_SPEED:
        raise InvalidRequestError(f"--max-speed must be from 1 to {_HIGHEST_SPEED}, such as {DEFAULT_MAX_SPEED}.")
    return max_speed


class Track:
    """One track for all the cues. Positions are counted in whole samples from its start, so that nothing drifts.

    Args:
        segments: The cues' segments, as they were written.
        model_rate, rate: Those of the speech that it is given, and of the track.
        speed, max_speed: The speech's usual speed, and the most that a cue gets in order to fit.
        delay: The samples of quiet that the file's codec puts before the track.

    Attributes:
        placed: The cues so far.
    """

    def __init__(
        self,
        cues: Sequence[Cue],
        segments: Sequence[TextSegment],
        model_rate: int,
        rate: int,
        speed: float,
        max_speed: float,
        delay: int,
    ) -> None:
        self.placed: list[DubbedCue] = []
        self._model_rate = model_rate
        self._rate = rate
        self._speed = speed
        self._max_speed = max(speed, max_speed)
        self._length = max(cue.end_ms for cue in cues) * rate // 1000
        self._position = delay

        by_cue = groupby((segment for segment in segments if segment.text), key=lambda segment: segment.cue)
        self._texts = {number: join(segment.text for segment in its) for number, its in by_cue}
        self._cues = {cue.number: cue for cue in cues if cue.number in self._texts}
        self._following = dict(pairwise(self._cues.values()))

    def place(self, speech: Iterable[tuple[TextSegment, Samples]]) -> Iterator[Samples]:
        """Yield the track, from each chunk of speech with its segment. It lasts at least until the last cue's end."""
        for number, chunks in groupby(speech, key=lambda each: each[0].cue):
            samples = _sounding_part(np.concatenate([chunk for _, chunk in chunks]), self._model_rate)
            if number in self._cues and len(samples):
                yield from self._place(self._cues[number], samples)
        yield from self._silence_until(self._length)

    def _place(self, cue: Cue, samples: Samples) -> Iterator[Samples]:
        start = max(self._due(cue), self._position)
        following = self._following.get(cue)
        room = self._due(following) - start if following else np.inf
        length = len(samples) * self._rate / self._model_rate  # at the model's own speed
        speed = float(np.clip(length / max(room, 1), self._speed, self._max_speed))
        fitted = Shaper(self._model_rate, self._rate, speed).push(samples, last=True)

        yield from self._silence_until(start)
        yield fitted
        self._position += len(fitted)
        self.placed.append(
            DubbedCue(
                cue.number,
                self._texts[cue.number],
                start=round(start / self._rate + _LEAD_SECONDS / speed, 3),
                end=round(self._position / self._rate - _TAIL_SECONDS / speed, 3),
                late=round((start - self._due(cue)) / self._rate, 3),
                sped_up=speed / self._speed,
                over=round(max(0, len(fitted) - room) / self._rate, 3),
            )
        )

    def _due(self, cue: Cue) -> int:
        """Return the position at which a cue's samples must begin, for its first sound to come at its time."""
        return max(0, round((cue.start_ms / 1000 - _LEAD_SECONDS / self._speed) * self._rate))

    def _silence_until(self, position: int) -> Iterator[Samples]:
        while self._position < position:
            length = min(position - self._position, _BLOCK_SECONDS * self._rate)
            self._position += length
            yield np.zeros(length, np.float32)


def _sounding_part(samples: Samples, rate: int) -> Samples:
    """Return the samples from the first sound to the last, with a lead and a tail of fixed lengths that fade."""
    levels = np.abs(samples)
    sounds = np.flatnonzero(levels > _SOUND * levels.max())
    if not len(sounds):
        return samples[:0]
    lead = round(_LEAD_SECONDS * rate)
    tail = round(_TAIL_SECONDS * rate)
    part = np.pad(samples, (lead, tail))[sounds[0] : lead + sounds[-1] + tail + 1]
    fade = np.linspace(0, 1, round(_FADE_SECONDS * rate), dtype=np.float32)
    part[: len(fade)] *= fade
    part[-len(fade) :] *= fade[::-1]
    return part
