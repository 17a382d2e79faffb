"""Turning the tree of an HTML page into paragraphs, headings, rows and scene breaks."""

from collections import Counter
from collections.abc import Mapping
from xml.etree.ElementTree import Element

import regex

from vox_tts.documents.alternatives import choose_alternatives
from vox_tts.documents.line_numbers import without_line_numbers
from vox_tts.documents.links import resolve
from vox_tts.documents.mathml import read_description
from vox_tts.documents.sections import CONTENTS, NAVIGATION, Block, Entry, Part, with_captions
from vox_tts.documents.stylesheets import Layout
from vox_tts.documents.tree import BLOCKS, HEADING_LEVELS, classes_of, roles_of, walk
from vox_tts.documents.unspoken import NOT_TEXT, NUMBERING, PICTURES, SET_ASIDE, find_unspoken
from vox_tts.text.characters import CELL, visible
from vox_tts.text.structure import Heading, Paragraph, Prose, Row, SceneBreak
from vox_tts.text.superscripts import read_superscript
from vox_tts.text.words import split_words
from vox_tts.text.writing_systems import UNSPACED

_LINE_EDGE = "\v"  # ends a line, unless one ends there anyway. `visible` lets none through
_AROUND_LINE_EDGE = regex.compile(rf"(?<![ \n])[ \n]*+{_LINE_EDGE}[ \n{_LINE_EDGE}]*+(?P<stop>[.,:;：](?!\S))?")
_SPACES = regex.compile(r"[^\S\u3000]{2,}|[^\S\u3000 ]")  # but not the wide one, which indents a Chinese paragraph
_WRAP_IN_UNSPACED = regex.compile(rf"(?<=[{UNSPACED}])[ \t]*+\n\s*+(?=[{UNSPACED}])")
_PARAGRAPH_END = regex.compile(r"\n\s*\n|\n ?(?=\u3000)")
_ORNAMENTS = regex.compile(r"(?:[*#~=_+•·⁂⁎⁕※§＊・◦∗⋆\p{Pd}\p{So}]\s*+)++")
_LIST_START = regex.compile(r"\d{1,8}")

_STYLING = {"i", "em", "b", "strong", "var", "span", "small", "font"}
_SPEAKER_LABELS = {"z3998:persona", "speaker", "persona"}  # roles and classes
_AFTER_SPEAKER = regex.compile(r"\s*+(?![\p{Ll},;’'])")  # the name is not the subject of a sentence

_INITIAL = regex.compile(r"[\p{Pi}\"']?\S")
_WORD = regex.compile(r"(?!(?i:image|img|icon|picture|photo|graphic|figure|logo|ornament|decoration)$)[\p{L}\p{M}]+")
_GOES_ON = regex.compile(r"\s*[\p{Ll}\p{Lo}.,;:!?]")
_FORMULA = regex.compile(r"\{\\displaystyle|\\[(\[a-z]|\$.*\$$")


def read_paragraphs(
    page: Element, layout: Layout, left_out: Counter[str], titles: Mapping[str, str | None]
) -> tuple[list[Part], set[str]]:
    """Return a page's paragraphs, with an entry at each place that `titles` names, and the names that were found.

    The words that are dropped are added to `left_out`, by kind. The tree is changed.
    """
    choose_alternatives(page)
    for span in layout.raised:
        span.tag = "sup"
    unspoken = find_unspoken(page, layout.hidden)
    listed = _listed_places(unspoken)
    main = _ParagraphBuilder(layout, left_out)
    builder = main
    found = set()
    set_aside = None  # the element that has a builder of its own, while the walk is in it
    dropped = None  # likewise, the element whose text is not read
    for element, is_start in walk(page):
        if is_start:
            for name in (element.get("id"), element.get("name")):
                if name and name in titles and name not in found:
                    found.add(name)
                    builder.add_entry(titles[name])
                if name in listed:
                    builder.is_at_listed_place = True
            if dropped is not None:
                continue
            kind = unspoken.get(element)
            if kind and kind not in SET_ASIDE:
                dropped = element
                count_left_out(left_out, kind, " ".join(element.itertext()))
                continue
            if kind and set_aside is None:
                set_aside = element
                builder = main.for_aside(kind)
            builder.start(element)
            continue

        if dropped is None:
            builder.end(element)
        elif dropped is element:
            dropped = None
        else:
            continue
        if element is set_aside:
            builder.end_block()
            set_aside = None
            builder = main
            builder.add_text(" " if element.tag in BLOCKS else "")
        builder.add_text(element.tail or "")
    main.end_block()
    return with_captions(main.parts), found


def count_left_out(left_out: Counter[str], kind: str, text: str) -> None:
    """Add a text's words to the count of their kind."""
    if kind != NOT_TEXT and text.strip():
        left_out[kind] += len(split_words(text))


def _listed_places(unspoken: Mapping[Element, str]) -> set[str]:
    """Return the names of the places on a page that its lists of contents link to."""
    lists = [element for element, kind in unspoken.items() if kind in (CONTENTS, NAVIGATION)]
    links = {link.get("href", "") for element in lists for link in element.iter("a")}
    return {resolve("", link).fragment for link in links if link.startswith("#")}


class _ParagraphBuilder:
    """Gathers a page's text as its elements start and end, and adds to `parts` at the edge of each block."""

    def __init__(self, layout: Layout, left_out: Counter[str], kind: str | None = None) -> None:
        self.parts: list[Part] = []
        self.is_at_listed_place = False  # until any text but a heading's follows
        self._layout = layout
        self._left_out = left_out
        self._kind = kind  # of all its paragraphs, if they are set aside
        self._pieces: list[str] = []  # of the open block, with a line end for each <br> and `CELL` before each cell
        self._has_text = False  # in the open block
        self._speaker: Element | None = None  # the name that opens the block, if it is a speech in a play
        self._initial = ""  # the letter that a picture has just given
        self._heading: Element | None = None  # the one that is open
        self._heading_alt = ""  # what its images say
        self._item_numbers: dict[Element, int] = {}  # of the items of ordered lists
        self._item_label = ""  # such as "3. ", which waits for its item's first words
        self._pre_depth = 0

    def for_aside(self, kind: str) -> "_ParagraphBuilder":
        """Return a builder that adds to the same parts, and leaves the open block open."""
        builder = _ParagraphBuilder(self._layout, self._left_out, kind)
        builder.parts = self.parts
        builder._item_numbers = self._item_numbers
        return builder

    def start(self, element: Element) -> None:
        self._break_at(element)
        if element.attrib and not self._has_text and _SPEAKER_LABELS & (roles_of(element) | classes_of(element)):
            self._speaker = element
        if self._is_preformatted(element):
            self._pre_depth += 1
        text = element.text or ""
        before = self._pieces[-1] if self._pieces else ""
        match element.tag:
            case tag if tag in HEADING_LEVELS and self._heading is None:
                self._heading = element
            case "br":
                self._pieces.append("\n")
            case "hr" if self._heading is None:
                self._add(SceneBreak())
            case "td" | "th":
                self._pieces.append(CELL)
            case "ol":
                self._number_items(element)
            case "li" if element in self._item_numbers:
                self._item_label = f"{self._item_numbers[element]}. "
            case "img":
                self._add_image(element, before)
            case "sup" if all(part.tag in _STYLING for part in element.iterfind(".//*")):
                text = read_superscript("".join(element.itertext()), before, element.tail or "")
                for part in element.iterfind(".//*"):
                    part.text = None
                    part.tail = None
            case "sup":
                text = read_superscript(text, before, element.tail or "")
            case "math" if before[-1:].isdecimal() or element.get("display") == "block":
                text = f" {text} "
            case "tspan" if "y" in element.attrib or "dy" in element.attrib:  # SVG wraps no lines itself
                text = f" {text}" if len(text) > 1 else text
        self.add_text(text)

    def end(self, element: Element) -> None:
        if element is self._heading:
            self._end_heading(HEADING_LEVELS[element.tag])
        if element is self._speaker and _AFTER_SPEAKER.match(element.tail or ""):
            self._pieces.append(_LINE_EDGE)
        self._break_at(element)
        if self._is_preformatted(element):
            self._pre_depth -= 1
        if element.tag == "li":
            self._item_label = ""

    def add_text(self, text: str) -> None:
        text = visible(text) if text else ""
        if not text:
            return
        if not self._pre_depth:
            text = _WRAP_IN_UNSPACED.sub("", text) if "\n" in text else text
            text = _SPACES.sub(" ", text)
        if not text.isspace():
            if text == self._initial:  # a drop cap that is there as a letter too
                text = ""
            self._initial = ""
            self._has_text = True
            self.is_at_listed_place &= self._heading is not None
        self._pieces.append(text)

    def add_entry(self, title: str | None) -> None:
        self.end_block()
        self.parts.append(Entry(title))

    def end_block(self) -> None:
        """End the open block, unless it is a heading, which stays on one line whatever it holds."""
        if self._heading is not None:
            return
        text = self._take_text()
        if self._pre_depth:
            lines, numbers = without_line_numbers(text.splitlines(keepends=True))
            text = "".join(lines)
            count_left_out(self._left_out, NUMBERING, " ".join(numbers))
        cells = [cell for cell in text.split(CELL) if cell.strip()]
        if len(cells) > 1:
            self._add(Row(tuple("\n".join(_lines_of(cell)) for cell in cells)))
        elif cells:
            for paragraph in _PARAGRAPH_END.split(cells[0]):
                self._add_prose(paragraph)

    def _add(self, paragraph: Paragraph) -> None:
        self.parts.append(Block(paragraph, self._kind))

    def _break_at(self, element: Element) -> None:
        """End the block or the line, if the element's edges do."""
        if element.tag in BLOCKS:
            self._pieces.append("\n")  # it parts the words of a heading, which does not end here
            self.end_block()
        elif element.tag in ("img", "td", "th"):
            return
        elif element in self._layout.own_line or "stage-direction" in element.get("epub:type", ""):
            self._pieces.append(_LINE_EDGE)

    def _is_preformatted(self, element: Element) -> bool:
        return element.tag == "pre" or element in self._layout.preformatted

    def _end_heading(self, level: int) -> None:
        text = _single_spaced(self._take_text().replace(CELL, " "))
        if not text:
            text = _single_spaced(visible(self._heading_alt))
        else:
            count_left_out(self._left_out, PICTURES, self._heading_alt)
        if _is_ornament(text):
            self._add(SceneBreak())
        elif text:
            self.parts.append(Block(Heading(text, level), self._kind, self.is_at_listed_place))
            self.is_at_listed_place = False
        self._heading = None
        self._heading_alt = ""

    def _add_prose(self, text: str) -> None:
        lines = _lines_of(text)
        if not lines:
            return
        if not self._pre_depth and all(map(_is_ornament, lines)):
            self._add(SceneBreak())
        else:
            self._add(Prose(self._item_label + "\n".join(lines)))
        self._item_label = ""

    def _add_image(self, image: Element, before: str) -> None:
        """Read a picture that stands for a letter, a formula, or a word in the middle of a sentence."""
        alt = image.get("alt", "").strip()
        is_in_sentence = before.rstrip()[-1:].isalpha() and _GOES_ON.match(image.tail or "")
        if _INITIAL.fullmatch(alt):
            is_first = not self._has_text
            self.add_text(alt)
            self._initial = alt if is_first else ""
        elif _FORMULA.match(alt):
            self.add_text(read_description(alt.strip("$")))
        elif is_in_sentence and _WORD.fullmatch(alt):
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

    def _take_text(self) -> str:
        text = "".join(self._pieces)
        self._pieces.clear()
        self._has_text = False
        self._speaker = None
        self._initial = ""
        if _LINE_EDGE in text:
            return _AROUND_LINE_EDGE.sub(_line_end, text)
        return text


def _line_end(found: regex.Match[str]) -> str:
    """Return one line end, or two for two <br>. Punctuation stays with the line that it closes."""
    count = 2 if found[0].count("\n") > 1 else 1
    return (found["stop"] or "") + "\n" * count


def _lines_of(text: str) -> list[str]:
    return [_single_spaced(line) for line in text.split("\n") if line.strip()]


def _single_spaced(text: str) -> str:
    return " ".join(text.split())


def _is_ornament(line: str) -> bool:
    return bool(_ORNAMENTS.fullmatch(line))
