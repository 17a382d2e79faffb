"""`max_new_tokens`, shared out over a request's segments."""

import math
from dataclasses import replace

from vox_tts.engine import LONGEST_SEGMENT, PATCH_SECONDS
from vox_tts.narration.generation import Generation
from vox_tts.narration.pauses import PAUSE_SECONDS, SCENE_SECONDS
from vox_tts.text.segmenting import TextSegment


class Budget:
    """In patches. A segment that is still being made counts as the longest there can be."""

    def __init__(self, patches: int) -> None:
        self._patches = patches
        self._has_begun = False
        self._unsettled: list[Generation] = []

    def fit(self, text: TextSegment) -> TextSegment:
        """Pays for the pause before it. If that takes all that is left, the words are dropped."""
        seconds, left = text.pause_before or (text.opens_scene and self._has_begun) * SCENE_SECONDS, self.left()
        self._patches, self._has_begun = self._patches - math.ceil(seconds / PATCH_SECONDS), True
        return text if self.left() > 0 else replace(text, text="", written=(), pause_before=left * PATCH_SECONDS)

    def charge(self, generation: Generation) -> None:
        self._unsettled.append(generation)

    def left(self) -> int:
        while self._unsettled and self._unsettled[0].task.done():
            self._patches -= self._cost(self._unsettled.pop(0))
        return self._patches - sum(map(self._cost, self._unsettled))

    def is_ample(self, text: TextSegment) -> bool:
        """Whether the next segment can't be cut, however the others end, and so need not wait for them."""
        return self.left() > LONGEST_SEGMENT + math.ceil((text.pause_before or SCENE_SECONDS) / PATCH_SECONDS)

    def _cost(self, generation: Generation) -> int:
        made = generation.patches if generation.task.done() else LONGEST_SEGMENT
        return math.ceil(made + PAUSE_SECONDS[generation.ending] / PATCH_SECONDS)
