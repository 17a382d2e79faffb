"""The names of LoRAs, which are given on the command line and chosen as voices are."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

Folder = str | os.PathLike[str]
LoraArgument = Folder | Sequence[Folder] | Mapping[str, Folder] | None


class LoraFolders(NamedTuple):
    """The LoRAs to load."""

    common: str | None  # applies to every request
    named: dict[str, str]


def parse_loras(argument: LoraArgument) -> LoraFolders:
    """Sort the values of `--lora`, each `FOLDER` or `NAME=FOLDER`."""
    if isinstance(argument, Mapping):
        return LoraFolders(None, {name: os.fspath(folder) for name, folder in argument.items()})
    values = [argument] if isinstance(argument, str | os.PathLike) else argument or []
    common = None
    named = {}
    for value in map(os.fspath, values):
        name, has_name, folder = value.partition("=")
        if has_name:
            named[name] = folder
        else:
            common = value
    return LoraFolders(common, named)


def split_variable(value: str) -> list[str]:
    """Return the values of `--lora` that VOX_TTS_LORA stands for."""
    return [value]
