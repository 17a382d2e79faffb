"""What a process that holds a model sets up for itself, be it a command or a replica."""

import atexit
import gc
import logging
from typing import TextIO

from pythonjsonlogger.core import RESERVED_ATTRS
from pythonjsonlogger.json import JsonFormatter

from vox_serving.settings import Settings


def start_logging(settings: Settings, stream: TextIO | None = None) -> None:
    """Send the log to `stream`, or to standard error, at the settings' level and in their format."""
    handler = logging.StreamHandler(stream)
    if settings.log_format == "json":
        handler.setFormatter(_json_formatter())
        logging.captureWarnings(True)
    else:
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING))  # libraries say much below that
    for name in ("vox_tts", "vox_serving"):
        logging.getLogger(name).setLevel(level)


def _json_formatter() -> logging.Formatter:
    return JsonFormatter(
        ["levelname", "name", "message"],
        rename_fields={"levelname": "level", "name": "logger"},
        reserved_attrs=[*RESERVED_ATTRS, "color_message"],  # these are left out; the last is uvicorn's
        timestamp=True,
    )


def freeze_start_up_objects() -> None:
    """Hide the objects made so far from the garbage collector, so that its full collections are frequent and short.

    Codecs and failed requests leave cycles that hold much memory in few objects. Python paces full collections by the
    number of live objects. With torch's counted, they would be rare, and each would pause every stream.

    A frozen cycle is never freed. So nothing that holds a model's tensors may be part of one, or it could not unload.
    """
    gc.collect()
    gc.freeze()
    gc.collect()  # which is when the pace is set
    atexit.register(gc.unfreeze)  # or Triton's bindings would report their frozen objects as leaks
