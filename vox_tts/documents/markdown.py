"""The reader for Markdown and plain text. It finds the title and author, and leaves the rest to `vox_tts.text`."""

import re
from contextlib import suppress

import frontmatter
import yaml  # type: ignore[import-untyped]
from frontmatter.default_handlers import YAMLHandler

from vox_tts.documents.document import Document
from vox_tts.text.characters import visible
from vox_tts.utils.textfile import decode_text

_HEAD = 8_100  # characters: the longest front matter that is left unspoken, and its two rules
_FIELD = re.compile(r"(?m)^(title|author):(.*(?:\n(?:[ \t#-].*|$))*)")  # with the lines that continue it
_COMMENT = re.compile(r"\s#.*")


def read_markdown(data: bytes, name: str, encoding: str | None) -> Document:
    text = decode_text(data, name, encoding)
    head = visible(text[:_HEAD]).lstrip()
    if not head.startswith("---"):
        return Document.from_text(text)
    fields, _ = frontmatter.parse(head, handler=_TitleAndAuthor())
    return Document.from_text(text, _as_text(fields.get("title")), _as_text(fields.get("author")))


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
