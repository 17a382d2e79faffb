"""From what `say` was given to the segments that it will speak."""

import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from vox_serving.commands.say.books import Book, Chapter, open_book
from vox_tts import InvalidRequestError
from vox_tts.text.marks import Marks
from vox_tts.text.segmenting import Layout, WholeText

_FILE_ENDINGS = (".txt", ".md", ".epub", ".html")


def read_book(options: Namespace) -> Book:
    if options.text not in (None, "-"):
        if len(options.text) < 200 and options.text.endswith(_FILE_ENDINGS) and Path(options.text).is_file():
            raise InvalidRequestError(f"{options.text} would be spoken as a name. To read it: --file {options.text}")
        return Book([Chapter(None, options.text)])
    if options.file and options.file != Path("-"):
        return open_book(options.file.read_bytes(), str(options.file), options.encoding)
    if sys.stdin.isatty():
        print("Type the text, and end it with Ctrl-D.", file=sys.stderr)
    return open_book(sys.stdin.buffer.read(), "Standard input", options.encoding)


def split_book(book: Book, inline_style: bool | None, marks: Marks, layout: Layout) -> WholeText:
    """Its chapters are those of its table of contents, or without one, its headings."""
    first, *rest = book.chapters
    text = WholeText(first.text, inline_style, marks, layout)
    parts = [text.all, *(text.split(chapter.text) for chapter in rest)]
    if any(chapter.title for chapter in book.chapters):
        parts = [
            [
                replace(segment, chapter=None) if index else replace(segment, chapter=chapter.title, opens_scene=True)
                for index, segment in enumerate(segments)
            ]
            for chapter, segments in zip(book.chapters, parts, strict=True)
        ]
    text.all = [segment for segments in parts for segment in segments]
    return text
