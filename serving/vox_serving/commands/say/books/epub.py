"""EPUB 2 and 3: the spine gives the order of the pages, and the table of contents cuts them into chapters."""

import posixpath
import unicodedata
from collections import defaultdict
from contextlib import suppress
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from vox_serving.commands.say.books.archive import Archive
from vox_serving.commands.say.books.book import Book, Chapter
from vox_serving.commands.say.books.kinds import damaged, not_an_epub
from vox_serving.commands.say.books.prose import SCENE_BREAK, Anchor, read_prose
from vox_serving.commands.say.books.tree import text_of
from vox_serving.commands.say.books.unspoken import roles_of
from vox_tts import InvalidRequestError

_CONTAINER, _ENCRYPTION = "META-INF/container.xml", "META-INF/encryption.xml"
_NCX = "application/x-dtbncx+xml"
_LONGEST_CAPTION = 200  # characters that a page of contents has besides its links


def read_epub(archive: Archive) -> Book:
    if _CONTAINER not in archive.members:
        raise not_an_epub(archive.name, archive.members)
    package = _Package(archive)
    if package.encrypted.intersection(package.spine):
        raise InvalidRequestError(f"{archive.name} is an EPUB that is locked with DRM. Use a copy without DRM.")
    titles = package.read_titles()
    parts: list[tuple[str | None, list[str]]] = [(None, [])]
    for path in package.spine:
        for block in _read_page(archive.parse(path), titles[path], path in package.navigation):
            if isinstance(block, Anchor):
                parts.append((titles[path][block.id], []))
            else:
                parts[-1][1].append(block)
    chapters = [Chapter(title, text) for title, blocks in parts if (text := _join(blocks))]
    if not chapters:
        raise InvalidRequestError(f"{archive.name} is an EPUB without text. If its pages are pictures, it needs OCR.")
    return Book(chapters, package.title, package.author, package.read_cover())


def _read_page(page: Element, titles: dict[str, str | None], is_navigation: bool) -> list[str | Anchor]:
    blocks = read_prose(page, titles)
    # A file that is called the table of contents may hold a preface too, or the whole book.
    if is_navigation and sum(len(block) for block in blocks if isinstance(block, str)) < _LONGEST_CAPTION:
        return []
    # The page's first entry starts at its top if it has no fragment, or one that leads nowhere.
    first = "" if "" in titles else next(iter(titles), None)
    return blocks if first is None or Anchor(first) in blocks else [Anchor(first), *blocks]


def _join(blocks: list[str]) -> str:
    """With scene breaks only between other blocks, and one at a time."""
    pairs = zip([SCENE_BREAK, *blocks], blocks, strict=False)
    kept = [block for before, block in pairs if not before == block == SCENE_BREAK]
    return "\n\n".join(kept[:-1] if kept[-1:] == [SCENE_BREAK] else kept)


class _Package:
    """The file that lists a book's parts."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        if (rootfile := archive.parse(_CONTAINER).find(".//rootfile[@full-path]")) is None:
            raise damaged(archive.name, f"{_CONTAINER} names no package")
        self._path = _resolve("", rootfile.attrib["full-path"])[0]
        self._root = root = archive.parse(self._path)
        self._items = {item.get("id"): item for item in root.iter("item")}

        self.title = text_of(root.find(".//title"))
        authors = (text_of(creator) for creator in root.iter("creator") if creator.get("opf:role", "aut") == "aut")
        self.author = ", ".join(filter(None, authors)) or None
        self.spine = self._read_spine()
        guide = root.findall(".//reference[@type='toc']")
        self.navigation = set(map(self._path_of, self._having("properties", "nav") + guide))
        # Fonts are listed here too, in books that are not locked.
        ciphers = archive.parse(_ENCRYPTION).findall(".//cipherreference") if _ENCRYPTION in archive.members else []
        self.encrypted = {_resolve("", cipher.get("uri", ""))[0] for cipher in ciphers}

    def read_titles(self) -> defaultdict[str, dict[str, str | None]]:
        """By page and fragment. Of two entries for one place, such as a part and its first chapter, the last counts."""
        titles: defaultdict[str, dict[str, str | None]] = defaultdict(dict)
        for path in self._readable(self._having("properties", "nav") + self._having("media-type", _NCX)):
            for link, title in _entries(self._archive.parse(path)):
                page, fragment = _resolve(path, link)
                titles[page][fragment] = title
            if titles:
                break
        return titles

    def read_cover(self) -> bytes | None:
        named = [self._items.get(meta.get("content")) for meta in self._root.findall(".//meta[@name='cover']")]
        items = self._having("properties", "cover-image") + [item for item in named if item is not None]
        for path in self._readable([item for item in items if _is_image(item)]):
            with suppress(InvalidRequestError):  # the book is whole without it
                return self._archive.read(path)
        return None

    def _read_spine(self) -> list[str]:
        ids = [reference.get("idref") for reference in self._root.iter("itemref") if reference.get("linear") != "no"]
        if not ids or any(id not in self._items for id in ids):
            raise damaged(self._archive.name, "its reading order is empty, or names a page that it doesn't list")
        return list(dict.fromkeys(self._path_of(self._items[id]) for id in ids if not _is_image(self._items[id])))

    def _having(self, attribute: str, value: str) -> list[Element]:
        return [item for item in self._items.values() if value in item.get(attribute, "").split()]

    def _readable(self, items: list[Element]) -> list[str]:
        paths = map(self._path_of, items)
        return [path for path in paths if path in self._archive.members and path not in self.encrypted]

    def _path_of(self, item: Element) -> str:
        return _resolve(self._path, item.get("href", ""))[0]


def _entries(contents: Element) -> list[tuple[str, str | None]]:
    """The links and titles of a navigation document or an NCX."""
    if navs := [nav for nav in contents.iter("nav") if "toc" in roles_of(nav)]:
        return [(link.attrib["href"], text_of(link)) for link in navs[0].iterfind(".//a[@href]")]
    return [
        (target.get("src", ""), text_of(point.find("navlabel/text")))
        for point in contents.iter("navpoint")
        for target in point.findall("content")
    ]


def _is_image(item: Element) -> bool:
    return item.get("media-type", "").startswith("image/")


def _resolve(base: str, link: str) -> tuple[str, str]:
    """The member and the fragment that a link in the member `base` leads to."""
    path, _, fragment = link.partition("#")
    path = posixpath.normpath(posixpath.join(posixpath.dirname(base), unquote(path))) if path else base
    return unicodedata.normalize("NFC", path.lstrip("/")), unquote(fragment)
