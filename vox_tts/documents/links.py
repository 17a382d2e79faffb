"""Where a link in a book leads."""

import posixpath
import unicodedata
from typing import NamedTuple
from urllib.parse import unquote


class Target(NamedTuple):
    path: str
    fragment: str


def resolve(base: str, link: str) -> Target:
    """Return where a link in the file `base` leads. Both paths are from the book's top folder."""
    relative, _, fragment = link.partition("#")
    path = base
    if relative:
        path = posixpath.normpath(posixpath.join(posixpath.dirname(base), unquote(relative)))
    return Target(unicodedata.normalize("NFC", path.lstrip("/")), unquote(fragment))
