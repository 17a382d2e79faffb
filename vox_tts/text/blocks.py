"""Markdown's structure, line by line: what starts a paragraph, and which lines are not read at all.

A parser for CommonMark needs a whole paragraph, or the whole document. This reader decides at a line's first letter,
so that prose flows on while its line is still being written.
"""

from typing import Literal

import regex

from vox_tts.text.characters import CELL, EMOJI, HEADING, PARAGRAPH, SCENE, WRAP
from vox_tts.text.fences import Fence, is_only_a_fence
from vox_tts.text.writing import STOPS, is_punctuated

BULLETS = "-*+•◦▪‣●"

_Kind = Literal["prose", "heading", "row", "fence", "code"]

_LETTER = regex.compile(r"\p{L}")
# A quote's > is not one that compares, as in ">5 people".
_MARKERS = regex.compile(rf"(?:\s*+(?:(?P<quote>>)(?![\d=])|(?P<bullet>[{BULLETS}])\s))*+\s*+")
_NUMBER = regex.compile(r"(\d{1,3})(?:[.)]\s++(?=\S)|[、）\u20e3])")
_EMOJI = regex.compile(f"(?V1){EMOJI}")
_RULE = regex.compile(r"[-=*_~#+|:>\s]*+")  # also a blank line, an underline, and the line under a table's head
_SCENE_BREAK = regex.compile(r"\s*+(?:(?:[-=*_#•·◆◇※]\s*+){3,}+|⁂\s*+)")
_UNDERLINE = regex.compile(r"(?:={3,}+|-{3,}+)\s*+")
_LONGEST_UNDERLINED = 80  # characters; a chat model puts a rule straight under a paragraph too
_HEADING = regex.compile(r"#{1,6}\s++")
_HEADING_END = regex.compile(r"(?r)\s#++\s*+")
_LABEL = regex.compile(rf"\*\*[^*{STOPS}]{{1,40}}?(?:[:：]\*\*|\*\* ?[:：])")
# Wrapped prose may start like this too, but its lines are longer, and go on with a verb.
_CHAPTER = regex.compile(
    r"第[\d〇零一二两三四五六七八九十百千]{1,8}[章回节節卷部篇話话](?:[\s:：][^。]{1,20})?"
    r"|(?:Chapter|CHAPTER|Part|PART) [\dA-Z][\w\-]{0,15}(?:(?::| [-–—]) .{0,30}\b\p{Lu}\w*+)?"
    r"|(?:Chapter|CHAPTER) (?:\d{1,3}|[IVXLC]{1,8})\.(?: .{0,50}\b\p{Lu}\w*+\.?)?"
)
_CELL_BORDER = regex.compile(r"(?<!\\)\|")


class Blocks:
    """Gives the text without line markers, with `WRAP` or `PARAGRAPH` where lines ended, `HEADING` and `SCENE`."""

    def __init__(self, *, skips_code: bool = True) -> None:
        self.skipped_lines = 0
        self._skips_code = skips_code
        # The line being read.
        self._line: list[str] = []
        self._kind: _Kind | None = None  # unknown until its first letter
        self._opens_in_bold = False
        # What the lines before it left open.
        self._in_paragraph = self._in_quote = self._in_list = self._in_table = False
        self._last_line = ""
        self._is_wrapped = False  # whether the paragraph has more than one line
        self._fence: Fence | None = None
        self._fence_is_quoted = False
        self._fenced: list[str] = []  # what is still unspoken of the fence's own line, and the lines after it

    def feed(self, text: str) -> str:
        *lines, unfinished = text.split("\n")
        return "".join(self._extend_line(line) + self._end_line() for line in lines) + self._extend_line(unfinished)

    def finish(self) -> str:
        return self._end_line() + self._give_up_fence() + self._end_paragraph()

    def flush(self) -> str:
        """Ends the paragraph. Open code stays hidden."""
        return "" if self._fence or self._kind == "fence" else self.finish()

    def _extend_line(self, text: str) -> str:
        self._line.append(text)
        if self._kind == "prose":
            return text
        return self._start_line("".join(self._line)) if self._kind is None and _LETTER.search(text) else ""

    def _start_line(self, line: str, is_whole: bool = False) -> str:
        """Mostly looks no further than the first letter, since more of the line may or may not have come."""
        markers, content = _parted(line)
        unfenced = self._give_up_fence() if self._fence_is_quoted and not markers["quote"] else ""
        if self._fence:
            self._kind = "code"
        elif content.startswith(("```", "~~~")):
            self._kind = "fence"
        elif _HEADING.match(content):
            self._kind = "heading"
        elif content.startswith("|") or self._in_table:
            self._kind = "row"
        elif self._may_be_chapter(markers, content, is_whole):
            if not is_whole:
                return unfenced
            self._kind = "heading"
        elif self._in_paragraph and not is_whole and (label := _LABEL.match(content, partial=True)) and label.partial:
            return ""
        else:
            self._kind = "prose"
            return unfenced + self._start_prose(markers, content) + content
        return unfenced + self._end_paragraph()

    def _may_be_chapter(self, markers: regex.Match[str], content: str, is_whole: bool) -> bool:
        stands_apart = not (markers["bullet"] or (self._in_paragraph and not is_punctuated(self._last_line)))
        return stands_apart and bool(_CHAPTER.fullmatch(content.rstrip(), partial=not is_whole))

    def _start_prose(self, markers: regex.Match[str], content: str) -> str:
        number = _NUMBER.match(content)
        # A number or an emoji may only have been wrapped to the start of a line, so it needs a list to belong to.
        list_expected = self._in_list or self._last_line.endswith((":", "：")) or not self._in_paragraph
        is_item = bool(
            markers["bullet"] or (number and number[1] == "1") or (list_expected and (number or _EMOJI.match(content)))
        )
        opens_quote = markers["quote"] and not self._in_quote
        stands_apart = is_item or opens_quote or markers[0].startswith("\u3000") or _LABEL.match(content)
        self._is_wrapped = self._in_paragraph and not stands_apart
        if self._is_wrapped:
            return WRAP
        separator = self._end_paragraph()
        self._in_paragraph, self._in_quote = True, bool(markers["quote"])
        self._in_list = is_item or (self._in_list and bool(markers[0]))
        self._opens_in_bold = content.startswith("**", number.end() if number else 0)
        return separator

    def _end_line(self) -> str:
        line, self._line = "".join(self._line), []
        markers, content = _parted(line)
        text = self._read_undecided(line) if self._kind is None else ""
        if self._fence and self._fence.is_refuted_by(content.rstrip()):
            text += self._give_up_fence() + self._start_line(line, is_whole=True)
        if self._fence:
            self._read_code(self._fence, line, content.rstrip())
        elif self._skips_code and (fence := Fence.opened_by(content.rstrip())):
            self._fence, self._fence_is_quoted = fence, bool(markers["quote"])
            self._fenced = [content if self._kind == "fence" else ""]
            text += ("" if self._kind == "fence" else self._rest_of_line(content)) + self._end_paragraph()
        else:
            text += self._rest_of_line(content)
        self._last_line = line.rstrip()
        self._kind, self._opens_in_bold = None, False
        return text

    def _read_undecided(self, line: str) -> str:
        if not self._fence and _SCENE_BREAK.fullmatch(line):
            self._in_table = False
            is_underline = _UNDERLINE.fullmatch(line) and self._is_after_title()
            return HEADING + self._end_paragraph() if is_underline else self._end_paragraph() + SCENE + PARAGRAPH
        if self._fence or not _RULE.fullmatch(line):
            return self._start_line(line, is_whole=True)
        self._in_table = "|" in line and "-" in line and not line.lstrip().startswith("|")
        return self._end_paragraph()

    def _is_after_title(self) -> bool:
        is_one_line = self._in_paragraph and not (self._is_wrapped or self._in_list)
        return is_one_line and len(self._last_line) <= _LONGEST_UNDERLINED and not self._last_line.endswith((".", "。"))

    def _rest_of_line(self, content: str) -> str:
        match self._kind:
            case "prose" if content.endswith("  ") or (self._opens_in_bold and content.endswith("**")):
                return self._end_paragraph()  # a hard break, or a bold line that serves as a heading
            case "prose" if _CHAPTER.fullmatch(content.rstrip()):
                return self._end_paragraph()
            case "heading":
                closing = _HEADING_END.match(content)
                title = content[: closing.start() if closing else None].lstrip("#").lstrip()
                return SCENE + PARAGRAPH + title + HEADING + PARAGRAPH
            case "row":
                return _CELL_BORDER.sub(CELL, content) + PARAGRAPH
            case "fence" if not is_only_a_fence(content.rstrip()):
                return content.strip("~ ") + PARAGRAPH
            case _:
                return ""

    def _read_code(self, fence: Fence, line: str, content: str) -> None:
        if not fence.is_closed_by(content):
            self._fenced.append(line)
            return
        code = [*self._fenced[1:], content.rstrip("`~")]
        self.skipped_lines += sum(bool(skipped.strip("> ")) for skipped in code)
        self._fence, self._fenced = None, []

    def _give_up_fence(self) -> str:
        """The lines of a fence that never closed. No fence opens among them, so none is read a third time."""
        if not self._fence:
            return ""
        fenced, self._fence, self._fenced = self._fenced, None, []
        prose = Blocks(skips_code=False)
        return prose.feed("\n".join(fenced)) + prose.finish()

    def _end_paragraph(self) -> str:
        was_open, self._in_paragraph = self._in_paragraph, False
        return PARAGRAPH if was_open else ""


def _parted(line: str) -> tuple[regex.Match[str], str]:
    """A line's quote marks, bullets and indent, and its content."""
    markers = _MARKERS.match(line)
    assert markers is not None
    return markers, line[markers.end() :]
