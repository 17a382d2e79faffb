"""Telling a file's format, by its content before its name, and refusing by name what can't be read aloud."""

from collections.abc import Collection
from typing import Literal

import regex

from vox_tts.errors import InvalidRequestError
from vox_tts.utils.textfile import peek_text

_HEAD = 4096  # bytes that are looked at
_ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")  # the second is an empty zip's
_PROLOGUE = r"(?s)(?:\s|<\?.*?>|<!--.*?-->)*+"  # what may come before the first tag
_HTML = regex.compile(rf"(?i){_PROLOGUE}<(?:!doctype\s++)?html[\s>]")
# WebVTT's first word, or a first cue's times. They may be broken, which the reader then reports.
_SUBTITLES = regex.compile(
    r"""(?x)
    [\s\ufeff]*+
    (?: WEBVTT \b
      | (?: \d++ \s++ )? \d++ (?: :\d++ ){1,2} [,.:] \d++ [ \t]*+ -++ \ ? >
      | \d++ \s++ \d++ : [\d:]++ [ \t]*+ -->
    )
    """
)

_CONVERT = "Convert it to EPUB or text first"
_SAVE = "Save it as text or HTML first"
_TO_SRT = "Convert it to SRT first, as with Subtitle Edit"
_ASS = f"a subtitle file (ASS or SSA). {_TO_SRT}"
_SBV = f"a subtitle file (SBV). {_TO_SRT}"
_TTML = f"a subtitle file (TTML). {_TO_SRT}"
_LRC = f"a file of timed lyrics (LRC). {_TO_SRT}"

_REFUSED_BY_FIRST_BYTES = {
    rb"\s*%PDF-\d": f"a PDF. {_CONVERT}, as with pdftotext",
    rb"\xd0\xcf\x11\xe0": f"a Word file (.doc), or another Office file. {_SAVE}",
    rb"\{\\rtf": f"an RTF document. {_SAVE}",
    rb"(?s).{60}BOOKMOBI|\xeaDRMION|CONT\x02\x00|TPZ0": f"a Kindle book. {_CONVERT}, as with Calibre",
    rb"\x1f\x8b|\xfd7zXZ|BZh\d1AY|7z\xbc\xaf|Rar!\x1a": "a compressed archive. Unpack it first",
}
_REFUSED_BY_FIRST_TEXT = {
    r"(?i)\s*+\[Script Info\]": _ASS,
    r"\s*+\d++:\d\d:\d\d\.\d++,\d++:\d\d:\d\d\.\d": _SBV,
    r"\s*+\{\d++\}\{\d*+\}": f"a subtitle file (MicroDVD). {_TO_SRT}",
    rf"{_PROLOGUE}<(?:tt:)?tt\s[^>]*?xmlns": _TTML,
    r"\s*+(?:\[[a-zA-Z#]++:[^\[\]]*+\]\s*+)*+\[\d{1,3}:\d\d\.\d{2,3}\]": _LRC,
    rf"{_PROLOGUE}<FictionBook": f"a FictionBook (FB2). {_CONVERT}, as with Calibre",
}
_REFUSED_BY_ENDING = {
    (".ass", ".ssa"): _ASS,
    (".sbv",): _SBV,
    (".sub",): f"a subtitle file (MicroDVD, SubViewer or VobSub). {_TO_SRT}",
    (".ttml", ".dfxp"): _TTML,
    (".lrc",): _LRC,
}
_REFUSED_BY_MEMBER = {
    "word/document.xml": f"a Word file (.docx). {_SAVE}",
    "META-INF/manifest.xml": f"an OpenDocument file, such as .odt. {_SAVE}",
    "[Content_Types].xml": f"an Office file. {_SAVE}",
}


def detect_format(data: bytes, name: str) -> Literal["epub", "html", "markdown", "subtitles"]:
    """Return the reader that a file needs. Every zip goes to the EPUB reader, and plain text is Markdown."""
    if data.startswith(_ZIP_SIGNATURES):
        return "epub"

    first_bytes = data[:_HEAD]
    for signature, kind in _REFUSED_BY_FIRST_BYTES.items():
        if regex.match(signature, first_bytes):
            raise InvalidRequestError(f"{name} is {kind}.")

    first_text = peek_text(first_bytes)
    for opening, kind in _REFUSED_BY_FIRST_TEXT.items():
        if regex.match(opening, first_text):
            raise InvalidRequestError(f"{name} is {kind}.")

    if name.lower().endswith((".srt", ".vtt")) or _SUBTITLES.match(first_text):
        return "subtitles"
    for endings, kind in _REFUSED_BY_ENDING.items():
        if name.lower().endswith(endings):
            raise InvalidRequestError(f"{name} is {kind}.")
    if name.lower().endswith(".epub"):
        raise damaged(name, "it is not a zip file")
    if name.lower().endswith((".html", ".htm", ".xhtml")) or _HTML.match(first_text):
        return "html"
    return "markdown"


def not_an_epub(name: str, members: Collection[str]) -> InvalidRequestError:
    """Return the error for a zip that is no EPUB. It says what the zip is instead, if its members show that."""
    for member, kind in _REFUSED_BY_MEMBER.items():
        if member in members:
            return InvalidRequestError(f"{name} is {kind}.")
    return InvalidRequestError(
        f"{name} is a zip archive, but no EPUB: it has no META-INF/container.xml. "
        "Unpack it, and name a file from inside."
    )


def damaged(name: str, how: str) -> InvalidRequestError:
    return InvalidRequestError(f"{name} is a damaged EPUB or zip file: {how}. Get a new copy.")
