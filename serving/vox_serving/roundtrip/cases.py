"""What to have spoken, from a file of JSON lines, plain lines or Seed-TTS-eval's `meta.lst`."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vox_serving.roundtrip.errors import CannotJudgeError
from vox_tts.errors import InvalidRequestError
from vox_tts.request import SpeechRequest
from vox_tts.text.segmenting import WholeText
from vox_tts.utils.textfile import decode_text

Fields = dict[str, Any]

_TYPES = {"text": str, "name": str, "language": str, "voice": str, "ref_audio": str, "ref_text": str, "stream": bool}
_META_COLUMNS = ("name", "ref_text", "ref_audio", "text")  # a fifth is a person's recording of the text


@dataclass(frozen=True)
class Case:
    name: str
    text: str
    language: str | None = None
    voice: str | None = None
    ref_audio: Path | None = None
    ref_text: str | None = None  # without `ref_audio`, the server speaks it first, and that is cloned
    stream: bool = False

    @property
    def spoken(self) -> str:
        return WholeText(SpeechRequest(self.text).input).spoken  # the request checks it


def read_cases(path: Path) -> list[Case]:
    try:
        text = decode_text(path.read_bytes(), str(path))
    except OSError as error:
        raise CannotJudgeError(f"{path} can't be read: {error.strerror}.") from error
    except InvalidRequestError as error:
        raise CannotJudgeError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    parse = _parser_for(path, text.lstrip())
    cases: dict[str, Case] = {}
    # Not splitlines: it also breaks at U+2028, which a JSON string may hold.
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if line := line.lstrip("\ufeff").strip():  # files that were joined have a BOM each
            try:
                case = _case({"name": f"line {number}", **parse(line)}, path.parent)
                if cases.setdefault(case.name, case) is not case:
                    raise ValueError(f"an earlier case is also named {case.name!r}")
            except (ValueError, OSError) as error:
                raise CannotJudgeError(f"{path}, line {number}: {str(error).rstrip('.')}.") from error
    return list(cases.values())


def _parser_for(path: Path, text: str) -> Callable[[str], Fields]:
    """A table or JSON under another suffix must not be read aloud as plain lines."""
    if path.suffix.lower() in (".json", ".jsonl") or re.match(r'[\[\s]*\{\s*"', text):
        return _json_line
    if path.suffix.lower() == ".lst" or re.match(r"[^|\r\n]+\|[^|\r\n]*\|[^|\r\n]+\.wav\s*\|", text):
        return _meta_line
    return lambda line: {"text": line}


def _json_line(line: str) -> Fields:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise ValueError('it is not one JSON object, such as {"text": "Hello."}')
    for key, value in fields.items():
        if key not in _TYPES:
            raise ValueError(f"{key!r} is not one of {', '.join(_TYPES)}")
        if not isinstance(value, _TYPES[key] | None):
            raise ValueError(f"{key} must be {'true or false' if _TYPES[key] is bool else 'a string'}")
    return {key: value for key, value in fields.items() if value}


def _meta_line(line: str) -> Fields:
    columns = [column.strip() for column in line.split("|")]
    if len(columns) not in (4, 5):
        raise ValueError("it is not name|prompt_text|prompt_wav|text")
    return {key: value for key, value in zip(_META_COLUMNS, columns, strict=False) if value}


def _case(fields: Fields, folder: Path) -> Case:
    if "ref_audio" in fields:
        clip = fields["ref_audio"] = folder / fields["ref_audio"].replace("\\", "/")
        if not clip.is_file():
            raise ValueError(f"there is no clip {clip}")
    if "text" not in fields or not (case := Case(**fields)).spoken:
        raise ValueError("it has no text to speak")
    return case
