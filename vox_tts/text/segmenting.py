"""Splitting text into segments: a whole text, one that is still being written, or a document's sections.

The package's docstring lists the stages. A document's paragraphs have their structure already, so they join at
`Fragmenter`, and `LiteralMarkup` reads their marks.
"""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import zip_longest
from typing import Literal, Self

import regex

from vox_tts.request import leading_style
from vox_tts.text.block_markup import BlockParser
from vox_tts.text.characters import HEADING, MARK, PARAGRAPH, SCENE, InvisibleFilter, SpaceNormalizer
from vox_tts.text.embedded import EmbeddedFilter
from vox_tts.text.hyphens import rejoin
from vox_tts.text.inline_markup import InlineParser
from vox_tts.text.literal import LiteralMarkup, lay_out
from vox_tts.text.pauses_and_voices import MarkReader, Pause, VoiceChange
from vox_tts.text.reasoning import ReasoningFilter
from vox_tts.text.segment import Ending, TextSegment
from vox_tts.text.sentence_packing import SentencePacker
from vox_tts.text.sentences import Sentence, SentenceSplitter
from vox_tts.text.stream_fragments import Fragmenter
from vox_tts.text.structure import Markdown, Paragraph, Prose, Section
from vox_tts.text.writing_systems import CLOSERS, STOPS, join

BRIEF_CHARACTERS = 200  # prose of this length is cleaned and split in under a millisecond

# Where segments must end, besides at marks: at headings and scene breaks, at every paragraph too, or nowhere.
Layout = Literal["sections", "paragraphs", "plain"]

_AT_SENTINELS = regex.compile(f"([{MARK}{HEADING}{SCENE}])")
_ENDS_SENTENCE = regex.compile(rf"(?r)[{STOPS}][{CLOSERS}]*")


class Segmenter:
    """Cleans one text and splits it. The segments are the same however the text is cut into calls of `feed`.

    That leaves aside those that are taken back: when `retractions` grows, all that earlier calls gave was reasoning.

    Args:
        by_sentence: Return each sentence as soon as it is known to have ended, instead of filling segments.
        by_clause: Likewise, and each clause that is long enough to stand alone.
    """

    def __init__(
        self,
        marks: MarkReader | None = None,
        *,
        by_sentence: bool = False,
        by_clause: bool = False,
        layout: Layout = "sections",
    ) -> None:
        self._marks = marks or MarkReader()
        self._layout = layout
        self._by_sentence = by_sentence or by_clause
        self._by_clause = by_clause
        self._visible = InvisibleFilter()
        self._reasoning = ReasoningFilter()
        self._start_stages()

    def _start_stages(self) -> None:
        """Make the stages after `ReasoningFilter`, or make them anew."""
        self.retractions = self._reasoning.retractions
        self._embedded = EmbeddedFilter()
        self._blocks = BlockParser()
        self._fragments = Fragmenter(self._by_clause)
        self._markup = InlineParser(self._marks)
        self._literal_markup = LiteralMarkup(self._marks)
        self._spacing = SpaceNormalizer()
        self._sentences = SentenceSplitter(self._by_clause)
        self._packer = SentencePacker(self._by_sentence, self._layout == "paragraphs")

    @property
    def skipped_lines(self) -> int:
        """How many lines of fenced code were left out, not counting blank ones. Final after `finish`."""
        return self._blocks.skipped_lines

    def feed(self, text: str) -> list[TextSegment]:
        """Return the segments that `text` completes."""
        text = self._visible.feed(text)
        text = self._reasoning.feed(text)
        self._forget_if_retracted()
        text = self._embedded.feed(text)
        text = self._blocks.feed(text)
        return self._split(text, self._markup)

    def feed_paragraph(self, paragraph: Paragraph) -> list[TextSegment]:
        """Return the segments that one of a document's paragraphs completes."""
        if isinstance(paragraph, Markdown):
            return self._end_markdown(paragraph.text)
        return self._split(lay_out(paragraph), self._literal_markup)

    def finish(self, text: str = "") -> list[TextSegment]:
        """Return the remaining segments, with those of any last `text`. What is fed afterwards starts a paragraph."""
        segments = self._end_markdown(text)
        segments.extend(self._packer.finish())
        return segments

    def flush(self) -> list[TextSegment]:
        """Return the remaining segments in the middle of a text. Reasoning, code and a sentence may go on."""
        text = self._embedded.feed(self._reasoning.flush()) + self._embedded.finish()
        text = self._blocks.feed(text) + self._blocks.flush()
        segments = self._split(text, self._markup)
        segments.extend(self._packer.finish())
        if segments:
            last = segments[-1]
            segments[-1] = replace(last, ending=_ending_of(last.text))
        return segments

    def _forget_if_retracted(self) -> None:
        if self._reasoning.retractions > self.retractions:
            self._marks.restart()
            self._start_stages()

    def _end_markdown(self, text: str) -> list[TextSegment]:
        text = self._visible.feed(text) + self._visible.finish()
        text = self._reasoning.finish(text)
        self._forget_if_retracted()
        self._marks.warnings |= self._reasoning.warnings
        text = self._embedded.feed(text) + self._embedded.finish()
        text = self._blocks.feed(text) + self._blocks.finish()
        return self._split(text, self._markup)

    def _split(self, paragraphs: str, markup: InlineParser | LiteralMarkup) -> list[TextSegment]:
        """Run the stages from `Fragmenter` on."""
        segments: list[TextSegment] = []
        for fragment, next_letter in self._fragments.feed(paragraphs):
            *parts, last = _AT_SENTINELS.split(rejoin(markup.feed(fragment)))  # a text, a sentinel, and so on
            for text, sentinel in zip(parts[::2], parts[1::2], strict=True):
                if sentinel == MARK:
                    segments += self._before_mark(text)
                else:
                    segments += self._before_structure(text, sentinel)
            segments += self._pack(last, "" if markup.is_holding else next_letter)
            self._fragments.wants_word = self._sentences.is_in_doubt
        return segments

    def _pack(self, text: str, next_letter: str = "") -> Iterator[TextSegment]:
        """Run the stages from `SpaceNormalizer` on. `next_letter` may show that the text's last sentence has ended."""
        clean = self._spacing.feed(text)
        for sentence in self._sentences.feed(clean, self._spacing.glimpse(next_letter)):
            yield from self._packer.feed(sentence)

    def _before_structure(self, text: str, sentinel: str) -> Iterator[TextSegment]:
        """Pack the text that comes before a scene break, or that ends a heading."""
        yield from self._pack(text)
        if self._layout == "plain":
            return
        if sentinel == SCENE:
            yield from self._packer.open_scene()
        else:
            yield from self._packer.make_heading()

    def _before_mark(self, text: str) -> Iterator[TextSegment]:
        """Pack the text that comes before a mark, which ends a sentence as the end of a paragraph would."""
        mark = self._marks.found.popleft()
        *sentences, last = self._sentences.feed(self._spacing.feed(text + PARAGRAPH), "")
        for sentence in sentences:
            yield from self._packer.feed(sentence)
        ending = "sentence" if mark == "sentence" else _ending_of(last.text)
        yield from self._packer.feed(Sentence(last.text, ending), is_closed=True, is_last=mark != "sentence")
        match mark:
            case Pause(seconds):
                yield from self._packer.pause(seconds)
            case VoiceChange(name):
                yield from self._packer.change_voice(name)


def _ending_of(text: str) -> Ending:
    """Return the boundary after a text that was cut off by a mark or a flush."""
    return "sentence" if _ENDS_SENTENCE.match(text) else "clause"


class WholeText:
    """A text that is known in full, split into segments. It has the reader's interface of `live.LiveText`.

    Args:
        text: A request's input, or a document's sections: `WholeText(read_document(path).sections)`. No segment spans
            two sections, but a voice goes on from one into the next. If any section has a title, the sections are the
            chapters. Otherwise the headings are.

    Attributes:
        all: The segments.
        style: The style that the text opens with, in its brackets, or nothing.
        unverified: The languages in which `verify` could judge only the sound. Narration adds them as it goes.
    """

    is_live = False

    def __init__(
        self,
        text: str | Sequence[Section],
        inline_style: bool | None = None,
        marks: MarkReader | None = None,
        layout: Layout = "sections",
    ) -> None:
        self.marks = marks or MarkReader()
        self.unverified: set[str] = set()
        self._segmenter = Segmenter(self.marks, layout=layout)
        if isinstance(text, str):
            self.style = leading_style(text, inline_style) or ""
            self.all = self._segmenter.finish(text.removeprefix(self.style))
        else:
            self.style, sections = _take_style(text, inline_style)
            self.all = self._split_sections(sections)

    @property
    def skipped_lines(self) -> int:
        return self._segmenter.skipped_lines

    @property
    def is_wordless(self) -> bool:
        return not self.all

    @property
    def spoken(self) -> str:
        """The text without its leading style and its markup."""
        return join(segment.text for segment in self.all)

    @property
    def paragraphs(self) -> str:
        """`spoken`, with a line end after each paragraph and at each mark. Subtitles take their breaks from it."""
        texts = []
        for segment, following in zip_longest(self.all, self.all[1:]):
            line_end = "\n" if _ends_line(segment, following) else ""
            texts.append(segment.text + line_end)
        return join(texts)

    def only(self, segments: Iterable[TextSegment]) -> Self:
        """Return the text with these segments in place of its own."""
        text = copy(self)
        text.all = list(segments)
        return text

    async def segments(self, shortest: float = 0) -> AsyncIterator[TextSegment]:
        """Yield the segments. `shortest` is ignored, since short sentences are packed with their neighbours already."""
        for segment in self.all:
            yield segment

    def drop_if_retracted(self, segment: TextSegment) -> bool:
        """Return False: what a whole text takes back never becomes a segment."""
        return False

    def _split_sections(self, sections: Sequence[Section]) -> list[TextSegment]:
        has_titles = any(section.title for section in sections)
        whole: list[TextSegment] = []
        for place, section in enumerate(sections):
            segments: list[TextSegment] = []
            for paragraph in section.paragraphs:
                segments += self._segmenter.feed_paragraph(paragraph)
            segments += self._segmenter.finish()
            segments = [replace(segment, section=place) for segment in segments]
            whole += _as_chapter(segments, section.title) if has_titles else segments
        return whole


def _take_style(sections: Sequence[Section], inline_style: bool | None) -> tuple[str, Sequence[Section]]:
    """Return the style that the first section opens with, and the sections without it."""
    if not sections or not sections[0].paragraphs:
        return "", sections
    first, *others = sections[0].paragraphs
    if not isinstance(first, Prose | Markdown):
        return "", sections
    text = "\n\n".join(paragraph.text for paragraph in sections[0].paragraphs)  # a style needs words after it
    style = leading_style(text, inline_style)
    if not style:
        return "", sections
    first = replace(first, text=first.text.removeprefix(style))
    return style, [Section(sections[0].title, (first, *others)), *sections[1:]]


def _as_chapter(segments: list[TextSegment], title: str | None) -> list[TextSegment]:
    """Return the segments as one chapter, in which no heading starts another."""
    chapter = [replace(segment, chapter=None) for segment in segments]
    if chapter:
        chapter[0] = replace(chapter[0], chapter=title, opens_scene=True)
    return chapter


def _ends_line(segment: TextSegment, following: TextSegment | None) -> bool:
    if segment.ending in ("heading", "paragraph"):
        return True
    if following is None:
        return False
    return following.voice != segment.voice or following.pause_before is not None
