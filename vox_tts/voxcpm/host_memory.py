"""The memory that Linux would still give this process: the machine's, within any container's limit."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

# By a control group's controller: its mount, its limit's file, and what counts against that and can't be reclaimed.
# The checkpoint's pages count too, but the system drops those when it needs the room.
_CGROUPS = {
    "": ("sys/fs/cgroup", "memory.max", ("anon", "shmem")),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", ("total_rss", "total_shmem")),  # version 1
}


def available_bytes(root: Path = Path("/")) -> int | None:
    """None on other systems."""
    try:
        machine = 1024 * _field(root / "proc/meminfo", "MemAvailable:")
    except (OSError, ValueError):
        return None
    return max(0, min([machine, *_room_in_groups(root)]))


def _room_in_groups(root: Path) -> Iterator[int]:
    """A limit may be set on any ancestor. A container sees its own group as the top one."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controller, name = line.split(":", 2)
            if controller in _CGROUPS:
                (mount, limit, uses), group = _CGROUPS[controller], PurePosixPath(name.lstrip("/"))
                for folder in (root / mount / ancestor for ancestor in (group, *group.parents)):
                    with suppress(OSError, ValueError):  # the limit is "max" where there is none
                        used = sum(_field(folder / "memory.stat", use) for use in uses)
                        yield int((folder / limit).read_text()) - used


def _field(path: Path, name: str) -> int:
    if not (found := re.search(rf"^{name} +(\d+)", path.read_text(), re.MULTILINE)):
        raise ValueError(f"{path} has no {name}")
    return int(found[1])
