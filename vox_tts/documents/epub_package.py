"""An EPUB's package document, which lists its files, their order and its metadata, and its table of contents."""

from collections.abc import Iterator
from contextlib import suppress
from xml.etree.ElementTree import Element

from vox_tts.documents.alternatives import choose_alternatives
from vox_tts.documents.archive import Archive
from vox_tts.documents.formats import damaged, not_an_epub
from vox_tts.documents.links import resolve
from vox_tts.documents.tree import BLOCKS, roles_of, text_of, walk
from vox_tts.errors import InvalidRequestError

_CONTAINER = "META-INF/container.xml"
_ENCRYPTION = "META-INF/encryption.xml"
_NCX = "application/x-dtbncx+xml"  # EPUB 2's table of contents
_PAGE_TYPES = ("application/xhtml+xml", "image/svg+xml", "text/html")
_LONGEST_CHAIN = 20  # of fallbacks, which may also run in a circle

# One page's entries in the table of contents, by fragment. The empty fragment is the page's top.
Titles = dict[str, str | None]


class Package:
    """An EPUB's package document. Every path is a member's name in the archive.

    Attributes:
        spine: The pages, in their order.
        nonlinear: Those of them that are marked as outside the reading order, such as a quiz's answers.
        roles: What the package says that a page is, such as "toc" or "colophon", by page.
    """

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._path = _find_package(archive)
        self._root = archive.parse(self._path)
        self._items = {item.get("id"): item for item in self._root.iter("item")}

        self.title = text_of(self._root.find(".//title"))
        self.author = self._read_author()
        self._fallbacks: dict[str, str] = {}  # the page that is read in place of each item of the spine
        self.spine, self.nonlinear = self._read_spine()
        self.roles = {self._path_of(each): each.get("type", "") for each in self._root.iter("reference")}
        self.roles |= {self._path_of(item): "toc" for item in self._items_with("properties", "nav")}
        self._encrypted = _find_encrypted(archive)

    @property
    def is_locked(self) -> bool:
        """Whether any page is encrypted. Fonts may be, in books that are not locked."""
        return not self._encrypted.isdisjoint(set(self.spine) - self.nonlinear)

    def read_contents(self) -> dict[str, Titles]:
        """Return the titles by page. Of two for one place, such as a part and its first chapter, the last counts."""
        contents: dict[str, Titles] = {}
        pages = set(self.spine)
        tables = self._items_with("properties", "nav") + self._items_with("media-type", _NCX)
        for path in self._readable_paths(tables):
            for link, title in _entries(self._archive.parse(path)):
                target = resolve(path, link)
                page = self._fallbacks.get(target.path, target.path)
                if page in pages:
                    contents.setdefault(page, {})[target.fragment] = title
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

    def read_optional(self, path: str) -> bytes:
        """Return a file that the book is whole without, such as a stylesheet, or nothing if it can't be read."""
        if path not in self._encrypted:
            with suppress(InvalidRequestError):
                return self._archive.read(path)
        return b""

    def is_readable(self, path: str) -> bool:
        return path in self._archive.members and path not in self._encrypted

    def _read_author(self) -> str | None:
        authors = [creator for creator in self._root.iter("creator") if creator.get("opf:role", "aut") == "aut"]
        names = filter(None, map(text_of, authors))
        return ", ".join(names) or None

    def _read_spine(self) -> tuple[list[str], set[str]]:
        """Return the pages, each once, and those of them that are not linear. If none is linear, all count as such."""
        references = list(self._root.iter("itemref"))
        linear_ids = {each.get("idref") for each in references if each.get("linear") != "no"}
        if not references or not linear_ids <= self._items.keys():
            raise damaged(self._archive.name, "its reading order is empty, or names a page that it doesn't list")
        pages: dict[str, bool] = {}  # whether each is linear
        for id in dict.fromkeys(each.get("idref") for each in references):
            item = self._with_fallback(self._items[id]) if id in self._items else None
            if item is not None:
                path = self._path_of(item)
                self._fallbacks[self._path_of(self._items[id])] = path
                pages[path] = pages.get(path) or id in linear_ids or not linear_ids
        return list(pages), {path for path, is_linear in pages.items() if not is_linear}

    def _with_fallback(self, item: Element) -> Element | None:
        """Return the first page without scripts in an item's chain of fallbacks, or else the item if it is text."""
        current = item
        for _ in range(_LONGEST_CHAIN):
            needs_script = "scripted" in current.get("properties", "") and "fallback" in current.attrib
            if current.get("media-type") in _PAGE_TYPES and not needs_script:
                return current
            current = self._items.get(current.get("fallback", ""), current)
        return None if _is_foreign(item) else item

    def _items_with(self, attribute: str, value: str) -> list[Element]:
        return [item for item in self._items.values() if value in item.get(attribute, "").split()]

    def _readable_paths(self, items: list[Element]) -> list[str]:
        return list(filter(self.is_readable, map(self._path_of, items)))

    def _path_of(self, item: Element) -> str:
        return resolve(self._path, item.get("href", "")).path


def _find_package(archive: Archive) -> str:
    if _CONTAINER not in archive.members:
        raise not_an_epub(archive.name, archive.members)
    rootfile = archive.parse(_CONTAINER).find(".//rootfile[@full-path]")
    if rootfile is None:
        raise damaged(archive.name, f"{_CONTAINER} names no package")
    return resolve("", rootfile.attrib["full-path"]).path


def _find_encrypted(archive: Archive) -> set[str]:
    if _ENCRYPTION not in archive.members:
        return set()
    references = archive.parse(_ENCRYPTION).iter("cipherreference")
    return {resolve("", reference.get("uri", "")).path for reference in references}


def _entries(contents: Element) -> Iterator[tuple[str, str | None]]:
    """Yield the links and titles of a navigation document or an NCX."""
    for nav in contents.iter("nav"):
        if "toc" in roles_of(nav):
            choose_alternatives(nav)
            for link in nav.iterfind(".//a[@href]"):
                yield link.attrib["href"], _label_of(link)
            return
    for point in contents.iter("navpoint"):
        for target in point.findall("content"):
            yield target.get("src", ""), text_of(point.find("navlabel/text"))


def _label_of(link: Element) -> str | None:
    """Return a link's text on one line, with what its pictures say and without its ruby."""
    pieces = []
    annotation = None  # the one that the walk is in
    for element, is_start in walk(link):
        if annotation is None and is_start and element.tag in ("rt", "rp", "rtc"):
            annotation = element
        elif annotation is element:
            annotation = None
        if annotation is not None or (element is link and not is_start):
            continue
        if element.tag == "br" or element.tag in BLOCKS:
            pieces.append(" ")
        if is_start and element.tag == "img":
            pieces.append(element.get("alt") or element.get("title", ""))
        pieces.append((element.text if is_start else element.tail) or "")
    return " ".join("".join(pieces).split()) or link.get("title") or None


def _is_image(item: Element) -> bool:
    return item.get("media-type", "").startswith("image/")


def _is_foreign(item: Element) -> bool:
    """Whether it is known to be no page, as a photograph or a sound is."""
    media_type = item.get("media-type", "")
    is_markup = any(name in media_type for name in ("html", "xml", "oeb"))
    return not is_markup and media_type.startswith(("image/", "audio/", "video/", "application/"))
