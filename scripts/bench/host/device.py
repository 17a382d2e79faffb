"""The pretend device. As a program, this is `vox-tts` with it in the place of the graphs' replays.

    python device.py CHECKOUT SHARED_FILE serve ...

It runs on earlier checkouts too, so it imports nothing of the benchmark's, and vox-tts only once the path is set.
"""

import ctypes
import sys
import time
from collections.abc import Callable
from functools import partial, partialmethod
from mmap import mmap
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


class Shared(ctypes.Structure):
    """The pretend device's settings and its step counter, in a file that the benchmark and the server both map."""

    _fields_ = (
        ("step_seconds", ctypes.c_double),  # set by the benchmark; a prefill takes no time
        ("patches", ctypes.c_int64),  # set by the benchmark: every segment stops after so many
        ("steps", ctypes.c_int64),  # launched so far
    )

    @classmethod
    def open(cls, path: Path) -> Self:
        """Map the file, which is made if it is missing."""
        with path.open("ab+") as file:
            file.truncate(ctypes.sizeof(cls))
            return cls.from_buffer(mmap(file.fileno(), 0))


class Device:
    """A device whose steps only take time.

    As on a GPU, a step begins when the one before has ended, and whoever waits for it releases the GIL.
    """

    def __init__(self, shared: Shared) -> None:
        self.shared = shared
        self.idle_at = 0.0  # when the last step that was launched ends

    def step(self, patch: NDArray[np.float32], stop_margin: NDArray[np.float32], blocks: bool) -> None:
        """Launch a step, which counts each row's patches and stops the rows that have made enough."""
        patches_made = patch[:, 0, 0]  # which is zero in a new row, and moves with it
        patches_made += 1
        stop_margin[:] = patches_made - self.shared.patches + 0.5
        self.shared.steps += 1
        self.idle_at = max(self.idle_at, time.perf_counter()) + self.shared.step_seconds
        if blocks:
            _sleep_until(self.idle_at)


class Timer:
    """Takes the place of `vox_tts.voxcpm.device.Timer`, and waits for the pretend device."""

    def __init__(self, device: Device, _: object) -> None:
        self._device = device

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._ends_at = self._device.idle_at
        self._seconds = float(self._device.shared.step_seconds)

    def wait_for_start(self) -> bool:
        return False  # a prefill takes no time

    def wait(self) -> float:
        if self._ends_at:
            _sleep_until(self._ends_at)
            self._ends_at = 0
        return self._seconds


def _sleep_until(moment: float) -> None:
    time.sleep(max(0, moment - time.perf_counter()))  # which releases the GIL even for no time, as CUDA's waits do


def _vowels(rows: int, samples: int) -> NDArray[np.float64]:
    """Return a patch of harmonics over breath for each row, since a codec's work depends on what it is given."""
    periods = 16 + np.arange(rows) % 24  # in a patch, which is 100 to 250 Hz
    cycles = np.arange(samples) / samples * periods[:, None]  # [rows, samples]
    voiced = sum(np.sin(2 * np.pi * harmonic * cycles) / harmonic for harmonic in range(1, 30))
    breath = np.random.default_rng(0).normal(0, 0.005, (rows, samples))
    return 0.1 * voiced + breath


def _on_one_thread(function: Callable[..., object]) -> Callable[..., object]:
    """Wrap a copy that a GPU would make, so that it does not set the host's threads spinning. The rest has them all."""
    openmp = ctypes.CDLL(None)  # which torch has loaded. Its own call for this is far slower

    def call(*arguments: object) -> object:
        threads = openmp.omp_get_max_threads()
        openmp.omp_set_num_threads(1)
        try:
            return function(*arguments)
        finally:
            openmp.omp_set_num_threads(threads)

    return call


def _install(device: Device) -> None:
    """Patch the engine, so that it replays the pretend device's steps as if they were CUDA graphs."""
    from vox_tts.voxcpm import graphs, prefill, runner, state
    from vox_tts.voxcpm.engine import VoxCpmEngine

    # A checkout without a timer waits for each step straight after launching it.
    blocks = not hasattr(runner, "Timer")

    def step_graphs(self: Any, capture: object) -> dict[tuple[int, int], object]:
        slots = self.buffers
        slots.audio.numpy()[:] = _vowels(*slots.audio.shape)
        step = partial(device.step, slots.patch.numpy(), slots.stop_margin.numpy(), blocks)
        return {(rows, slots.kv.shape[-2]): step for rows in self.buckets()}

    def prefill_graphs(self: Any, capture: object) -> dict[tuple[int, int], object]:
        return {(rows, self.buffers.kv.shape[-2]): lambda: None for rows in self.buckets()}

    replacements = [
        (graphs.StepGraphs, "_capture_all", step_graphs),
        (graphs.PrefillGraphs, "_capture_all", prefill_graphs),
        (runner, "Timer", partial(Timer, device)),
        (VoxCpmEngine, "__init__", partialmethod(VoxCpmEngine.__init__, capture=lambda function: function)),
    ]
    for owner, name, replacement in replacements:
        setattr(owner, name, replacement)

    device_copies = [
        (runner, "download"),
        (state.Slots, "move"),
        (state.Slots, "vacate"),
        (prefill.Prefiller, "start_streams"),
    ]
    for owner, name in device_copies:
        if hasattr(owner, name):  # an early checkout may not
            setattr(owner, name, _on_one_thread(getattr(owner, name)))


if __name__ == "__main__":
    checkout = Path(sys.argv.pop(1))
    shared_file = Path(sys.argv.pop(1))
    sys.path[:1] = [str(checkout), str(checkout / "serving"), str(checkout / "demo")]  # in place of this folder
    _install(Device(Shared.open(shared_file)))

    from vox_serving.cli import main

    sys.exit(main())
