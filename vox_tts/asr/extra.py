"""The libraries that recognition needs, which are imported only when it is used."""

from importlib.util import find_spec

from vox_tts.errors import InvalidRequestError, missing_extra

_MODULES = ("transformers", "jiwer", "opencc")

RESERVE_BYTES = 2 * 10**9  # the default recogniser's weights on a GPU, and a few windows


def is_installed() -> bool:
    return all(map(find_spec, _MODULES))


def memory_reserve() -> int:
    """Bytes to leave on the device for a recogniser that loads later."""
    return RESERVE_BYTES if is_installed() else 0


def check_installed(feature: str, param: str | None = None) -> None:
    if not is_installed():
        raise InvalidRequestError(missing_extra(feature, "asr"), param)
