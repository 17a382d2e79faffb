"""Decoding text files. An encoding is never guessed, since a wrong guess would be read aloud."""

import json

import webencodings

from vox_tts.errors import InvalidRequestError

# Labels that Python reads better: browsers refuse the first kind, and Python's "utf-16" follows the BOM.
_LEFT_TO_PYTHON = ("replacement", "utf-16le")


def decode_text(data: bytes, name: str, encoding: str | None = None, *, declared: str = "") -> str:
    """Return a file's text. It is UTF-8, or UTF-16 or UTF-32 as a BOM shows, unless its encoding is named.

    Args:
        name: The file's name, for the error.
        encoding: The encoding that the user named.
        declared: The encoding that the file names. It counts only if the file is not Unicode, since an editor that
            saves a page anew leaves its declaration.
    """
    declared = declared.lower()
    if encoding is not None:
        return _decode_as(encoding, data, name)
    if declared.startswith("iso-2022"):  # it has seven bits, and so would pass for UTF-8
        return _decode_as(declared, data, name)
    text = _decode_unicode(data)
    if text is not None and "\0" not in text:
        return text
    if declared and not declared.startswith("utf"):
        return _decode_as(declared, data, name)

    if text is None:
        problem = "is not UTF-8, and its encoding can't be told"
    else:
        line = text.count("\n", 0, text.index("\0")) + 1
        problem = f"has a zero byte on line {line}, so it is damaged or is not UTF-8 text"
    raise InvalidRequestError(
        f"{name} {problem}. Save it as UTF-8, or name its encoding, as in --encoding gb18030 or --encoding cp1252."
    )


def peek_text(start: bytes) -> str:
    """Return the start of any file as text, well enough to recognise its format."""
    return start.decode(json.detect_encoding(start), "replace")


def _decode_unicode(data: bytes) -> str | None:
    """Return the text, or None if it is in none of Unicode's encodings."""
    encoding = json.detect_encoding(data)  # by the BOM, or by the zero bytes of the first letters
    try:
        text = data.decode(encoding)
    except UnicodeError:
        return None
    # Without a BOM, zero bytes prove UTF-16 only in Latin text: 一 has one too, on the other side.
    if encoding.endswith(("-le", "-be")) and not _is_mostly_ascii(text):
        return None
    return text


def _is_mostly_ascii(text: str) -> bool:
    return len(text.encode("ascii", "ignore")) >= len(text) / 2


def _decode_as(label: str, data: bytes, name: str) -> str:
    try:
        return data.decode(_codec_for(label)).removeprefix("\ufeff")
    except (LookupError, ValueError) as error:
        raise InvalidRequestError(f"{name} can't be read as {label}: {error}.") from error


def _codec_for(label: str) -> str:
    """Return Python's codec for a label. As in browsers, "latin1" and others mean Windows's larger sets."""
    encoding = webencodings.lookup(label)
    if encoding is None or encoding.name in _LEFT_TO_PYTHON:
        return label
    if encoding.name == "gbk":  # the standard decodes it so, and webencodings does not
        return "gb18030"
    return encoding.codec_info.name
