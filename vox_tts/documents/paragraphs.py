"""Turning the tree of an HTML page into paragraphs, headings, rows and scene breaks."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import regex

from vox_tts.documents.unspoken import NOT_TEXT, PICTURES, find_unspoken
from vox_tts.text.characters import CELL, visible
from vox_tts.text.structure import Heading, Paragraph, Prose, Row, SceneBreak
from vox_tts.text.words import split_words
from vox_tts.text.writing_systems import UNSPACED

_HEADING_LEVELS = {"h1": 1, "h2": 2, "h3": 3, "h4": 4, "h5": 5, "h6": 6}
_BLOCKS = {"address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details", "div", "dl", "dt"}
_BLOCKS |= {"figcaption", "figure", "footer", "header", "hr", "li", "main", "ol", "p", "pre", "section", "summary"}
_BLOCKS |= {"table", "text", "tr", "ul", *_HEADING_LEVELS}

_SPACES = regex.compile(r"[^\S\u3000]+")  # but not the wide one, which indents a Chinese paragraph
_WRAP_IN_UNSPACED = regex.compile(rf"(?<=[{UNSPACED}])[ \t]*+\n\s*+(?=[{UNSPACED}])")
_PARAGRAPH_END = regex.compile(r"\n\s*\n|\n ?(?=\u3000)")
_ORNAMENTS = regex.compile(r"(?:[*#~=_+•·⁂⁎⁕※§＊・◦∗⋆\p{Pd}\p{So}]\s*+)++")
_ENDS_IN_PUNCTUATION = regex.compile(r"(?r)[.,;:!?。，”’\"]")
_RAISED = str.maketrans("0123456789-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻")
_LIST_START = regex.compile(r"\d{1,8}")


@dataclass(frozen=True)
class Anchor:
    """A place in a page that a link leads to."""

    id: str


def read_paragraphs(page: Element, left_out: Counter[str], anchors: Collection[str] = ()) -> list[Paragraph | Anchor]:
    """Return what a narrator reads of a page, and in their places, those of `anchors` that it has.

    The words that are not read are added to `left_out`, by kind.
    """
    unspoken = find_unspoken(page)
    builder = _ParagraphBuilder(left_out)
    skipped = None  # the unspoken element that the walk is in
    for element, is_start in _walk(page):
        if is_start:
            for name in (element.get("id"), element.get("name")):
                if name and name in anchors:
                    builder.add_anchor(name)
            if skipped is None and element in unspoken:
                skipped = element
                count_left_out(left_out, unspoken[element], " ".join(element.itertext()))
            if skipped is None:
                builder.start(element)
        elif skipped is None:
            builder.end(element)
        elif skipped is element:
            skipped = None
            builder.add_text(element.tail or "")
    builder.end_block()
    return builder.parts


def count_left_out(left_out: Counter[str], kind: str, text: str) -> None:
    """Add a text's words to the count of their kind."""
    if kind != NOT_TEXT and text.strip():
        left_out[kind] += len(split_words(text))


def _walk(root: Element) -> Iterator[tuple[Element, bool]]:
    """Yield each element at its start, with True, and at its end. Pages nest too deep for recursion."""
    stack = [(root, True)]
    while stack:
        element, is_start = stack.pop()
        yield element, is_start
        if is_start:
            stack.append((element, False))
            stack.extend((child, True) for child in reversed(element))


class _ParagraphBuilder:
    """Gathers a page's text as its elements start and end, and adds to `parts` at the edge of each block."""

    def __init__(self, left_out: Counter[str]) -> None:
        self.parts: list[Paragraph | Anchor] = []
        self._left_out = left_out
        self._pieces: list[str] = []  # of the open block, with a line end for each <br> and `CELL` before each cell
        self._heading: Element | None = None  # the one that is open
        self._heading_alt = ""  # what its images say
        self._item_numbers: dict[Element, int] = {}  # of the items of ordered lists
        self._item_label = ""  # such as "3. ", which waits for its item's first words
        self._pre_depth = 0

    def start(self, element: Element) -> None:
        self._end_block_at(element)
        text = element.text or ""
        match element.tag:
            case tag if tag in _HEADING_LEVELS and self._heading is None:
                self._heading = element
            case "br":
                self._pieces.append("\n")
            case "hr" if self._heading is None:
                self.parts.append(SceneBreak())
            case "td" | "th":
                self._pieces.append(CELL)
            case "pre":
                self._pre_depth += 1
            case "ol":
                self._number_items(element)
            case "li" if element in self._item_numbers:
                self._item_label = f"{self._item_numbers[element]}. "
            case "img":
                self._add_image(element.get("alt", "").strip())
            case "sup" if text.lstrip("-−").isdecimal():
                text = self._raised_number(text)
        self.add_text(text)

    def end(self, element: Element) -> None:
        if element is self._heading:
            self._end_heading(_HEADING_LEVELS[element.tag])
        self._end_block_at(element)
        if element.tag == "pre":
            self._pre_depth -= 1
        elif element.tag == "li":
            self._item_label = ""
        self.add_text(element.tail or "")

    def add_text(self, text: str) -> None:
        text = visible(text)
        if not text:
            return
        if not self._pre_depth:
            text = _WRAP_IN_UNSPACED.sub("", text)
            text = _SPACES.sub(" ", text)
        self._pieces.append(text)

    def add_anchor(self, name: str) -> None:
        self.end_block()
        self.parts.append(Anchor(name))

    def end_block(self) -> None:
        """End the open block, unless it is a heading, which stays on one line whatever it holds."""
        if self._heading is not None:
            return
        cells = [cell for cell in self._take_text().split(CELL) if cell.strip()]
        if len(cells) > 1:
            self.parts.append(Row(tuple(map(_single_spaced, cells))))
        elif cells:
            for paragraph in _PARAGRAPH_END.split(cells[0]):
                self._add_prose(paragraph)

    def _end_block_at(self, element: Element) -> None:
        if element.tag in _BLOCKS:
            self._pieces.append("\n")  # it parts the words of a heading, which does not end here
            self.end_block()

    def _end_heading(self, level: int) -> None:
        text = _single_spaced(self._take_text().replace(CELL, " "))
        if not text:
            text = _single_spaced(visible(self._heading_alt))
        else:
            count_left_out(self._left_out, PICTURES, self._heading_alt)
        if _is_ornament(text):
            self.parts.append(SceneBreak())
        elif text:
            self.parts.append(Heading(text, level))
        self._heading = None
        self._heading_alt = ""

    def _add_prose(self, text: str) -> None:
        lines = [_single_spaced(line) for line in text.split("\n") if line.strip()]
        if not lines:
            return
        if all(map(_is_ornament, lines)) and not self._pre_depth:
            self.parts.append(SceneBreak())
        else:
            self.parts.append(Prose(self._item_label + "\n".join(lines)))
        self._item_label = ""

    def _add_image(self, alt: str) -> None:
        if len(alt) == 1:  # a drop cap
            self.add_text(alt)
        elif self._heading is not None:
            self._heading_alt += f" {alt}"
        else:
            count_left_out(self._left_out, PICTURES, alt)

    def _number_items(self, ordered_list: Element) -> None:
        start = ordered_list.get("start", "")
        first = int(start) if _LIST_START.fullmatch(start) else 1
        for number, item in enumerate(ordered_list.findall("li"), first):
            self._item_numbers[item] = number

    def _raised_number(self, digits: str) -> str:
        """Return nothing after punctuation, where it marks a note. Elsewhere it stays raised, or 10⁶ would be 106."""
        if self._pieces and _ENDS_IN_PUNCTUATION.match(self._pieces[-1]):
            return ""
        return digits.translate(_RAISED)

    def _take_text(self) -> str:
        text = "".join(self._pieces)
        self._pieces.clear()
        return text


def _single_spaced(text: str) -> str:
    return " ".join(text.split())


def _is_ornament(line: str) -> bool:
    return bool(_ORNAMENTS.fullmatch(line))
