"""The reader for a single HTML page."""

from xml.etree.ElementTree import Element

from vox_tts.documents.document import Document
from vox_tts.documents.paragraphs import Anchor, read_paragraphs
from vox_tts.documents.tree import parse_tree, text_of
from vox_tts.text.structure import Section


def read_html(data: bytes, name: str, encoding: str | None) -> Document:
    page = parse_tree(data, name, encoding)
    paragraphs = tuple(part for part in read_paragraphs(page) if not isinstance(part, Anchor))
    title = text_of(page.find(".//head/title"))
    return Document((Section(None, paragraphs),), title, _author_of(page))


def _author_of(page: Element) -> str | None:
    for meta in page.iter("meta"):
        if meta.get("name", "").lower() == "author":
            return meta.get("content") or None
    return None
