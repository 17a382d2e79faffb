"""The names of LoRAs: reading them from `--lora`, and finding the LoRA that a request chooses by one."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from vox_tts.engine import DEFAULT_MODEL, EngineInfo, NamedLora
from vox_tts.errors import InvalidRequestError, LoadError
from vox_tts.request import DEFAULT_VOICE, SpeechOptions
from vox_tts.voices.voice import check_name, key_of

Folder = str | os.PathLike[str]
LoraArgument = Folder | Sequence[Folder] | Mapping[str, Folder] | None

# What clients send as `model` when their user has chosen none: OpenAI's names, and the one in our own examples.
_STOCK_MODELS = ("tts-1", "tts-1-hd", "gpt-4o-mini-tts", "gpt-realtime", "voxcpm2")
_SEPARATORS = frozenset(",=/\\")  # of a list, of NAME=FOLDER, and of a path
_LONGEST_SPELLING = 1_000  # characters. A request's `model` has no limit, and folding megabytes would stall a server


class LoraFolders(NamedTuple):
    """The LoRAs to load."""

    common: str | None  # applies to every request
    named: dict[str, str]


def parse_loras(argument: LoraArgument, model: str = DEFAULT_MODEL) -> LoraFolders:
    """Sort the values of `--lora`, each `FOLDER` or `NAME=FOLDER`. `model` is the value of `--model`.

    Raises:
        LoadError: Two have no name, or a name is repeated or can't be used.
    """
    common = None
    named: dict[str, str] = {}
    for name, folder in _names_and_folders(argument):
        if name is not None:
            _check_named(name, folder, model, taken=list(named))
            named[name.strip()] = folder
        elif common is None:
            common = folder
        else:
            raise LoadError(
                f"--lora: takes one value without a name, and was given {common} and {folder}. "
                "To serve several, name them: --lora NAME=FOLDER."
            )
    return LoraFolders(common, named)


def split_variable(value: str) -> list[str]:
    """Return the values of `--lora` that VOX_TTS_LORA stands for. Commas part them, unless all of it is one path."""
    if _exists(value):
        return [value]
    return [part.strip() for part in value.split(",") if part.strip()]


def find_lora(info: EngineInfo, name: str | None) -> NamedLora | None:
    """Return the engine's LoRA that has this name, in any spelling."""
    if not (info.loras and name) or len(name) > _LONGEST_SPELLING:
        return None
    key = key_of(name)
    return next((lora for lora in info.loras if key_of(lora.name) == key), None)


def chosen_lora(info: EngineInfo, options: SpeechOptions) -> NamedLora | None:
    """Return the LoRA that `voice` names, or else the one that `model` does. None is the base model."""
    return find_lora(info, options.voice) or find_lora(info, options.model)


def chosen_voice(info: EngineInfo, options: SpeechOptions) -> str:
    """Return the name of the voice. A request that names none has its LoRA's."""
    if key_of(options.voice) not in ("", DEFAULT_VOICE):
        return options.voice
    lora = find_lora(info, options.model)
    return lora.name if lora else DEFAULT_VOICE


def _names_and_folders(argument: LoraArgument) -> list[tuple[str | None, str]]:
    if not argument:
        return []
    if isinstance(argument, Mapping):
        return [(str(name), os.fspath(folder)) for name, folder in argument.items()]
    if isinstance(argument, str | os.PathLike):
        return [_name_and_folder(argument)]
    return [_name_and_folder(value) for value in argument]


def _name_and_folder(value: Folder) -> tuple[str | None, str]:
    """Split `NAME=FOLDER`, unless it is a path with `=` in it, as trainers write them: runs/lr=1e-4/latest."""
    if not isinstance(value, str):
        return None, os.fspath(value)
    name, equals, folder = value.partition("=")
    if not equals or "/" in name or os.sep in name or _exists(value):
        return None, value
    return name, folder


def _check_named(name: str, folder: str, model: str, taken: list[str]) -> None:
    """Refuse a named LoRA that a request could not choose, or would choose without meaning to."""
    given = f"--lora {name}={folder}"
    try:
        key = key_of(check_name(name))
    except InvalidRequestError as error:
        raise LoadError(f"{given}: {error}") from error
    if _SEPARATORS.intersection(name):
        raise LoadError(f"{given}: a name can't have a comma, a slash or an equals sign.")
    if key in map(key_of, taken):
        raise LoadError(f"{given}: another LoRA has that name, in which case is ignored.")
    if key in _STOCK_MODELS or key == key_of(_folder_name(model)):
        raise LoadError(
            f"{given}: clients send that name when they want the base model. "
            f"Choose another, or apply the LoRA to every request with --lora {folder}."
        )
    if not folder:
        raise LoadError(f"{given}: the folder is missing. Write NAME=FOLDER.")


def _folder_name(path: str) -> str:
    return Path(os.path.realpath(os.path.expanduser(path))).name  # noqa: PTH111 (it never raises)


def _exists(path: str) -> bool:
    return os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111 (they never raise)
