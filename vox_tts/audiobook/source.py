"""From what is to be read to its segments."""

import os
from collections.abc import Callable
from pathlib import Path

from vox_tts.documents import Document, read_document
from vox_tts.errors import InvalidRequestError
from vox_tts.request import SpeechOptions, check_text, leading_style, style_of
from vox_tts.request_warnings import NO_WORDS
from vox_tts.text.characters import visible
from vox_tts.text.pauses_and_voices import MarkReader
from vox_tts.text.segment import TextSegment
from vox_tts.text.segmenting import Layout, WholeText

Source = str | os.PathLike[str] | Document

_QUICKLY_SPLIT = 10_000  # characters


def open_source(source: Source, encoding: str | None, options: SpeechOptions) -> Document:
    """Return the document, after the checks that are quick enough to come before a model is loaded."""
    document = source if isinstance(source, Document) else read_document(Path(source), encoding)
    length = 0
    for section in document.sections:
        for paragraph in section.paragraphs:
            check_text("input", paragraph.text)
            length += len(paragraph.text)
    if length <= _QUICKLY_SPLIT:
        split(document, options, knows_voice=lambda name: False)
    return document


def split(
    document: Document, options: SpeechOptions, knows_voice: Callable[[str], bool], layout: Layout = "paragraphs"
) -> WholeText:
    """Return a document's segments, or refuse one that has none, or whose leading style the options can't have."""
    text = WholeText(document.sections, options.inline_style, MarkReader(knows_voice), layout)
    if text.is_wordless:
        raise InvalidRequestError(f"{NO_WORDS}.")
    style_of(options, text.style)
    return text


def leading_bracket(document: Document) -> str:
    """Return the `(…)` that a document opens with, whether or not it describes a voice."""
    start = "\n\n".join(paragraph.text for paragraph in document.sections[0].paragraphs) if document.sections else ""
    return leading_style(start, inline_style=True) or ""


def chapter_title(segment: TextSegment) -> str:
    """Return, on one line, the title of the chapter that a segment opens. It is empty if it opens none."""
    return " ".join(visible(segment.chapter or "").split())
