"""Reading an EPUB's zip, which may come from anyone."""

import io
import unicodedata
import zlib
from contextlib import suppress
from xml.etree.ElementTree import Element
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from vox_tts.documents.formats import damaged
from vox_tts.documents.tree import parse_tree
from vox_tts.errors import InvalidRequestError

MAX_UNPACKED = 64_000_000  # bytes, of all that is read: pictures other than the cover never are

_ZIP_ERRORS = (BadZipFile, zlib.error, EOFError, NotImplementedError, OverflowError, ValueError)
_ENCRYPTED = 1  # a member's flag


class Archive:
    """A zip in memory. Its members are only looked up by name and unpacked in memory, so no path leads out of it."""

    def __init__(self, data: bytes, name: str, encoding: str | None) -> None:
        self.name = name
        self._encoding = encoding
        self._unpacked = 0  # bytes so far
        try:
            self._zip = ZipFile(io.BytesIO(data))
        except _ZIP_ERRORS as error:
            raise damaged(name, "its list of files can't be read, as when a download is cut short") from error
        self.members = {_path_of(member): member for member in self._zip.infolist()}

    def read(self, path: str) -> bytes:
        member = self.members.get(path)
        if member is None:
            raise damaged(self.name, f"{path!r} is missing")
        if member.flag_bits & _ENCRYPTED:
            raise InvalidRequestError(f"{self.name} is locked with a password. Use a copy without one.")
        if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # zipfile unpacks the others without a bound
            raise damaged(self.name, f"{path!r} is compressed in a way that EPUB forbids")

        self._unpacked += member.file_size
        if self._unpacked > MAX_UNPACKED:
            raise InvalidRequestError(
                f"{self.name} unpacks to more than {MAX_UNPACKED // 10**6} MB of text. Split it into smaller books."
            )
        try:
            with self._zip.open(member) as file:
                return file.read(member.file_size + 1)  # a plain read() unpacks all before it sees that the size lied
        except _ZIP_ERRORS as error:
            raise damaged(self.name, f"{path!r} can't be unpacked") from error

    def parse(self, path: str) -> Element:
        """Return the tree of a member that is HTML or XML."""
        return parse_tree(self.read(path), f"{path!r} in {self.name}", self._encoding)


def _path_of(member: ZipInfo) -> str:
    """Return a member's name as links spell it: from UTF-8, even where the zip doesn't say so, and composed."""
    path = member.filename
    with suppress(UnicodeError):
        path = path.encode("cp437").decode()
    return unicodedata.normalize("NFC", path)  # macOS decomposes accents
