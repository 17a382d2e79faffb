"""The reader for EPUB 2 and 3. The spine orders the pages, and the table of contents cuts them into sections."""

from collections import Counter
from contextlib import suppress

from vox_tts.documents.archive import Archive
from vox_tts.documents.boilerplate import kind_of_page, name_book, set_aside_gutenberg
from vox_tts.documents.document import Document
from vox_tts.documents.epub_package import Package, Titles
from vox_tts.documents.paragraphs import read_paragraphs
from vox_tts.documents.sections import CONTENTS, NAVIGATION, Block, Entry, Part, gather_sections
from vox_tts.documents.stylesheets import Stylesheets
from vox_tts.documents.unspoken import ROLES
from vox_tts.errors import InvalidRequestError

_NONLINEAR = "a page outside the reading order"  # what such a section is called


def read_epub(data: bytes, name: str, encoding: str | None) -> Document:
    archive = Archive(data, name, encoding)
    package = Package(archive)
    if package.is_locked:
        raise InvalidRequestError(f"{name} is an EPUB that is locked with DRM. Use a copy without DRM.")
    reader = _PageReader(archive, package)
    pages = {path: reader.read(path) for path in package.spine if not reader.is_extra(path)}
    cover = package.read_cover()
    for path in filter(reader.is_extra, package.spine):  # last, so that they take none of the archive's limit
        if package.is_readable(path):
            with suppress(InvalidRequestError):  # the book is whole without it
                pages[path] = reader.read(path)

    parts = [part for path in package.spine for part in pages.get(path, ())]
    sections = gather_sections(set_aside_gutenberg(parts))
    if all(section.left_out in (CONTENTS, NAVIGATION) for section in sections):
        raise InvalidRequestError(f"{name} is an EPUB without text. If its pages are pictures, it needs OCR.")
    title, author = name_book(package.title, package.author, sections)
    return Document(sections, title, author, cover, reader.left_out)


class _PageReader:
    """Reads the pages of one book, and counts in `left_out` the words that it drops."""

    def __init__(self, archive: Archive, package: Package) -> None:
        self.left_out: Counter[str] = Counter()
        self._archive = archive
        self._package = package
        self._contents = package.read_contents()
        self._stylesheets = Stylesheets(package.read_optional)

    def is_extra(self, path: str) -> bool:
        """Whether a page is outside the reading order, and the contents don't list it either."""
        is_listed = path in self._contents and self._package.is_readable(path)
        return path in self._package.nonlinear and not is_listed

    def read(self, path: str) -> list[Part]:
        """Return a page's paragraphs, and its entries in the table of contents where they start."""
        titles = self._contents.get(path, {})
        page = self._archive.parse(path)
        layout = self._stylesheets.lay_out(page, path)
        parts, found = read_paragraphs(page, layout, self.left_out, titles)
        # The page's first entry starts at its top if it has no fragment, or one that leads nowhere.
        first = "" if "" in titles else next(iter(titles), None)
        if first is not None and first not in found:
            parts.insert(0, Entry(titles[first]))

        kind = self._kind_of(path, parts, titles)
        if kind:
            parts = [_set_aside(part, kind) for part in parts]
        if _ends_with_entry_left_out(parts):
            parts.append(Entry(None))  # its title is not the next page's
        return parts

    def _kind_of(self, path: str, parts: list[Part], titles: Titles) -> str | None:
        """Return what a page is, if all of it is left out."""
        kind = None
        if len(titles) <= 1 and len(self._package.spine) > 1:
            role = self._package.roles.get(path, "")
            is_unlisted = bool(self._contents) and not titles
            kind = kind_of_page(parts, ROLES.get(role), is_unlisted=is_unlisted)
        if kind is None and self.is_extra(path):
            return _NONLINEAR
        return kind


def _set_aside(part: Part, kind: str) -> Part:
    if isinstance(part, Entry):
        return part
    return Block(part.paragraph, part.left_out or kind)


def _ends_with_entry_left_out(parts: list[Part]) -> bool:
    """Whether the page's last entry leads to some text, all of which is left out."""
    has_text = False
    for part in reversed(parts):
        if isinstance(part, Entry):
            return has_text
        if part.paragraph.text and not part.left_out:
            return False
        has_text = has_text or bool(part.paragraph.text)
    return False
