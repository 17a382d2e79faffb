"""The Ray that the replicas run on: a private one, or a cluster that is there already."""

import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil
import ray

from vox_serving.replicas.ray_internals import disable_dashboard, hide_command_line
from vox_tts import LoadError


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Join the cluster at `address`, or without one start a private Ray, for the length of the block."""
    hide_command_line()
    try:
        if address:
            _join(address)
        else:
            _start()
        yield
    finally:
        _shut_down()


def _start() -> None:
    disable_dashboard()
    ray.init(
        "local",
        include_dashboard=False,
        resources={"TPU": 0},  # a TPU would be looked up in Google's metadata service
        object_store_memory=2**30,  # it holds only requests and audio on their way; the default is 30% of RAM
        logging_level=logging.ERROR,
    )


def _join(address: str) -> None:
    try:
        if address != "auto":  # Ray itself would go on trying for minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except Exception as error:  # a refused connection, a wrong token and another version share no class
        raise LoadError(f"Can't join the Ray cluster at {address}: {error}") from error


def _shut_down() -> None:
    """Leave Ray, and end the processes that it started here."""
    children = psutil.Process().children(recursive=True)
    ray.shutdown()
    for process in children:  # workers would notice by themselves, but only after this command had returned
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(children, timeout=2)
