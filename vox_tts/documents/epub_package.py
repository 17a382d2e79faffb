"""An EPUB's package document, which lists its files, their order and its metadata, and its table of contents."""

import posixpath
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from vox_tts.documents.archive import Archive
from vox_tts.documents.formats import damaged, not_an_epub
from vox_tts.documents.tree import text_of
from vox_tts.documents.unspoken import roles_of
from vox_tts.errors import InvalidRequestError

_CONTAINER = "META-INF/container.xml"
_ENCRYPTION = "META-INF/encryption.xml"
_NCX = "application/x-dtbncx+xml"  # EPUB 2's table of contents

# One page's entries in the table of contents, by fragment. The empty fragment is the page's top.
Titles = dict[str, str | None]


class Package:
    """An EPUB's package document. Every path is a member's name in the archive.

    Attributes:
        spine: The pages, in reading order.
        navigation: The pages that are called a table of contents.
    """

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._path = _find_package(archive)
        self._root = archive.parse(self._path)
        self._items = {item.get("id"): item for item in self._root.iter("item")}

        self.title = text_of(self._root.find(".//title"))
        self.author = self._read_author()
        self.spine = self._read_spine()
        guide = self._root.findall(".//reference[@type='toc']")
        self.navigation = {self._path_of(item) for item in self._items_with("properties", "nav") + guide}
        self._encrypted = _find_encrypted(archive)

    @property
    def is_locked(self) -> bool:
        """Whether any page is encrypted. Fonts may be, in books that are not locked."""
        return not self._encrypted.isdisjoint(self.spine)

    def read_contents(self) -> dict[str, Titles]:
        """Return the titles by page. Of two for one place, such as a part and its first chapter, the last counts."""
        contents: dict[str, Titles] = {}
        tables = self._items_with("properties", "nav") + self._items_with("media-type", _NCX)
        for path in self._readable_paths(tables):
            for link, title in _entries(self._archive.parse(path)):
                target = _resolve(path, link)
                titles = contents.setdefault(target.path, {})
                titles[target.fragment] = title
            if contents:
                break
        return contents

    def read_cover(self) -> bytes | None:
        items = self._items_with("properties", "cover-image")
        for meta in self._root.findall(".//meta[@name='cover']"):  # as EPUB 2 names it
            if meta.get("content") in self._items:
                items.append(self._items[meta.get("content")])
        images = [item for item in items if _is_image(item)]
        for path in self._readable_paths(images):
            with suppress(InvalidRequestError):  # the book is whole without it
                return self._archive.read(path)
        return None

    def nonlinear_pages(self) -> list[str]:
        """Return the pages that are listed for reading, but outside its order, such as a quiz's answers."""
        ids = [reference.get("idref") for reference in self._root.findall(".//itemref[@linear='no']")]
        items = [self._items[id] for id in dict.fromkeys(ids) if id in self._items]
        paths = self._readable_paths([item for item in items if not _is_image(item)])
        return [path for path in paths if path not in self.spine]

    def _read_author(self) -> str | None:
        authors = [creator for creator in self._root.iter("creator") if creator.get("opf:role", "aut") == "aut"]
        names = filter(None, map(text_of, authors))
        return ", ".join(names) or None

    def _read_spine(self) -> list[str]:
        ids = [reference.get("idref") for reference in self._root.iter("itemref") if reference.get("linear") != "no"]
        if not ids or any(id not in self._items for id in ids):
            raise damaged(self._archive.name, "its reading order is empty, or names a page that it doesn't list")
        items = [self._items[id] for id in ids]
        paths = [self._path_of(item) for item in items if not _is_image(item)]
        return list(dict.fromkeys(paths))  # each once

    def _items_with(self, attribute: str, value: str) -> list[Element]:
        return [item for item in self._items.values() if value in item.get(attribute, "").split()]

    def _readable_paths(self, items: list[Element]) -> list[str]:
        paths = map(self._path_of, items)
        return [path for path in paths if path in self._archive.members and path not in self._encrypted]

    def _path_of(self, item: Element) -> str:
        return _resolve(self._path, item.get("href", "")).path


def _find_package(archive: Archive) -> str:
    if _CONTAINER not in archive.members:
        raise not_an_epub(archive.name, archive.members)
    rootfile = archive.parse(_CONTAINER).find(".//rootfile[@full-path]")
    if rootfile is None:
        raise damaged(archive.name, f"{_CONTAINER} names no package")
    return _resolve("", rootfile.attrib["full-path"]).path


def _find_encrypted(archive: Archive) -> set[str]:
    if _ENCRYPTION not in archive.members:
        return set()
    references = archive.parse(_ENCRYPTION).iter("cipherreference")
    return {_resolve("", reference.get("uri", "")).path for reference in references}


def _entries(contents: Element) -> Iterator[tuple[str, str | None]]:
    """Yield the links and titles of a navigation document or an NCX."""
    for nav in contents.iter("nav"):
        if "toc" in roles_of(nav):
            for link in nav.iterfind(".//a[@href]"):
                yield link.attrib["href"], text_of(link)
            return
    for point in contents.iter("navpoint"):
        for target in point.findall("content"):
            yield target.get("src", ""), text_of(point.find("navlabel/text"))


def _is_image(item: Element) -> bool:
    return item.get("media-type", "").startswith("image/")


class _Target(NamedTuple):
    path: str
    fragment: str


def _resolve(base: str, link: str) -> _Target:
    """Return where a link in the member `base` leads."""
    relative, _, fragment = link.partition("#")
    path = base
    if relative:
        path = posixpath.normpath(posixpath.join(posixpath.dirname(base), unquote(relative)))
    return _Target(unicodedata.normalize("NFC", path.lstrip("/")), unquote(fragment))
