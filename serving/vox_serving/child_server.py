"""Run `vox-tts serve` as a child process on a free loopback port, for the round trip, tests and benchmarks."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

_VOX_TTS = sys.executable, "-m", "vox_serving.cli"


@dataclass(frozen=True)
class LiveServer:
    url: str
    process: subprocess.Popen[bytes]
    log: Path  # stdout and stderr


@contextmanager
def live_server(*flags: str, program: Sequence[str | Path] = _VOX_TTS) -> Iterator[LiveServer]:
    """Enters once the model is warm. The server runs in an empty folder, so paths in `flags` must be absolute."""
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder) / "log").open("wb") as output:
        command = [*program, "serve", "--port", "0", *flags]
        process = subprocess.Popen(command, stdout=output, stderr=output, cwd=folder)
        try:
            while not (greeting := re.search(r"Serving .* at (\S+)\. Try", log.read_text(errors="replace"))):
                if process.poll() is not None:
                    raise RuntimeError(f"The server exited with {process.returncode}:\n{log.read_text()}")
                time.sleep(0.05)
            yield LiveServer(greeting[1], process, log)
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()
