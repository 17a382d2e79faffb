"""`max_new_tokens`, shared out over a request's segments."""

import math

from vox_tts.engine import LONGEST_SEGMENT, PATCH_SECONDS
from vox_tts.narration.generation import Generation
from vox_tts.narration.pauses import PAUSE_SECONDS


class Budget:
    """In patches. A segment that is still being made counts as the longest there can be."""

    def __init__(self, patches: int) -> None:
        self._patches = patches
        self._unsettled: list[Generation] = []

    def charge(self, generation: Generation) -> None:
        self._unsettled.append(generation)

    def left(self) -> int:
        while self._unsettled and self._unsettled[0].task.done():
            self._patches -= self._cost(self._unsettled.pop(0))
        return self._patches - sum(map(self._cost, self._unsettled))

    def is_ample(self) -> bool:
        """Whether the next segment can't be cut, however the others end, and so need not wait for them."""
        return self.left() > LONGEST_SEGMENT

    def _cost(self, generation: Generation) -> int:
        made = generation.patches if generation.task.done() else LONGEST_SEGMENT
        return math.ceil(made + PAUSE_SECONDS[generation.ending] / PATCH_SECONDS)
