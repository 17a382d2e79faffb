"""Putting the checkouts' servers through each load in turn, so that a drift in the machine's speed meets both."""

import asyncio
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Coroutine, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from bench.checkout import THIS_CHECKOUT, check_out
from bench.host import loads
from bench.host.clients import DELIVERIES
from bench.host.server import Server, serving
from bench.local import in_child, write_standin
from bench.results import OURS, Host
from bench.subject import BenchmarkError

Load = Callable[[Server, int, int], Coroutine[Any, Any, loads.Figures]]

_FEW_STREAMS = 8  # so that one heavy client could fill them

LOADS: dict[str, Load] = {
    **{f"cost: {name}": partial(loads.cost, delivery=name) for name in DELIVERIES},
    **{f"gil: {name}": partial(loads.gil, delivery=name) for name in ("pcm", "mp3")},
    "feeding: pcm": partial(loads.feeding, delivery="pcm"),
    **{f"arrivals: {share:.0%} full": partial(loads.arrivals, share=share) for share in (0.05, 0.5)},
    **{f"turns: {name}": partial(loads.turns, client=name) for name in loads.HEAVY_CLIENTS},
}


def measure_host(words: Sequence[str], beside: str | None, streams: int, seconds: int, rounds: int) -> Host:
    """The loads whose names hold one of the `words`; with none, all. A figure is the median of its rounds."""
    if unknown := [word for word in words if not any(word in name for name in LOADS)]:
        raise BenchmarkError(f"No load's name holds {unknown[0]!r}. The loads are {'; '.join(LOADS)}.")
    chosen = [name for name in LOADS if not words or any(word in name for word in words)]
    seen: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        checkouts = {OURS: THIS_CHECKOUT} | ({beside: check_out(beside, folder)} if beside else {})
        in_child(write_standin, model := folder / "tiny-stand-in", "tiny")
        servers: dict[tuple[str, int], Server] = {}
        for name in chosen:
            print(name, file=sys.stderr, flush=True)
            size = min(streams, _FEW_STREAMS) if name.startswith("turns") else streams
            for label in list(checkouts) * rounds:
                if (label, size) not in servers:
                    servers[label, size] = stack.enter_context(serving(checkouts[label], model, size))
                for figure, value in asyncio.run(LOADS[name](servers[label, size], size, seconds)).items():
                    if value is not None:
                        seen[name, figure, label].append(value)

    host: Host = {}
    for (name, figure, label), values in seen.items():
        host.setdefault(f"{name}; {figure}", {})[label] = statistics.median(values)
    return host
