"""The loads. Each gives its figures by the names under which they are printed."""

import asyncio
import random
import statistics
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from bench.host.clients import DELIVERIES, SPEECH, download, post, realtime
from bench.host.server import Server
from bench.subject import BenchmarkError
from bench.timeline import spread
from vox_tts.engine import PATCH_SECONDS

Figures = dict[str, float | None]

STEP_SECONDS = 0.012  # what a step of 64 streams may take on the fastest cards

_LONG, _SHORT = 100, 4  # patches in a request
_TEXT = "Good evening, the library opens tomorrow morning, and this is the warm voice of the world."
_VOICE = "alloy"  # so that a client's segments don't wait for its first to settle the speaker
_PROBES = 5


@dataclass(frozen=True)
class _Totals:
    requests: int
    seconds: float
    cpu_seconds: float


async def cost(server: Server, streams: int, seconds: int, delivery: str) -> Figures:
    """With a free step. Requests of two lengths tell a chunk's cost from a request's."""
    server.device.step_seconds = 0
    await _saturate(server, streams, 0, delivery, _SHORT)  # whatever a first use costs
    short = await _saturate(server, streams, seconds / 3, delivery, _SHORT)
    long = await _saturate(server, streams, seconds, delivery, _LONG)
    chunk = (long.cpu_seconds / long.requests - short.cpu_seconds / short.requests) / (_LONG - _SHORT)
    return {
        "CPU a chunk, µs": chunk * 1e6,
        "CPU a request, ms": (short.cpu_seconds / short.requests - _SHORT * chunk) * 1e3,
        "audio seconds a second": long.requests * _LONG * PATCH_SECONDS / long.seconds,
    }


async def gil(server: Server, streams: int, seconds: int, delivery: str) -> Figures:
    """A run of its own, because the sampler takes a share of the cores."""
    server.device.step_seconds = 0
    load = _saturate(server, streams, seconds, delivery, _LONG)
    share, totals = await asyncio.gather(server.gil_share(seconds), load)
    return {"GIL held a chunk, µs": share and share * totals.seconds / totals.requests / _LONG * 1e6}


async def feeding(server: Server, streams: int, seconds: int, delivery: str) -> Figures:
    """With a sleeping step, for as long as every client has a request open."""
    server.device.step_seconds = STEP_SECONDS
    load = asyncio.ensure_future(_saturate(server, streams, seconds + 1, delivery, _LONG))
    await asyncio.sleep(1)
    steps, began = server.device.steps, time.perf_counter()
    await asyncio.sleep(seconds)
    busy = (server.device.steps - steps) * STEP_SECONDS / (time.perf_counter() - began)
    totals = await load
    return {
        "device busy, %": busy * 100,
        "CPU a chunk with its request, µs": totals.cpu_seconds / totals.requests / _LONG * 1e6,
    }


async def arrivals(server: Server, streams: int, seconds: int, share: float) -> Figures:
    """Poisson arrivals that keep this `share` of the streams in use, on average, with a sleeping step."""
    server.device.step_seconds, server.device.patches = STEP_SECONDS, _LONG
    rate, draw, waits = share * streams / (_LONG * STEP_SECONDS), random.Random(0), []

    async def arrive(delay: float) -> None:
        await asyncio.sleep(delay)
        sent = time.perf_counter()
        async with post(server.url, SPEECH, input=_TEXT, response_format="pcm") as reader:
            waits.append(time.perf_counter() - sent)
            await reader.read()

    # Given their number, a Poisson process's arrivals are uniform.
    await asyncio.gather(*(arrive(draw.uniform(0, 3 * seconds)) for _ in range(1 + int(3 * seconds * rate))))
    figures = spread(waits)
    return {"first audio, median ms": figures["median"] * 1e3, "first audio, p95 ms": figures["p95"] * 1e3}


HEAVY_CLIENTS: dict[str, Callable[[str], Awaitable[None]]] = {
    "a book": partial(download, text=f"{_TEXT} " * 200, voice=_VOICE, response_format="pcm"),
    "a batch of 32": partial(
        download, text="", path=f"{SPEECH}/batch", items=[{"input": _TEXT}] * 32, voice=_VOICE, response_format="pcm"
    ),
    "a socket with 16 responses": partial(realtime, text=f"{_TEXT} " * 12, responses=16, voice=_VOICE),
}


async def turns(server: Server, streams: int, seconds: int, client: str) -> Figures:
    """The steps launched between sending a request and its first audio, its own included, beside a heavy client."""
    server.device.step_seconds, server.device.patches = 0, _LONG
    await download(server.url, _TEXT, voice=_VOICE, response_format="pcm")  # which makes the voice
    server.device.step_seconds, waits = STEP_SECONDS, []
    for _ in range(_PROBES):
        heavy, steps = asyncio.ensure_future(HEAVY_CLIENTS[client](server.url)), server.device.steps
        while server.device.steps < steps + _LONG // 4 and not heavy.done():  # noqa: ASYNC110 (another process counts)
            await asyncio.sleep(STEP_SECONDS)
        steps = server.device.steps
        async with post(server.url, SPEECH, input="Hello world.", response_format="pcm"):
            waits.append(server.device.steps - steps)
        heavy.cancel()
        with suppress(asyncio.CancelledError):
            await heavy
    return {"steps waited, median": statistics.median(waits), "steps waited, most": max(waits)}


async def _saturate(server: Server, streams: int, seconds: float, delivery: str, patches: int) -> _Totals:
    """Each of `streams` clients sends one request after another, for `seconds`, and finishes its last."""
    server.device.patches = patches
    audio, cpu, began = server.audio_seconds(), server.cpu_seconds(), time.perf_counter()

    async def client() -> int:
        requests = 0
        while not requests or time.perf_counter() < began + seconds:
            await DELIVERIES[delivery](server.url, _TEXT)
            requests += 1
        return requests

    requests = sum(await asyncio.gather(*(client() for _ in range(streams))))
    totals = _Totals(requests, time.perf_counter() - began, server.cpu_seconds() - cpu)
    made = (server.audio_seconds() - audio) * (1.25 if delivery == "speed" else 1) / PATCH_SECONDS
    if round(made) != requests * patches:
        raise BenchmarkError(f"{delivery}: {requests * patches:,} patches were asked for, and {made:,.0f} came.")
    return totals
