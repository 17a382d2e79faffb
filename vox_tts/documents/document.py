"""The record that every reader returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from vox_tts.text.structure import Markdown, Section


@dataclass(frozen=True)
class Document:
    """What a file holds, whatever its format.

    Attributes:
        sections: An EPUB has one for each entry in its table of contents, and one without a title for any text before
            the first. Any other file is one section, without a title.
        cover: The image file as it is in the book, of any kind and perhaps damaged.
        left_out: How many words of each kind, such as "notes", are in the file and not in the sections.
    """

    sections: tuple[Section, ...]
    title: str | None = None
    author: str | None = None
    cover: bytes | None = None
    left_out: Mapping[str, int] = field(default_factory=dict, compare=False)

    @classmethod
    def from_text(cls, text: str, title: str | None = None, author: str | None = None) -> Self:
        """Return the document for Markdown or plain text."""
        section = Section(None, (Markdown(text),))
        return cls((section,), title, author)
