"""What a file holds, whatever its format."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Chapter:
    title: str | None  # from an EPUB's table of contents
    text: str  # Markdown


@dataclass(frozen=True)
class Book:
    chapters: list[Chapter]
    title: str | None = None
    author: str | None = None
    cover: bytes | None = None  # the image file as it is in the book
