"""The reader for Markdown and plain text. It finds the title and author, and leaves the rest to `vox_tts.text`."""

import logging
import re
from typing import Any

import frontmatter
import yaml  # type: ignore[import-untyped]
from frontmatter.default_handlers import YAMLHandler

from vox_tts.documents.document import Document
from vox_tts.text.characters import visible
from vox_tts.utils.textfile import decode_text

logger = logging.getLogger(__name__)

_HEAD = 8_100  # characters: the longest front matter that is left unspoken, and its two rules
_FIELD = re.compile(r"(?m)^(?:title|author):")
_UNQUOTED_COLON = re.compile(r"""(?m)^(\w+): +([^\s"'\[{|>#][^#\n]*: .*?)(?: #.*)?$""")


def read_markdown(data: bytes, name: str, encoding: str | None) -> Document:
    text = decode_text(data, name, encoding)
    fields = _read_front_matter(text, name)
    return Document.from_text(text, _as_text(fields.get("title")), _as_text(fields.get("author")))


class _StringHandler(YAMLHandler):
    """Front matter whose values stay as they were typed, so that a book may be called 007 or No."""

    FM_BOUNDARY = re.compile(r"(?m)^(?:---|\.\.\.) *$")  # Pandoc's may end in dots

    def load(self, fm: str, **kwargs: object) -> Any:
        folded = _UNQUOTED_COLON.sub(r"\1: >\n  \2", fm)  # people write "title: Dune: Messiah", which YAML forbids
        return yaml.load(folded, yaml.BaseLoader)


def _read_front_matter(text: str, name: str) -> dict[str, object]:
    head = visible(text[:_HEAD]).lstrip()
    if not head.startswith("---") or not _FIELD.search(head):
        return {}
    try:
        fields, _ = frontmatter.parse(head, handler=_StringHandler())
    except (yaml.YAMLError, RecursionError):
        logger.warning("The front matter of %s is not valid YAML, so its title and author are not used.", name)
        return {}
    return fields


def _as_text(value: object) -> str | None:
    """Return a field's value on one line. A list, as of authors, is joined with commas."""
    values = value if isinstance(value, list) else [value]
    text = ", ".join(each for each in values if isinstance(each, str))
    return " ".join(text.split()) or None
