"""The record that every reader returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from vox_tts.text.structure import Markdown, Section


class Turn(NamedTuple):
    """What one speaker says in a cue, on one line and without its tags. Marks are left in it."""

    speaker: str | None  # as WebVTT's <v> names them
    text: str


@dataclass(frozen=True)
class Cue:
    """A subtitle, and when it is shown.

    Attributes:
        number: Its place in the file, from 1.
    """

    number: int
    start_ms: int
    end_ms: int
    turns: tuple[Turn, ...]


@dataclass(frozen=True)
class Document:
    """What a file holds, whatever its format.

    Attributes:
        sections: A table of contents gives one for each entry, and one without a title for any text before the first.
            Without one, none that is read has a title. What is read only on request has sections of its own.
        cover: The image file as it is in the book, of any kind and perhaps damaged.
        left_out: How many words of each kind, such as "note marks", are in the file and not in the sections.
        cues: What a subtitle file has instead of sections, in the order of their times. None is empty.
    """

    sections: tuple[Section, ...]
    title: str | None = None
    author: str | None = None
    cover: bytes | None = None
    left_out: Mapping[str, int] = field(default_factory=dict, compare=False)
    cues: tuple[Cue, ...] = ()

    @classmethod
    def from_text(cls, text: str, title: str | None = None, author: str | None = None) -> Self:
        """Return the document for Markdown or plain text."""
        section = Section(None, (Markdown(text),))
        return cls((section,), title, author)
