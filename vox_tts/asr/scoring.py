"""Scoring a transcript against its text: the word or character error rate, and where the two differ."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from vox_tts.asr.normalizing import is_character, sound_alike, units
from vox_tts.text.writing_systems import DIRECTIVE

Unit = Literal["words", "characters"]

_SOUNDS_PER_DIRECTIVE = 3  # besides its own words, as when [laughing] is heard as "ha ha ha"


@dataclass(frozen=True)
class DiffSpan:
    """A stretch of the normalized text, and what was heard in its place. Either may be empty."""

    expected: tuple[str, ...]
    heard: tuple[str, ...]
    errors: int  # 0 where the two are the same, or differ harmlessly


@dataclass(frozen=True)
class Score:
    """A comparison of a text with its transcript."""

    difference: tuple[DiffSpan, ...]  # all of the text and all of the transcript, in order
    unit: Unit  # mixed text has both, and this names the commoner

    @property
    def errors(self) -> int:
        return sum(span.errors for span in self.difference)

    @property
    def length(self) -> int:
        """The number of units in the text."""
        return sum(len(span.expected) for span in self.difference)

    @property
    def error_rate(self) -> float:
        """The WER or CER. Added words can take it above 1."""
        return self.errors / max(self.length, 1)


def score(text: str, heard: str, language: str | None = None) -> Score:
    """Compare `text` with `heard`, its transcript.

    Phonemes and tags are not looked for in the transcript, and excuse a few words where they stand.
    """
    first, *stretches = DIRECTIVE.split(text)
    expected = units(first, language)
    excused: Counter[int] = Counter()  # added words that are no errors, by position in `expected`
    for directive, stretch in zip(DIRECTIVE.findall(text), stretches, strict=True):
        excused[len(expected)] += len(units(directive, language)) + _SOUNDS_PER_DIRECTIVE
        expected += units(stretch, language)

    found = units(DIRECTIVE.sub(" ", heard), language)  # Whisper writes sounds in brackets too: [Music]
    return Score(tuple(_compare(expected, found, excused)), _commoner_unit(expected))


def _commoner_unit(expected: list[str]) -> Unit:
    lettered = [unit for unit in expected if not unit.isdigit()]
    characters = [unit for unit in lettered if is_character(unit)]
    if characters and 2 * len(characters) >= len(lettered):
        return "characters"
    return "words"


def _compare(expected: list[str], found: list[str], excused: Counter[int]) -> Iterator[DiffSpan]:
    """Yield the stretches in which the two lists of units are the same, and those in which they differ."""
    import jiwer

    (steps,) = jiwer.process_words(" ".join(expected), " ".join(found)).alignments
    for is_same, group in groupby(steps, lambda step: step.type == "equal"):
        run = list(group)
        start = run[0].ref_start_idx
        end = run[-1].ref_end_idx
        written = tuple(expected[start:end])
        heard = tuple(found[run[0].hyp_start_idx : run[-1].hyp_end_idx])
        if is_same or sound_alike(written, heard):
            errors = 0
        else:
            spare = sum(excused[position] for position in range(start, end + 1))
            errors = max(len(written), len(heard) - spare)
        yield DiffSpan(written, heard, errors)
