"""The last stage: packing sentences into segments, within the bounds that marks and headings set."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate

import regex

from vox_tts.text.heading_numerals import HeadingNumerals, is_label
from vox_tts.text.segment import MAX_MILLISECONDS, TARGET_MILLISECONDS, TINY_MILLISECONDS, Ending, TextSegment
from vox_tts.text.sentences import Sentence
from vox_tts.text.writing_systems import CLAUSE_MARKS, SPEAKABLE, STOPS, milliseconds, missing_full_stop, space_between

# How far from the target length it is worth going, to end a segment on each kind of boundary.
_WORTH_MILLISECONDS: dict[Ending, int] = {"paragraph": 7_000, "sentence": 0, "clause": -5_000, "word": -8_000}
_TINY_PENALTY_MILLISECONDS = 10_000

# What a mark has parted from its word, as the comma in "Two[pause:1s], three".
_STRAY_PUNCTUATION = regex.compile(rf"^(?:[{CLAUSE_MARKS}{STOPS}]++(?![0-9a-zA-Z])\s*+)++")
_PARENTHESIS = regex.compile(r"[(（)）]")
# Parentheses that a formula can't do without, as in "(a+b)/2".
_LEADING_MATH_GROUP = regex.compile(
    r"""(?x)
    ^ \( (?P<inside> [^()]{0,80}? [-+−×/] [^()]{0,80}+ ) \)
    (?= \ ? [/^²³×·] )
    """
)
_REPEATED_MARK = regex.compile(r"([\p{P}\p{S}])\1{6,}+")  # a row of dots or dashes, on which the model would ramble


@dataclass
class _Waiting:
    """A sentence that is not yet in a segment."""

    separator: str  # what goes before it, when it is not the first of its segment
    text: str
    milliseconds: int  # of both
    ending: Ending
    is_closed: bool  # what follows must not run on from it, even if it has no full stop


class SentencePacker:
    """Packs sentences into segments. Each method yields the segments that it completes.

    Text is split only once it no longer fits in one segment, so a segment that is packed again stays whole.

    Args:
        by_sentence: End a segment at every sentence.
        by_paragraph: End a segment at every paragraph.
    """

    def __init__(self, by_sentence: bool, by_paragraph: bool = False) -> None:
        self._by_sentence = by_sentence
        self._by_paragraph = by_paragraph
        self._waiting: list[_Waiting] = []
        self._milliseconds = 0  # of the waiting sentences as one segment
        self._next = TextSegment("", "paragraph")  # all that is known of the next segment before its text
        self._open_parentheses: list[bool] = []  # for each, whether it was dropped
        self._is_after_mark = False
        self._is_heading = False  # whether the paragraph being read is one
        self._in_paragraph = False  # whether the last segment ended inside one
        self._numerals = HeadingNumerals()

    def feed(self, sentence: Sentence, is_closed: bool = False, is_last: bool = False) -> Iterator[TextSegment]:
        """Add a sentence.

        Args:
            is_closed: The next sentence must not run on from it, even if it has no full stop.
            is_last: A call of `pause` or `change_voice` comes next, and will give it out.
        """
        ends_paragraph = sentence.ending == "paragraph"
        is_closed = is_closed or ends_paragraph
        if SPEAKABLE.search(sentence.text):
            self._add(sentence, is_closed)
        elif self._waiting and is_closed:
            self._waiting[-1].is_closed = True
            if ends_paragraph:
                self._waiting[-1].ending = "paragraph"

        while self._milliseconds > MAX_MILLISECONDS:
            yield self._take(self._best_count())
        if ends_paragraph and self._is_heading:
            for heading in self._take_all():
                yield self._numerals(replace(heading, ending="heading", chapter=heading.text))
            self._is_heading = False
        if (self._by_sentence and not is_last) or (self._by_paragraph and ends_paragraph):
            for segment in self._take_all():
                # By sentence, a heading's number is given out before the heading is known to be one.
                opens_heading = segment.opens_scene and segment.ending == "sentence" and is_label(segment.text)
                yield self._numerals(segment) if opens_heading else segment

    def pause(self, seconds: float) -> Iterator[TextSegment]:
        """End the segment with a pause. Pauses in a row add up."""
        for segment in self._take_all():
            yield replace(segment, pause_after=seconds)
        earlier = self._next.pause_before or 0
        self._next = replace(self._next, pause_before=earlier + seconds)
        self._is_after_mark = True

    def change_voice(self, name: str | None) -> Iterator[TextSegment]:
        """End the segment, and give those that follow this voice."""
        yield from self._take_all()
        self._next = replace(self._next, voice=name)
        self._is_after_mark = True

    def open_scene(self) -> Iterator[TextSegment]:
        """End the segment at a scene break."""
        yield from self._take_all()
        self._next = replace(self._next, opens_scene=True)

    def make_heading(self) -> Iterator[TextSegment]:
        """Make a heading of the paragraph that is being read, and give out the paragraphs before it."""
        earlier = 0  # sentences in those paragraphs
        for count, sentence in enumerate(self._waiting, start=1):
            if sentence.ending == "paragraph":
                earlier = count
        if earlier:
            yield self._take(earlier)
        self._next = replace(self._next, opens_scene=not self._in_paragraph)
        self._is_heading = True

    def finish(self) -> Iterator[TextSegment]:
        """Give out all that waits. A pause at the very end is a segment without text."""
        yield from self._take_all()
        if self._next.pause_before:
            yield self._next
            self._next = replace(self._next, pause_before=None)

    def _add(self, sentence: Sentence, is_closed: bool) -> None:
        text = sentence.text.strip()
        if self._is_after_mark and not self._waiting:
            text = _STRAY_PUNCTUATION.sub("", text)
        separator = self._separator_before(sentence)
        duration = milliseconds(separator + text)
        self._waiting.append(_Waiting(separator, text, duration, sentence.ending, is_closed))
        self._milliseconds += duration
        self._is_after_mark = False

    def _separator_before(self, sentence: Sentence) -> str:
        if not self._waiting:
            return ""
        previous = self._waiting[-1]
        if previous.is_closed:
            stop = missing_full_stop(previous.text)
            return stop + space_between(previous.text + stop, sentence.text.strip())
        return " " if sentence.text.startswith(" ") else ""

    def _best_count(self) -> int:
        """Return how many of the waiting sentences make the best segment. All but the last are known to fit."""
        lengths = list(accumulate(sentence.milliseconds for sentence in self._waiting))

        def score(count: int) -> int:
            length = lengths[count - 1]
            ending = self._waiting[count - 1].ending
            worth = _WORTH_MILLISECONDS[ending] - abs(length - TARGET_MILLISECONDS)
            if min(length, self._milliseconds - length) < TINY_MILLISECONDS:
                worth -= _TINY_PENALTY_MILLISECONDS
            return worth

        return max(range(1, len(self._waiting)), key=score)

    def _take_all(self) -> Iterator[TextSegment]:
        if self._waiting:
            yield self._take(len(self._waiting))

    def _take(self, count: int) -> TextSegment:
        """Make a segment of the first `count` waiting sentences."""
        taken = self._waiting[:count]
        del self._waiting[:count]
        if self._waiting:
            first = self._waiting[0]
            first.separator = ""
            first.milliseconds = milliseconds(first.text)
        self._milliseconds = sum(sentence.milliseconds for sentence in self._waiting)

        text = "".join(sentence.separator + sentence.text for sentence in taken)
        text = self._without_leading_parenthesis(text)
        text = _REPEATED_MARK.sub(r"\1\1\1", text)
        segment = replace(self._next, text=text, ending=taken[-1].ending)

        self._next = TextSegment("", "paragraph", voice=segment.voice)
        self._in_paragraph = segment.ending != "paragraph"
        if not self._in_paragraph:
            self._open_parentheses.clear()
        return segment

    def _without_leading_parenthesis(self, text: str) -> str:
        """Drop a parenthesis that opens a segment, since the model would take its words for a style.

        Its partner goes too, in this segment or a later one.
        """
        text = _LEADING_MATH_GROUP.sub(r"[\g<inside>]", text)
        first_word = len(text) - len(text.lstrip("(（)） "))

        def keep_or_drop(parenthesis: regex.Match[str]) -> str:
            start, end = parenthesis.span()
            is_leading = start < first_word
            if parenthesis[0] in "(（":
                self._open_parentheses.append(is_leading)
                return "" if is_leading else parenthesis[0]
            partner_was_dropped = False
            if self._open_parentheses:
                partner_was_dropped = self._open_parentheses.pop()
            if not partner_was_dropped and not is_leading:
                return parenthesis[0]
            if text[end : end + 1].isalnum():
                return space_between(text[start - 1], text[end])
            return ""

        text = _PARENTHESIS.sub(keep_or_drop, text)
        return " ".join(text.split())
