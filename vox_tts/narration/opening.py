"""The reference of a speaker that has none: its own first seconds."""

import numpy as np

from vox_tts.audio.clips import MAX_GOOD_SECONDS, MIN_GOOD_SECONDS
from vox_tts.audio.decoding import Recording
from vox_tts.engine import PATCH_SECONDS, Clip, Limits, Reference, Samples
from vox_tts.narration.generation import Generation
from vox_tts.narration.pauses import PAUSE_SECONDS, pause
from vox_tts.text.dividing import divide
from vox_tts.text.segmenting import Ending, TextSegment, join
from vox_tts.text.writing import milliseconds


def with_short_opening(segments: list[TextSegment], limits: Limits) -> list[TextSegment]:
    """The segments, with one cut in two if it would make the opening too long to be continued."""
    spoken = 0.0  # seconds of the opening so far
    for index, segment in enumerate(segments):
        if segment.voice is not None:
            continue
        total = spoken + milliseconds(segment.text) / 1000
        if total >= MIN_GOOD_SECONDS:
            return [*segments[:index], *_opening_and_rest(segment, spoken, limits), *segments[index + 1 :]]
        spoken = total + PAUSE_SECONDS[segment.ending]
    return segments


def _opening_and_rest(segment: TextSegment, spoken: float, limits: Limits) -> list[TextSegment]:
    """Never cut within a clause, where a full stop would be heard. A long opening costs only some likeness."""
    seconds = milliseconds(segment.text) / 1000
    for longest in (limits.opening_seconds, limits.continued_clip_seconds):
        if spoken + seconds <= longest:
            break
        earliest = max(MIN_GOOD_SECONDS - spoken, limits.shortest_seconds)
        latest = min(longest - spoken, seconds - limits.shortest_seconds)
        head, rest = divide(segment.text, 1000 * earliest, 500 * (earliest + latest), 1000 * latest)
        if rest and head.ending != "word":
            return segment.in_parts([head, TextSegment(rest, segment.ending)])
    return [segment]


class Opening:
    """Grows by whole segments, so that its transcript is known, until it is long enough to clone well."""

    def __init__(self, sample_rate: int, clip_sample_rate: int) -> None:
        self._sample_rate = sample_rate
        self._clip_sample_rate = clip_sample_rate
        self._samples: Samples = np.empty(0, np.float32)
        self._transcript = ""
        self._is_cut = False  # short of its transcript's end
        self._ending: Ending | None = None

    @property
    def is_complete(self) -> bool:
        return len(self._samples) >= MIN_GOOD_SECONDS * self._sample_rate

    def add(self, generation: Generation) -> None:
        samples = generation.samples()
        # Only its first patch, since the names of segments that `say` has left on disk follow from this clip's samples.
        start = samples[: round(PATCH_SECONDS * self._sample_rate)]
        gap = [*pause(self._samples, [start], PAUSE_SECONDS[self._ending], self._sample_rate)] if self._ending else []
        self._samples = np.concatenate([self._samples, *gap, samples])
        self._transcript = join([self._transcript, generation.text]) if self._transcript else generation.text
        self._ending = generation.ending
        self._is_cut |= generation.failed or generation.reached_limit

    def reference(self) -> Reference:
        samples = self._samples[: MAX_GOOD_SECONDS * self._sample_rate]
        clip = Clip(Recording(samples, self._sample_rate).resampled(self._clip_sample_rate))
        if self._is_cut or len(samples) < len(self._samples):
            return Reference(clip, is_opening=True)
        # With the space that goes before more of the same script.
        transcript = join([self._transcript] * 2).removesuffix(self._transcript)
        return Reference(clip, transcript, "both", is_opening=True)
