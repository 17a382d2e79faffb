"""From raw text, whole or as it is being written, to passages."""

from vox_tts.text.blocks import Blocks
from vox_tts.text.characters import Spacing
from vox_tts.text.cutting import Ending
from vox_tts.text.fragments import Pieces
from vox_tts.text.markup import Markup
from vox_tts.text.packing import Packer, Passage
from vox_tts.text.sentences import Sentences
from vox_tts.text.writing import join

__all__ = ["BRIEF_CHARACTERS", "Ending", "Passage", "Segmenter", "join", "split"]

BRIEF_CHARACTERS = 200  # prose of this length is cleaned and split in under a millisecond


class Segmenter:
    """Cleans one text and splits it. The passages are the same however the text is cut into calls of `feed`.

    Args:
        by_sentence: Return each sentence as soon as it is known to have ended, instead of filling passages.
        by_clause: Likewise, and each clause that is long enough to stand alone.
    """

    def __init__(self, *, by_sentence: bool = False, by_clause: bool = False) -> None:
        self._blocks = Blocks()
        self._pieces = Pieces(by_clause)
        self._markup = Markup()
        self._spacing = Spacing()
        self._sentences = Sentences(by_clause)
        self._packer = Packer(by_sentence or by_clause)

    @property
    def skipped_lines(self) -> int:
        """How many lines of fenced code were left out, not counting blank ones. Final after `finish`."""
        return self._blocks.skipped_lines

    def feed(self, text: str) -> list[Passage]:
        """The passages that `text` completes."""
        return self._segment(self._blocks.feed(text))

    def finish(self) -> list[Passage]:
        """The remaining passages. Text that is fed afterwards starts a new paragraph."""
        return [*self._segment(self._blocks.finish()), *self._packer.finish()]

    def _segment(self, paragraphs: str) -> list[Passage]:
        passages: list[Passage] = []
        for piece, next_letter in self._pieces.feed(paragraphs):
            clean = self._spacing.feed(self._markup.feed(piece))
            ahead = "" if self._markup.is_holding else self._spacing.glimpse(next_letter)
            for sentence in self._sentences.feed(clean, ahead):
                passages += self._packer.feed(sentence)
        return passages


def split(text: str) -> list[Passage]:
    """The passages of a whole text; none if nothing in it can be spoken."""
    segmenter = Segmenter()
    return segmenter.feed(text) + segmenter.finish()
