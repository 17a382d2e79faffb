"""Whether a recording says its text. The libraries that score it are loaded on first use."""

from dataclasses import dataclass
from difflib import SequenceMatcher

import regex

from vox_tts.asr.flaws import flaws
from vox_tts.asr.scoring import Score, score
from vox_tts.audio.decoding import Recording
from vox_tts.text.languages import hinted_language
from vox_tts.text.writing import DIRECTIVE

MAX_ERROR_RATE = 0.25

_GRACE = 3  # a text counts as this much longer, since one slip in three words is already 33 %
# However long the text, more missing in a row is a lost sentence, or at its end a cut.
_LONGEST_GAP = {"words": 7, "characters": 11}
_LONGEST_LAST_GAP = {"words": 2, "characters": 4}
_ALIKE = 0.7  # of letters: "word" for "world"

# Those that one language has to itself. Latin, Cyrillic, Arabic and Devanagari are shared.
_SCRIPTS = {
    language: regex.compile(rf"\p{{{script}}}")
    for language, script in {
        "el": "Greek",
        "he": "Hebrew",
        "km": "Khmer",
        "ko": "Hangul",
        "lo": "Lao",
        "my": "Myanmar",
        "th": "Thai",
    }.items()
}
_KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]")
_HAN = regex.compile(r"\p{Han}")
_LETTER_OR_LATIN_WORD = regex.compile(r"\p{Latin}+|\p{L}")


@dataclass(frozen=True)
class Verdict:
    problems: tuple[str, ...]  # they never quote the text, so they can be logged
    score: Score

    @property
    def passed(self) -> bool:
        return not self.problems


def language_for(text: str) -> str | None:
    """The language to tell Whisper, where the script alone settles it. Chinese with English in it is Chinese."""
    letters = _LETTER_OR_LATIN_WORD.findall(text := DIRECTIVE.sub(" ", text))
    for language, script in _SCRIPTS.items():
        if 2 * len(script.findall(text)) > len(letters):
            return language
    han, kana = len(_HAN.findall(text)), len(_KANA.findall(text))
    if 5 * (han + kana) <= len(letters):  # none, or a name within a foreign sentence
        return None
    return "ja" if kana else "zh"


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
    return Verdict((*flaws(text, recording, speed), *_mistakes(result, max_error_rate)), result)


def _mistakes(result: Score, max_error_rate: float) -> list[str]:
    if result.length and not any(span.heard for span in result.difference):
        return ["no words were heard"]
    if result.errors > max_error_rate * (result.length + _GRACE) or _is_half_wrong(result, max_error_rate):
        return [f"{100 * result.error_rate:.0f} % of {result.unit} differ"]
    gaps = [len(span.expected) - len(span.heard) if span.errors else 0 for span in result.difference] or [0]
    if gaps[-1] > _LONGEST_LAST_GAP[result.unit]:
        return [f"the last {gaps[-1]} {result.unit} are missing"]
    return [f"{max(gaps)} {result.unit} in a row are missing"] if max(gaps) > _LONGEST_GAP[result.unit] else []


def _is_half_wrong(result: Score, max_error_rate: float) -> bool:
    """The grace would let any word pass for a text of one or two. There, a slip must at least look like the word."""
    if result.error_rate < 0.5 or result.error_rate <= max_error_rate:
        return False
    slips = (span for span in result.difference if span.errors)
    return any(SequenceMatcher(None, "".join(span.expected), "".join(span.heard)).ratio() < _ALIKE for span in slips)
