"""Cutting a plain text into sections and paragraphs."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from vox_tts.documents.markdown_lines import as_heading, find_uncuttable, split_lines
from vox_tts.documents.plain.apparatus import Apparatus
from vox_tts.documents.plain.chapters import HeadingFinder
from vox_tts.documents.plain.contents import ContentsFinder, title_key
from vox_tts.documents.plain.labels import Label, read_label
from vox_tts.documents.plain.verse import find_broken_lines
from vox_tts.documents.sections import CONTENTS, NOTES
from vox_tts.text.structure import Markdown, Paragraph, Prose, Section

_OPAQUE = "`\n"  # stands for a line of code or of a table, and is neither blank, a heading nor verse


def read_sections(lines: list[str], left_out: Counter[str]) -> Iterator[Section]:
    """Yield a text's sections: its lists of contents, what is around them, and its notes.

    Args:
        left_out: Gains the words that are in no section.
    """
    apparatus = Apparatus("".join(lines), left_out)
    typed = apparatus.without_line_numbers(_without_brackets(lines, apparatus))
    uncuttable = find_uncuttable(typed)
    lines = [_OPAQUE if index in uncuttable else line for index, line in enumerate(typed)]
    labels = {index: label for index, label in enumerate(map(read_label, lines)) if label}

    # What a step claims is blank to those after it.
    claimed: dict[range, Paragraph | Section] = {}
    listed: Counter[str] = Counter()
    for taken in list(ContentsFinder(lines, labels).find()):
        entries = [typed[index].strip() for index in taken if not typed[index].isspace()]
        claimed[taken] = Section(None, (Prose("\n".join(entries)),), CONTENTS)
        listed.update(title_key(lines[index], labels.get(index)) for index in taken)
        _blank(taken, lines, labels)
    for taken, text in HeadingFinder(lines, labels).find(listed).items():
        claimed[taken] = as_heading(text)
        _blank(taken, lines, labels)
    claimed.update(find_broken_lines(lines))

    yield from _as_sections(_in_order(typed, claimed))
    if apparatus.notes:
        yield Section(None, tuple(map(Markdown, apparatus.notes)), NOTES)


def _without_brackets(lines: list[str], apparatus: Apparatus) -> list[str]:
    uncuttable = find_uncuttable(lines)
    parts = []
    for is_whole, indexes in groupby(range(len(lines)), uncuttable.__contains__):
        text = "".join(lines[index] for index in indexes)
        parts.append(text if is_whole else apparatus.without_brackets(text))
    return split_lines("".join(parts))


def _blank(taken: range, lines: list[str], labels: dict[int, Label]) -> None:
    for index in taken:
        lines[index] = "\n"
        labels.pop(index, None)


def _in_order(lines: list[str], claimed: dict[range, Paragraph | Section]) -> Iterator[Paragraph | Section]:
    """Yield what was claimed, and as Markdown, what lies between."""
    position = 0
    for taken in sorted(claimed, key=lambda taken: taken.start):
        yield from _as_markdown(lines[position : taken.start])
        yield claimed[taken]
        position = taken.stop
    yield from _as_markdown(lines[position:])


def _as_markdown(lines: list[str]) -> Iterator[Markdown]:
    text = "".join(lines)
    if text.strip():
        yield Markdown(text)


def _as_sections(parts: Iterator[Paragraph | Section]) -> Iterator[Section]:
    paragraphs: list[Paragraph] = []
    for part in parts:
        if not isinstance(part, Section):
            paragraphs.append(part)
            continue
        if paragraphs:
            yield Section(None, tuple(paragraphs))
        paragraphs = []
        yield part
    if paragraphs:
        yield Section(None, tuple(paragraphs))
