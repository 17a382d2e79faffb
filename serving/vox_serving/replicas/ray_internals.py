"""The two places where Ray reaches beyond loopback, and has no setting against it."""

from contextlib import AbstractContextManager
from unittest.mock import patch

import ray
from ray._common.tls_utils import add_port_to_grpc_server
from ray._private.node import Node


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
