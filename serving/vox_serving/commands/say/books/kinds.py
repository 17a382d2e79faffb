"""Tells what a file is, by its content before its name, and refuses what can't be read aloud."""

import json
from collections.abc import Collection
from typing import Literal

import regex

from vox_tts import InvalidRequestError

_CONVERT = "Convert it to EPUB or text first"
_SAVE = "Save it as text or HTML first"
_UNTIME = "Its times would be spoken, so save its words as plain text first"

_BY_FIRST_BYTES = {
    rb"\s*%PDF-\d": f"a PDF. {_CONVERT}, as with pdftotext",
    rb"\xd0\xcf\x11\xe0": f"a Word file (.doc), or another Office file. {_SAVE}",
    rb"\{\\rtf": f"an RTF document. {_SAVE}",
    rb"(?s).{60}BOOKMOBI|\xeaDRMION|CONT\x02\x00|TPZ0": f"a Kindle book. {_CONVERT}, as with Calibre",
    rb"\x1f\x8b|\xfd7zXZ|BZh\d1AY|7z\xbc\xaf|Rar!\x1a": "a compressed archive. Unpack it first",
}
_PROLOGUE = r"(?s)(?:\s|<\?.*?>|<!--.*?-->)*+"
_BY_FIRST_TEXT = {
    r"\s*+(?:\d++\s++)?\d++:\d\d:\d\d[,.]\d++ *-->": f"a subtitle file (SRT). {_UNTIME}",
    r"WEBVTT\b": f"a subtitle file (WebVTT). {_UNTIME}",
    r"\s*+\[Script Info\]": f"a subtitle file (ASS). {_UNTIME}",
    rf"{_PROLOGUE}<FictionBook": f"a FictionBook (FB2). {_CONVERT}, as with Calibre",
}
_BY_MEMBER = {
    "word/document.xml": f"a Word file (.docx). {_SAVE}",
    "META-INF/manifest.xml": f"an OpenDocument file, such as .odt. {_SAVE}",
    "[Content_Types].xml": f"an Office file. {_SAVE}",
}
_HTML = regex.compile(rf"(?i){_PROLOGUE}<(?:!doctype\s++)?html[\s>]")
_HEAD = 4096  # bytes


def kind_of(data: bytes, name: str) -> Literal["zip", "html", "text"]:
    if data.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "zip"
    head = data[:_HEAD].decode(json.detect_encoding(data), "replace")
    kinds = [kind for start, kind in _BY_FIRST_BYTES.items() if regex.match(start, data[:_HEAD])]
    kinds += [kind for start, kind in _BY_FIRST_TEXT.items() if regex.match(start, head)]
    if kinds:
        raise InvalidRequestError(f"{name} is {kinds[0]}.")
    if name.lower().endswith(".epub"):
        raise damaged(name, "it is not a zip file")
    return "html" if name.lower().endswith((".html", ".htm", ".xhtml")) or _HTML.match(head) else "text"


def not_an_epub(name: str, members: Collection[str]) -> InvalidRequestError:
    kinds = (kind for member, kind in _BY_MEMBER.items() if member in members)
    other = "a zip archive, but no EPUB: it has no META-INF/container.xml. Unpack it, and name a file from inside"
    return InvalidRequestError(f"{name} is {next(kinds, other)}.")


def damaged(name: str, how: str) -> InvalidRequestError:
    return InvalidRequestError(f"{name} is a damaged EPUB or zip file: {how}. Get a new copy.")
