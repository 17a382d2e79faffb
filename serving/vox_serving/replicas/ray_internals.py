"""Every use of Ray's private parts, which are why the `ray` extra pins a minor release."""

import time
from contextlib import AbstractContextManager
from typing import Any
from unittest.mock import patch

import ray
from ray import serve
from ray._common.tls_utils import add_port_to_grpc_server
from ray._private.node import Node
from ray._raylet import setproctitle  # type: ignore[attr-defined]
from ray.serve.context import _get_global_client


def without_dashboard() -> AbstractContextManager[object]:
    """Ray starts that process even with the dashboard and usage statistics off, and Serve doesn't need it.

    Its first act is to ask three cloud providers' metadata services where it is running.
    """
    return patch.object(Node, "start_api_server")


def confine_replica() -> None:
    """Once it is built, a replica listens for other replicas on every interface, even on a Ray that has only one."""
    if ray.util.get_node_ip_address() == "127.0.0.1":
        patch(
            "ray.serve._private.replica.add_port_to_grpc_server",
            lambda server, _: add_port_to_grpc_server(server, "127.0.0.1:0"),
        ).start()


def hide_command_line() -> None:
    """Ray records its driver's, which may hold --api-key."""
    setproctitle("vox-tts serve")


def own_deployment() -> Any:
    """A handle on all the replicas, for one that is still being built."""
    context = serve.get_replica_context()
    return serve.get_deployment_handle(context.deployment, context.app_name, _check_exists=False)


def proxy_address() -> tuple[str, int] | None:
    """None unless Serve is running."""
    running = _get_global_client(raise_if_no_controller_running=False)
    return (running.http_config.host, running.http_config.port) if running else None


def begin_deleting(application: str) -> None:
    serve.delete(application, _blocking=False)  # which would give up after a minute


def drain_proxy(deadline: float) -> None:
    """A replica is done once it has handed over its audio, which a slow reader may still be getting."""
    client: Any = _get_global_client()
    proxies: Any = ray.get(client._controller.get_proxies.remote())
    (proxy,) = proxies.values()
    ray.get(proxy.update_draining.remote(True))
    while time.monotonic() < deadline and not ray.get(proxy.is_drained.remote()):
        time.sleep(0.25)
