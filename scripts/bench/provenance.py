"""Where results came from, without anything that names the machine or its user."""

import os
import platform
import re
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

_PLACEHOLDERS = {"--api-key": "KEY", "--url": "URL"}  # for the values of these flags


def command(arguments: Sequence[str]) -> str:
    """Return the command line, with no key, address or absolute path."""
    words = ["scripts/benchmark.py"]
    for word in _split_flags(arguments):
        previous = words[-1]
        if previous in _PLACEHOLDERS:
            words.append(_PLACEHOLDERS[previous])
        elif word.startswith(("/", "~")):
            words.append(Path(word).name)
        else:
            words.append(word)
    return shlex.join(words)


def _split_flags(arguments: Sequence[str]) -> Iterator[str]:
    """Yield the arguments, with `--flag=value` as two."""
    for argument in arguments:
        if argument.startswith("--"):
            yield from argument.split("=", 1)
        else:
            yield argument


def host() -> dict[str, str | int]:
    """Return the operating system, the CPU, the cores that this process may use, and the memory in bytes."""
    return {
        "system": platform.system(),
        "cpu": _cpu_name(),
        "cores": _usable_cores(),
        "memory": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
    }


def _cpu_name() -> str:
    with suppress(OSError):
        match = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
        if match:
            return match[1]
    return platform.processor() or platform.machine()


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def versions() -> dict[str, str]:
    """Return the versions of Python, of the installed packages that bear on speed, and of this checkout."""
    found = {"python": platform.python_version()}
    for package in ("torch", "triton", "numpy", "voxcpm"):
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    with suppress(OSError, subprocess.CalledProcessError):
        git = ["git", "--no-optional-locks", "describe", "--always"]
        commit = subprocess.check_output(git, cwd=Path(__file__).parent, stderr=subprocess.DEVNULL, text=True)
        found["vox-tts"] = commit.strip()
    return found
