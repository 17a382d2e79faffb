"""Finding the parts of a page that a narrator leaves out: what is hidden, navigation, page numbers and notes."""

from dataclasses import dataclass
from xml.etree.ElementTree import Element

import regex

# The kinds of what is left out, as the user is told them.
NAVIGATION = "navigation and indexes"
_NOTES = "notes and their marks"
_HIDDEN = "hidden text"
_NUMBERING = "page and line numbers"
_RUBY = "ruby"
PICTURES = "descriptions of pictures"
_CONTROLS = "controls and embedded media"
NOT_TEXT = "code and metadata"  # which no reader sees, so it is not counted

# The kind of each tag, role and class that is left out.
_TAGS = {
    "nav": NAVIGATION,
    "desc": PICTURES,  # of SVG
    **dict.fromkeys(["rt", "rp", "rtc"], _RUBY),
    **dict.fromkeys(["noscript", "iframe", "audio", "video", "button", "select"], _CONTROLS),
    **dict.fromkeys(["title", "script", "style", "template", "annotation", "annotation-xml"], NOT_TEXT),
}
_ROLES = {  # as `epub:type` and `role` name them
    **dict.fromkeys(["toc", "landmarks", "page-list", "pagelist", "loi", "lot", "index", "navigation"], NAVIGATION),
    **dict.fromkeys(["footnote", "footnotes", "endnote", "endnotes", "rearnote", "rearnotes"], _NOTES),
    **dict.fromkeys(["noteref", "backlink"], _NOTES),
}
_CLASSES = {  # what Project Gutenberg, DocBook, Pandoc and Sphinx write in place of a role
    **dict.fromkeys(["toc", "headerlink"], NAVIGATION),
    **dict.fromkeys(["footnote", "footnotes", "fnanchor", "footnote-ref", "footnote-reference", "noteref"], _NOTES),
}
_NUMBERING_CLASSES = {"pagebreak", "pagenum", "pageno", "page-number", "linenum"}
_NUMBERING_TAGS = {"span", "a", "div", "p"}
_CONTENTS_TAGS = {"ul", "ol", "dl", "table", "div", "p", "section", "body"}

_HIDING_STYLE = regex.compile(r"(?i)display\s*:\s*none|visibility\s*:\s*hidden")
_EXTERNAL_LINK = regex.compile(r"[a-zA-Z][\w+.\-]*:|//")
_PAGE_NUMBER = regex.compile(r"(?i)\W*(?:(?:page|pg|p)\W*)?(?:\d+|[ivxlcdm]*)\W*")
_LABEL = r"(?:\d{1,4}|[a-z]|[ivx]{1,5}|[注註]\d{0,4})"
_NOTE_MARK = regex.compile(rf"[\[(（〔【]{_LABEL}[\])）〕】]|[*†‡]+|[⁰¹²³⁴-⁹①-⑳]+")
_RAISED_NOTE_MARK = regex.compile(rf"{_NOTE_MARK.pattern}|{_LABEL}(?:[,–\s]+{_LABEL})*")
_SHORT = 20  # characters in a page number or a note mark
_FEWEST_LINKS = 3  # in a list of contents


@dataclass(slots=True)
class _Summary:
    """What an element holds. It is summed from the children's, so that no text is read once for each ancestor."""

    start: str  # enough of the text to tell whether it is short
    has_prose: bool  # a letter outside links
    links: int  # to places in the book
    is_raised: bool


def find_unspoken(page: Element) -> dict[Element, str]:
    """Return the elements that are left out with all that they hold, and the kind of each."""
    unspoken: dict[Element, str] = {}
    summaries: dict[Element, _Summary] = {}
    for element in reversed(list(page.iter())):  # children before their parents
        summary = _summarize(element, summaries)
        summaries[element] = summary
        kind = _unspoken_kind(element, summary)
        if kind:
            unspoken[element] = kind
    return unspoken


def roles_of(element: Element) -> set[str]:
    """Return an element's EPUB types and ARIA roles, which mostly differ only by a prefix."""
    roles = element.get("epub:type", "").split() + element.get("role", "").split()
    return {role.removeprefix("doc-") for role in roles}


def _summarize(element: Element, summaries: dict[Element, _Summary]) -> _Summary:
    """Return an element's summary, and take its children's out of `summaries`."""
    text = element.text or ""
    summary = _Summary(start=text, has_prose=_has_letter(text), links=0, is_raised=element.tag == "sup")
    for child in element:
        inner = summaries.pop(child)
        tail = child.tail or ""
        if len(summary.start) <= _SHORT:
            summary.start = (summary.start + inner.start + tail).lstrip()
        summary.has_prose = summary.has_prose or inner.has_prose or _has_letter(tail)
        summary.links += inner.links
        summary.is_raised = summary.is_raised or inner.is_raised
    summary.start = summary.start.strip()[: _SHORT + 1]
    if _is_internal_link(element):
        summary.has_prose = False
        summary.links = 1
    return summary


def _unspoken_kind(element: Element, summary: _Summary) -> str | None:
    labelled = _labelled_kind(element)
    if labelled:
        return labelled
    if _is_hidden(element):
        return _HIDDEN
    if _is_page_number(element, summary):
        return _NUMBERING
    if _is_note_mark(element, summary):
        return _NOTES
    if _is_contents(element, summary):
        return NAVIGATION
    return None


def _is_hidden(element: Element) -> bool:
    return "hidden" in element.attrib or bool(_HIDING_STYLE.search(element.get("style", "")))


def _labelled_kind(element: Element) -> str | None:
    """Return the kind that an element's tag, a role or a class says it is, if that is left out."""
    for labels, kinds in (({element.tag}, _TAGS), (roles_of(element), _ROLES), (_classes_of(element), _CLASSES)):
        known = labels & kinds.keys()
        if known:
            return kinds[min(known)]
    return None


def _is_page_number(element: Element, summary: _Summary) -> bool:
    """Whether it numbers a page or a line. Its text counts, since a paragraph that opens a page may be labelled too."""
    if "pagebreak" in roles_of(element) and len(summary.start) <= _SHORT:
        return True
    is_labelled = element.tag in _NUMBERING_TAGS and _classes_of(element) & _NUMBERING_CLASSES
    return bool(is_labelled and _PAGE_NUMBER.fullmatch(summary.start))


def _is_note_mark(element: Element, summary: _Summary) -> bool:
    if element.tag not in ("a", "sup") or not summary.links:
        return False
    mark = _RAISED_NOTE_MARK if summary.is_raised else _NOTE_MARK
    return bool(mark.fullmatch(summary.start))


def _is_contents(element: Element, summary: _Summary) -> bool:
    return element.tag in _CONTENTS_TAGS and summary.links >= _FEWEST_LINKS and not summary.has_prose


def _is_internal_link(element: Element) -> bool:
    target = element.get("href", "")
    return element.tag == "a" and bool(target) and not _EXTERNAL_LINK.match(target)


def _classes_of(element: Element) -> set[str]:
    return set(element.get("class", "").lower().split())


def _has_letter(text: str) -> bool:
    return any(map(str.isalpha, text))
