"""From a page's tree to Markdown, a block at a time."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import regex

from vox_serving.commands.say.books.unspoken import find_unspoken
from vox_tts.text.characters import visible
from vox_tts.text.markup import escape
from vox_tts.text.writing import UNSPACED

SCENE_BREAK = "* * *"

_HEADINGS = {f"h{level}": "#" * level for level in range(1, 7)}
_BLOCKS = {"address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details", "div", "dl", "dt"}
_BLOCKS |= {"figcaption", "figure", "footer", "header", "hr", "li", "main", "ol", "p", "pre", "section", "summary"}
_BLOCKS |= {"table", "text", "tr", "ul", *_HEADINGS}

_CELL = "\x1f"
_SPACES = regex.compile(r"[^\S\u3000]+")
_WRAP_IN_UNSPACED = regex.compile(rf"(?<=[{UNSPACED}])[ \t]*+\n\s*+(?=[{UNSPACED}])")
_PARAGRAPH_END = regex.compile(r"\n\s*\n|\n ?(?=\u3000)")
_ORNAMENTS = regex.compile(r"(?:[*#~=_+•·⁂⁎⁕※§＊・◦∗⋆\p{Pd}\p{So}]\s*+)++")
_MARK_OR_URL = regex.compile(r"(\[(?i:pause|voice):[^\[\]\n]{1,100}\]|https?://[\w./~%#?&=+\-]++)")  # left to be read
_SENTENCE_MARK = regex.compile(r"(?r)[.,;:!?。，”’\"]")
_RAISED = str.maketrans("0123456789-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻")


@dataclass(frozen=True)
class Anchor:
    id: str


def read_prose(page: Element, anchors: Collection[str] = ()) -> list[str | Anchor]:
    """The page's headings, paragraphs and scene breaks, and among them those of `anchors` that it has."""
    unspoken, writer = find_unspoken(page), _Writer()
    silenced_by = None
    for element, is_start in _walk(page):
        if is_start:
            if silenced_by is None and element in unspoken:
                silenced_by = element
            for name in (element.get("id"), element.get("name")):
                if name and name in anchors:
                    writer.anchor(name)
            if silenced_by is None:
                writer.start(element)
        elif silenced_by is None:
            writer.end(element)
        elif silenced_by is element:
            silenced_by = None
            writer.write(element.tail or "")
    writer.flush()
    return writer.blocks


def _walk(root: Element) -> Iterator[tuple[Element, bool]]:
    """Each element at its start and at its end, without recursion."""
    stack = [(root, True)]
    while stack:
        element, is_start = stack.pop()
        yield element, is_start
        if is_start:
            stack += [(element, False), *((child, True) for child in reversed(element))]


class _Writer:
    def __init__(self) -> None:
        self.blocks: list[str | Anchor] = []
        self._parts: list[str] = []  # of the open block, with a line end for each <br>
        self._heading: Element | None = None
        self._pictured = ""  # what the open heading's images say
        self._numbers: dict[Element, int] = {}  # of the items of ordered lists
        self._number = ""  # waits for its item's first words
        self._open_pre = 0

    def start(self, element: Element) -> None:
        self._part_at(element)
        text = element.text or ""
        match element.tag:
            case tag if tag in _HEADINGS and self._heading is None:
                self._heading = element
            case "br":
                self._parts.append("\n")
            case "hr" if self._heading is None:
                self.blocks.append(SCENE_BREAK)
            case "td" | "th":
                self._parts.append(_CELL)
            case "pre":
                self._open_pre += 1
            case "ol":
                first = element.get("start", "")
                items = enumerate(element.findall("li"), int(first) if first.isdecimal() and len(first) < 9 else 1)
                self._numbers |= {item: number for number, item in items}
            case "li" if element in self._numbers:
                self._number = f"{self._numbers[element]}. "
            case "img" if len(alt := element.get("alt", "").strip()) == 1:  # a drop cap
                text = alt
            case "img" if self._heading is not None:
                self._pictured += f" {element.get('alt', '')}"
            case "sup" if text.lstrip("-−").isdecimal():
                # After punctuation it marks a note. Elsewhere it stays raised, or 10⁶ would be read as 106.
                text = "" if self._parts and _SENTENCE_MARK.match(self._parts[-1]) else text.translate(_RAISED)
        self.write(text)

    def end(self, element: Element) -> None:
        if element is self._heading:
            title = " ".join("".join(self._parts).replace(_CELL, " ").split() or visible(self._pictured).split())
            if title:
                self.blocks.append(SCENE_BREAK if _is_ornament(title) else f"{_HEADINGS[element.tag]} {_escape(title)}")
            self._parts, self._heading, self._pictured = [], None, ""
        self._part_at(element)
        if element.tag == "pre":
            self._open_pre -= 1
        elif element.tag == "li":
            self._number = ""
        self.write(element.tail or "")

    def anchor(self, name: str) -> None:
        self.flush()
        self.blocks.append(Anchor(name))

    def flush(self) -> None:
        """Ends the open block, unless it is a heading, which stays on one line whatever it holds."""
        if self._heading is not None or not self._parts:
            return
        cells = [cell for cell in "".join(self._parts).split(_CELL) if cell.strip()]
        self._parts = []
        if len(cells) > 1:
            row = (regex.sub(r"(?<!^\\)\|", r"\\|", _escape(" ".join(cell.split()))) for cell in cells)
            self.blocks.append(f"| {' | '.join(row)} |")
            return
        for paragraph in _PARAGRAPH_END.split("".join(cells)):
            if lines := [line for raw in paragraph.split("\n") if (line := " ".join(raw.split()))]:
                is_break = all(map(_is_ornament, lines)) and not self._open_pre
                self.blocks.append(SCENE_BREAK if is_break else self._number + "\n".join(map(_escape, lines)))
                self._number = ""

    def _part_at(self, element: Element) -> None:
        if element.tag in _BLOCKS:
            self._parts.append("\n")
            self.flush()

    def write(self, text: str) -> None:
        text = visible(text)
        if text:
            self._parts.append(text if self._open_pre else _SPACES.sub(" ", _WRAP_IN_UNSPACED.sub("", text)))


def _is_ornament(line: str) -> bool:
    return bool(_ORNAMENTS.fullmatch(line))


def _escape(line: str) -> str:
    return "".join(part if index % 2 else escape(part) for index, part in enumerate(_MARK_OR_URL.split(line)))
