"""Reading a file as a `Document`: an EPUB, HTML, Markdown, plain text or subtitles.

`WholeText(document.sections)`, from `vox_tts.text.segmenting`, gives the segments to speak. Subtitles have
`document.cues` instead.
"""

from pathlib import Path

from vox_tts.documents.cues import read_subtitles
from vox_tts.documents.document import Document
from vox_tts.documents.epub import read_epub
from vox_tts.documents.formats import detect_format
from vox_tts.documents.html import read_html
from vox_tts.documents.markdown import read_markdown
from vox_tts.errors import InvalidRequestError

__all__ = ["Document", "parse_document", "read_document"]

_READERS = {"epub": read_epub, "html": read_html, "markdown": read_markdown, "subtitles": read_subtitles}


def read_document(path: str | Path, encoding: str | None = None) -> Document:
    """Read a file, whose format is told by its content before its name.

    Args:
        encoding: The encoding of its text, if that is not Unicode and the file does not declare it.

    Raises:
        InvalidRequestError: The file is missing, damaged or locked, or of a kind that can't be read aloud.
    """
    if Path(path).is_dir():
        raise InvalidRequestError(f"{path} is a folder. Name a file; if this is an unpacked EPUB, zip it first.")
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise InvalidRequestError(f"{path} can't be read: {error.strerror}.") from error
    return parse_document(data, str(path), encoding)


def parse_document(data: bytes, name: str, encoding: str | None = None) -> Document:
    """Read a file's bytes, as `read_document` does. `name` is the file's, or another such as "Standard input"."""
    read = _READERS[detect_format(data, name)]
    return read(data, name, encoding)
