"""`max_new_tokens`, shared out over a request's segments."""

import math
from collections import deque
from dataclasses import replace

from vox_tts.engine import LONGEST_SEGMENT, PATCH_SECONDS
from vox_tts.narration.generation import Generation
from vox_tts.narration.pauses import PAUSE_SECONDS, SCENE_SECONDS
from vox_tts.text.segment import TextSegment


class TokenBudget:
    """The patches that a request may still use. A segment that is being made counts as the longest there can be."""

    def __init__(self, patches: int) -> None:
        self._patches = patches
        self._has_begun = False
        self._unsettled: deque[Generation] = deque()

    def fit(self, text: TextSegment) -> TextSegment:
        """Pay for the pause before a segment. If that takes all that is left, return the pause without the words."""
        left = self.left()
        if text.pause_before:
            self._patches -= _patches_in(text.pause_before)
        elif text.opens_scene and self._has_begun:
            self._patches -= _patches_in(SCENE_SECONDS)
        self._has_begun = True
        if self.left() > 0:
            return text
        return replace(text, text="", written=(), pause_before=left * PATCH_SECONDS)

    def charge(self, generation: Generation) -> None:
        self._unsettled.append(generation)

    def left(self) -> int:
        while self._unsettled and self._unsettled[0].task.done():
            self._patches -= _cost(self._unsettled.popleft())
        return self._patches - sum(map(_cost, self._unsettled))

    def is_ample(self, text: TextSegment) -> bool:
        """Whether the next segment can't be cut, however the others end, and so need not wait for them."""
        return self.left() > LONGEST_SEGMENT + _patches_in(text.pause_before or SCENE_SECONDS)


def _cost(generation: Generation) -> int:
    """The patches of a segment and the pause after it."""
    made = generation.patches if generation.task.done() else LONGEST_SEGMENT
    return math.ceil(made + PAUSE_SECONDS[generation.source.ending] / PATCH_SECONDS)


def _patches_in(seconds: float) -> int:
    return math.ceil(seconds / PATCH_SECONDS)
