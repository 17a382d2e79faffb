"""The file that `--pronunciations` names."""

from pathlib import Path

import regex

from vox_tts import InvalidRequestError, LoadError
from vox_tts.request import check_pronunciations
from vox_tts.utils.textfile import decode_text

_COMMENT = regex.compile(r"(?:^|\s)#.*")  # but not in C#
# An = between spaces comes first, so that a word may hold one: E=mc2 = E equals m c squared.
_ENTRY = regex.compile(r"(.+?)\s+[=＝](?:\s+|$)(.*)|(.+?)[=＝](.*)")


def read_pronunciations(path: str) -> dict[str, str]:
    """Read a file of lines of `word = replacement`. A later line for the same word wins."""
    try:
        text = decode_text(Path(path).read_bytes(), path)
    except InvalidRequestError as error:
        raise LoadError(f"{path} is not UTF-8. Save it as UTF-8.") from error
    entries = {}
    for number, line in enumerate(text.splitlines(), 1):
        entry = _COMMENT.sub("", line).strip()
        if not entry:
            continue
        found = _ENTRY.fullmatch(entry)
        if not found:
            raise LoadError(f"{path}, line {number}: write it as word = replacement.")
        word, replacement = (part.strip() for part in found.groups() if part is not None)
        try:
            check_pronunciations({word: replacement})
        except InvalidRequestError as error:
            raise LoadError(f"{path}, line {number}: {error}") from error
        entries[word] = replacement
    return entries
