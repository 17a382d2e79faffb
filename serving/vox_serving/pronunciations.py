"""The file that `--pronunciations` names."""

from pathlib import Path

import regex

from vox_tts import InvalidRequestError, LoadError
from vox_tts.request import check_pronunciations
from vox_tts.utils.textfile import decode_text

_COMMENT = regex.compile(r"(?:^|\s)#.*")  # but not in C#
# The first of these that a line has parts it, so that a word may hold the others: E=mc2 = E equals m c squared.
_SEPARATORS = [
    regex.compile(r"\s[=＝](?:\s|$)"),
    regex.compile(r"\s[=＝][>＞](?:\s|$)"),
    regex.compile(r"(?<=.)[=＝][>＞]?"),
    regex.compile(r"\s(?:--?>|→)(?:\s|$)"),
    regex.compile(r"(?<=.)(?:--?>|→)"),
]
_DOUBLE_QUOTED = regex.compile(r'["“”„«「]([^"“”„«»「」]*)["“”»」]')
_SINGLE_QUOTED = regex.compile(r"['‘’](.*)['‘’]")


def read_pronunciations(path: str) -> dict[str, str]:
    """Read a file of lines of `word = replacement`. A later line for the same word wins."""
    try:
        text = decode_text(Path(path).read_bytes(), path)
    except OSError as error:
        raise LoadError(f"{path} can't be read: {error.strerror}.") from error
    except InvalidRequestError as error:
        raise LoadError(f"{path} is not UTF-8. Save it as UTF-8.") from error
    entries = {}
    for number, line in enumerate(text.splitlines(), 1):
        entry = _COMMENT.sub("", line).strip()
        if not entry:
            continue
        sides = _split_entry(entry)
        if not sides:
            raise LoadError(f"{path}, line {number}: write it as word = replacement.")
        word, replacement = _unquoted(*sides)
        try:
            check_pronunciations({word: replacement})
        except InvalidRequestError as error:
            raise LoadError(f"{path}, line {number}: {error}") from error
        entries[word] = replacement
    return entries


def _split_entry(entry: str) -> tuple[str, str] | None:
    for separator in _SEPARATORS:
        found = separator.search(entry)
        if found:
            return entry[: found.start()].strip(), entry[found.end() :].strip()
    return None


def _unquoted(word: str, replacement: str) -> tuple[str, str]:
    """Remove the quotes from an entry whose word has them. Single ones must be on both sides: 'n' is a word."""
    quoted_word = _DOUBLE_QUOTED.fullmatch(word)
    quoted_replacement = _DOUBLE_QUOTED.fullmatch(replacement) or _SINGLE_QUOTED.fullmatch(replacement)
    if quoted_replacement and not quoted_word:
        quoted_word = _SINGLE_QUOTED.fullmatch(word)
    if not quoted_word:
        return word, replacement
    if quoted_replacement:
        replacement = quoted_replacement[1]
    return quoted_word[1].strip(), replacement.strip()
