"""Puts the checkouts' servers through each load in turn, so that a drift in the machine's speed meets both."""

import asyncio
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Coroutine, Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

from bench.checkout import THIS_CHECKOUT, check_out
from bench.host import loads
from bench.host.clients import DELIVERIES
from bench.host.server import Server, serving
from bench.in_process import in_child, write_standin
from bench.results import OURS, Host
from bench.subject import BenchmarkError

Load = Callable[[Server, int, int], Coroutine[Any, Any, loads.Figures]]  # takes the streams and the seconds

_FEW_STREAMS = 8  # so that one heavy client could fill them


def _all_loads() -> dict[str, Load]:
    named: dict[str, Load] = {}
    for delivery in DELIVERIES:
        named[f"cost: {delivery}"] = partial(loads.cost, delivery=delivery)
    for delivery in ("pcm", "mp3"):
        named[f"gil: {delivery}"] = partial(loads.gil, delivery=delivery)
    named["feeding: pcm"] = partial(loads.feeding, delivery="pcm")
    for share in (0.05, 0.5):
        named[f"arrivals: {share:.0%} full"] = partial(loads.arrivals, share=share)
    for client in loads.HEAVY_CLIENTS:
        named[f"turns: {client}"] = partial(loads.turns, client=client)
    return named


def _choose_loads(words: Sequence[str]) -> dict[str, Load]:
    """Return the loads whose names hold one of the `words`; with no words, all."""
    named = _all_loads()
    if not words:
        return named
    chosen = set()
    for word in words:
        matches = [name for name in named if word in name]
        if not matches:
            raise BenchmarkError(f"No load's name holds {word!r}. The loads are {'; '.join(named)}.")
        chosen.update(matches)
    return {name: load for name, load in named.items() if name in chosen}


def measure_host(words: Sequence[str], beside: str | None, streams: int, seconds: int, rounds: int) -> Host:
    """Run the loads that the `words` choose, and return each figure's median over the rounds."""
    chosen = _choose_loads(words)
    samples: dict[tuple[str, str], list[float]] = defaultdict(list)  # by figure and checkout
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        checkouts = {OURS: THIS_CHECKOUT}
        if beside:
            checkouts[beside] = check_out(beside, folder)
        model = folder / "tiny-stand-in"
        in_child(write_standin, model, "tiny")

        @cache
        def server_for(checkout: str, max_streams: int) -> Server:
            return stack.enter_context(serving(checkouts[checkout], model, max_streams))

        for name, load in chosen.items():
            print(name, file=sys.stderr, flush=True)
            load_streams = min(streams, _FEW_STREAMS) if name.startswith("turns") else streams
            for checkout in list(checkouts) * rounds:
                server = server_for(checkout, load_streams)
                figures = asyncio.run(load(server, load_streams, seconds))
                for figure, value in figures.items():
                    samples[f"{name}; {figure}", checkout].append(value)

    host: Host = {}
    for (figure, checkout), values in samples.items():
        host.setdefault(figure, {})[checkout] = statistics.median(values)
    return host
