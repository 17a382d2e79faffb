"""Spells out numbers and dates in Chinese and English, with the `text` extra."""

import threading
from importlib.util import find_spec

import regex

from vox_tts.errors import InvalidRequestError, missing_extra
from vox_tts.text.languages import hinted_language, language_of
from vox_tts.text.packing import TextSegment
from vox_tts.text.words import Edit, with_edits
from vox_tts.text.writing import DIRECTIVE

_LANGUAGES = ("zh", "en")

_LOCK = threading.Lock()  # the identifier loads once, and promises nothing about threads

_DIGIT = regex.compile(r"[0-9]")
_WORD = regex.compile(r"\p{Han}|\p{L}+")


class Normalizer:
    """For one text's segments in turn. A bare amount, as a list may hold, is in the language of what came before."""

    def __init__(self, hint: str | None) -> None:
        self._hint = hinted_language(hint)
        self._wordy = ""  # the latest segment with words enough to tell its language

    def __call__(self, segment: TextSegment) -> TextSegment:
        language = self._hint
        if len(_WORD.findall(segment.text)) > 1:
            self._wordy = segment.text
        elif not language:
            with _LOCK:
                language = language_of(self._wordy, None)
        return segment.edited(_spellings(segment.text, language))


def check_available() -> None:
    """Raises `InvalidRequestError` unless `normalize` can be used. It loads nothing."""
    if not all(map(find_spec, ("cn2an", "py3langid", "unicode_rbnf"))):
        raise InvalidRequestError(missing_extra("normalize", "text"), "normalize")


def covers(language: str) -> bool:
    """Whether `normalize` acts under this hint. Blank and `auto` are no hint, and so are covered."""
    return hinted_language(language) in (None, *_LANGUAGES)


def normalize(text: str, language: str | None) -> str:
    """One segment with its numbers as words, if it is in Chinese or English. `language` is a hint, or None."""
    return with_edits(text, _spellings(text, language))


def _spellings(text: str, language: str | None) -> list[Edit]:
    if not (_DIGIT.search(text) and covers(language or "")):
        return []
    with _LOCK:
        spoken_in = language_of(DIRECTIVE.sub(" ", text), hinted_language(language))
    if spoken_in is None:
        return []
    from vox_tts.text.numbers.chinese import CHINESE  # these need the extra
    from vox_tts.text.numbers.english import ENGLISH

    return list((ENGLISH if spoken_in == "en" else CHINESE).spellings(text))
