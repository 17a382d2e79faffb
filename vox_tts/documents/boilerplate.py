"""Recognising by their words the parts of an EPUB or HTML book that no markup labels as boilerplate."""

from collections.abc import Callable, Iterator, Sequence

import regex

from vox_tts.documents import gutenberg
from vox_tts.documents.sections import (
    COLOPHON,
    CONTENTS,
    COPYRIGHT,
    IMPRINT,
    INDEX,
    NOTES,
    Block,
    Entry,
    Part,
    is_caption,
)
from vox_tts.text.structure import Heading, Prose, Section

_LONGEST_HEADER = 30_000  # characters before Project Gutenberg's first line

_LONGEST_CAPTION = 200  # characters that a page of contents has besides its links
_LONGEST_NOTICE = 2_500  # characters on a copyright page
_NOTICE = regex.compile(r"(?i)©|\(c\)|\bISBN\b|rights reserved|copyright \d|publish|\bprint|verlag|発行|出版")
_CLAIM = regex.compile(r"(?im)^(?:copyright\b|©)")
_FORMALITY = regex.compile(r"(?i)\bISBN\b|all rights reserved")
_NUMBER_FIRST = regex.compile(r"(?i)\W{0,2}(?:chapter\s)?(?:\d|[ivxlc]+\.|第)")
_NUMBER_LAST = regex.compile(r"(?r)\d\W?")
_LONGEST_TITLE = 100  # characters
_FEWEST_NOTES = 10  # a shorter list under "Notes" may be a recipe's


def kind_of_page(parts: list[Part], called: str | None, *, is_unlisted: bool) -> str | None:
    """Return what a page is if it is only a list or a notice. Its name is not enough: a story may be called "Notes".

    Args:
        called: The kind that the package gives it.
        is_unlisted: Whether the book has a table of contents, which does not list it.
    """
    blocks = [part for part in parts if isinstance(part, Block) and part.paragraph.text]
    text = "\n".join(block.paragraph.text for block in blocks if not block.left_out)
    if not text:
        return None
    if called == CONTENTS and len(text) < _LONGEST_CAPTION:
        return CONTENTS

    names = [part.title for part in parts if isinstance(part, Entry) and part.title]
    names.append(blocks[0].paragraph.text)
    for kind in (CONTENTS, INDEX, NOTES, IMPRINT, COLOPHON, COPYRIGHT):
        is_named = kind == called or any(is_caption(name, kind) for name in names)
        if is_named and _looks_like(kind, text):
            return kind
    is_notice = len(text) < _LONGEST_NOTICE and _CLAIM.search(text) and _FORMALITY.search(text)
    has_chapter = any(isinstance(block.paragraph, Heading) for block in blocks[1:])
    if is_unlisted and is_notice and not has_chapter:
        return COPYRIGHT
    return None


def _looks_like(kind: str, text: str) -> bool:
    lines = [line for line in text.split("\n") if not is_caption(line, kind)]

    def most(test: Callable[[str], object]) -> bool:
        return sum(len(line) for line in lines if test(line)) * 3 > sum(map(len, lines)) * 2

    if kind == CONTENTS:
        is_numbered = most(lambda line: _NUMBER_FIRST.match(line) or _NUMBER_LAST.match(line))
        return is_numbered and all(len(line) < _LONGEST_TITLE for line in lines)
    if kind == INDEX:
        return most(_NUMBER_LAST.match)
    if kind == NOTES:
        return len(lines) >= _FEWEST_NOTES and most(_NUMBER_FIRST.match)
    return len(text) < _LONGEST_NOTICE and bool(_NOTICE.search(text))


def set_aside_gutenberg(parts: list[Part]) -> list[Part]:
    """Leave out all up to the line that starts a Project Gutenberg book, and all from the line that ends it."""
    result: list[Part] = []
    length = 0  # of the text so far
    kind = None
    is_after_header = False
    for part in _cut_at_markers(parts):
        if isinstance(part, Entry) or part.left_out or not part.paragraph.text:
            result.append(_as_kind(part, kind) if kind else part)
            continue
        text = part.paragraph.text
        is_credit = is_after_header and gutenberg.is_credit(text)
        is_after_header = gutenberg.is_start(text) and (length < _LONGEST_HEADER or kind is not None)
        if is_after_header and kind is None:
            result = [_as_kind(each, gutenberg.HEADER) for each in result]
            length = _LONGEST_HEADER  # there is one header
        if is_after_header or is_credit:
            result.append(_as_kind(part, gutenberg.HEADER))
            kind = None  # in a collection, the next book starts
            continue
        if gutenberg.is_end(text):
            kind = gutenberg.LICENCE
        length += len(text)
        result.append(_as_kind(part, kind) if kind else part)
    return result


def name_book(title: str | None, author: str | None, sections: Sequence[Section]) -> tuple[str | None, str | None]:
    """Return the title and the author. Project Gutenberg's header, or its banner as the title, names them best."""
    paragraphs = [each for section in sections if section.left_out == gutenberg.HEADER for each in section.paragraphs]
    header = "\n\n".join(each.text.replace("\n", "\n ") for each in paragraphs)  # indented, as a field goes on
    banner = title if title and "Project Gutenberg" in title else ""
    header_title, header_author = gutenberg.title_and_author(header or banner)
    return header_title or title, author or header_author


def _cut_at_markers(parts: list[Part]) -> Iterator[Part]:
    """Yield the parts, with each of Project Gutenberg's marker lines as a paragraph of its own."""
    for part in parts:
        if isinstance(part, Entry) or part.left_out or not isinstance(part.paragraph, Prose):
            yield part
            continue
        lines = part.paragraph.text.split("\n")
        start = 0
        for index, line in enumerate(lines):
            if index >= start and len(lines) > 1 and (gutenberg.is_start(line) or gutenberg.is_end(line)):
                is_wrapped = not line.endswith("*") and lines[min(index + 1, len(lines) - 1)].endswith("*")
                end = index + 2 if is_wrapped else index + 1
                yield from _prose(lines[start:index])
                yield from _prose(lines[index:end])
                start = end
        yield from _prose(lines[start:]) if start else [part]


def _prose(lines: list[str]) -> Iterator[Block]:
    if lines:
        yield Block(Prose("\n".join(lines)))


def _as_kind(part: Part, kind: str) -> Part:
    return part if isinstance(part, Entry) else Block(part.paragraph, kind)
