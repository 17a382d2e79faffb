"""The `asr` extra: whether it is installed, and the memory to leave for it. Nothing here imports its libraries."""

from importlib.util import find_spec

from vox_tts.errors import InvalidRequestError, missing_extra

_MODULES = ("transformers", "jiwer", "opencc")

RESERVE_BYTES = 2 * 10**9  # the default recogniser's weights on a GPU, and a few windows


def is_installed() -> bool:
    return all(find_spec(module) for module in _MODULES)


def memory_reserve() -> int:
    """Return the bytes to leave on the device for a recogniser that loads later."""
    return RESERVE_BYTES if is_installed() else 0


def check_installed(feature: str, param: str | None = None) -> None:
    """Refuse `feature`, and the field `param` that asks for it, if the extra is missing."""
    if not is_installed():
        raise InvalidRequestError(missing_extra(feature, "asr"), param)
