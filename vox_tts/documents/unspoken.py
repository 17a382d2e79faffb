"""Finding the parts of a page that a narrator leaves out.

Some are dropped, as page numbers are. Others, such as notes, are set aside for sections that are read on request.
"""

from collections.abc import Collection
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import regex

from vox_tts.documents import gutenberg
from vox_tts.documents.sections import COLOPHON, CONTENTS, COPYRIGHT, IMPRINT, INDEX, NAVIGATION, NOTES, is_caption
from vox_tts.documents.tree import BLOCKS, classes_of, roles_of, walk
from vox_tts.text.superscripts import is_linked_mark, is_raised_mark

# The kinds of what is dropped, as the user is told them.
MARKS = "note marks"
_HIDDEN = "hidden text"
NUMBERING = "page and line numbers"
_REPEATED = "running heads and pull quotes"
_RUBY = "ruby"
PICTURES = "descriptions of pictures"
_CONTROLS = "controls and embedded media"
NOT_TEXT = "code and metadata"  # which no reader sees, so it is not counted

SET_ASIDE = {CONTENTS, NAVIGATION, INDEX, NOTES, IMPRINT, COLOPHON, COPYRIGHT, gutenberg.HEADER, gutenberg.LICENCE}

# The kind of each tag, role and class that is left out.
_TAGS = {
    "nav": NAVIGATION,
    "desc": PICTURES,  # of SVG
    **dict.fromkeys(["rt", "rp", "rtc"], _RUBY),
    **dict.fromkeys(["noscript", "iframe", "audio", "video", "button", "select"], _CONTROLS),
    **dict.fromkeys(["title", "script", "style", "template", "metadata"], NOT_TEXT),
}
ROLES = {  # as `epub:type`, `role` and EPUB 2's guide name them
    **dict.fromkeys(["toc", "toc-brief", "loi", "lot"], CONTENTS),
    **dict.fromkeys(["landmarks", "page-list", "pagelist", "navigation"], NAVIGATION),
    **dict.fromkeys(["footnote", "footnotes", "endnote", "endnotes", "rearnote", "rearnotes"], NOTES),
    **dict.fromkeys(["noteref", "backlink", "referrer"], MARKS),
    **dict.fromkeys(["pageheader", "pagefooter", "pullquote"], _REPEATED),
    "index": INDEX,
    "imprint": IMPRINT,
    "colophon": COLOPHON,
    "copyright-page": COPYRIGHT,
}
_CLASSES = {  # what Project Gutenberg, DocBook, Pandoc, Sphinx and KaTeX write in place of a role
    **dict.fromkeys(["footnote", "footnotes", "endnote", "endnotes"], NOTES),
    **dict.fromkeys(["fnanchor", "footnote-ref", "footnote-reference", "footnote-back", "noteref"], MARKS),
    "toc": CONTENTS,
    "colophon": COLOPHON,
    "copyright-page": COPYRIGHT,
    "headerlink": _CONTROLS,
    "katex-html": NOT_TEXT,  # a formula's second copy
}
_NUMBERING_CLASS = regex.compile(r"(?i)\b(?:page|pg|line|l|verse)[-_]?(?:num(?:ber)?|no|(?P<break>break))\b")
_NUMBERING_TAGS = {"span", "a", "div", "p", "sup", "small", "td"}
_LIST_TAGS = {"ul", "ol", "dl", "table", "p"}
_CONTENTS_TAGS = {*_LIST_TAGS, "div", "section", "body"}
_LINE_EDGES = {*BLOCKS, "br", "td", "th"}

_EXTERNAL_LINK = regex.compile(r"[a-zA-Z][\w+.\-]*:|/")  # or from a site's root, which a book has none of
_PAGE_NUMBER = regex.compile(r"(?i)\W*(?:(?:page|pg|p)\W*)?(?:\d+|[ivxlcdm]*)\W*")
_SENTENCE_END = regex.compile(r"(?r)[.!?…。！？][\"”’」]?")
_NUMBERED_TITLE = regex.compile(r"(?:\w+\s+)?(?:\d+|[IVXLC]+)\b(?!\s\p{Ll})|第")
_SHORT = 20  # characters in a page number or a note mark
_FEWEST_LINKS = 3  # in a list of contents
_LONGEST_ENTRY = 200  # characters for each of those links, on average
_MOST_CHOICES = 9  # links that a story offers its reader at once


@dataclass(slots=True)
class _Summary:
    """What an element holds. It is summed from the children's, so that no text is read once for each ancestor."""

    before: str  # the end of the text before it on its line
    previous: str  # the last run of text before it, on any line
    is_raised: bool
    start: str = ""  # enough of the text to tell whether it is short
    length: int = 0
    has_prose: bool = False  # a letter outside links, or links that read as prose
    has_dividers: bool = False  # line ends or bars
    links: int = 0  # to places in the book
    sentences: int = 0  # among those links
    address: str = ""  # of a link

    def add_text(self, text: str) -> None:
        self._extend_start(text)
        self.length += len(text.strip())
        self.has_prose = self.has_prose or any(map(str.isalpha, text))
        self.has_dividers = self.has_dividers or "|" in text

    def add_child(self, child: "_Summary") -> None:
        self._extend_start(child.start)
        self.length += child.length
        self.is_raised |= child.is_raised
        self.has_prose |= child.has_prose
        self.has_dividers |= child.has_dividers
        self.links += child.links
        self.sentences += child.sentences
        self.address = self.address or child.address

    def _extend_start(self, text: str) -> None:
        if len(self.start) <= _SHORT:
            self.start += text.strip()[: _SHORT + 1]


def find_unspoken(page: Element, hidden: Collection[Element]) -> dict[Element, str]:
    """Return the elements that are left out with all that they hold, and the kind of each."""
    unspoken: dict[Element, str] = {}
    stack = [_Summary("", "", is_raised=False)]  # of the open elements
    line = ""  # the end of the text so far on this line
    previous = ""
    has_marks = False
    for element, is_start in walk(page):
        if is_start:
            stack.append(_Summary(line, previous, is_raised=element.tag == "sup"))
            text = element.text
        else:
            summary = stack.pop()
            _finish(summary, element, previous)
            kind = _unspoken_kind(element, summary, is_hidden=element in hidden, follows_marks=has_marks)
            has_marks = has_marks or kind == MARKS
            if kind:
                unspoken[element] = kind
            if kind is None or kind in SET_ASIDE:
                stack[-1].add_child(summary)
            else:
                line = summary.before
                previous = summary.previous
            text = element.tail
        if element.tag in _LINE_EDGES and element not in unspoken:
            line = ""
        if text:
            stack[-1].add_text(text)
            line = (line + text[-_SHORT:])[-_SHORT:]
            previous = text.strip()[-_LONGEST_ENTRY:] or previous
    return unspoken


def _finish(summary: _Summary, element: Element, last_text: str) -> None:
    """Add to the summary of an element's content what the element itself is."""
    if element.tag == "br":
        summary.has_dividers = True
    elif element.tag == "a" and element.get("href") and not _EXTERNAL_LINK.match(element.attrib["href"]):
        summary.has_prose = False
        summary.links = 1
        summary.sentences = int(_is_sentence(last_text + (element.tail or "")[:1].strip()))
        summary.address = element.attrib["href"]
    elif element.tag in _CONTENTS_TAGS and _FEWEST_LINKS <= summary.links <= _MOST_CHOICES:
        runs_on = element.tag == "p" and not summary.has_dividers
        if runs_on or summary.sentences * 2 > summary.links:  # the links are the text
            summary.has_prose = True


def _is_sentence(text: str) -> bool:
    """Whether a link reads as a sentence, and not as a title that is printed with a full stop."""
    is_title = text.isupper() or (text.istitle() and " " in text) or _NUMBERED_TITLE.match(text)
    return bool(_SENTENCE_END.match(text)) and not is_title


def _unspoken_kind(element: Element, summary: _Summary, *, is_hidden: bool, follows_marks: bool) -> str | None:
    if not (element.attrib or is_hidden or summary.links or element.tag == "sup"):  # as most are
        return _TAGS.get(element.tag)
    labelled = _labelled_kind(element)
    if labelled == NOTES and element.tag in ("a", "sup") and len(summary.start) <= _SHORT:
        return MARKS
    if is_hidden and labelled in (None, CONTENTS, NAVIGATION) and not _is_drop_cap(element, summary):
        return _HIDDEN  # but notes are often hidden until their marks are touched
    if labelled:
        return labelled
    if _is_page_number(element, summary):
        return NUMBERING
    if _is_note_mark(element, summary, follows_marks):
        return MARKS
    if _is_contents(element, summary):
        return CONTENTS
    return None


def _labelled_kind(element: Element) -> str | None:
    """Return the kind that an element's role, a class or its tag says it is, if that is left out."""
    classes = classes_of(element)
    if "pg-boilerplate" in classes:
        is_footer = "footer" in classes or "footer" in element.get("id", "")
        return gutenberg.LICENCE if is_footer else gutenberg.HEADER
    for labels, kinds in ((roles_of(element), ROLES), (classes, _CLASSES)):
        known = labels & kinds.keys()
        if known:
            return kinds[min(known)]
    return _TAGS.get(element.tag)


def _is_drop_cap(element: Element, summary: _Summary) -> bool:
    """Whether it is a paragraph's first letter, which is hidden where a picture shows it."""
    is_capital = len(summary.start) == 1 and summary.start.isupper()
    return is_capital and not summary.before.strip() and (element.tail or "")[:1].isalpha()


def _is_page_number(element: Element, summary: _Summary) -> bool:
    """Whether it numbers a page or a line. Its text counts, since a paragraph that opens a page may be labelled too."""
    if len(summary.start) > _SHORT:
        return False
    if "pagebreak" in roles_of(element):
        return True
    label = _NUMBERING_CLASS.search(element.get("class", ""))
    opens_page = label and label["break"] and element.tag in BLOCKS  # as a heading such as "1984" may
    is_labelled = label and element.tag in _NUMBERING_TAGS and not opens_page
    return bool(is_labelled and _PAGE_NUMBER.fullmatch(summary.start))


def _is_note_mark(element: Element, summary: _Summary, follows_marks: bool) -> bool:
    if element.tag not in ("a", "sup") or len(summary.start) > _SHORT:
        return False
    if summary.links:
        return is_linked_mark(summary.start, summary.before, summary.address, is_raised=summary.is_raised)
    after = element.tail or ""
    return element.tag == "sup" and is_raised_mark(summary.start, summary.before, after, follows_marks=follows_marks)


def _is_contents(element: Element, summary: _Summary) -> bool:
    """Whether it lists links under a caption such as "Contents", or has nothing but links."""
    if element.tag not in _CONTENTS_TAGS or summary.links < _FEWEST_LINKS:
        return False
    is_list = element.tag in _LIST_TAGS and summary.length <= summary.links * _LONGEST_ENTRY
    if is_list and is_caption(summary.previous, CONTENTS):
        return True
    return not summary.has_prose
