"""The loads that a server is put under. Each gives its figures by the names under which they are printed."""

import asyncio
import random
import statistics
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from bench.host.clients import DELIVERIES, SPEECH, SPEED, download, post, realtime
from bench.host.server import Server
from bench.subject import BenchmarkError
from bench.timeline import spread
from vox_tts.engine import PATCH_SECONDS

Figures = dict[str, float]

STEP_SECONDS = 0.012  # what a step of 64 streams may take on the fastest cards

_LONG_PATCHES = 100  # in a request
_SHORT_PATCHES = 4
_TEXT = "Good evening, the library opens tomorrow morning, and this is the warm voice of the world."
_VOICE = "alloy"  # so that a client's segments don't wait for its first to settle the speaker
_PROBES = 5


@dataclass(frozen=True)
class _Totals:
    """What a stretch of full load got done, and what it cost the server."""

    requests: int
    seconds: float
    cpu_seconds: float

    @property
    def cpu_per_request(self) -> float:
        return self.cpu_seconds / self.requests


async def cost(server: Server, streams: int, seconds: int, delivery: str) -> Figures:
    """Measure the CPU time of a chunk and of a request, with a free step. Two lengths of request tell them apart."""
    server.device.step_seconds = 0
    await _saturate(server, streams, 0, delivery, _SHORT_PATCHES)  # whatever a first use costs
    short = await _saturate(server, streams, seconds / 3, delivery, _SHORT_PATCHES)
    long = await _saturate(server, streams, seconds, delivery, _LONG_PATCHES)
    per_chunk = (long.cpu_per_request - short.cpu_per_request) / (_LONG_PATCHES - _SHORT_PATCHES)
    per_request = short.cpu_per_request - _SHORT_PATCHES * per_chunk
    return {
        "CPU a chunk, µs": per_chunk * 1e6,
        "CPU a request, ms": per_request * 1e3,
        "audio seconds a second": long.requests * _LONG_PATCHES * PATCH_SECONDS / long.seconds,
    }


async def gil(server: Server, streams: int, seconds: int, delivery: str) -> Figures:
    """Measure how long a chunk holds the GIL. It is a load of its own, since the sampler takes a share of the cores."""
    server.device.step_seconds = 0
    load = _saturate(server, streams, seconds, delivery, _LONG_PATCHES)
    share, totals = await asyncio.gather(server.gil_share(seconds), load)
    if share is None:
        return {}
    chunks = totals.requests * _LONG_PATCHES
    return {"GIL held a chunk, µs": share * totals.seconds / chunks * 1e6}


async def feeding(server: Server, streams: int, seconds: int, delivery: str) -> Figures:
    """Measure how busy the server keeps a device whose step takes time, while every client has a request open."""
    server.device.step_seconds = STEP_SECONDS
    load = asyncio.create_task(_saturate(server, streams, seconds + 1, delivery, _LONG_PATCHES))
    await asyncio.sleep(1)
    steps_before = server.device.steps
    began = time.perf_counter()
    await asyncio.sleep(seconds)
    steps = server.device.steps - steps_before
    elapsed = time.perf_counter() - began
    totals = await load
    return {
        "device busy, %": steps * STEP_SECONDS / elapsed * 100,
        "CPU a chunk with its request, µs": totals.cpu_per_request / _LONG_PATCHES * 1e6,
    }


async def arrivals(server: Server, streams: int, seconds: int, share: float) -> Figures:
    """Measure first audio under Poisson arrivals that keep this `share` of the streams in use, on average."""
    server.device.step_seconds = STEP_SECONDS
    server.device.patches = _LONG_PATCHES
    waits = []

    async def arrive(delay: float) -> None:
        await asyncio.sleep(delay)
        sent = time.perf_counter()
        async with post(server.url, SPEECH, input=_TEXT, response_format="pcm") as reader:
            waits.append(time.perf_counter() - sent)
            await reader.read()

    duration = 3 * seconds
    rate = share * streams / (_LONG_PATCHES * STEP_SECONDS)  # requests a second
    count = 1 + int(duration * rate)
    rng = random.Random(0)
    delays = [rng.uniform(0, duration) for _ in range(count)]  # given their number, Poisson arrivals are uniform
    await asyncio.gather(*(arrive(delay) for delay in delays))
    figures = spread(waits)
    return {"first audio, median ms": figures["median"] * 1e3, "first audio, p95 ms": figures["p95"] * 1e3}


# Clients that could each fill every stream, by name. Each takes the server's address.
HEAVY_CLIENTS: dict[str, Callable[[str], Awaitable[None]]] = {
    "a book": partial(download, text=f"{_TEXT} " * 200, voice=_VOICE, response_format="pcm"),
    "a batch of 32": partial(
        download, text="", path=f"{SPEECH}/batch", items=[{"input": _TEXT}] * 32, voice=_VOICE, response_format="pcm"
    ),
    "a socket with 16 responses": partial(realtime, text=f"{_TEXT} " * 12, responses=16, voice=_VOICE),
}


async def turns(server: Server, streams: int, seconds: int, client: str) -> Figures:
    """Count the steps launched between a request and its first audio, its own included, beside a heavy client."""
    server.device.step_seconds = 0
    server.device.patches = _LONG_PATCHES
    await download(server.url, _TEXT, voice=_VOICE, response_format="pcm")  # which makes the voice

    server.device.step_seconds = STEP_SECONDS
    waits = []
    for _ in range(_PROBES):
        heavy = asyncio.ensure_future(HEAVY_CLIENTS[client](server.url))
        under_way_at = server.device.steps + _LONG_PATCHES // 4
        while server.device.steps < under_way_at and not heavy.done():  # noqa: ASYNC110 (another process counts)
            await asyncio.sleep(STEP_SECONDS)
        steps_before = server.device.steps
        async with post(server.url, SPEECH, input="Hello world.", response_format="pcm"):
            waits.append(server.device.steps - steps_before)
        heavy.cancel()
        with suppress(asyncio.CancelledError):
            await heavy
    return {"steps waited, median": statistics.median(waits), "steps waited, most": max(waits)}


async def _saturate(server: Server, streams: int, seconds: float, delivery: str, patches: int) -> _Totals:
    """Have each of `streams` clients send one request after another: at least one, and until `seconds` have passed."""
    server.device.patches = patches
    audio_before = server.audio_seconds()
    cpu_before = server.cpu_seconds()
    began = time.perf_counter()

    async def client() -> int:
        requests = 0
        while requests == 0 or time.perf_counter() < began + seconds:
            await DELIVERIES[delivery](server.url, _TEXT)
            requests += 1
        return requests

    requests = sum(await asyncio.gather(*(client() for _ in range(streams))))
    totals = _Totals(requests, time.perf_counter() - began, server.cpu_seconds() - cpu_before)

    audio_seconds = server.audio_seconds() - audio_before
    if delivery == "speed":
        audio_seconds *= SPEED
    made = audio_seconds / PATCH_SECONDS
    if round(made) != requests * patches:
        raise BenchmarkError(f"{delivery}: {requests * patches:,} patches were asked for, and {made:,.0f} came.")
    return totals
