"""The reader for EPUB 2 and 3. The spine orders the pages, and the table of contents cuts them into sections."""

from collections import Counter
from contextlib import suppress
from xml.etree.ElementTree import Element

from vox_tts.documents.archive import Archive
from vox_tts.documents.document import Document
from vox_tts.documents.epub_package import Package, Titles
from vox_tts.documents.paragraphs import Anchor, count_left_out, read_paragraphs
from vox_tts.documents.unspoken import NAVIGATION
from vox_tts.errors import InvalidRequestError
from vox_tts.text.structure import Paragraph, SceneBreak, Section

_LONGEST_CAPTION = 200  # characters that a page of contents has besides its links
_NONLINEAR = 'pages that are marked linear="no"'  # a kind of what is left out


def read_epub(data: bytes, name: str, encoding: str | None) -> Document:
    archive = Archive(data, name, encoding)
    package = Package(archive)
    if package.is_locked:
        raise InvalidRequestError(f"{name} is an EPUB that is locked with DRM. Use a copy without DRM.")
    left_out: Counter[str] = Counter()
    sections = _read_sections(archive, package, left_out)
    if not sections:
        raise InvalidRequestError(f"{name} is an EPUB without text. If its pages are pictures, it needs OCR.")
    cover = package.read_cover()
    _count_nonlinear(archive, package, left_out)  # last, so that it takes none of the archive's limit from the book
    return Document(sections, package.title, package.author, cover, left_out)


def _read_sections(archive: Archive, package: Package, left_out: Counter[str]) -> tuple[Section, ...]:
    """Return the sections that hold any text. One may span several pages, and a page may hold several."""
    contents = package.read_contents()
    sections: list[Section] = []
    title = None
    paragraphs: list[Paragraph] = []
    for path in package.spine:
        titles = contents.get(path, {})
        parts = _read_page(archive.parse(path), titles, left_out)
        if path in package.navigation and _is_only_a_caption(parts):
            count_left_out(left_out, NAVIGATION, _text_of(parts))
            continue
        for part in parts:
            if isinstance(part, Anchor):
                sections.append(_section(title, paragraphs))
                title = titles[part.id]
                paragraphs = []
            else:
                paragraphs.append(part)
    sections.append(_section(title, paragraphs))
    return tuple(section for section in sections if section.paragraphs)


def _count_nonlinear(archive: Archive, package: Package, left_out: Counter[str]) -> None:
    for path in package.nonlinear_pages():
        with suppress(InvalidRequestError):  # the book is whole without it
            parts = read_paragraphs(archive.parse(path), left_out)
            count_left_out(left_out, _NONLINEAR, _text_of(parts))


def _read_page(page: Element, titles: Titles, left_out: Counter[str]) -> list[Paragraph | Anchor]:
    """Return a page's paragraphs, with an anchor where each of its entries in the table of contents starts."""
    parts = read_paragraphs(page, left_out, titles)
    if not titles:
        return parts
    # The page's first entry starts at its top if it has no fragment, or one that leads nowhere.
    first = Anchor("" if "" in titles else next(iter(titles)))
    if first not in parts:
        parts.insert(0, first)
    return parts


def _is_only_a_caption(parts: list[Paragraph | Anchor]) -> bool:
    """Whether a page that is called the table of contents has no more. It may hold a preface, or the whole book."""
    length = sum(len(part.text) for part in parts if not isinstance(part, Anchor))
    return length < _LONGEST_CAPTION


def _text_of(parts: list[Paragraph | Anchor]) -> str:
    return " ".join(part.text for part in parts if not isinstance(part, Anchor))


def _section(title: str | None, paragraphs: list[Paragraph]) -> Section:
    """Return a section with scene breaks only between other paragraphs, and one at a time."""
    kept: list[Paragraph] = []
    for paragraph in paragraphs:
        is_in_scene = bool(kept) and kept[-1] != SceneBreak()
        if is_in_scene or paragraph != SceneBreak():
            kept.append(paragraph)
    if kept and kept[-1] == SceneBreak():
        kept.pop()
    return Section(title, tuple(kept))
