"""Markdown's structure, line by line: what starts a paragraph, and which lines are not read at all.

A parser for CommonMark needs a whole paragraph, or the whole document. This reader decides at a line's first letter,
so that prose flows on while its line is still being written.
"""

from typing import Literal

import regex

from vox_tts.text.characters import CELL, EMOJI, PARAGRAPH, WRAP, visible

BULLETS = "-*+•◦▪‣●"

_Kind = Literal["prose", "heading", "row", "fence", "code"]

_LETTER = regex.compile(r"\p{L}")
# A quote's > is not one that compares, as in ">5 people".
_MARKERS = regex.compile(rf"(?:\s*+(?:(?P<quote>>)(?![\d=])|(?P<bullet>[{BULLETS}])\s))*+\s*+")
_NUMBER = regex.compile(r"(\d{1,3})(?:[.)]\s++(?=\S)|[、）])")
_EMOJI = regex.compile(f"(?V1){EMOJI}")
_RULE = regex.compile(r"[-=*_~#+|:>\s]*+")  # also a blank line, an underline, and the line under a table's head
_HEADING = regex.compile(r"#{1,6}\s++")
_HEADING_END = regex.compile(r"(?r)\s#++\s*+")
_FENCE = regex.compile(r"(`{3,}+)[^`]*+|(~{3,}+)\s*+[\w+#-]*+\s*+")
_CELL_BORDER = regex.compile(r"(?<!\\)\|")


class Blocks:
    """Gives the text without its line markers, with `WRAP` or `PARAGRAPH` where its lines ended."""

    def __init__(self) -> None:
        self.skipped_lines = 0
        self._after_cr = False
        # The line being read.
        self._kind: _Kind | None = None  # unknown until its first letter
        self._held: list[str] = []
        self._ending = ""  # its last two characters
        self._opens_in_bold = False
        # What the lines before it left open.
        self._in_paragraph = self._in_quote = self._in_list = self._in_table = self._after_colon = False
        self._fence = ""
        self._fence_is_doubtful = False

    def feed(self, text: str) -> str:
        if not text:
            return ""
        rest = text.removeprefix("\n") if self._after_cr else text
        self._after_cr = text.endswith("\r")
        *lines, unfinished = visible(rest).split("\n")
        return "".join(self._extend_line(line) + self._end_line() for line in lines) + self._extend_line(unfinished)

    def finish(self) -> str:
        return self._end_line() + self._end_paragraph()

    def _extend_line(self, text: str) -> str:
        self._ending = (self._ending + text)[-2:]
        if self._kind == "prose":
            return text
        self._held.append(text)
        return self._start_line(self._take_held()) if self._kind is None and _LETTER.search(text) else ""

    def _take_held(self) -> str:
        held, self._held = "".join(self._held), []
        return held

    def _start_line(self, line: str) -> str:
        """Looks no further than the first letter, since more of the line may or may not have come."""
        markers = _MARKERS.match(line)
        assert markers is not None
        content = line[markers.end() :]
        if self._fence:
            self._kind = "code"
        elif content.startswith(("```", "~~~")):
            self._kind = "fence"
        elif heading := _HEADING.match(content):
            self._kind, content = "heading", content[heading.end() :]
        elif content.startswith("|") or self._in_table:
            self._kind = "row"
        else:
            self._kind = "prose"
            return self._start_prose(markers, content) + content
        self._held = [content]
        return self._end_paragraph()

    def _start_prose(self, markers: regex.Match[str], content: str) -> str:
        number = _NUMBER.match(content)
        # A number or an emoji may only have been wrapped to the start of a line, so it needs a list to belong to.
        list_expected = self._in_list or self._after_colon or not self._in_paragraph
        is_item = bool(
            markers["bullet"] or (number and number[1] == "1") or (list_expected and (number or _EMOJI.match(content)))
        )
        opens_quote = markers["quote"] and not self._in_quote
        if self._in_paragraph and not (is_item or opens_quote or markers[0].startswith("\u3000")):
            return WRAP
        separator = self._end_paragraph()
        self._in_paragraph, self._in_quote = True, bool(markers["quote"])
        self._in_list = is_item or (self._in_list and bool(markers[0]))
        self._opens_in_bold = content.startswith("**", number.end() if number else 0)
        return separator

    def _end_line(self) -> str:
        text = self._read_letterless(self._take_held()) if self._kind is None else ""
        held = self._take_held()
        match self._kind:
            case "prose" if self._ending == "  " or (self._opens_in_bold and self._ending == "**"):
                text += self._end_paragraph()  # a hard break, or a bold line that serves as a heading
            case "heading":
                closing = _HEADING_END.match(held)
                text += held[: closing.start() if closing else None] + PARAGRAPH
            case "row":
                text += _CELL_BORDER.sub(CELL, held) + PARAGRAPH
            case "fence":
                text += self._open_fence(held)
            case "code":
                self._read_code(held.strip())
        self._after_colon = self._ending.rstrip().endswith((":", "："))
        self._kind, self._ending, self._opens_in_bold = None, "", False
        return text

    def _read_letterless(self, line: str) -> str:
        if self._fence or "~~~" in line or not _RULE.fullmatch(line):
            return self._start_line(line)
        self._in_table = "|" in line and "-" in line and not line.lstrip().startswith("|")
        return self._end_paragraph()

    def _open_fence(self, line: str) -> str:
        if not (fence := _FENCE.fullmatch(line)):
            return line.strip("~ ") + PARAGRAPH
        self._fence = fence[1] or fence[2]
        self._fence_is_doubtful = not line.strip("~ ")
        return ""

    def _read_code(self, line: str) -> None:
        closes = line.startswith(self._fence) and not line.strip(self._fence[0])
        # In a book, tildes with a blank line after them part two scenes.
        if closes or (self._fence_is_doubtful and not line):
            self._fence = ""
        elif line:
            self.skipped_lines += 1
        self._fence_is_doubtful = False

    def _end_paragraph(self) -> str:
        was_open, self._in_paragraph = self._in_paragraph, False
        return PARAGRAPH if was_open else ""
