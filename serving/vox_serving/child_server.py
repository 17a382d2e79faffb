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

_VOX_TTS = (sys.executable, "-m", "vox_serving.cli")
_GREETING = re.compile(r"Serving .* at (?P<url>\S+)\. Try")


@dataclass(frozen=True)
class LiveServer:
    """A server that is running in a child process."""

    url: str
    process: subprocess.Popen[bytes]
    log: Path  # stdout and stderr


@contextmanager
def live_server(*flags: str, program: Sequence[str | Path] = _VOX_TTS) -> Iterator[LiveServer]:
    """Run a server for the length of the block, which begins once the model is warm.

    The server runs in an empty folder, so paths in `flags` must be absolute.
    """
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "log"
        command = [*program, "serve", "--port", "0", *flags]
        with log.open("wb") as output:
            process = subprocess.Popen(command, stdout=output, stderr=output, cwd=folder)
        try:
            url = _wait_for_url(process, log)
            yield LiveServer(url, process, log)
        finally:
            _stop(process)


def _wait_for_url(process: subprocess.Popen[bytes], log: Path) -> str:
    """Wait for the server's greeting, and return the address in it."""
    while True:
        greeting = _GREETING.search(log.read_text(errors="replace"))
        if greeting:
            return greeting["url"]
        if process.poll() is not None:
            raise RuntimeError(f"The server exited with {process.returncode}:\n{log.read_text()}")
        time.sleep(0.05)


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(30)
    finally:
        process.kill()
