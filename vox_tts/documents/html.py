"""The reader for a single HTML page."""

from collections import Counter
from xml.etree.ElementTree import Element

from vox_tts.documents.document import Document
from vox_tts.documents.paragraphs import Anchor, read_paragraphs
from vox_tts.documents.tree import parse_tree, text_of
from vox_tts.text.structure import Section


def read_html(data: bytes, name: str, encoding: str | None) -> Document:
    page = parse_tree(data, name, encoding)
    left_out: Counter[str] = Counter()
    paragraphs = tuple(part for part in read_paragraphs(page, left_out) if not isinstance(part, Anchor))
    title = text_of(page.find(".//head/title"))
    return Document((Section(None, paragraphs),), title, _author_of(page), left_out=left_out)


def _author_of(page: Element) -> str | None:
    for meta in page.iter("meta"):
        if meta.get("name", "").lower() == "author":
            return meta.get("content") or None
    return None
