"""The clean-up of a book's paragraphs, which are not Markdown: in them, `*` and `#` stand for themselves.

`lay_out` takes the place of `block_markup.BlockParser`, and `LiteralMarkup` that of `inline_markup.InlineParser`.
"""

from collections.abc import Iterator

import regex

from vox_tts.text.block_markup import ITEM_NUMBER, RULE, SCENE_BREAK, UNDERLINE, BlockParser, as_heading, may_be_title
from vox_tts.text.characters import EMOJI, HEADING, PARAGRAPH, SCENE, visible
from vox_tts.text.inline_markup import OPEN_RUBY_OR_NOTE, RUBY_OR_NOTE, InlineParser
from vox_tts.text.line_pauses import join_cells, join_lines
from vox_tts.text.pauses_and_voices import MarkReader
from vox_tts.text.structure import Heading, Prose, Row, SceneBreak
from vox_tts.text.writing_systems import LONGEST_DIRECTIVE, is_punctuated

# Typists divide and underline with symbols where a book has no tags for it. But Markdown's own symbols stay text.
_MARKDOWN_SYMBOL = regex.compile(r"[*_~]|^[-+#•|>]")
_PERMALINK = regex.compile(r"(?r)\s#++\Z")  # after a heading

_MARK_START = r"\[(?i:pause|voice)[:：]"
_ADDRESS = r"https?://[\w./~%#?&=+\-]++"
# A character that `InlineParser` may count to an address too, as in a port or a user's name.
_MORE_ADDRESS = r"(?! :// | (?<=(?i:www)) \. ) [\w:@,;!()./%#?=+\-] (?<!_)"
_MARKUP = regex.compile(
    rf"""(?x)
    {_MARK_START} [^\[\]\n]{{1,100}} \]
    | {_ADDRESS} (?: {_ADDRESS} | {_MORE_ADDRESS} )*+
    | {RUBY_OR_NOTE}
    """
)
_UNFINISHED = regex.compile(
    rf"""(?x)
    (?: {_MARK_START} [^\[\]\n]{{0,100}}+
      | \{{ [^{{}}]{{0,{LONGEST_DIRECTIVE}}}+  # phonemes
      | {OPEN_RUBY_OR_NOTE}
    )
    (?<![{PARAGRAPH}]) \Z  # at the end of the text so far, in mid-paragraph
    """
)


def lay_out(paragraph: Prose | Heading | Row | SceneBreak) -> str:
    """Return the paragraph's text with the sentinels of `characters`, as `BlockParser` gives them for Markdown."""
    match paragraph:
        case Prose(text):
            lines = [line.strip() for line in visible(text).split("\n")]
            return "".join(_lay_out_lines(lines))
        case Heading(text):
            return _heading(visible(text))
        case Row(cells):
            return join_cells([visible(cell) for cell in cells]) + PARAGRAPH
        case SceneBreak():
            return SCENE + PARAGRAPH


class LiteralMarkup:
    """Reads the marks, web addresses and ruby in a text's fragments, as `InlineParser` does, and nothing else."""

    def __init__(self, marks: MarkReader) -> None:
        self._marks = marks
        self._held = ""  # the start of a mark or of phonemes, which the next fragment may finish

    @property
    def is_holding(self) -> bool:
        """Whether the end of the last fragment has yet to be given out."""
        return bool(self._held)

    def feed(self, fragment: str) -> str:
        text = self._held + fragment
        unfinished = _UNFINISHED.search(text)
        end = unfinished.start() if unfinished else len(text)
        self._held = text[end:]
        return _MARKUP.sub(self._read, text[:end])

    def _read(self, found: regex.Match[str]) -> str:
        """Have `InlineParser` read one mark, address or ruby, as a paragraph of its own."""
        before = found.string[max(0, found.start() - 1) : found.start()]
        glued = before if before.isalnum() else ""  # what looks like an address is none in the middle of a word
        spoken = InlineParser(self._marks).feed(glued + found[0] + PARAGRAPH)
        return spoken[len(glued) : -len(PARAGRAPH)]


def _lay_out_lines(lines: list[str]) -> Iterator[str]:
    """Join the lines of a paragraph, except where one is a chapter's title, a list item or a divider."""
    run: list[str] = []  # the lines that are being joined
    for line in lines:
        may_divide = not _MARKDOWN_SYMBOL.search(line)
        if may_divide and UNDERLINE.fullmatch(line) and _is_title(run):
            yield run.pop() + HEADING + PARAGRAPH
        elif may_divide and SCENE_BREAK.fullmatch(line):
            yield _take_paragraph(run) + SCENE + PARAGRAPH
        elif may_divide and RULE.fullmatch(line):
            yield _take_paragraph(run)
        elif not _is_chapter_title(line):
            if _starts_item(line, run):
                yield _take_paragraph(run)
            run.append(line)
        elif run and not is_punctuated(run[-1]):  # the title ends a sentence, and so is only mentioned
            run.append(line)
            yield _take_paragraph(run)
        else:
            yield _take_paragraph(run) + _heading(line)
    yield _take_paragraph(run)


def _take_paragraph(run: list[str]) -> str:
    """Empty the run, and return its lines as a paragraph."""
    if not run:
        return ""
    paragraph = join_lines(run) + PARAGRAPH
    run.clear()
    return paragraph


def _heading(text: str) -> str:
    return as_heading(_PERMALINK.sub("", text))


def _is_title(run: list[str]) -> bool:
    return len(run) == 1 and may_be_title(run[0]) and not _looks_like_item(run[0])


def _is_chapter_title(line: str) -> bool:
    """Whether the line would be a heading in a text file too, as "Chapter 1" is."""
    return line[0].isalpha() and HEADING in BlockParser().feed(line + "\n")


def _starts_item(line: str, run: list[str]) -> bool:
    """Whether the line opens a list item. A number may only have been wrapped there, so it needs a list to be in."""
    if not run or not _looks_like_item(line):
        return False
    number = ITEM_NUMBER.match(line)
    if number and number["digits"] == "1":
        return True
    return _looks_like_item(run[0]) or run[-1].endswith((":", "："))


def _looks_like_item(line: str) -> bool:
    """Whether the line starts with an item's number or an emoji. The bullet ▪ does not count as one."""
    return line[0] != "▪" and bool(ITEM_NUMBER.match(line) or EMOJI.match(line))
