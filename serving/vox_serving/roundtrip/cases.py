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

_JSON_START = re.compile(r'[\[\s]*\{\s*"')
_META_START = re.compile(r"[^|\r\n]+\|[^|\r\n]*\|[^|\r\n]+\.wav\s*\|")  # name|prompt_text|clip.wav|


@dataclass(frozen=True)
class Case:
    """One text to have spoken, and how."""

    name: str
    text: str
    language: str | None = None
    voice: str | None = None
    ref_audio: Path | None = None
    ref_text: str | None = None  # without `ref_audio`, the server speaks it first, and that is cloned
    stream: bool = False

    @property
    def whole_text(self) -> WholeText:
        request = SpeechRequest(self.text)  # which checks the text
        return WholeText(request.input)

    @property
    def spoken(self) -> str:
        """The words that should be heard, without the text's style or markup."""
        return self.whole_text.spoken


def read_cases(path: Path) -> list[Case]:
    """Read a case from each line that is not blank. A bad line is refused by its number."""
    try:
        text = decode_text(path.read_bytes(), str(path))
    except OSError as error:
        raise CannotJudgeError(f"{path} can't be read: {error.strerror}.") from error
    except InvalidRequestError as error:
        raise CannotJudgeError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error

    parse = _parser_for(path, text.lstrip())
    lines = re.split(r"\r\n?|\n", text)  # not splitlines: it also breaks at U+2028, which a JSON string may hold
    cases: dict[str, Case] = {}
    for number, line in enumerate(lines, 1):
        line = line.lstrip("\ufeff").strip()  # files that were joined have a BOM each
        if not line:
            continue
        try:
            fields = {"name": f"line {number}", **parse(line)}
            case = _make_case(fields, path.parent)
            if case.name in cases:
                raise ValueError(f"an earlier case is also named {case.name!r}")
        except (ValueError, OSError) as error:
            raise CannotJudgeError(f"{path}, line {number}: {str(error).rstrip('.')}.") from error
        cases[case.name] = case
    return list(cases.values())


def _parser_for(path: Path, text: str) -> Callable[[str], Fields]:
    """Choose by the suffix or by the text's start, so that JSON or a table is never read aloud as plain lines."""
    suffix = path.suffix.lower()
    if suffix in (".json", ".jsonl") or _JSON_START.match(text):
        return _parse_json_line
    if suffix == ".lst" or _META_START.match(text):
        return _parse_meta_line
    return lambda line: {"text": line}


def _parse_json_line(line: str) -> Fields:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise ValueError('it is not one JSON object, such as {"text": "Hello."}')
    for key, value in fields.items():
        if key not in _TYPES:
            raise ValueError(f"{key!r} is not one of {', '.join(_TYPES)}")
        if value is not None and not isinstance(value, _TYPES[key]):
            expected = "true or false" if _TYPES[key] is bool else "a string"
            raise ValueError(f"{key} must be {expected}")
    return {key: value for key, value in fields.items() if value}


def _parse_meta_line(line: str) -> Fields:
    columns = [column.strip() for column in line.split("|")]
    if len(columns) not in (4, 5):
        raise ValueError("it is not name|prompt_text|prompt_wav|text")
    return {key: value for key, value in zip(_META_COLUMNS, columns, strict=False) if value}


def _make_case(fields: Fields, folder: Path) -> Case:
    """Check a line's fields. The path of its clip is relative to `folder`."""
    if "ref_audio" in fields:
        clip = folder / fields["ref_audio"].replace("\\", "/")
        if not clip.is_file():
            raise ValueError(f"there is no clip {clip}")
        fields["ref_audio"] = clip
    if "text" in fields:
        case = Case(**fields)
        if case.spoken:
            return case
    raise ValueError("it has no text to speak")
