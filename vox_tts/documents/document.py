"""The record that every reader returns."""

from dataclasses import dataclass
from typing import Self

from vox_tts.text.structure import Markdown, Section


@dataclass(frozen=True)
class Document:
    """What a file holds, whatever its format.

    Attributes:
        sections: An EPUB has one for each entry in its table of contents, and one without a title for any text before
            the first. Any other file is one section, without a title.
        cover: The image file as it is in the book, of any kind and perhaps damaged.
    """

    sections: tuple[Section, ...]
    title: str | None = None
    author: str | None = None
    cover: bytes | None = None

    @classmethod
    def from_text(cls, text: str, title: str | None = None, author: str | None = None) -> Self:
        """Return the document for Markdown or plain text."""
        section = Section(None, (Markdown(text),))
        return cls((section,), title, author)
