"""A model whose long speech is still under way whenever a test looks, however fast the machine is."""

import signal
import sys
import threading
import weakref

import torch

from vox_serving.child_server import live_server
from vox_serving.cli import main
from vox_tts.voxcpm.device import Timer
from vox_tts.voxcpm.runner import Runner, Step

HELD_AT = 10  # patches
RELEASE = signal.SIGUSR1

_released = threading.Event()
_steps_taken = weakref.WeakKeyDictionary()  # by row


def held_launch(runner, launch=Runner.launch):
    """Stand in for `Runner.launch`, and step only while some stream is short of `HELD_AT`.

    Otherwise it gives a step without rows, so that the worker still admits, drops and closes.
    """
    is_held = all(_steps_taken.get(row, 0) >= HELD_AT for row in runner.rows)
    if is_held and not _released.wait(0.01):
        return Step(rows=[], timer=Timer(runner.model.device), outputs=torch.empty(0))
    for row in runner.rows:
        _steps_taken[row] = _steps_taken.get(row, 0) + 1
    return launch(runner)


def held_server(*flags):
    """Return a `live_server` whose streams are held until its process is sent `RELEASE`."""
    return live_server(*flags, program=[sys.executable, __file__])


if __name__ == "__main__":
    Runner.launch = held_launch
    signal.signal(RELEASE, lambda *_: _released.set())
    sys.exit(main())
