"""How far a transcript is from its text."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from vox_tts.asr.normalizing import is_character, sound_alike, units
from vox_tts.text.writing import DIRECTIVE

_SOUNDS_PER_DIRECTIVE = 3  # besides its own words, as when [laughing] is heard as "ha ha ha"


@dataclass(frozen=True)
class Span:
    """A stretch of the normalized text, and what was heard in its place. Either may be empty."""

    expected: tuple[str, ...]
    heard: tuple[str, ...]
    errors: int  # 0 where the two are the same, or differ harmlessly


@dataclass(frozen=True)
class Score:
    difference: tuple[Span, ...]  # all of the text and all of the transcript, in order
    unit: Literal["words", "characters"]  # mixed text has both, and this names the commoner

    @property
    def errors(self) -> int:
        return sum(span.errors for span in self.difference)

    @property
    def length(self) -> int:
        return sum(len(span.expected) for span in self.difference)

    @property
    def error_rate(self) -> float:
        """WER or CER. Added words can take it above 1."""
        return self.errors / max(self.length, 1)


def score(text: str, heard: str, language: str | None = None) -> Score:
    """Phonemes and tags are not looked for in the transcript, and excuse a few words where they stand."""
    expected: list[str] = []
    excused: Counter[int] = Counter()  # by position in `expected`
    for stretch, directive in zip(DIRECTIVE.split(text), [*DIRECTIVE.findall(text), None], strict=True):
        expected += units(stretch, language)
        if directive:
            excused[len(expected)] += len(units(directive, language)) + _SOUNDS_PER_DIRECTIVE
    found = units(DIRECTIVE.sub(" ", heard), language)  # Whisper writes sounds in brackets too: [Music]
    lettered = [unit for unit in expected if not unit.isdigit()]
    by_character = 2 * sum(map(is_character, lettered)) >= max(len(lettered), 1)
    return Score(tuple(_align(expected, found, excused)), "characters" if by_character else "words")


def _align(expected: list[str], found: list[str], excused: Counter[int]) -> Iterator[Span]:
    import jiwer

    (steps,) = jiwer.process_words(" ".join(expected), " ".join(found)).alignments
    for is_same, group in groupby(steps, lambda step: step.type == "equal"):
        run = list(group)
        start, end = run[0].ref_start_idx, run[-1].ref_end_idx
        ours, theirs = tuple(expected[start:end]), tuple(found[run[0].hyp_start_idx : run[-1].hyp_end_idx])
        if is_same or sound_alike(ours, theirs):
            yield Span(ours, theirs, 0)
        else:
            spare = sum(excused[position] for position in range(start, end + 1))
            yield Span(ours, theirs, max(len(ours), len(theirs) - spare))
