"""The parts of a page that a narrator leaves out: what is hidden, navigation, page numbers and notes."""

from dataclasses import dataclass
from xml.etree.ElementTree import Element

import regex

_TAGS = {"title", "script", "style", "template", "noscript", "iframe", "audio", "video", "button", "select", "nav"}
_TAGS |= {"rt", "rp", "rtc", "desc", "annotation", "annotation-xml"}  # of ruby, SVG and MathML
# As `epub:type` and `role` name them.
_ROLES = {"toc", "landmarks", "page-list", "pagelist", "loi", "lot", "index", "navigation", "noteref", "backlink"}
_ROLES |= {note + plural for note in ("footnote", "endnote", "rearnote") for plural in ("", "s")}
# What Project Gutenberg, DocBook, Pandoc and Sphinx write in place of a role.
_CLASSES = {"toc", "footnote", "footnotes", "fnanchor", "footnote-ref", "footnote-reference", "noteref", "headerlink"}
_NUMBERING = {"pagebreak", "pagenum", "pageno", "page-number", "linenum"}
_LISTS = {"ul", "ol", "dl", "table", "div", "p", "section", "body"}

_HIDING_STYLE = regex.compile(r"(?i)display\s*:\s*none|visibility\s*:\s*hidden")
_EXTERNAL = regex.compile(r"[a-zA-Z][\w+.\-]*:|//")
_PAGE_NUMBER = regex.compile(r"(?i)\W*(?:(?:page|pg|p)\W*)?(?:\d+|[ivxlcdm]*)\W*")
_LABEL = r"(?:\d{1,4}|[a-z]|[ivx]{1,5}|[注註]\d{0,4})"
_NOTE_MARK = regex.compile(rf"[\[(（〔【]{_LABEL}[\])）〕】]|[*†‡]+|[⁰¹²³⁴-⁹①-⑳]+")
_RAISED_NOTE_MARK = regex.compile(rf"{_NOTE_MARK.pattern}|{_LABEL}(?:[,–\s]+{_LABEL})*")
_SHORT = 20  # characters in a page number or a note mark
_FEWEST_LINKS = 3  # in a list of contents


@dataclass(slots=True)
class _Content:
    """What an element holds, summed from its children so that no text is read once for each of its ancestors."""

    start: str  # enough of the text to tell whether it is short
    has_prose: bool  # a letter outside links
    links: int  # to places in the book
    is_raised: bool


def find_unspoken(page: Element) -> set[Element]:
    unspoken: set[Element] = set()
    contents: dict[Element, _Content] = {}
    for element in reversed(list(page.iter())):  # children before their parents
        text = element.text or ""
        content = _Content(text, _has_letter(text), 0, element.tag == "sup")
        for child in element:
            inner, tail = contents.pop(child), child.tail or ""
            if len(content.start) <= _SHORT:
                content.start = (content.start + inner.start + tail).lstrip()
            content.has_prose |= inner.has_prose or _has_letter(tail)
            content.links += inner.links
            content.is_raised |= inner.is_raised
        content.start = content.start.strip()[: _SHORT + 1]
        if element.tag == "a" and (target := element.get("href")) and not _EXTERNAL.match(target):
            content.has_prose, content.links = False, 1
        if _is_marked(element, content) or _is_note_mark(element, content) or _is_contents(element, content):
            unspoken.add(element)
        contents[element] = content
    return unspoken


def roles_of(element: Element) -> set[str]:
    return {role.removeprefix("doc-") for name in ("epub:type", "role") for role in element.get(name, "").split()}


def _is_marked(element: Element, content: _Content) -> bool:
    roles, classes = roles_of(element), set(element.get("class", "").lower().split())
    return bool(
        element.tag in _TAGS
        or "hidden" in element.attrib
        or _HIDING_STYLE.search(element.get("style", ""))
        or roles & _ROLES
        or classes & _CLASSES
        # A paragraph that opens a page may be marked as a page break too.
        or ("pagebreak" in roles and len(content.start) <= _SHORT)
        or (classes & _NUMBERING and element.tag in ("span", "a", "div", "p") and _PAGE_NUMBER.fullmatch(content.start))
    )


def _is_note_mark(element: Element, content: _Content) -> bool:
    mark = _RAISED_NOTE_MARK if content.is_raised else _NOTE_MARK
    return element.tag in ("a", "sup") and content.links > 0 and bool(mark.fullmatch(content.start))


def _is_contents(element: Element, content: _Content) -> bool:
    return element.tag in _LISTS and content.links >= _FEWEST_LINKS and not content.has_prose


def _has_letter(text: str) -> bool:
    return any(map(str.isalpha, text))
