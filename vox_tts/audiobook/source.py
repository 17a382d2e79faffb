"""From what is to be read to its segments."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from vox_tts.documents import Document, read_document
from vox_tts.documents.document import Cue
from vox_tts.documents.headings import with_headings
from vox_tts.errors import InvalidRequestError
from vox_tts.request import SpeechOptions, check_text, leading_style, style_of
from vox_tts.text.pauses_and_voices import MarkReader
from vox_tts.text.pronouncing import unused_entries
from vox_tts.text.segment import TextSegment
from vox_tts.text.segmenting import Layout, WholeText
from vox_tts.text.structure import Prose, Section

Source = str | os.PathLike[str] | Document


def open_source(source: Source, encoding: str | None, chapter_pattern: str | None) -> Document:
    document = source if isinstance(source, Document) else read_document(Path(source), encoding)
    for section in document.sections:
        for paragraph in section.paragraphs:
            check_text("input", paragraph.text)
    if chapter_pattern is None:
        return document
    if document.cues:
        raise InvalidRequestError("--chapter-pattern is for books: subtitles have no chapters.")
    return with_headings(document, chapter_pattern)


def split(
    document: Document, options: SpeechOptions, knows_voice: Callable[[str], bool], layout: Layout = "paragraphs"
) -> WholeText:
    """Return the segments of all that is read by default, or refuse a leading style that the options can't have."""
    if document.cues:
        return _split_cues(document.cues, knows_voice)
    text = WholeText(_own_sections(document), options.inline_style, MarkReader(knows_voice), layout)
    style_of(options, text.style)
    return text


def leading_bracket(document: Document) -> str:
    """Return the `(…)` that a document opens with, whether or not it describes a voice."""
    sections = _own_sections(document)
    start = "\n\n".join(paragraph.text for paragraph in sections[0].paragraphs) if sections else ""
    return leading_style(start, inline_style=True) or ""


def warnings_on_pronunciations(options: SpeechOptions, segments: Iterable[TextSegment]) -> Iterator[str]:
    """Name the entries that replace nothing, since such a one is often misspelt."""
    if not options.pronunciations:
        return
    unused = unused_entries(options.pronunciations, {segment.text for segment in segments})
    if unused:
        yield f"these pronunciations match nothing in the text: {', '.join(unused)}"


def _own_sections(document: Document) -> list[Section]:
    return [section for section in document.sections if not section.left_out]


def _split_cues(cues: Sequence[Cue], knows_voice: Callable[[str], bool]) -> WholeText:
    """Split each turn by itself, so that nothing in a cue, its voice included, depends on its neighbours."""
    text = WholeText((), marks=MarkReader(knows_voice))
    speakers = dict.fromkeys(turn.speaker for cue in cues for turn in cue.turns if turn.speaker)
    strangers = [name for name in speakers if not knows_voice(name)]
    text.marks.voices |= dict.fromkeys(name for name in speakers if name not in strangers)
    if strangers:  # in most files they are only labels
        text.marks.warnings[f"these speakers have no stored voice, and get the main one: {', '.join(strangers)}"] = None

    for cue in cues:
        for speaker, words in cue.turns:
            voice = speaker if speaker in text.marks.voices else None
            turn = WholeText([Section(None, (Prose(words),))], inline_style=False, marks=text.marks)
            for segment in turn.all:
                ending = "sentence" if segment.ending == "paragraph" else segment.ending  # a reply comes quickly
                text.all.append(replace(segment, ending=ending, voice=segment.voice or voice, cue=cue.number))
    return text
