"""The parts of a text whose structure is known, as a book's is. `segmenting.WholeText` turns them into segments.

Only `Markdown` is parsed. In the others, `*` and `#` stand for themselves, and only marks, URLs and ruby are read.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Prose:
    """A paragraph, a stanza or a list item. It has a line end wherever its author broke a line."""

    text: str


@dataclass(frozen=True)
class Heading:
    """A heading, which is spoken by itself. Its level runs from 1, the highest, to 6."""

    text: str
    level: int = 1


@dataclass(frozen=True)
class Row:
    """A row of a table."""

    cells: tuple[str, ...]

    @property
    def text(self) -> str:
        return " ".join(self.cells)


@dataclass(frozen=True)
class SceneBreak:
    """A rule or an ornament between two scenes, which is heard as a long pause."""

    text = ""


@dataclass(frozen=True)
class Markdown:
    """Any amount of Markdown or plain text, as it was typed. It is read as a request's input is."""

    text: str


Paragraph = Prose | Heading | Row | SceneBreak | Markdown


@dataclass(frozen=True)
class Section:
    """A run of paragraphs, such as a chapter.

    Attributes:
        title: What the table of contents calls it. That names its chapter, and is not spoken.
        left_out: What it is, such as "a licence", if it is read only on request.
    """

    title: str | None
    paragraphs: tuple[Paragraph, ...]
    left_out: str | None = None
