"""The stage that reads Markdown's blocks, line by line: paragraphs, headings, lists, quotes, tables and code.

A parser for CommonMark needs a whole paragraph, or the whole document. This one decides at a line's first letter, so
that prose flows on while its line is still being written.
"""

from typing import Literal

import regex

from vox_tts.text.characters import CELL, EMOJI, HEADING, KEYCAP, PARAGRAPH, SCENE, WRAP
from vox_tts.text.fences import Fence, is_only_a_fence
from vox_tts.text.writing_systems import STOPS, is_punctuated

BULLETS = "-*+•◦▪‣●"

_LineKind = Literal["prose", "heading", "row", "fence", "code"]

_LETTER = regex.compile(r"\p{L}")
_MARKERS = regex.compile(
    rf"""(?x)
    (?: \s*+
        (?: (?P<quote> > ) (?![\d=])  # not one that compares, as in ">5 people"
          | (?P<bullet> [{BULLETS}] ) \s
        )
    )*+
    \s*+
    """
)
ITEM_NUMBER = regex.compile(rf"(?x) (?P<digits> \d{{1,3}} ) (?: [.)] \s++ (?=\S) | [、）{KEYCAP}] )")
_BOLD_LABEL = regex.compile(rf"(?x) \*\* [^*{STOPS}]{{1,40}}? (?: [:：] \*\* | \*\* \ ? [:：] )")  # **Size**: 3 kg
_CHINESE_INDENT = "\u3000"
_CELL_BORDER = regex.compile(r"(?<!\\)\|")

RULE = regex.compile(r"[-=*_~#+|:>\s]*+")  # also a blank line, an underline, and the line under a table's head
SCENE_BREAK = regex.compile(r"(?x) \s*+ (?: (?: [-=*_#•·◆◇※] \s*+ ){3,}+ | ⁂ \s*+ )")
UNDERLINE = regex.compile(r"(?x) (?: ={3,}+ | -{3,}+ ) \s*+")
_LONGEST_UNDERLINED = 80  # characters; a chat model puts a rule straight under a paragraph too
_OPENING_HASHES = regex.compile(r"#{1,6}\s++")
_CLOSING_HASHES = regex.compile(r"(?r)\s#++\s*+")
# Wrapped prose may start like a chapter's title too, but its lines are longer, and go on with a verb.
_CHAPTER = regex.compile(
    r"""(?x)
    # 第一章 开始
    第 [\d〇零一二两三四五六七八九十百千]{1,8} [章回节節卷部篇話话] (?: [\s:：] [^。]{1,20} )?
    # Part Two: The End
    | (?:Chapter|CHAPTER|Part|PART) \ [\dA-Z] [\w\-]{0,15} (?: (?: : | \ [-–—] ) \ .{0,30} \b \p{Lu} \w*+ )?
    # CHAPTER IV. The Road.
    | (?:Chapter|CHAPTER) \ (?: \d{1,3} | [IVXLC]{1,8} ) \. (?: \ .{0,50} \b \p{Lu} \w*+ \.? )?
    """
)


class BlockParser:
    """Strips a stream's line markers and fenced code, and shows its structure with sentinels.

    A line end becomes `WRAP` or `PARAGRAPH`. Headings, scene breaks and tables get `HEADING`, `SCENE` and `CELL`.

    Attributes:
        skipped_lines: How many lines of code were left out, not counting blank ones.
    """

    def __init__(self, *, skips_code: bool = True) -> None:
        self.skipped_lines = 0
        self._skips_code = skips_code
        # The line being read.
        self._line: list[str] = []
        self._kind: _LineKind | None = None  # unknown until its first letter
        self._opens_in_bold = False
        # What the lines before it left open.
        self._last_line = ""
        self._in_paragraph = False
        self._is_wrapped = False  # whether the paragraph has more than one line
        self._in_quote = False
        self._in_list = False
        self._in_table = False
        self._fence: Fence | None = None
        self._fence_is_quoted = False
        self._fenced_lines: list[str] = []  # what is still unspoken of the fence's own line, and the lines after it

    def feed(self, text: str) -> str:
        *lines, unfinished = text.split("\n")
        parts = []
        for line in lines:
            parts.append(self._extend_line(line))
            parts.append(self._end_line())
        parts.append(self._extend_line(unfinished))
        return "".join(parts)

    def finish(self) -> str:
        """End the text. The lines of a fence that is still open are given out after all."""
        return self._end_line() + self._give_up_fence() + self._end_paragraph()

    def flush(self) -> str:
        """End the paragraph, in the middle of a text. Open code stays hidden."""
        if self._fence or self._kind == "fence":
            return ""
        return self.finish()

    # The start of a line. Prose is given out as it comes, and any other kind waits for the line's end.

    def _extend_line(self, text: str) -> str:
        self._line.append(text)
        if self._kind == "prose":
            return text
        if self._kind is None and _LETTER.search(text):
            return self._start_line("".join(self._line), is_whole=False)
        return ""

    def _start_line(self, line: str, is_whole: bool) -> str:
        """Decide the line's kind, if that can be told yet, and return what may then be given out."""
        markers, content = _split_markers(line)
        text = ""
        if self._fence_is_quoted and not markers["quote"]:
            text = self._give_up_fence()
        self._kind = self._kind_of(markers, content, is_whole)
        if self._kind is None:
            return text
        if self._kind == "prose":
            return text + self._start_prose(markers, content) + content
        return text + self._end_paragraph()

    def _kind_of(self, markers: regex.Match[str], content: str, is_whole: bool) -> _LineKind | None:
        """Return a line's kind, or None if more of it is needed.

        This mostly looks no further than the first letter, since more of the line may or may not have come.
        """
        if self._fence:
            return "code"
        if content.startswith(("```", "~~~")):
            return "fence"
        if _OPENING_HASHES.match(content):
            return "heading"
        if content.startswith("|") or self._in_table:
            return "row"
        if self._may_be_chapter(markers, content, is_whole):
            return "heading" if is_whole else None
        if self._in_paragraph and not is_whole:
            label = _BOLD_LABEL.match(content, partial=True)
            if label and label.partial:
                return None
        return "prose"

    def _may_be_chapter(self, markers: regex.Match[str], content: str, is_whole: bool) -> bool:
        continues_sentence = self._in_paragraph and not is_punctuated(self._last_line)
        if markers["bullet"] or continues_sentence:
            return False
        return bool(_CHAPTER.fullmatch(content.rstrip(), partial=not is_whole))

    def _start_prose(self, markers: regex.Match[str], content: str) -> str:
        """Return what parts a line of prose from the one before: a wrap, or the end of any open paragraph."""
        number = ITEM_NUMBER.match(content)
        is_item = self._is_list_item(markers, number, content)
        opens_quote = markers["quote"] and not self._in_quote
        stands_apart = is_item or opens_quote or markers[0].startswith(_CHINESE_INDENT) or _BOLD_LABEL.match(content)
        self._is_wrapped = self._in_paragraph and not stands_apart
        if self._is_wrapped:
            return WRAP

        separator = self._end_paragraph()
        is_indented = bool(markers[0])
        self._in_paragraph = True
        self._in_quote = bool(markers["quote"])
        self._in_list = is_item or (self._in_list and is_indented)
        self._opens_in_bold = content.startswith("**", number.end() if number else 0)
        return separator

    def _is_list_item(self, markers: regex.Match[str], number: regex.Match[str] | None, content: str) -> bool:
        if markers["bullet"] or (number and number["digits"] == "1"):
            return True
        # Another number, or an emoji, may only have been wrapped to the start of a line. It needs a list to belong to.
        list_expected = self._in_list or self._last_line.endswith((":", "：")) or not self._in_paragraph
        return list_expected and bool(number or EMOJI.match(content))

    # The end of a line.

    def _end_line(self) -> str:
        line = "".join(self._line)
        markers, content = _split_markers(line)
        text = ""
        if self._kind is None:
            text += self._read_undecided(line)
        if self._fence and self._fence.is_refuted_by(content.rstrip()):
            text += self._give_up_fence()
            text += self._start_line(line, is_whole=True)

        if self._fence:
            self._read_code(self._fence, line, content.rstrip())
        elif self._skips_code and (fence := Fence.opened_by(content.rstrip())):
            text += self._open_fence(fence, markers, content)
        else:
            text += self._rest_of_line(content)

        self._last_line = line.rstrip()
        self._line = []
        self._kind = None
        self._opens_in_bold = False
        return text

    def _read_undecided(self, line: str) -> str:
        """Read a whole line whose kind is still unknown, most often because it has no letter."""
        if self._fence:
            return self._start_line(line, is_whole=True)
        if SCENE_BREAK.fullmatch(line):
            self._in_table = False
            if UNDERLINE.fullmatch(line) and self._is_after_title():
                return HEADING + self._end_paragraph()
            return self._end_paragraph() + SCENE + PARAGRAPH
        if RULE.fullmatch(line):
            # Rows that start with a border are known by it. Others are known only by the line under the table's head.
            self._in_table = "|" in line and "-" in line and not line.lstrip().startswith("|")
            return self._end_paragraph()
        return self._start_line(line, is_whole=True)

    def _is_after_title(self) -> bool:
        """Whether the open paragraph is one line, which may be a title."""
        if not self._in_paragraph or self._is_wrapped or self._in_list:
            return False
        return may_be_title(self._last_line)

    def _rest_of_line(self, content: str) -> str:
        """Return what a whole line has yet to give out."""
        match self._kind:
            case "prose":
                is_hard_break = content.endswith("  ")
                is_bold_title = self._opens_in_bold and content.endswith("**")
                if is_hard_break or is_bold_title or _CHAPTER.fullmatch(content.rstrip()):
                    return self._end_paragraph()
            case "heading":
                return as_heading(_without_hashes(content))
            case "row":
                return _CELL_BORDER.sub(CELL, content) + PARAGRAPH
            case "fence" if not is_only_a_fence(content.rstrip()):
                return content.strip("~ ") + PARAGRAPH
        return ""

    def _end_paragraph(self) -> str:
        if not self._in_paragraph:
            return ""
        self._in_paragraph = False
        return PARAGRAPH

    # Fenced code.

    def _open_fence(self, fence: Fence, markers: regex.Match[str], content: str) -> str:
        self._fence = fence
        self._fence_is_quoted = bool(markers["quote"])
        if self._kind == "fence":
            self._fenced_lines = [content]
            return self._end_paragraph()
        # It opens at the end of a line of text, which is spoken.
        self._fenced_lines = [""]
        return self._rest_of_line(content) + self._end_paragraph()

    def _read_code(self, fence: Fence, line: str, content: str) -> None:
        if not fence.is_closed_by(content):
            self._fenced_lines.append(line)
            return
        for code in [*self._fenced_lines[1:], content.rstrip("`~")]:
            if code.strip("> "):
                self.skipped_lines += 1
        self._fence = None
        self._fenced_lines = []

    def _give_up_fence(self) -> str:
        """Read the lines of a fence that never closed as text. No fence opens among them, so none is read thrice."""
        if not self._fence:
            return ""
        text = "\n".join(self._fenced_lines)
        self._fence = None
        self._fenced_lines = []
        prose = BlockParser(skips_code=False)
        return prose.feed(text) + prose.finish()


def may_be_title(line: str) -> bool:
    """Whether an underline would make a heading of the line: it is short, and no sentence."""
    return len(line) <= _LONGEST_UNDERLINED and not line.endswith((".", "。"))


def as_heading(title: str) -> str:
    """Return a title between the sentinels that open a scene and end a heading."""
    return SCENE + PARAGRAPH + title + HEADING + PARAGRAPH


def _split_markers(line: str) -> tuple[regex.Match[str], str]:
    """Split a line into its markers, which are quote marks, bullets and indent, and its content."""
    markers = _MARKERS.match(line)
    assert markers is not None
    return markers, line[markers.end() :]


def _without_hashes(heading: str) -> str:
    closing = _CLOSING_HASHES.match(heading)
    if closing:
        heading = heading[: closing.start()]
    return heading.lstrip("#").lstrip()
