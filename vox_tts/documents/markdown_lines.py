"""Markdown as a list of lines: where it can't be cut into paragraphs, and how a line becomes a heading."""

import regex

from vox_tts.text.block_markup import RULE
from vox_tts.text.fences import Fence
from vox_tts.text.structure import Heading, Markdown

HASHES = regex.compile(r"\s*+#{1,6}\s++\S")  # which open a heading

_LINE = regex.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++")
_FRONT_MATTER = regex.compile(
    r"""(?sx)
    \s*+ (?P<fence> --- | \+\+\+ ) \ *+ [\r\n]++
    (?= \# | [\w.\"\- ]{1,80}+ [:=] )  # a comment or a field
    .*? [\r\n] (?: (?P=fence) | \.\.\. ) \ *+ (?=[\r\n]|\Z)
    """
)
_LONGEST_FRONT_MATTER = 8_000  # characters
_HIDING = regex.compile(r"<(?P<closes>/)?del>|<!--|(?P<closes>-->)")
_INLINE_MARKUP = regex.compile(r"[*_`<\[\\$~]|&#?\w++;")


def split_lines(text: str) -> list[str]:
    """Return a text's lines, each with its line end."""
    return _LINE.findall(text)


def find_uncuttable(lines: list[str]) -> set[int]:
    """Return the indexes of the lines that are parsed only together: front matter, code, tables and what is hidden."""
    return _find_front_matter(lines) | _find_code(lines) | _find_tables(lines) | _find_hidden(lines)


def as_heading(line: str) -> Heading | Markdown:
    """Return a line as a heading. One with inline markup stays Markdown, so that the markup is read."""
    text = " ".join(line.split())
    if HASHES.match(text):
        return Markdown(text)
    if _INLINE_MARKUP.search(text):
        return Markdown(f"# {text}")
    return Heading(text)


def _find_front_matter(lines: list[str]) -> set[int]:
    found = _FRONT_MATTER.match("".join(lines)[:_LONGEST_FRONT_MATTER])
    if not found:
        return set()
    return set(range(len(split_lines(found[0]))))


def _find_code(lines: list[str]) -> set[int]:
    """Return the lines of the fences that close. One that never does is read as text."""
    code: set[int] = set()
    fence = None
    start = 0
    for index, line in enumerate(lines):
        if "```" not in line and "~~~" not in line:
            continue
        content = line.lstrip(" \t>-*+").rstrip()
        if fence is None or fence.is_refuted_by(content):
            fence = Fence.opened_by(content)
            start = index
        elif fence.is_closed_by(content):
            code.update(range(start, index + 1))
            fence = None
    return code


def _find_tables(lines: list[str]) -> set[int]:
    rows: set[int] = set()
    in_table = False  # one without outer borders, which is known by the rule under its head
    for index, line in enumerate(lines):
        if "|" in line and "-" in line and RULE.fullmatch(line):
            in_table = not line.lstrip().startswith("|")
            rows.add(max(index - 1, 0))
        elif line.isspace():
            in_table = False
        if in_table or line.lstrip().startswith("|"):
            rows.add(index)
    return rows


def _find_hidden(lines: list[str]) -> set[int]:
    """Return the lines of comments and struck-out text, of which a part would be spoken after a cut."""
    hidden: set[int] = set()
    start = None
    for index, line in enumerate(lines):
        if "<" not in line and ">" not in line:
            continue
        for tag in _HIDING.finditer(line):
            if not tag["closes"]:
                start = index
            elif start is not None:
                hidden.update(range(start, index + 1))
                start = None
    return hidden
