"""`TextSegment`, which is what this package makes, and the lengths that a segment aims for."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from vox_tts.text.words import Edit, WrittenWord, after_edits, as_written, with_edits

Ending = Literal["heading", "paragraph", "sentence", "clause", "word"]

TARGET_MILLISECONDS = 15_000
MAX_MILLISECONDS = 20_000  # the model degrades from here on
TINY_MILLISECONDS = 3_000  # a text is not split so as to leave less, where that can be helped


@dataclass(frozen=True)
class TextSegment:
    """As much text as the model speaks well in one go.

    Attributes:
        text: Clean, stripped and single-spaced, with at least one letter or digit. Empty for a pause at the end.
        ending: The kind of boundary that follows it.
        written: The words as they were written, once `text` has been edited. Read them through `words`.
        voice: The voice that a mark has named, or None for the request's own.
        pause_before, pause_after: The seconds of quiet that marks ask for.
        opens_scene: Whether it follows a scene break, or is a heading.
        chapter: The title of the chapter that it opens.
        written_text: Its text before any respelling. A book sets it, and derives the seed from it instead of from
            the segment's place, so that an edit elsewhere leaves this segment's speech as it was.
        serial: Its place among a live text's segments, from 0.
        section: The place of its section among a document's, from 0.
        cue: The number of the subtitle that it dubs. No pause is put between two cues, since their times part them.
    """

    text: str
    ending: Ending
    written: tuple[WrittenWord, ...] | None = field(default=None, compare=False)
    voice: str | None = None
    pause_before: float | None = None
    pause_after: float | None = None
    opens_scene: bool = False
    chapter: str | None = None
    written_text: str | None = None
    serial: int | None = field(default=None, compare=False)
    section: int = field(default=0, compare=False)
    cue: int | None = None

    @property
    def words(self) -> tuple[WrittenWord, ...]:
        """The words as they were written, before any edit."""
        if self.written is None:
            return as_written(self.text)
        return self.written

    def edited(self, edits: Sequence[Edit]) -> Self:
        """Return the segment with edits applied to its text. It remembers the words as they were written."""
        if not edits:
            return self
        text = with_edits(self.text, edits)
        written = after_edits(self.words, self.text, edits)
        return replace(self, text=text, written=written)

    def for_speed(self, speed: float) -> Self:
        """Return the segment with its pauses scaled, so that they last as asked once the speech has been sped up."""
        return replace(
            self, pause_before=_scaled(self.pause_before, speed), pause_after=_scaled(self.pause_after, speed)
        )

    def in_parts(self, parts: Sequence["TextSegment"]) -> list[Self]:
        """Return the segment as several, with the texts of `parts`.

        The first keeps its opening pause, scene and chapter, and the last its ending and closing pause.
        """
        segments = []
        template = replace(self, pause_after=None)
        for part in parts:
            segments.append(replace(template, text=part.text, written=part.written, ending=part.ending))
            template = replace(template, pause_before=None, opens_scene=False, chapter=None)
        if segments:
            segments[-1] = replace(segments[-1], ending=self.ending, pause_after=self.pause_after)
        return segments


def _scaled(seconds: float | None, factor: float) -> float | None:
    return None if seconds is None else seconds * factor
