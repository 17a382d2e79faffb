"""One checkout's server on the pretend device, and the meters on its process."""

import asyncio
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.request import urlopen

import psutil

from bench.host import device
from vox_serving.child_server import live_server

_PY_SPY = shutil.which("py-spy", path=Path(sys.executable).parent) or shutil.which("py-spy")
_GIL_SAMPLES_A_SECOND = 100


@dataclass(frozen=True)
class Server:
    """A running server, with the settings of its pretend device."""

    url: str
    process: psutil.Process
    device: device.Shared

    def cpu_seconds(self) -> float:
        times = self.process.cpu_times()
        return times.user + times.system

    def audio_seconds(self) -> float:
        """Return the audio of all the requests that have ended, from the server's metrics."""
        with urlopen(f"{self.url}/metrics") as reply:
            (figure,) = re.findall(r"^vox_tts_audio_seconds_total (\S+)", reply.read().decode(), re.MULTILINE)
        return float(figure)

    async def gil_share(self, seconds: int) -> float | None:
        """Sample the share of the next `seconds` in which the GIL is held. None if py-spy is missing or barred."""
        if not _PY_SPY:
            return None
        with tempfile.NamedTemporaryFile("r") as stacks:
            command = [
                _PY_SPY,
                "record",
                "--gil",
                "--nonblocking",
                "--format=raw",
                f"--rate={_GIL_SAMPLES_A_SECOND}",
                f"--duration={seconds}",
                f"--pid={self.process.pid}",
                f"--output={stacks.name}",
            ]
            result = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
        counts = re.search(r"Samples: (\d+) Errors: (\d+)", result.stdout)
        if not counts:
            return None
        # A sample is an error when the stack changes as it is read, which only the GIL's holder can do.
        samples_held = int(counts[1]) + int(counts[2])
        return samples_held / _GIL_SAMPLES_A_SECOND / seconds


@contextmanager
def serving(checkout: Path, model: Path, streams: int) -> Iterator[Server]:
    """Run the checkout's `vox-tts serve` on the pretend device."""
    with tempfile.TemporaryDirectory() as folder:
        shared_file = Path(folder) / "shared"
        shared = device.Shared.open(shared_file)
        flags = [
            f"--model={model}",
            "--device=cpu",
            "--dtype=float32",  # the pretend device writes through numpy, which has no bf16
            f"--max-streams={streams}",
            "--max-queue=512",
            f"--voices-dir={folder}",
        ]
        program = (sys.executable, device.__file__, checkout, shared_file)
        with live_server(*flags, program=program) as server:
            yield Server(server.url, psutil.Process(server.process.pid), shared)
