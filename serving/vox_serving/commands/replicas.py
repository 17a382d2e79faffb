"""`vox-tts serve --replicas`: the checks and the environment that must come before Ray is imported."""

import os
import secrets
from importlib.util import find_spec

from vox_serving.demo import check_demo_installed
from vox_serving.settings import Settings
from vox_tts import LoadError
from vox_tts.errors import missing_extra

# The environment of the Ray that is started here. Whoever can reach a Ray's ports can have it run any code.
PRIVATE_RAY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too: listen on loopback, and seek no other address
    "RAY_AUTH_MODE": "token",  # against the machine's other users
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_SERVE_ENABLE_HA_PROXY": "0",  # with either of these, replicas would listen for themselves
    "RAY_SERVE_ENABLE_DIRECT_INGRESS": "0",
    "RAY_SERVE_PROXY_MIN_DRAINING_PERIOD_S": "0.1",
    "RAY_SERVE_LOG_TO_STDERR": "0",  # Serve's own log goes to files, and leaves the terminal to ours
    "RAY_DEDUP_LOGS": "0",  # or requests' lines, which differ only in their numbers, would be dropped
    "RAY_COLOR_PREFIX": "0",
    "PYTHONWARNINGS": "ignore::DeprecationWarning",  # Ray warns of its own calls
    "RAY_worker_niceness": "0",  # at Ray's 15, speech would yield to all else on the machine
    "RAY_enable_worker_prestart": "0",  # an idle process for each core
}


def serve_replicas(settings: Settings) -> None:
    """Run the replicas until a signal arrives."""
    if not find_spec("ray"):
        flag = "--ray-address" if settings.ray_address else "--replicas"
        raise LoadError(missing_extra(flag, "ray"))
    if settings.ray_address and not (settings.api_key or settings.keyless):
        raise LoadError(
            "The replicas take their API key from this command, whatever the cluster's nodes have, and it has none. "
            "Set VOX_TTS_API_KEY here. To serve without a key, pass --keyless."
        )
    if settings.demo:
        check_demo_installed()
    if not settings.ray_address:
        os.environ.update(PRIVATE_RAY)
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))

    from vox_serving.replicas import driver  # only now: Ray reads its environment as it is imported

    driver.run(settings)
