"""Which Whisper runs, on which device, and whether it is in memory."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING

from vox_tts.asr.extra import RESERVE_BYTES, check_installed
from vox_tts.engine import Engine
from vox_tts.errors import InvalidRequestError, RecogniserError, RecogniserUnavailableError

if TYPE_CHECKING:
    import torch

    from vox_tts.asr.transcriber import Transcriber

logger = logging.getLogger(__name__)

CPU_MODEL = "openai/whisper-small"
GPU_MODEL = "openai/whisper-large-v3-turbo"


class WhisperLoader:
    """Loads a `Recogniser`'s model and unloads it. Only the recogniser's thread does either.

    Attributes:
        transcriber: None while it is not loaded.
    """

    def __init__(self, model: str | None, engine_device: str, asr_device: str) -> None:
        self.transcriber: Transcriber | None = None
        self._model = model
        self._engine_device = engine_device
        self._asr_device = asr_device
        self._engine: Engine | None = None
        self._has_claimed_gpu = False

    @property
    def name(self) -> str:
        return self._model or (CPU_MODEL if self.device.type == "cpu" else GPU_MODEL)

    @cached_property
    def device(self) -> "torch.device":
        """Chosen once, so that no later load gives another Whisper, or takes an unloaded engine's memory."""
        with as_recogniser_error("The recogniser has no device", flag="--asr-device"):
            return _pick_device(self._engine_device, self._asr_device)

    def share_with(self, engine: Engine) -> None:
        self._engine = engine
        if engine.asr_device != "auto":
            self._asr_device = engine.asr_device

    def turn(self) -> AbstractContextManager[object]:
        """Return what to hold while using the device, which the engine may use too."""
        from vox_tts.voxcpm.device import turn_on

        try:
            return turn_on(self.device)
        except RecogniserError:  # which the task will meet, and report
            return nullcontext()

    def load(self) -> "Transcriber":
        """Return the model, after loading it if need be."""
        if not self.transcriber:
            check_installed("Speech recognition")
            with as_recogniser_error(f"The recogniser {self.name!r} could not be loaded"):
                self.transcriber = self._open()
        if not self.transcriber:
            self._release_memory()
            raise RecogniserUnavailableError(
                f"The recogniser {self.name!r} can't be loaded, since the memory on {self.device} is taken. "
                "The next request tries again. --asr-device cpu keeps it off a GPU."
            )
        return self.transcriber

    def unload(self) -> None:
        if self.transcriber:
            with self.turn():
                self.transcriber = None
                self._release_memory()
            logger.info("Unloaded %s.", self.name)

    def _open(self) -> "Transcriber | None":
        """Load the model, or return None if memory runs out. An error would keep alive what was loaded so far."""
        from vox_tts.asr.transcriber import Transcriber
        from vox_tts.voxcpm.device import claim_gpu, is_out_of_memory

        may_spread = self._engine is None or self._engine.status().is_loaded  # else the free memory is the engine's
        try:
            if self.device.type == "cuda" and not self._has_claimed_gpu:  # once: each stream has its own workspaces
                claim_gpu(self.device, priority=0)  # below the engine's, so that speech goes first
                self._has_claimed_gpu = True
            return Transcriber(self.name, self.device, may_spread)
        except Exception as error:
            if is_out_of_memory(error):
                return None
            raise

    def _release_memory(self) -> None:
        from vox_tts.voxcpm.device import release_memory

        release_memory(self.device)


def _pick_device(engine_device: str, asr_device: str) -> "torch.device":
    """Return Whisper's device, but never an Apple GPU: torch can abort the process when two threads use one."""
    from vox_tts.voxcpm.device import free_gpu_bytes, pick_device

    is_given = asr_device != "auto"
    device = pick_device(asr_device if is_given else engine_device)
    if device.type == "cuda" and (is_given or free_gpu_bytes(device) >= RESERVE_BYTES):
        return device
    return pick_device("cpu")


@contextmanager
def as_recogniser_error(summary: str, flag: str = "--asr-model") -> Iterator[None]:
    """Turn any error but a wrong request into a `RecogniserError`, with `summary` and the cause's first sentence."""
    try:
        yield
    except (InvalidRequestError, RecogniserError):
        raise
    except Exception as error:  # torch, transformers and the hub's client each raise their own
        first_line = str(error).strip().partition("\n")[0]
        first_sentence = first_line.partition(". ")[0].rstrip(".")
        cause = first_sentence or type(error).__name__
        raise RecogniserError(f"{summary} ({cause}). Choose another with {flag}.") from error
