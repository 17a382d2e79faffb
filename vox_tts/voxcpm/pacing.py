"""When to launch the next step: early enough that the device never idles, and no earlier.

Launched a whole step ahead, it would be closed to whoever arrives meanwhile, who would wait a step longer for audio.
"""

import math
import time

from vox_tts.voxcpm.runner import Step

_LEAD_DECAY = 0.95  # at each step, so that a hold-up is remembered for some twenty steps


class Pacer:
    """Predicts when the running step will end, and sleeps until the next must be launched to follow it at once."""

    def __init__(self) -> None:
        # A step's fewest seconds on the device, by its rows. An estimate that is too short only launches early.
        self._fastest: dict[int, float] = {}
        # The most seconds that the host has lately taken, from when a launch was due until it was made.
        self._lead = 0.0
        self._due: float | None = None  # the time for the next launch
        self._began = 0.0  # the time at which the running step began

    def launched(self) -> None:
        """Note that a step has just been launched, and how late that was."""
        self._began = time.perf_counter()
        if self._due is not None:
            delay = self._began - self._due
            self._lead = max(delay, self._lead * _LEAD_DECAY)
            self._due = None

    def wait_for_end(self, step: Step) -> None:
        """Wait for the step to end, and note how long it took. A step that is queued behind it begins now."""
        seconds = step.timer.wait()
        rows = len(step.rows)
        self._fastest[rows] = min(seconds, self._fastest.get(rows, math.inf))
        self._began = time.perf_counter()
        self._due = None

    def sleep_during(self, step: Step) -> None:
        """Sleep until the launch after this step is due."""
        if step.timer.wait_for_start():  # it was behind a prefill
            self._began = time.perf_counter()
        ends = self._began + self._fastest.get(len(step.rows), 0)
        now = time.perf_counter()
        self._due = max(ends - self._lead, now)
        time.sleep(self._due - now)
