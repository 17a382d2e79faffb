"""The time that the server adds to the engine's first audio."""

import asyncio
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from bench.ours import Ours
from bench.remote import Address, RemoteServer
from bench.results import Overhead
from bench.runner import send_wave
from bench.subject import BenchmarkError
from bench.timeline import spread
from bench.workload import Case, Plan, Request, RequestFactory
from vox_serving.child_server import live_server
from vox_tts.engine import EngineConfig

_WARM_UP_PAIRS = 3


def measure_overhead(config: EngineConfig, plan: Plan) -> Overhead:
    """Time each request from the engine and over HTTP, back to back, so that a drift in the machine's speed cancels."""
    factory = RequestFactory(plan, Case("plain"))
    direct = []
    served = []
    with (
        closing(Ours(config, max_streams=1)) as ours,
        live_server(*_serve_flags(config)) as server,
        closing(RemoteServer(Address(server.url), max_streams=1)) as remote,
        closing(remote.connect()) as connection,
        asyncio.Runner() as loop,
    ):
        for number in range(_WARM_UP_PAIRS + plan.requests):
            request = factory.request("plain", plan.patches)
            if number % 2 == 0:  # the two take turns to go first
                served.append(_time_over_http(remote, connection, request))
                direct.append(loop.run(_time_directly(ours, request)))
            else:
                direct.append(loop.run(_time_directly(ours, request)))
                served.append(_time_over_http(remote, connection, request))

    del direct[:_WARM_UP_PAIRS]
    del served[:_WARM_UP_PAIRS]
    added = [http - engine for engine, http in zip(direct, served, strict=True)]
    return Overhead(engine=spread(direct), http=spread(served), added=spread(added))


def _serve_flags(config: EngineConfig) -> list[str]:
    """Return the flags that give `vox-tts serve` the same engine."""
    model = config.model
    if Path(model).is_dir():
        model = str(Path(model).resolve())  # the server runs in another folder
    flags = [
        f"--model={model}",
        f"--device={config.device}",
        f"--dtype={config.dtype}",
        f"--timesteps={config.timesteps}",
        f"--kernels={config.kernels}",
        "--max-streams=1",
    ]
    if config.enforce_eager:
        flags.append("--enforce-eager")
    return flags


async def _time_directly(ours: Ours, request: Request) -> float:
    """Return the seconds until the engine's first audio."""
    (timeline,) = await send_wave(ours, [request])
    if timeline.failure:
        raise BenchmarkError(f"The engine failed: {timeline.failure}")
    return timeline.first_audio


def _time_over_http(remote: RemoteServer, connection: HTTPConnection, request: Request) -> float:
    """Return the seconds until the server's first audio, on a connection that is already open."""
    body = remote.body(request)
    arrivals = []

    def hear(seconds: float) -> bool:
        arrivals.append(time.perf_counter())
        return True

    sent = time.perf_counter()
    remote.listen(connection, body, hear)
    return arrivals[0] - sent
