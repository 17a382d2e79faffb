"""`vox-tts serve` on Ray: deploy, say how to try it, and withdraw on a signal."""

import logging
import re
import signal
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import ray
from ray import serve
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from ray.serve.schema import ApplicationStatus

from vox_serving.replicas import cluster, deployments, ray_internals
from vox_serving.server import greeting, listen, url_at, warn_if_open
from vox_serving.settings import Settings
from vox_tts import LoadError, VoiceStore
from vox_tts.voices.loras import parse_loras

logger = logging.getLogger(__name__)

_API = "vox-tts"  # the applications' names on the cluster
_DEMO = "vox-tts-demo"
_POLL_SECONDS = 0.25
_ANSWER_SECONDS = 5  # for the replicas to confirm that they are draining


def run(settings: Settings) -> None:
    """Serve until a signal arrives, and then drain. Another signal cuts the drain short."""
    logging.getLogger("ray.serve").disabled = True  # its advice is for those who call it themselves
    settings = _with_absolute_paths(settings)
    if not settings.ray_address:
        _free_address(settings)  # a port in use is refused before the wait for Ray
    # SystemExit is what SIGTERM raises while Ray starts.
    with suppress(KeyboardInterrupt, SystemExit), cluster.connected(settings.ray_address):
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
        try:
            _serve(settings)
        except (RayError, RayServeException) as error:
            raise LoadError(f"Ray has failed: {_last_error(str(error))}") from error


def _serve(settings: Settings) -> None:
    """Deploy the applications, watch them until a signal arrives, and withdraw them."""
    _check_gpus(settings)
    host, port = _start_proxy(settings)
    warn_if_open(host, port, settings)
    url = url_at(host, port)
    targets = [serve.RunTarget(deployments.api(settings), _API, "/")]
    if settings.demo:
        targets.append(serve.RunTarget(deployments.demo(url, settings), _DEMO, "/demo"))
    names = [target.name for target in targets]
    if _API in serve.status().applications:
        raise LoadError(f"This cluster already has an application called {_API}. Stop it first.")

    try:
        logger.info("Starting replicas: %d", settings.replicas)
        serve.run_many(targets, wait_for_ingress_deployment_creation=False, wait_for_applications_running=False)
        _wait_until_running(names)
        model = serve.get_app_handle(_API).model_name.remote().result()
        print(greeting(model, url, settings), flush=True)
        _report_changes()
    except KeyboardInterrupt:
        logger.info("Finishing open requests, for up to %d s. Press Ctrl-C to stop now.", settings.drain_timeout)
        _close_sockets()
    finally:
        deadline = time.monotonic() + settings.drain_timeout
        _withdraw(names)
    if not settings.ray_address:
        ray_internals.drain_proxy(deadline)


def _with_absolute_paths(settings: Settings) -> Settings:
    """Make the settings' paths absolute: a cluster's processes have other working directories, and perhaps homes."""
    paths: dict[str, object] = {"voices_dir": str(VoiceStore(settings.voices_dir).folder)}
    for name in ("model", "asr_model", "pronunciations"):
        value = getattr(settings, name)
        if value not in (None, "auto", "piper"):
            paths[name] = _absolute(value)
    loras = parse_loras(settings.lora, settings.model)
    common = [_absolute(loras.common)] if loras.common else []
    paths["lora"] = common + [f"{name}={_absolute(folder)}" for name, folder in loras.named.items()]
    return settings.model_copy(update=paths)


def _absolute(value: str) -> str:
    """Return the absolute path of what exists here. Anything else is a hub id, or exists only on the cluster."""
    path = Path(value)
    return str(path.absolute()) if path.exists() else value


def _free_address(settings: Settings) -> tuple[str, int]:
    """Return the host and port to listen on, once a trial has shown that they are free.

    Ray's proxy would share a port with another of its kind, and each would get half of the requests.
    """
    with listen(settings.host, settings.port, settings.stall_timeout) as bound:
        host, port = bound.getsockname()[:2]
    return host, port


def _check_gpus(settings: Settings) -> None:
    """Refuse to start with too few GPUs. On a cluster, which may grow, only warn."""
    needed = settings.replicas * deployments.share_of_cluster(settings)["num_gpus"]
    present = ray.cluster_resources().get("GPU", 0)
    if present >= needed:
        return
    shortage = f"Each of the {settings.replicas} replicas needs a GPU, and Ray sees {present:.0f}."
    if not settings.ray_address:
        raise LoadError(f"{shortage} Lower --replicas, or pass --device cpu.")
    logger.warning("%s Waiting for the cluster to grow.", shortage)


def _start_proxy(settings: Settings) -> tuple[str, int]:
    """Start Serve's proxy unless it is running, and return its host and port.

    A cluster has one address for all of its applications, which the first of them chooses.
    """
    address = ray_internals.proxy_address()
    if address is None:
        host, port = _free_address(settings)
        serve.start(http_options={"host": host, "port": port}, logging_config={"enable_access_log": False})
        return host, port
    host, port = address
    if host != settings.host or settings.port not in (0, port):
        raise LoadError(f"Ray Serve already listens on this cluster. To share it, pass --host {host} --port {port}.")
    return host, port


def _wait_until_running(names: Collection[str]) -> None:
    """Wait for these applications to run, and raise at the first replica that fails to start.

    Ray would try a failed replica again and again, and wait for ever if another had started.
    """
    while True:
        apps = [app for name, app in serve.status().applications.items() if name in names]
        if len(apps) == len(names) and all(app.status == ApplicationStatus.RUNNING for app in apps):
            return
        for app in apps:
            details = [deployment.message for deployment in app.deployments.values()]
            report = "\n".join([app.message, *details])
            if app.status == ApplicationStatus.DEPLOY_FAILED or "failed to start" in report:
                raise LoadError(_last_error(report))
        time.sleep(_POLL_SECONDS)


def _last_error(report: str) -> str:
    """Cut Ray's report of a failure, which is a traceback, down to its message if the error is one of ours."""
    return re.split(r"^vox_tts\.errors\.\w+: ", report, flags=re.MULTILINE)[-1].strip()


def _report_changes() -> NoReturn:
    """Log each change in the API's status, for the operator. Ray mends what it can by itself."""
    reported = ApplicationStatus.RUNNING
    while app := serve.status().applications.get(_API):
        if app.status != reported:
            reported = app.status
            details = " ".join(deployment.message for deployment in app.deployments.values())
            news = f"{reported.value.lower()}. {_last_error(details)}"
            logger.warning("Ray says of the replicas: %s", news.strip())
        time.sleep(1)
    raise LoadError(f"The application {_API} was removed from the cluster.")


def _close_sockets() -> None:
    """Tell every replica to have its WebSockets finish."""
    app = serve.status().applications.get(_API)
    if app is None or app.status != ApplicationStatus.RUNNING:
        return
    with suppress(TimeoutError):
        serve.get_app_handle(_API).broadcast("drain").results(timeout_s=_ANSWER_SECONDS, return_exceptions=True)


def _withdraw(names: Collection[str]) -> None:
    """Delete these applications, and wait until they are gone. Each replica has the drain timeout to finish."""
    for name in names:
        ray_internals.begin_deleting(name)
    while serve.status().applications.keys() & names:
        time.sleep(_POLL_SECONDS)
