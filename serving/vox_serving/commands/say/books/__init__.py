"""Opens what `say --file` is given: an EPUB, HTML, Markdown or text."""

from vox_serving.commands.say.books.book import Book, Chapter
from vox_tts.utils.textfile import decode_text

__all__ = ["Book", "Chapter", "open_book"]


def open_book(data: bytes, name: str, encoding: str | None = None) -> Book:
    """`name` is the file's, or "Standard input"."""
    return Book([Chapter(None, decode_text(data, name, encoding))])
