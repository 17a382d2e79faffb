"""The reference of a speaker that has none: its own first seconds."""

import numpy as np

from vox_tts.audio.clips import MAX_GOOD_SECONDS, MIN_GOOD_SECONDS
from vox_tts.audio.decoding import Recording
from vox_tts.engine import Clip, Reference, Samples
from vox_tts.narration.generation import Generation
from vox_tts.narration.pauses import PAUSE_SECONDS, pause
from vox_tts.text.segmenting import Ending, join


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
        gap = [*pause(self._samples, samples, PAUSE_SECONDS[self._ending], self._sample_rate)] if self._ending else []
        self._samples = np.concatenate([self._samples, *gap, samples])
        self._transcript = join([self._transcript, generation.text]) if self._transcript else generation.text
        self._ending = generation.ending
        self._is_cut |= generation.failed or generation.reached_limit

    def reference(self) -> Reference:
        samples = self._samples[: MAX_GOOD_SECONDS * self._sample_rate]
        clip = Clip(Recording(samples, self._sample_rate).resampled(self._clip_sample_rate))
        if self._is_cut or len(samples) < len(self._samples):
            return Reference(clip, is_opening=True)
        # The prompt puts the next text directly after the transcript, which must bring its own space.
        transcript = join([self._transcript] * 2).removesuffix(self._transcript)
        return Reference(clip, transcript, "both", is_opening=True)
