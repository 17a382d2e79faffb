"""When to launch the next step: early enough that the device never idles, and no earlier.

Launched a whole step ahead, it would be closed to whoever arrives meanwhile, who would wait a step longer for audio.
"""

import math
import time

from vox_tts.voxcpm.runner import Step

_FADING = 0.95  # of the lead, at each step: a hold-up is remembered for some twenty


class Pacer:
    def __init__(self) -> None:
        self._fastest: dict[int, float] = {}  # seconds on the device, by rows. Too few only launches early
        self._lead = 0.0  # the longest that the host has lately taken, from when a launch was due until it was made
        self._due: float | None = None
        self._began = 0.0  # the running step

    def launched(self) -> None:
        self._began = time.perf_counter()
        if self._due is not None:
            self._lead, self._due = max(self._began - self._due, self._lead * _FADING), None

    def ended(self, step: Step) -> None:
        """Waits for that."""
        self._fastest[len(step.rows)] = min(step.timer.wait(), self._fastest.get(len(step.rows), math.inf))
        self._began, self._due = time.perf_counter(), None

    def sleep_during(self, step: Step) -> None:
        if step.timer.wait_for_start():  # behind a prefill
            self._began = time.perf_counter()
        ends = self._began + self._fastest.get(len(step.rows), 0)
        self._due = max(ends - self._lead, now := time.perf_counter())
        time.sleep(self._due - now)
