"""The opening: a speaker's own first seconds, which become its reference if it was given none."""

from collections.abc import Container

import numpy as np

from vox_tts.audio.clips import MAX_GOOD_SECONDS, MIN_GOOD_SECONDS
from vox_tts.audio.decoding import Recording
from vox_tts.engine import PATCH_SECONDS, Clip, Limits, Reference, Samples
from vox_tts.narration.pauses import NOTHING, PAUSE_SECONDS, pause
from vox_tts.text.resizing import divide
from vox_tts.text.segment import Ending, TextSegment
from vox_tts.text.writing_systems import join, milliseconds


class Opening:
    """An opening in the making. It grows by whole segments, so that its transcript is known, until it clones well."""

    def __init__(self, sample_rate: int, clip_sample_rate: int) -> None:
        self._sample_rate = sample_rate
        self._clip_sample_rate = clip_sample_rate
        self._samples = NOTHING
        self._transcript = ""
        self._is_cut = False
        self._ending: Ending | None = None  # of the latest segment

    @property
    def is_complete(self) -> bool:
        return len(self._samples) >= MIN_GOOD_SECONDS * self._sample_rate

    def add(self, samples: Samples, text: str, ending: Ending, *, is_cut: bool = False) -> None:
        """Append a segment's speech, after a pause. One that `is_cut` may stop short of its text's end."""
        silence: list[Samples] = []
        if self._ending:
            # Only its first patch counts, since earlier releases named their files after this clip's samples.
            start = samples[: round(PATCH_SECONDS * self._sample_rate)]
            silence = list(pause(self._samples, [start], PAUSE_SECONDS[self._ending], self._sample_rate))
            text = join([self._transcript, text])
        self._samples = np.concatenate([self._samples, *silence, samples])
        self._transcript = text
        self._ending = ending
        self._is_cut |= is_cut

    def reference(self) -> Reference:
        """Return the opening so far, with its transcript if the clip says all of that."""
        samples = self._samples[: MAX_GOOD_SECONDS * self._sample_rate]
        clip = Clip(Recording(samples, self._sample_rate).resampled(self._clip_sample_rate))
        if self._is_cut or len(samples) < len(self._samples):
            return Reference(clip, is_opening=True)
        # With the space that goes before more of the same script.
        transcript = join([self._transcript, self._transcript]).removesuffix(self._transcript)
        return Reference(clip, transcript, "both", is_opening=True)


def with_short_opening(segments: list[TextSegment], limits: Limits, voices: Container[str | None]) -> list[TextSegment]:
    """Return the segments, with one cut in two if it would make a speaker's opening too long to be continued.

    `voices` are the values of a segment's `voice` that mean this speaker.
    """
    spoken = 0.0  # seconds of the opening so far
    for index, segment in enumerate(segments):
        if segment.voice not in voices:
            continue
        total = spoken + milliseconds(segment.text) / 1000
        if total >= MIN_GOOD_SECONDS:
            return segments[:index] + _opening_and_rest(segment, spoken, limits) + segments[index + 1 :]
        spoken = total + PAUSE_SECONDS[segment.ending]
    return segments


def _opening_and_rest(segment: TextSegment, spoken: float, limits: Limits) -> list[TextSegment]:
    """Cut the segment that completes the opening, if it is too long and has a sentence or a clause to cut at.

    Within a clause a full stop would be heard, whereas a long opening costs only some likeness.
    """
    seconds = milliseconds(segment.text) / 1000
    for longest in (limits.opening_seconds, limits.continued_clip_seconds):
        if spoken + seconds <= longest:
            break
        earliest = max(MIN_GOOD_SECONDS - spoken, limits.shortest_seconds)
        latest = min(longest - spoken, seconds - limits.shortest_seconds)
        middle = (earliest + latest) / 2
        head, rest = divide(segment.text, 1000 * earliest, 1000 * middle, 1000 * latest)
        if rest and head.ending != "word":
            return segment.in_parts([head, TextSegment(rest, segment.ending)])
    return [segment]
