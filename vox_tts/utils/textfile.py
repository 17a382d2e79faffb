"""Decoding text files. An encoding is never guessed, since a wrong guess would be read aloud."""

import codecs
import json

import webencodings

from vox_tts.errors import InvalidRequestError

# Labels that Python reads better: browsers refuse the first kind, and Python's "utf-16" follows the BOM.
_LEFT_TO_PYTHON = ("replacement", "utf-16le")
_AS_CONTROL = "vox_tts.as_control"  # the name of an error handler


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
        return _decode_by_label(label, data).removeprefix("\ufeff")
    except (LookupError, ValueError) as error:
        raise InvalidRequestError(f"{name} can't be read as {label}: {error}.") from error


def _decode_by_label(label: str, data: bytes) -> str:
    """Decode as browsers do, for whom "latin1" and other labels mean Windows's larger sets."""
    encoding = webencodings.lookup(label)
    if encoding is None and codecs.lookup(label).name == "iso8859-1":  # Python's spellings, such as "latin-1"
        encoding = webencodings.lookup("latin1")
    if encoding is None or encoding.name in _LEFT_TO_PYTHON:
        return data.decode(label)
    codec = encoding.codec_info
    if encoding.name == "gbk":  # the standard decodes it so, and webencodings does not
        codec = codecs.lookup("gb18030")
    errors = _AS_CONTROL if encoding.name.startswith("windows-") else "strict"
    text, _ = codec.decode(data, errors)
    return text


def _as_control(error: UnicodeError) -> tuple[str, int]:
    """Read a byte from 80 to 9F that a Windows code page leaves out as the control character with its number."""
    if isinstance(error, UnicodeDecodeError) and 0x80 <= error.object[error.start] <= 0x9F:
        return chr(error.object[error.start]), error.start + 1
    raise error


codecs.register_error(_AS_CONTROL, _as_control)
