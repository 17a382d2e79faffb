"""Where results came from, without anything that names the machine or its user."""

import os
import platform
import re
import shlex
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

_SECRETS = {"--api-key": "KEY", "--url": "URL"}


def command(arguments: Sequence[str]) -> str:
    words = ["scripts/benchmark.py"]
    for argument in arguments:
        for word in argument.split("=", 1) if argument.startswith("--") else [argument]:
            words.append(_SECRETS.get(words[-1]) or (Path(word).name if word.startswith(("/", "~")) else word))
    return shlex.join(words)


def host() -> dict[str, str | int]:
    cpu = platform.processor() or platform.machine()
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            cpu = found[1]
    return {
        "system": platform.system(),
        "cpu": cpu,
        "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1,
        "memory": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
    }


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("torch", "triton", "numpy", "voxcpm"):
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    with suppress(OSError, subprocess.CalledProcessError):
        git = ["git", "--no-optional-locks", "describe", "--always"]
        found["vox-tts"] = subprocess.check_output(git, cwd=Path(__file__).parent, stderr=subprocess.DEVNULL).decode()
    return {name: version.strip() for name, version in found.items()}
