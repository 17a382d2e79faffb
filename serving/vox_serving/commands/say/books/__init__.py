"""Opens what `say --file` is given: an EPUB, HTML, Markdown or text."""

import regex

from vox_serving.commands.say.books.archive import Archive
from vox_serving.commands.say.books.book import Book, Chapter
from vox_serving.commands.say.books.epub import read_epub
from vox_serving.commands.say.books.kinds import kind_of
from vox_serving.commands.say.books.prose import read_prose
from vox_serving.commands.say.books.tree import parse, text_of
from vox_tts.utils.textfile import decode_text

__all__ = ["Book", "Chapter", "open_book"]

_FRONT_MATTER = regex.compile(r"(?s)\s*+---[ \r]*+(\n.{0,8000}?\n)(?:---|\.\.\.)")
# Only a value on its key's line: no list, block or map.
_FIELD = regex.compile(r"""(?m)^(title|author): ++(?:"([^"\\\n]++)"|'([^'\n]++)'|([^\s"'\[{|>#].*?))(?: #.*)?\s*?$""")


def open_book(data: bytes, name: str, encoding: str | None = None) -> Book:
    """`name` is the file's, or "Standard input"."""
    match kind_of(data, name):
        case "zip":
            return read_epub(Archive(data, name, encoding))
        case "html":
            return _read_html(data, name, encoding)
        case "text":
            return _read_text(decode_text(data, name, encoding))


def _read_html(data: bytes, name: str, encoding: str | None) -> Book:
    page = parse(data, name, encoding)
    authors = (meta.get("content") for meta in page.iter("meta") if meta.get("name", "").lower() == "author")
    text = "\n\n".join(block for block in read_prose(page) if isinstance(block, str))
    return Book([Chapter(None, text)], text_of(page.find(".//head/title")), next(authors, None) or None)


def _read_text(text: str) -> Book:
    front = _FRONT_MATTER.match(text)
    fields = {key: "".join(value) for key, *value in _FIELD.findall(front[1] if front else "")}
    return Book([Chapter(None, text)], fields.get("title"), fields.get("author"))
