"""Making headings of the lines that match a user's pattern, in a document of any format."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import regex

from vox_tts.documents.document import Document
from vox_tts.documents.markdown_lines import as_heading, find_uncuttable, split_lines
from vox_tts.errors import InvalidRequestError
from vox_tts.text.segmenting import WholeText
from vox_tts.text.structure import Heading, Markdown, Paragraph, Prose, Section

logger = logging.getLogger(__name__)


def with_headings(document: Document, pattern: str) -> Document:
    """Return the document with a heading for each line in which the pattern is found.

    Where the sections have titles, and so are the chapters, each such line starts a section. Sections that are left
    out stay as they are, or a list of contents would give every chapter twice.

    Raises:
        InvalidRequestError: The pattern is no regular expression, or would match any line.
    """
    compiled = _compile(pattern)
    has_titles = any(section.title for section in document.sections if not section.left_out)
    sections: list[Section] = []
    has_match = False
    for section in document.sections:
        if section.left_out:
            sections.append(section)
            continue
        parts = [part for paragraph in section.paragraphs for part in _cut(paragraph, compiled)]
        has_match |= any(is_match for _, is_match in parts)
        if has_titles:
            sections.extend(_as_chapters(section, parts))
        else:
            sections.append(replace(section, paragraphs=tuple(paragraph for paragraph, _ in parts)))
    if not has_match:
        logger.warning("--chapter-pattern matches no line.")
    return replace(document, sections=tuple(sections))


def _compile(pattern: str) -> regex.Pattern[str]:
    try:
        compiled = regex.compile(pattern)
    except (regex.error, ValueError, RecursionError) as error:
        raise InvalidRequestError(f"--chapter-pattern is not a regular expression: {error}.") from error
    if compiled.search(""):
        raise InvalidRequestError(
            "--chapter-pattern matches an empty line. Give one that needs some text, such as '^Day \\d+'."
        )
    return compiled


def _cut(paragraph: Paragraph, pattern: regex.Pattern[str]) -> Iterator[tuple[Paragraph, bool]]:
    """Yield the paragraph's parts, each with whether it is a line that matches."""
    if not isinstance(paragraph, Markdown | Prose):
        yield paragraph, isinstance(paragraph, Heading) and bool(pattern.search(paragraph.text.strip()))
        return

    is_markdown = isinstance(paragraph, Markdown)
    lines = split_lines(paragraph.text)
    uncuttable = find_uncuttable(lines) if is_markdown else set()
    start = 0
    for index, line in enumerate(lines):
        if index not in uncuttable and pattern.search(line.strip()):
            yield from _remainder(paragraph, lines[start:index])
            yield as_heading(line) if is_markdown else Heading(line.strip()), True
            start = index + 1
    if start:
        yield from _remainder(paragraph, lines[start:])
    else:
        yield paragraph, False


def _remainder(paragraph: Markdown | Prose, lines: list[str]) -> Iterator[tuple[Paragraph, bool]]:
    text = "".join(lines).strip("\r\n")
    if text.strip():
        yield replace(paragraph, text=text), False


def _as_chapters(section: Section, parts: list[tuple[Paragraph, bool]]) -> Iterator[Section]:
    """Yield the section, cut before each match. A match among its opening headings is the chapter that it was."""
    paragraphs: list[Paragraph] = []
    is_opening = bool(section.title)
    for paragraph, is_match in parts:
        if is_match and not is_opening:
            if paragraphs:
                yield replace(section, paragraphs=tuple(paragraphs))
            section = Section(_title_of(paragraph), ())
            paragraphs = []
        paragraphs.append(paragraph)
        is_opening = is_opening and isinstance(paragraph, Heading) and not is_match
    yield replace(section, paragraphs=tuple(paragraphs))


def _title_of(heading: Paragraph) -> str:
    """Return a heading's words, without its marks and markup."""
    return WholeText([Section(None, (heading,))], inline_style=False).spoken
