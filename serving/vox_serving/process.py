"""What a process that holds a model sets up for itself, be it a command or a replica."""

import gc
import logging
from typing import TextIO

from pythonjsonlogger.core import RESERVED_ATTRS
from pythonjsonlogger.json import JsonFormatter

from vox_serving.settings import Settings


def start_logging(settings: Settings, stream: TextIO | None = None) -> None:
    level, handler = logging.getLevelNamesMapping()[settings.log_level.upper()], logging.StreamHandler(stream)
    if settings.log_format == "json":
        names, skipped = {"levelname": "level", "name": "logger"}, [*RESERVED_ATTRS, "color_message"]  # uvicorn's
        handler.setFormatter(
            JsonFormatter([*names, "message"], rename_fields=names, reserved_attrs=skipped, timestamp=True)
        )
        logging.captureWarnings(True)
    else:
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING))  # libraries say much below that
    for name in ("vox_tts", "vox_serving"):
        logging.getLogger(name).setLevel(level)


def freeze_start_up_objects() -> None:
    """Codecs and failed requests leave cycles that hold much memory in few objects.

    Python paces full collections by the number of live objects. With torch's counted, they would be rare,
    and each would pause every stream.
    """
    gc.freeze()
    gc.collect()  # which is when the pace is set
