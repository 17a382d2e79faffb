"""From raw text, whole or as it is being written, to segments."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from itertools import zip_longest
from typing import Literal

import regex

from vox_tts.request import leading_style
from vox_tts.text.blocks import Blocks
from vox_tts.text.characters import HEADING, MARK, PARAGRAPH, SCENE, Spacing, Visible
from vox_tts.text.cutting import Ending
from vox_tts.text.embedded import Embedded
from vox_tts.text.fragments import Fragments
from vox_tts.text.marks import Marks, Pause, VoiceChange
from vox_tts.text.markup import Markup
from vox_tts.text.packing import SentencePacker, TextSegment
from vox_tts.text.sentences import Sentence, Sentences
from vox_tts.text.writing import CLOSERS, STOPS, join

__all__ = ["BRIEF_CHARACTERS", "Ending", "Segmenter", "TextSegment", "WholeText", "join"]

BRIEF_CHARACTERS = 200  # prose of this length is cleaned and split in under a millisecond

# Where segments must end, besides at marks: at headings and scene breaks, at every paragraph too, or nowhere.
Layout = Literal["sections", "paragraphs", "plain"]

_AT_MARKS = regex.compile(f"([{MARK}{HEADING}{SCENE}])")
_ENDS_SENTENCE = regex.compile(rf"(?r)[{STOPS}][{CLOSERS}]*")


class Segmenter:
    """Cleans one text and splits it. The segments are the same however the text is cut into calls of `feed`.

    Args:
        by_sentence: Return each sentence as soon as it is known to have ended, instead of filling segments.
        by_clause: Likewise, and each clause that is long enough to stand alone.
    """

    def __init__(
        self,
        marks: Marks | None = None,
        *,
        by_sentence: bool = False,
        by_clause: bool = False,
        layout: Layout = "sections",
    ) -> None:
        self._marks, self._layout = marks or Marks(), layout
        self._visible = Visible()
        self._embedded = Embedded()
        self._blocks = Blocks()
        self._fragments = Fragments(by_clause)
        self._markup = Markup(self._marks)
        self._spacing = Spacing()
        self._sentences = Sentences(by_clause)
        self._packer = SentencePacker(by_sentence or by_clause, layout == "paragraphs")

    @property
    def skipped_lines(self) -> int:
        """How many lines of fenced code were left out, not counting blank ones. Final after `finish`."""
        return self._blocks.skipped_lines

    def feed(self, text: str) -> list[TextSegment]:
        """The segments that `text` completes."""
        return self._split(self._blocks.feed(self._embedded.feed(self._visible.feed(text))))

    def finish(self) -> list[TextSegment]:
        """The remaining segments. Text that is fed afterwards starts a new paragraph."""
        rest = self._embedded.feed(self._visible.finish()) + self._embedded.finish()
        return [*self._split(self._blocks.feed(rest) + self._blocks.finish()), *self._packer.finish()]

    def flush(self) -> list[TextSegment]:
        """As `finish`, in the middle of a text: reasoning and code stay open, and a sentence may go on."""
        segments = [
            *self._split(self._blocks.feed(self._embedded.flush()) + self._blocks.flush()),
            *self._packer.finish(),
        ]
        return segments[:-1] + [replace(last, ending=_ending_of(last.text)) for last in segments[-1:]]

    def _split(self, paragraphs: str) -> list[TextSegment]:
        segments: list[TextSegment] = []
        for fragment, next_letter in self._fragments.feed(paragraphs):
            *parts, last = _AT_MARKS.split(self._markup.feed(fragment))
            for text, kind in zip(parts[::2], parts[1::2], strict=True):
                segments += self._before_mark(text) if kind == MARK else self._before_structure(text, kind)
            segments += self._pack(last, "" if self._markup.is_holding else next_letter)
            self._fragments.wants_word = self._sentences.is_in_doubt
        return segments

    def _pack(self, text: str, next_letter: str = "") -> Iterator[TextSegment]:
        clean = self._spacing.feed(text)
        for sentence in self._sentences.feed(clean, self._spacing.glimpse(next_letter)):
            yield from self._packer.feed(sentence)

    def _before_structure(self, text: str, kind: str) -> Iterator[TextSegment]:
        yield from self._pack(text)
        if self._layout != "plain":
            yield from self._packer.open_scene() if kind == SCENE else self._packer.make_heading()

    def _before_mark(self, text: str) -> Iterator[TextSegment]:
        """A mark ends a sentence as the end of a paragraph would."""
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
    return "sentence" if _ENDS_SENTENCE.match(text) else "clause"


class WholeText:
    """A request's input, which is read as a `LiveText` is."""

    is_live = False

    def __init__(
        self, text: str, inline_style: bool | None = None, marks: Marks | None = None, layout: Layout = "sections"
    ) -> None:
        self.marks = marks or Marks()
        self.style = leading_style(text, inline_style) or ""
        self.unverified: set[str] = set()  # languages in which `verify` can judge only the sound
        self._segmenter = Segmenter(self.marks, layout=layout)
        self.all = self.split(text[len(self.style) :])

    def split(self, more: str) -> list[TextSegment]:
        """The segments of a text that follows, such as another chapter. Its voice goes on from where this one ended."""
        return self._segmenter.feed(more) + self._segmenter.finish()

    @property
    def skipped_lines(self) -> int:
        return self._segmenter.skipped_lines

    @property
    def is_wordless(self) -> bool:
        return not self.all

    @property
    def spoken(self) -> str:
        """Without its leading style and its markup."""
        return join(segment.text for segment in self.all)

    @property
    def paragraphs(self) -> str:
        """`spoken`, with a line end wherever a segment ends a paragraph, or a mark follows it."""
        return join(
            one.text + "\n" * _is_parted(one, following) for one, following in zip_longest(self.all, self.all[1:])
        )

    async def segments(self, shortest: float = 0) -> AsyncIterator[TextSegment]:
        """Its short sentences have been packed with their neighbours already."""
        for segment in self.all:
            yield segment


def _is_parted(one: TextSegment, following: TextSegment | None) -> bool:
    is_marked = following is not None and (following.voice != one.voice or following.pause_before is not None)
    return is_marked or one.ending in ("heading", "paragraph")
