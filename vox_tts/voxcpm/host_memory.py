"""The memory that Linux would still give this process: the machine's, within any container's limit."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple


class _Layout(NamedTuple):
    """Where one version of control groups keeps a group's limit and its use."""

    mount: str
    limit_file: str
    # The fields of memory.stat that count against the limit and can't be reclaimed. The checkpoint's pages count too,
    # but the system drops those when it needs the room.
    used_fields: tuple[str, ...]


# By the controller that /proc/self/cgroup names. Version 2 names none.
_LAYOUTS = {
    "": _Layout("sys/fs/cgroup", "memory.max", ("anon", "shmem")),
    "memory": _Layout("sys/fs/cgroup/memory", "memory.limit_in_bytes", ("total_rss", "total_shmem")),
}


def available_bytes(root: Path = Path("/")) -> int | None:
    """Return the memory that this process can still take, or None on systems other than Linux."""
    try:
        machine = 1024 * _field(root / "proc/meminfo", "MemAvailable:")
    except (OSError, ValueError):
        return None
    room = min([machine, *_room_in_groups(root)])
    return max(0, room)


def _room_in_groups(root: Path) -> Iterator[int]:
    """Yield the bytes that are left under the limit of each control group that has one."""
    for folder, layout in _groups(root):
        with suppress(OSError, ValueError):  # the limit is "max" where there is none
            limit = int((folder / layout.limit_file).read_text())
            used = sum(_field(folder / "memory.stat", name) for name in layout.used_fields)
            yield limit - used


def _groups(root: Path) -> Iterator[tuple[Path, _Layout]]:
    """Yield the folders of this process's groups and of their ancestors, any of which may set a limit.

    A container sees its own group as the top one.
    """
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controller, name = line.split(":", 2)
        layout = _LAYOUTS.get(controller)
        if layout is None:
            continue
        group = PurePosixPath(name.lstrip("/"))
        for ancestor in (group, *group.parents):
            yield root / layout.mount / ancestor, layout


def _field(path: Path, name: str) -> int:
    """Read the number on the file's line that begins with `name`."""
    found = re.search(rf"^{name} +(\d+)", path.read_text(), re.MULTILINE)
    if not found:
        raise ValueError(f"{path} has no {name}")
    return int(found[1])
