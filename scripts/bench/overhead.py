"""The time that the server adds to the engine's first audio."""

import asyncio
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from bench.ours import Ours
from bench.peer import Address, Peer
from bench.results import Overhead
from bench.subject import BenchmarkError
from bench.timeline import spread
from bench.trial import send_wave
from bench.workload import Case, Plan, Request, Script
from vox_serving.child_server import live_server
from vox_tts.engine import EngineConfig

_WARM_UP_PAIRS = 3


def measure_overhead(config: EngineConfig, plan: Plan) -> Overhead:
    """Each request goes both ways, back to back, so that a drift in the machine's speed cancels."""
    model = str(Path(config.model).resolve()) if Path(config.model).is_dir() else config.model
    flags = {"model": model, "device": config.device, "dtype": config.dtype, "timesteps": config.timesteps}
    flags |= {"kernels": config.kernels, "max-streams": 1}
    eager = ["--enforce-eager"] * config.enforce_eager
    with (
        closing(Ours(config, max_streams=1)) as ours,
        live_server(*eager, *(f"--{name}={value}" for name, value in flags.items())) as server,
        closing(Peer(Address(server.url), max_streams=1)) as peer,
        closing(peer.connect()) as connection,
        asyncio.Runner() as loop,
    ):
        script, direct, served = Script(plan, Case("plain")), [], []
        for number in range(_WARM_UP_PAIRS + plan.requests):
            request = script.request("plain", plan.patches)
            for over_http in (False, True) if number % 2 else (True, False):
                if over_http:
                    served.append(_over_http(peer, connection, request))
                else:
                    direct.append(loop.run(_direct(ours, request)))
    direct, served = direct[_WARM_UP_PAIRS:], served[_WARM_UP_PAIRS:]
    added = [http - engine for engine, http in zip(direct, served, strict=True)]
    return Overhead(engine=spread(direct), http=spread(served), added=spread(added))


async def _direct(ours: Ours, request: Request) -> float:
    (timeline,) = await send_wave(ours, [request])
    if timeline.failure:
        raise BenchmarkError(f"The engine failed: {timeline.failure}")
    return timeline.first_audio


def _over_http(peer: Peer, connection: HTTPConnection, request: Request) -> float:
    body, arrivals = peer.body(request), []

    def hear(seconds: float) -> bool:
        arrivals.append(time.perf_counter())
        return True

    sent = time.perf_counter()
    peer.listen(connection, body, hear)
    return arrivals[0] - sent
