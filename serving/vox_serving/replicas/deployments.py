"""The Ray Serve applications: the API's replicas, and the demo page."""

import math
import socket
from typing import Any, cast

import ray
from ray import serve
from starlette.types import ASGIApp, Receive, Scope, Send

from vox_serving.demo import create_demo
from vox_serving.middleware.stalls import MAX_STALLED
from vox_serving.replicas.ray_internals import confine_replica
from vox_serving.replicas.replica import Replica
from vox_serving.service import MAX_SOCKETS
from vox_serving.settings import Settings
from vox_tts import LoadError

_MOST_STREAMS = 128  # more than an engine gives itself on any GPU
_SPARE_REQUESTS = 256  # for those that hold no place in the queue: /health, uploads, and the ones being refused
# The settings that a Serve config can't hold, each with what to do instead.
_NOT_ARGUMENTS = {
    "api_key": "Ray shows args to anyone who asks. Set VOX_TTS_API_KEY where each node's Ray is started",
    "host": "Use http_options",
    "port": "Use http_options",
    "demo": "Run vox-tts demo --url",
    "ray_address": "The config is sent to its cluster",
}
_QUIET = {"enable_access_log": False}  # the app writes its own


def application(args: dict[str, Any]) -> serve.Application:
    """Build the API from a Serve config, whose `import_path` this is. Its `args` are settings, such as `max_queue`."""
    for name, advice in _NOT_ARGUMENTS.items():
        if name in args:
            raise LoadError(f"{name} can't be among the args. {advice}.")
    settings = Settings(**args)
    # Ray runs this once, on a node of its choice, and every replica gets these settings. So that node's key is the
    # only one that counts, and one node without it would open them all.
    if not (settings.api_key or settings.keyless):
        raise LoadError(
            f"VOX_TTS_API_KEY is not set on the node {socket.gethostname()}. Set it where each node's Ray is started. "
            "To serve without a key, add keyless: true to the args."
        )
    return api(settings)


def api(settings: Settings) -> serve.Application:
    """Build the application that runs `settings.replicas` replicas of the API."""
    streams = settings.max_streams or _MOST_STREAMS
    # Ray would hold requests beyond this cap in a queue of its own. So it lies above all that the app lets in, and
    # the app's own limits are the ones that clients meet.
    cap = streams + settings.max_queue + MAX_SOCKETS + MAX_STALLED + _SPARE_REQUESTS
    deployment = serve.deployment(
        serve.ingress()(Replica),
        num_replicas=settings.replicas,
        ray_actor_options=share_of_cluster(settings),
        max_ongoing_requests=cap,
        health_check_period_s=1,  # a failed engine answers at once, so it draws requests until it is taken out
        graceful_shutdown_timeout_s=settings.drain_timeout,
        graceful_shutdown_wait_loop_s=0.2,
        logging_config=_QUIET,
    )
    return cast(serve.Application, deployment.bind(settings))


def share_of_cluster(settings: Settings) -> dict[str, float]:
    """Return the GPUs and CPUs that one replica asks Ray for.

    Ray gives torch as many threads as the replica has CPUs, unless OMP_NUM_THREADS is set.
    """
    for flag, device in {"--device": settings.device, "--asr-device": settings.asr_device}.items():
        if device.startswith("cuda:"):
            advice = f"Use {flag} cuda, and choose GPUs with CUDA_VISIBLE_DEVICES."
            raise LoadError(f"Ray gives each replica its GPU. {advice}")
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cpus = _cpus_for_each(settings.replicas, nodes)
    if _runs_on_gpu(settings, nodes):
        return {"num_gpus": 1, "num_cpus": min(cpus, 1)}
    return {"num_gpus": 0, "num_cpus": cpus}


def _cpus_for_each(replicas: int, nodes: list[dict[str, float]]) -> float:
    """Divide the largest node's CPUs among the replicas."""
    most = max(node.get("CPU", 0) for node in nodes)
    if most == 0:  # a head node, waiting for its autoscaler
        return 1
    share = most / replicas
    if share >= 1:
        return math.floor(share)  # Ray allows a fraction only of a single CPU
    return math.floor(share * 100) / 100


def _runs_on_gpu(settings: Settings, nodes: list[dict[str, float]]) -> bool:
    if settings.model.partition(":")[0] == "piper":
        return False
    if settings.device == "auto":
        return any("GPU" in node for node in nodes)
    return settings.device == "cuda"


def demo(url: str, settings: Settings) -> serve.Application:
    """Build the application that runs the demo page. It has one replica, which holds Gradio's queue and the speech."""
    deployment = serve.deployment(
        serve.ingress()(Demo),
        ray_actor_options={"num_cpus": 0},
        max_ongoing_requests=1024,  # each open page holds some
        graceful_shutdown_timeout_s=0,  # and holds them for good
        logging_config=_QUIET,
    )
    return cast(serve.Application, deployment.bind(url, settings))


class Demo:
    """The demo page's replica, a client of the API at `url`."""

    def __init__(self, url: str, settings: Settings) -> None:
        confine_replica()
        self._url = url
        self._settings = settings

    def __serve_build_asgi_app__(self) -> ASGIApp:
        page = create_demo(self._url, self._settings)

        async def from_the_root(scope: Scope, receive: Receive, send: Send) -> None:
            """Undo Ray's mounting of the page at /demo, which the page's own paths begin with already."""
            await page({**scope, "root_path": ""}, receive, send)

        return from_the_root
