"""Whether a recording says its text. The libraries that score it are loaded on first use."""

from dataclasses import dataclass
from difflib import SequenceMatcher

import regex

from vox_tts.asr.flaws import ends_abruptly, flaws
from vox_tts.asr.normalizing import is_character
from vox_tts.asr.scoring import Score, Span, score
from vox_tts.audio.decoding import Recording
from vox_tts.text.guessing import language_for
from vox_tts.text.languages import hinted_language

MAX_ERROR_RATE = 0.25

_GRACE = 3  # a text counts as this much longer, since one slip in three words is already 33 %
# However long the text, more errors in a row are a lost sentence or babble, and a gap at its end is a cut.
_LONGEST_RUN = {"words": 7, "characters": 11}
_LONGEST_LAST_GAP = {"words": 2, "characters": 4}
_ALIKE = 0.65  # of letters: "word" for "world", or "high" for "hi"

_HAN = regex.compile(r"\p{Han}")


@dataclass(frozen=True)
class Verdict:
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
    """`text` is what was to be spoken, without its style or markup, and `heard` the transcript of `recording`."""
    result = score(text, heard, language_for(text) or hinted_language(language))
    mistake = _wrong_overall(result, max_error_rate) or _cut_off(result, recording) or _wrong_in_a_row(result)
    return Verdict((*flaws(text, recording, speed), *filter(None, [mistake])), result)


def _wrong_overall(result: Score, max_error_rate: float) -> str | None:
    if result.length and not any(span.heard for span in result.difference):
        return "no words were heard"
    if result.errors > max_error_rate * (result.length + _GRACE) or _is_half_wrong(result, max_error_rate):
        return f"{100 * result.error_rate:.0f} % of {result.unit} differ"
    return None


def _is_half_wrong(result: Score, max_error_rate: float) -> bool:
    """The grace would let any word pass for a text of one or two. There, a slip must at least look like the word."""
    if result.error_rate < 0.5 or result.error_rate <= max_error_rate:
        return False
    return not all(_may_be_misheard(span) for span in result.difference if span.errors)


def _may_be_misheard(span: Span) -> bool:
    expected, heard = "".join(span.expected), "".join(span.heard)
    if _HAN.fullmatch(expected) and _HAN.fullmatch(heard):  # nothing in 再 and 在 shows that they sound the same
        return True
    return SequenceMatcher(None, expected, heard).ratio() >= _ALIKE


def _cut_off(result: Score, recording: Recording) -> str | None:
    if not result.difference:
        return None
    last = result.difference[-1]
    gap = _gap(last)
    # Where something was heard in their place, words may only have run together.
    if gap > (_LONGEST_LAST_GAP[result.unit] if last.heard else 1):
        return f"the last {gap} {result.unit} are missing"
    if gap and not last.heard and ends_abruptly(recording):
        return f"the audio stops before the last {result.unit.removesuffix('s')}"
    return None


def _wrong_in_a_row(result: Score) -> str | None:
    for measure, fault in (_gap, "are missing"), (_run, "differ"):
        if (longest := max(map(measure, result.difference), default=0)) > _LONGEST_RUN[result.unit]:
            return f"{longest} {result.unit} in a row {fault}"
    return None


def _gap(span: Span) -> int:
    return len(span.expected) - len(span.heard) if span.errors else 0


def _run(span: Span) -> int:
    """Its errors. A name in Latin letters on one side only counts by its words, however many kana spell it."""
    in_words = [side for side in (span.expected, span.heard) if not any(map(is_character, side))]
    return min(span.errors, len(in_words[0])) if len(in_words) == 1 and in_words[0] else span.errors
