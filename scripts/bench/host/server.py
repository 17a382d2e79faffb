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
    url: str
    process: psutil.Process
    device: device.Shared

    def cpu_seconds(self) -> float:
        times = self.process.cpu_times()
        return times.user + times.system

    def audio_seconds(self) -> float:
        """Of the requests that have ended."""
        with urlopen(f"{self.url}/metrics") as reply:
            (figure,) = re.findall(r"^vox_tts_audio_seconds_total (\S+)", reply.read().decode(), re.MULTILINE)
        return float(figure)

    async def gil_share(self, seconds: int) -> float | None:
        """Of the next `seconds`, in which some thread holds the GIL. None without py-spy, or its right to look."""
        if not _PY_SPY:
            return None
        with tempfile.NamedTemporaryFile("r") as stacks:
            flags = f"--gil --nonblocking --format=raw --rate={_GIL_SAMPLES_A_SECOND} --duration={seconds}".split()
            command = [_PY_SPY, "record", *flags, f"--pid={self.process.pid}", f"--output={stacks.name}"]
            output = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
        # A sample is an error when the stack changes as it is read, which only the GIL's holder can do.
        counts = re.search(r"Samples: (\d+) Errors: (\d+)", output.stdout)
        return counts and sum(map(int, counts.groups())) / _GIL_SAMPLES_A_SECOND / seconds


@contextmanager
def serving(checkout: Path, model: Path, streams: int) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        shared = device.Shared.open(path := Path(folder) / "shared")
        flags = {"model": model, "device": "cpu", "max-streams": streams, "max-queue": 512, "voices-dir": folder}
        flags["dtype"] = "float32"  # the pretend device writes through numpy, which has no bf16
        program = sys.executable, device.__file__, checkout, path
        with live_server(*(f"--{name}={value}" for name, value in flags.items()), program=program) as server:
            yield Server(server.url, psutil.Process(server.process.pid), shared)
