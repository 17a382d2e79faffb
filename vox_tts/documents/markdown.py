"""The reader for Markdown and plain text.

Markdown with `#` headings shows its own structure, and is left whole for `vox_tts.text`. `plain` reads the rest.
"""

import re
from collections import Counter
from contextlib import suppress

import frontmatter
import yaml  # type: ignore[import-untyped]
from frontmatter.default_handlers import YAMLHandler

from vox_tts.documents.document import Document
from vox_tts.documents.gutenberg import HEADER, title_and_author
from vox_tts.documents.markdown_lines import HASHES, find_uncuttable, split_lines
from vox_tts.documents.plain.boilerplate import split_boilerplate
from vox_tts.documents.plain.sections import read_sections
from vox_tts.text.characters import visible
from vox_tts.text.reasoning import ReasoningFilter
from vox_tts.text.structure import Markdown, Section
from vox_tts.utils.textfile import decode_text

_HEAD = 8_100  # characters: the longest front matter that is left unspoken, and its two rules
_FIELD = re.compile(r"(?m)^(title|author):(.*(?:\n(?:[ \t#-].*|$))*)")  # with the lines that continue it
_COMMENT = re.compile(r"\s#.*")


def read_markdown(data: bytes, name: str, encoding: str | None) -> Document:
    text = decode_text(data, name, encoding)
    title, author = _read_front_matter(text)
    lines = split_lines(text)
    uncuttable = find_uncuttable(lines)
    runs = split_boilerplate(lines, uncuttable)
    has_hashes = any(HASHES.match(line) for index, line in enumerate(lines) if index not in uncuttable)
    is_markdown = has_hashes and not name.lower().endswith(".txt")
    if len(runs) == 1 and (is_markdown or _has_reasoning(text)):
        return Document.from_text(text, title, author)

    sections: list[Section] = []
    left_out: Counter[str] = Counter()
    for boilerplate, run in runs:
        if boilerplate:
            sections.append(Section(None, (Markdown("".join(run)),), boilerplate))
        else:
            sections.extend(read_sections(run, left_out))
    if runs[0][0] == HEADER:
        title, author = title_and_author("".join(runs[0][1]))
    if not sections:
        sections.append(Section(None, (Markdown(""),)))
    return Document(tuple(sections), title, author, left_out=left_out)


def _has_reasoning(text: str) -> bool:
    """Whether the text holds a chat model's reasoning or tool calls, which a cut would leave spoken."""
    reasoning = ReasoningFilter()
    return reasoning.feed(text) + reasoning.finish() != text


def _read_front_matter(text: str) -> tuple[str | None, str | None]:
    """Return the title and the author."""
    head = visible(text[:_HEAD]).lstrip()
    if not head.startswith("---"):
        return None, None
    fields, _ = frontmatter.parse(head, handler=_TitleAndAuthor())
    return _as_text(fields.get("title")), _as_text(fields.get("author"))


class _TitleAndAuthor(YAMLHandler):
    """Reads these two fields of front matter, each by itself, so that a mistake in another costs nothing."""

    FM_BOUNDARY = re.compile(r"(?m)^(?:---|\.\.\.) *$")  # Pandoc's may end in dots

    def load(self, fm: str, **kwargs: object) -> dict[str, object]:
        return {key: _parse_value(typed) for key, typed in _FIELD.findall(fm)}


def _parse_value(typed: str) -> object:
    """Return a field's value as YAML reads it; or as it was typed, where it is no YAML, as in "Dune: Messiah"."""
    with suppress(yaml.YAMLError, RecursionError):
        return yaml.load(f"value: {typed}", yaml.BaseLoader)["value"]  # only strings: a book may be called 007 or No
    return _COMMENT.sub("", typed)


def _as_text(value: object) -> str | None:
    """Return a field's value on one line. A list, as of authors, is joined with commas."""
    values = value if isinstance(value, list) else [value]
    text = ", ".join(each for each in values if isinstance(each, str))
    return " ".join(text.split()) or None
