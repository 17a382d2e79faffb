"""From the bytes of HTML or XML to a tree.

An HTML parser reads both, since books are often ill-formed, and since it knows no DTD: it expands no entity that a file
defines, and fetches nothing. libxml2's also honours `<a/>`, which a browser's would leave open.
"""

import html
from collections.abc import Mapping
from xml.etree.ElementTree import Element, TreeBuilder

import regex
from lxml import etree

from vox_tts import InvalidRequestError
from vox_tts.utils.textfile import decode_text

MAX_ELEMENTS = 1_000_000  # in one file
MAX_DEPTH = 1_000

_DECLARED = regex.compile(rb"""(?i)<(?:\?xml|meta)\s[^<>]*?(?:encoding|charset)\s*=\s*["']?([\w\-]+)""")
_HEAD = 4096  # bytes
# As in browsers, these names stand for the larger sets that Windows wrote under them.
_SUPERSETS = {
    "iso-8859-1": "cp1252",
    "us-ascii": "cp1252",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "shift_jis": "cp932",
    "euc-kr": "cp949",
}
# XML's own syntax, which an HTML parser would end at the first ">".
_XML_ONLY = regex.compile(r"(?s)<!DOCTYPE[^<>\[]*+\[.*?(?:\]\s*+>|\Z)|<!\[CDATA\[(.*?)(?:\]\]>|\Z)")


def parse(data: bytes, name: str, encoding: str | None) -> Element:
    """Tags are in lower case, and without a namespace's prefix."""
    text = _XML_ONLY.sub(lambda found: html.escape(found[1] or ""), _decode(data, name, encoding))
    builder = _Builder(name)
    parser = etree.HTMLParser(target=builder, encoding="utf-8", huge_tree=True)  # type: ignore[arg-type]
    etree.fromstring(text.encode(errors="replace") or b" ", parser)
    return builder.root


def text_of(element: Element | None) -> str | None:
    return None if element is None else " ".join("".join(element.itertext()).split()) or None


def _decode(data: bytes, name: str, encoding: str | None) -> str:
    """UTF-8 comes before what is declared, since an editor that saves a page anew leaves its declaration."""
    found = _DECLARED.search(data[:_HEAD])
    declared = found[1].decode().lower() if found else ""
    try:
        return decode_text(data, name, encoding or (declared if declared.startswith("iso-2022") else None))
    except InvalidRequestError:
        if encoding or not declared or declared.startswith("utf"):
            raise
        return decode_text(data, name, _SUPERSETS.get(declared, declared))


class _Builder:
    """The parser's target, which stops it at a limit."""

    def __init__(self, name: str) -> None:
        self._name, self._tree = name, TreeBuilder()
        self._elements = self._depth = 0
        self.root = self._tree.start("root", {})  # what follows </html> is a second top element

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._elements += 1
        self._depth += 1
        if self._elements > MAX_ELEMENTS or self._depth > MAX_DEPTH:
            raise InvalidRequestError(
                f"{self._name} has more than {MAX_ELEMENTS:,} elements, or nests them more than {MAX_DEPTH:,} deep. "
                "Save it as text first."
            )
        self._tree.start(tag.rpartition(":")[2], dict(attributes))

    def end(self, tag: str) -> None:
        self._depth -= 1
        self._tree.end(tag)

    def data(self, text: str) -> None:
        self._tree.data(text)

    def close(self) -> None:
        pass
