"""The reader for a single HTML page."""

from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

from vox_tts.documents.boilerplate import name_book, set_aside_gutenberg
from vox_tts.documents.document import Document
from vox_tts.documents.paragraphs import read_paragraphs
from vox_tts.documents.sections import gather_sections, with_listed_chapters
from vox_tts.documents.stylesheets import Stylesheets
from vox_tts.documents.tree import parse_tree, text_of
from vox_tts.text.structure import Section

_LARGEST_STYLESHEET = 2_000_000  # bytes


def read_html(data: bytes, name: str, encoding: str | None) -> Document:
    page = parse_tree(data, name, encoding)
    layout = Stylesheets(partial(_read_stylesheet, Path(name))).lay_out(page, "")
    left_out: Counter[str] = Counter()
    parts, _ = read_paragraphs(page, layout, left_out, {})
    parts = with_listed_chapters(set_aside_gutenberg(parts))
    sections = gather_sections(parts) or (Section(None, ()),)
    title, author = name_book(text_of(page.find(".//head/title")), _author_of(page), sections)
    return Document(sections, title, author, left_out=left_out)


def _read_stylesheet(page: Path, link: str) -> bytes:
    """Return a stylesheet that was saved with the page, in its folder or below it. Nothing else is opened."""
    with suppress(OSError, ValueError, RuntimeError):
        folder = page.parent.resolve()
        sheet = (folder / link).resolve()
        is_saved = page.is_file() and sheet.is_relative_to(folder) and sheet.suffix == ".css" and sheet.is_file()
        if is_saved and sheet.stat().st_size <= _LARGEST_STYLESHEET:
            return sheet.read_bytes()
    return b""


def _author_of(page: Element) -> str | None:
    for meta in page.iter("meta"):
        if meta.get("name", "").lower() == "author":
            return meta.get("content") or None
    return None
