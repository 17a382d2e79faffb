"""Every use of Ray's private parts, which are why the `ray` extra pins a minor release."""

import time
from collections.abc import Callable
from typing import Any

import ray
from ray import serve
from ray._common.tls_utils import add_port_to_grpc_server
from ray._private.node import Node
from ray._raylet import setproctitle  # type: ignore[attr-defined]
from ray.serve._private import replica
from ray.serve.context import _get_global_client

from vox_tts import LoadError

_POLL_SECONDS = 0.25


def disable_dashboard() -> None:
    """Keep any Ray that this process starts from starting its dashboard, which Serve doesn't need.

    Ray starts that process even with the dashboard and usage statistics off, and its first act is to ask three cloud
    providers' metadata services where it is running.
    """

    def start_nothing(node: Node, **options: object) -> None:
        pass

    _override(Node, "start_api_server", start_nothing)


def confine_replica() -> None:
    """Keep this replica on loopback, if its Ray is.

    Once it is built, a replica listens for other replicas on every interface, whatever address its Ray has.
    """

    def add_loopback_port(server: object, address: str) -> Any:
        return add_port_to_grpc_server(server, "127.0.0.1:0")

    if ray.util.get_node_ip_address() == "127.0.0.1":
        _override(replica, "add_port_to_grpc_server", add_loopback_port)


def _override(owner: object, name: str, function: Callable[..., object]) -> None:
    """Replace one of Ray's functions, where Ray has no setting. If it has moved, stop rather than run unguarded."""
    if not hasattr(owner, name):
        raise LoadError(f"Ray {ray.__version__} has no {name}. Install the release that vox-tts[ray] asks for.")
    setattr(owner, name, function)


def hide_command_line() -> None:
    """Replace this process's command line, which Ray records, and which may hold --api-key."""
    setproctitle("vox-tts serve")


def own_deployment() -> Any:
    """Return a handle on all of this deployment's replicas. It works in one that is still being built."""
    context = serve.get_replica_context()
    return serve.get_deployment_handle(context.deployment, context.app_name, _check_exists=False)


def proxy_address() -> tuple[str, int] | None:
    """Return the host and port that Serve listens on, or None if it is not running."""
    client = _get_global_client(raise_if_no_controller_running=False)
    if client is None:
        return None
    return client.http_config.host, client.http_config.port


def begin_deleting(application: str) -> None:
    """Start to delete an application. Ray's own wait for that would give up after a minute."""
    serve.delete(application, _blocking=False)


def drain_proxy(deadline: float) -> None:
    """Wait until the proxy has sent all that it holds, or until `deadline` on the monotonic clock.

    A replica is done once it has handed over its audio, which a slow reader may still be getting.
    """
    client: Any = _get_global_client()
    proxies: Any = ray.get(client._controller.get_proxies.remote())
    (proxy,) = proxies.values()
    ray.get(proxy.update_draining.remote(True))
    while time.monotonic() < deadline and not ray.get(proxy.is_drained.remote()):
        time.sleep(_POLL_SECONDS)
