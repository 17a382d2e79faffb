"""The clean-up of paragraphs that are not Markdown. It stands in for `block_markup` and `inline_markup`."""

from collections.abc import Iterator

import regex

from vox_tts.text.block_markup import BlockParser
from vox_tts.text.characters import CELL, EMOJI, HEADING, PARAGRAPH, SCENE, WRAP, visible
from vox_tts.text.inline_markup import InlineParser
from vox_tts.text.pauses_and_voices import MarkReader
from vox_tts.text.structure import Heading, Prose, Row, SceneBreak
from vox_tts.text.writing_systems import LONGEST_DIRECTIVE, is_punctuated

# What typists do with lines, where a book has no tags for it.
_ITEM = regex.compile(rf"(?V1)(?P<number>\d{{1,3}})(?:[.)]\s++(?=\S)|[、）\u20e3])|(?![#*▪]){EMOJI}")
_ORNAMENT = regex.compile(r"[=·◆◇※](?:\s*+[-=#•·◆◇※]){2,}+|⁂")
_RULE = regex.compile(r"[=:][-=#+|:>\s]*+")
_UNDERLINE = regex.compile(r"={3,}")
_LONGEST_UNDERLINED = 80  # characters
_PERMALINK = regex.compile(r"(?r)\s#++\Z")  # after a heading

_MARK = r"\[(?i:pause|voice):[^\[\]\n]{1,100}\]"
_ADDRESS = r"https?://[\w./~%#?&=+\-]++"
_PORT_OR_USER = r"(?:(?!://|(?<=(?i:www))\.)[\w:@,;!()./%#?=+\-](?<!_))"  # which `InlineParser` may count to an address
_MARK_OR_ADDRESS = regex.compile(rf"{_MARK}|{_ADDRESS}(?:{_ADDRESS}|{_PORT_OR_USER})*+")
_UNFINISHED = regex.compile(
    rf"(?:\[(?i:pause|voice):[^\[\]\n]{{0,100}}+|\{{[^{{}}]{{0,{LONGEST_DIRECTIVE}}}+)(?<!{PARAGRAPH})\Z"
)


def lay_out(paragraph: Prose | Heading | Row | SceneBreak) -> str:
    """Return the paragraph's text with the separators of `characters.py`, as `BlockParser` gives them for Markdown."""
    match paragraph:
        case Prose(text):
            lines = [line.strip() for line in visible(text).split("\n")]
            return "".join(_lay_out_lines(lines))
        case Heading(text):
            return _heading(visible(text))
        case Row(cells):
            return f" {CELL} ".join(map(visible, cells)) + PARAGRAPH
        case SceneBreak():
            return SCENE + PARAGRAPH


class LiteralMarkup:
    """Reads the marks and web addresses in a text's fragments, as `InlineParser` does, and nothing else."""

    def __init__(self, marks: MarkReader) -> None:
        self._marks = marks
        self._held = ""  # the start of a mark or of phonemes, which the next fragment may finish

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def feed(self, fragment: str) -> str:
        text = self._held + fragment
        unfinished = _UNFINISHED.search(text)
        end = unfinished.start() if unfinished else len(text)
        self._held = text[end:]
        return _MARK_OR_ADDRESS.sub(self._read, text[:end])

    def _read(self, found: regex.Match[str]) -> str:
        before = found.string[max(0, found.start() - 1) : found.start()]
        glued = before if before.isalnum() else ""  # what looks like an address is none in the middle of a word
        spoken = InlineParser(self._marks).feed(glued + found[0] + PARAGRAPH)
        return spoken[len(glued) : -len(PARAGRAPH)]


def _lay_out_lines(lines: list[str]) -> Iterator[str]:
    """Join the lines of a paragraph, except where one is a chapter's title, a list item or a divider."""
    run: list[str] = []  # the lines that are being joined
    for line in lines:
        if _is_underline(line, run):
            yield run.pop() + HEADING + PARAGRAPH
        elif _ORNAMENT.fullmatch(line):
            yield _end(run) + SCENE + PARAGRAPH
        elif not line or _RULE.fullmatch(line):
            yield _end(run)
        elif not _is_chapter_title(line):
            if _starts_item(line, run):
                yield _end(run)
            run.append(line)
        elif run and not is_punctuated(run[-1]):  # the title ends a sentence, and so is only mentioned
            run.append(line)
            yield _end(run)
        else:
            yield _end(run) + _heading(line)
    yield _end(run)


def _end(run: list[str]) -> str:
    """Empty the run, and return its lines as a paragraph."""
    if not run:
        return ""
    paragraph = WRAP.join(run) + PARAGRAPH
    run.clear()
    return paragraph


def _heading(text: str) -> str:
    return SCENE + PARAGRAPH + _PERMALINK.sub("", text) + HEADING + PARAGRAPH


def _is_underline(line: str, run: list[str]) -> bool:
    if len(run) != 1 or not _UNDERLINE.fullmatch(line):
        return False
    title = run[0]
    return len(title) <= _LONGEST_UNDERLINED and not _ITEM.match(title) and not title.endswith((".", "。"))


def _is_chapter_title(line: str) -> bool:
    """Whether the line would be a heading in a text file too, as "Chapter 1" is."""
    return line[0].isalpha() and HEADING in BlockParser().feed(line + "\n")


def _starts_item(line: str, run: list[str]) -> bool:
    """Whether the line opens a list item. A number may only have been wrapped there, so it needs a list to be in."""
    item = _ITEM.match(line)
    if not item or not run:
        return False
    return item["number"] == "1" or bool(_ITEM.match(run[0])) or run[-1].endswith((":", "："))
