"""Parsing HTML or XML into a tree.

An HTML parser reads both, since books are often ill-formed, and since it knows no DTD: it expands no entity that a file
defines, and fetches nothing. libxml2's also honours `<a/>`, which a browser's would leave open.
"""

import html
from collections.abc import Iterator, Mapping
from xml.etree.ElementTree import Element, TreeBuilder

import regex
from lxml import etree

from vox_tts.errors import InvalidRequestError
from vox_tts.utils.textfile import decode_text

MAX_ELEMENTS = 1_000_000  # in one file
MAX_DEPTH = 1_000

HEADING_LEVELS = {"h1": 1, "h2": 2, "h3": 3, "h4": 4, "h5": 5, "h6": 6}
BLOCKS = {"address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details", "div", "dl", "dt"}
BLOCKS |= {"figcaption", "figure", "footer", "header", "hr", "li", "main", "nav", "ol", "p", "pre", "section"}
BLOCKS |= {"summary", "table", "text", "tr", "ul", *HEADING_LEVELS}

_DECLARATION = regex.compile(rb"""(?i)<(?:\?xml|meta)\s[^<>]*?(?:encoding|charset)\s*=\s*["']?([\w\-]+)""")
_HEAD = 4096  # bytes in which the declaration is looked for
# XML's own syntax, which an HTML parser would end at the first ">".
_XML_ONLY = regex.compile(r"(?s)<!DOCTYPE[^<>\[]*+\[.*?(?:\]\s*+>|\Z)|<!\[CDATA\[(?P<text>.*?)(?:\]\]>|\Z)")


def parse_tree(data: bytes, name: str, encoding: str | None) -> Element:
    """Return a file's tree. Its tags are in lower case, and without a namespace's prefix."""
    text = decode_text(data, name, encoding, declared=_declared_encoding(data))
    text = _XML_ONLY.sub(lambda found: html.escape(found["text"] or ""), text)
    builder = _BoundedBuilder(name)
    parser = etree.HTMLParser(target=builder, encoding="utf-8", huge_tree=True)  # type: ignore[arg-type]
    etree.fromstring(text.encode(errors="replace") or b" ", parser)  # lxml refuses an empty file
    return builder.root


def text_of(element: Element | None) -> str | None:
    """Return all the text in an element on one line, or None if there is none."""
    if element is None:
        return None
    words = "".join(element.itertext()).split()
    return " ".join(words) or None


def walk(root: Element) -> Iterator[tuple[Element, bool]]:
    """Yield each element at its start, with True, and at its end. Pages nest too deep for recursion."""
    yield root, True
    stack = [(root, iter(root))]
    while stack:
        element, children = stack[-1]
        child = next(children, None)
        if child is None:
            stack.pop()
            yield element, False
        else:
            yield child, True
            stack.append((child, iter(child)))


def roles_of(element: Element) -> set[str]:
    """Return an element's EPUB types and ARIA roles, which mostly differ only by a prefix."""
    roles = element.get("epub:type", "").split() + element.get("role", "").split()
    return {role.removeprefix("doc-") for role in roles}


def classes_of(element: Element) -> set[str]:
    return set(element.get("class", "").lower().split())


def _declared_encoding(data: bytes) -> str:
    declaration = _DECLARATION.search(data[:_HEAD])
    return declaration[1].decode() if declaration else ""


class _BoundedBuilder:
    """The parser's target, which builds the tree and stops the parser at a limit."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._tree = TreeBuilder()
        self._elements = 0
        self._depth = 0
        self.root = self._tree.start("root", {})  # what follows </html> is a second top element

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._elements += 1
        self._depth += 1
        if self._elements > MAX_ELEMENTS or self._depth > MAX_DEPTH:
            raise InvalidRequestError(
                f"{self._name} has more than {MAX_ELEMENTS:,} elements, or nests them more than {MAX_DEPTH:,} deep. "
                "Save it as text first."
            )
        _, _, unprefixed = tag.rpartition(":")
        self._tree.start(unprefixed, dict(attributes))

    def end(self, tag: str) -> None:
        self._depth -= 1
        self._tree.end(tag)

    def data(self, text: str) -> None:
        self._tree.data(text)

    def close(self) -> None:
        pass
