"""A model whose long speech is still under way whenever a test looks, however fast the machine is."""

import signal
import sys
import threading

from vox_serving.child_server import live_server
from vox_serving.cli import main
from vox_tts.voxcpm.worker import Worker

HELD_AT = 10  # patches
RELEASE = signal.SIGUSR1

_released = threading.Event()


def held_step(worker, runner, step=Worker._step):
    """For `Worker._step`. It steps only for streams short of `HELD_AT`, and still admits, drops and closes."""
    if all(job.patches >= HELD_AT for job in worker._rows) and worker._rows and not _released.is_set():
        worker._collect(runner)
        worker._outbox.send()
        _released.wait(0.01)
    else:
        step(worker, runner)


def held_server(*flags):
    """A `live_server` that takes held steps until its process is sent `RELEASE`."""
    return live_server(*flags, program=[sys.executable, __file__])


if __name__ == "__main__":
    Worker._step = held_step
    signal.signal(RELEASE, lambda *_: _released.set())
    sys.exit(main())
