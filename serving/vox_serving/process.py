"""What a process that holds a model sets up for itself, be it a command or a replica."""

import gc
import logging
from typing import TextIO


def start_logging(stream: TextIO | None = None) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%H:%M:%S", stream=stream)
    for name in ("vox_tts", "vox_serving"):
        logging.getLogger(name).setLevel(logging.INFO)


def freeze_start_up_objects() -> None:
    """Codecs and failed requests leave cycles that hold much memory in few objects.

    Python paces full collections by the number of live objects. With torch's counted, they would be rare,
    and each would pause every stream.
    """
    gc.freeze()
    gc.collect()  # which is when the pace is set
