"""Judging whether a recording says its text. The libraries that score it are loaded on first use."""

from dataclasses import dataclass
from difflib import SequenceMatcher

from vox_tts.asr.flaws import ends_abruptly, flaws
from vox_tts.asr.normalizing import is_character
from vox_tts.asr.scoring import DiffSpan, Score, score
from vox_tts.audio.decoding import Recording
from vox_tts.text.language_guessing import language_by_script
from vox_tts.text.language_hints import HAN, hinted_language

MAX_ERROR_RATE = 0.25

_GRACE_UNITS = 3  # a text counts as this much longer, since one slip in three words is already 33 %
# However long the text, more errors in a row are a lost sentence or babble, and a gap at its end is a cut.
_LONGEST_RUN = {"words": 7, "characters": 11}
_LONGEST_LAST_GAP = {"words": 2, "characters": 4}
_LEAST_LIKENESS = 0.65  # of the letters of a word that is only misheard: "word" for "world", or "high" for "hi"


@dataclass(frozen=True)
class Verdict:
    """What is wrong with a recording of a text, if anything, and its score."""

    problems: tuple[str, ...]  # they never quote the text, so they can be logged
    score: Score

    @property
    def passed(self) -> bool:
        return not self.problems


def judge(
    text: str,
    heard: str,
    recording: Recording,
    language: str | None = None,
    *,
    speed: float = 1,
    max_error_rate: float = MAX_ERROR_RATE,
) -> Verdict:
    """Judge a recording by its sound, and by `heard`, its transcript.

    `text` is what was to be spoken, without its style or markup.
    """
    result = score(text, heard, language_by_script(text) or hinted_language(language))
    problems = flaws(text, recording, speed)
    mistake = _wrong_overall(result, max_error_rate) or _cut_off(result, recording) or _wrong_in_a_row(result)
    if mistake:
        problems.append(mistake)
    return Verdict(tuple(problems), result)


def _wrong_overall(result: Score, max_error_rate: float) -> str | None:
    """Describe the problem if too much of the whole text differs."""
    if result.length and not any(span.heard for span in result.difference):
        return "no words were heard"
    allowed_errors = max_error_rate * (result.length + _GRACE_UNITS)
    if result.errors > allowed_errors or _is_half_wrong(result, max_error_rate):
        return f"{100 * result.error_rate:.0f} % of {result.unit} differ"
    return None


def _is_half_wrong(result: Score, max_error_rate: float) -> bool:
    """Whether half of the text differs, by more than words that look alike.

    Without this check, the grace would let any word pass for a text of one or two.
    """
    if result.error_rate < 0.5 or result.error_rate <= max_error_rate:
        return False
    return not all(_may_be_misheard(span) for span in result.difference if span.errors)


def _may_be_misheard(span: DiffSpan) -> bool:
    expected = "".join(span.expected)
    heard = "".join(span.heard)
    if HAN.fullmatch(expected) and HAN.fullmatch(heard):  # nothing in 再 and 在 shows that they sound the same
        return True
    return SequenceMatcher(None, expected, heard).ratio() >= _LEAST_LIKENESS


def _cut_off(result: Score, recording: Recording) -> str | None:
    """Describe the problem if the end of the text is missing."""
    if not result.difference:
        return None
    last = result.difference[-1]
    missing = _missing_units(last)
    # Where something was heard in their place, words may only have run together.
    allowed = _LONGEST_LAST_GAP[result.unit] if last.heard else 1
    if missing > allowed:
        return f"the last {missing} {result.unit} are missing"
    if missing and not last.heard and ends_abruptly(recording):
        return f"the audio stops before the last {result.unit.removesuffix('s')}"
    return None


def _wrong_in_a_row(result: Score) -> str | None:
    """Describe the problem if one stretch of the text is missing or differs, and is too long for a slip."""
    allowed = _LONGEST_RUN[result.unit]
    missing = max(map(_missing_units, result.difference), default=0)
    if missing > allowed:
        return f"{missing} {result.unit} in a row are missing"
    wrong = max(map(_wrong_units, result.difference), default=0)
    if wrong > allowed:
        return f"{wrong} {result.unit} in a row differ"
    return None


def _missing_units(span: DiffSpan) -> int:
    if not span.errors:
        return 0
    return len(span.expected) - len(span.heard)


def _wrong_units(span: DiffSpan) -> int:
    """Count a span's errors. A name in Latin letters on one side counts by its words, however many kana spell it."""
    in_words = [side for side in (span.expected, span.heard) if not any(map(is_character, side))]
    if len(in_words) == 1 and in_words[0]:
        return min(span.errors, len(in_words[0]))
    return span.errors
