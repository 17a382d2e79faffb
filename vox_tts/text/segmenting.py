"""From raw text, whole or as it is being written, to segments."""

from collections.abc import AsyncIterator
from dataclasses import replace

import regex

from vox_tts.request import leading_style
from vox_tts.text.blocks import Blocks
from vox_tts.text.characters import Spacing, Visible
from vox_tts.text.cutting import Ending
from vox_tts.text.embedded import Embedded
from vox_tts.text.fragments import Fragments
from vox_tts.text.markup import Markup
from vox_tts.text.packing import SentencePacker, TextSegment
from vox_tts.text.sentences import Sentences
from vox_tts.text.writing import CLOSERS, STOPS, join

__all__ = ["BRIEF_CHARACTERS", "Ending", "Segmenter", "TextSegment", "WholeText", "join"]

BRIEF_CHARACTERS = 200  # prose of this length is cleaned and split in under a millisecond

_ENDS_SENTENCE = regex.compile(rf"(?r)[{STOPS}][{CLOSERS}]*")


class Segmenter:
    """Cleans one text and splits it. The segments are the same however the text is cut into calls of `feed`.

    Args:
        by_sentence: Return each sentence as soon as it is known to have ended, instead of filling segments.
        by_clause: Likewise, and each clause that is long enough to stand alone.
    """

    def __init__(self, *, by_sentence: bool = False, by_clause: bool = False) -> None:
        self._visible = Visible()
        self._embedded = Embedded()
        self._blocks = Blocks()
        self._fragments = Fragments(by_clause)
        self._markup = Markup()
        self._spacing = Spacing()
        self._sentences = Sentences(by_clause)
        self._packer = SentencePacker(by_sentence or by_clause)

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
        ending: Ending = "sentence" if segments and _ENDS_SENTENCE.match(segments[-1].text) else "clause"
        return segments[:-1] + [replace(last, ending=ending) for last in segments[-1:]]

    def _split(self, paragraphs: str) -> list[TextSegment]:
        segments: list[TextSegment] = []
        for fragment, next_letter in self._fragments.feed(paragraphs):
            clean = self._spacing.feed(self._markup.feed(fragment))
            ahead = "" if self._markup.is_holding else self._spacing.glimpse(next_letter)
            for sentence in self._sentences.feed(clean, ahead):
                segments += self._packer.feed(sentence)
            self._fragments.wants_word = self._sentences.is_in_doubt
        return segments


class WholeText:
    """A request's input, which is read as a `LiveText` is."""

    is_live = False

    def __init__(self, text: str, inline_style: bool = True) -> None:
        self.style, segmenter = (inline_style and leading_style(text)) or "", Segmenter()
        self.all = segmenter.feed(text[len(self.style) :]) + segmenter.finish()
        self.skipped_lines = segmenter.skipped_lines

    @property
    def is_wordless(self) -> bool:
        return not self.all

    @property
    def spoken(self) -> str:
        """Without its leading style and its markup."""
        return join(segment.text for segment in self.all)

    @property
    def paragraphs(self) -> str:
        """`spoken`, with a line end wherever a segment ends a paragraph."""
        return join(segment.text + "\n" * (segment.ending == "paragraph") for segment in self.all)

    async def segments(self) -> AsyncIterator[TextSegment]:
        for segment in self.all:
            yield segment
