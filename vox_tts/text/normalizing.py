"""Normalizing: spelling out numbers and dates in Chinese and English. It needs the `text` extra."""

import threading
from importlib.util import find_spec

import regex

from vox_tts.errors import InvalidRequestError, missing_extra
from vox_tts.text.language_hints import hinted_language, resolve_language
from vox_tts.text.segment import TextSegment
from vox_tts.text.words import Edit
from vox_tts.text.writing_systems import DIRECTIVE

_LANGUAGES = ("zh", "en")
_PACKAGES = ("cn2an", "py3langid", "unicode_rbnf")

_LOCK = threading.Lock()  # the language identifier loads once, and promises nothing about threads

_DIGIT = regex.compile(r"[0-9]")
_WORD = regex.compile(r"\p{Han}|\p{L}+")


class Normalizer:
    """Spells out the numbers in one text's segments, which it is called with in turn.

    A bare amount, as a list may hold, is read in the language of what came before.

    Args:
        hint: The request's language, as a code or a name, or None.
    """

    def __init__(self, hint: str | None) -> None:
        self._hinted = hinted_language(hint)
        self._last_wordy_text = ""  # of the latest segment with words enough to tell its language

    def __call__(self, segment: TextSegment) -> TextSegment:
        language = self._hinted
        if len(_WORD.findall(segment.text)) > 1:
            self._last_wordy_text = segment.text
        elif not language:
            with _LOCK:
                language = resolve_language(self._last_wordy_text, None)
        return segment.edited(_spellings(segment.text, language))


def check_available() -> None:
    """Raise `InvalidRequestError` unless the extra is installed. This loads nothing."""
    if not all(find_spec(package) for package in _PACKAGES):
        raise InvalidRequestError(missing_extra("normalize", "text"), "normalize")


def covers(language: str) -> bool:
    """Whether numbers are spelled out under this hint. Blank and `auto` are no hint, and so are covered."""
    hinted = hinted_language(language)
    return hinted is None or hinted in _LANGUAGES


def _spellings(text: str, hinted: str | None) -> list[Edit]:
    """Return the edits that put a text's numbers into words. There are none in other languages."""
    if not _DIGIT.search(text) or (hinted and hinted not in _LANGUAGES):
        return []
    with _LOCK:
        language = resolve_language(DIRECTIVE.sub(" ", text), hinted)
    if language is None:
        return []
    from vox_tts.text.numbers.chinese import CHINESE  # these need the extra
    from vox_tts.text.numbers.english import ENGLISH

    grammar = ENGLISH if language == "en" else CHINESE
    return list(grammar.spellings(text))
