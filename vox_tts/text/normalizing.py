"""Spells out numbers and dates in Chinese and English, with the `text` extra."""

import threading
from collections.abc import Callable
from importlib.util import find_spec

import regex

from vox_tts.errors import InvalidRequestError, missing_extra
from vox_tts.text.languages import hinted_language, language_of
from vox_tts.text.writing import DIRECTIVE

_LANGUAGES = ("zh", "en")

_LOCK = threading.Lock()  # the grammars and the identifier load once, and promise nothing about threads

_DIGIT = regex.compile(r"\d")
_WORD = regex.compile(r"\p{Han}|\p{L}+")
# wetext would spell out the digit in {zhong4}, put a backslash before " and \, and read GPT-4 as "GPT minus four".
_KEPT_FROM_WETEXT = regex.compile(rf'({DIRECTIVE.pattern}|["\\]|(?<=[a-zA-Z]{{2}})-(?=\d))')
# Its English grammar also rewrites words, so it gets only the numbers, with the months and units beside them.
_NUMBER_WORD = r"[^\s\d]*+\d\S*+"
_ENGLISH_NUMBERS = regex.compile(rf"(?<!\S)(?:\S++ )?{_NUMBER_WORD}(?: (?:\S++ )?{_NUMBER_WORD})*(?: \S++)?")
# Its Chinese grammar drops a comma between two numbers, and reads them as one.
_CLAUSE_END = regex.compile(r"([,;，、；。！？])")

# Shapes at whose meaning wetext would guess, each with what it would say. The model reads them better, in context.
_AMOUNT = r"\p{Sc}?\d++(?:[.,:]\d++)*+%?"
_AMBIGUOUS = [
    r"(?<![a-zA-Z])[vV]\d++\.\d|\d++(?:\.\d++){2}",  # 17.0.1: seventeen.zero point one
    r"0\d++(?![:/.-]\d|[月日号点时分秒])",  # 02134: oh two thousand…
    r"(?:\(\d{3}\) ?|(?:\d{1,3}-)*)\d{3}-\d{4}",  # 555-1234: … to …
    rf"(?=\p{{Sc}}){_AMOUNT}[kKmM]? ?[-–] ?{_AMOUNT}",  # $5-$10: dollar five-dollar ten
]
_AMBIGUOUS_IN_ENGLISH = [
    # Of numbers with dashes, it knows only dates and short plain ranges.
    rf"(?!(?:\d{{4}}-\d\d-\d\d|\d{{1,3}}-\d{{1,3}}(?! ?m\b))(?![.,:–-]?\d)){_AMOUNT}(?: ?[-–] ?{_AMOUNT})++",
    rf"{_AMOUNT}(?: ?m|['’]?s)\b",  # 100 m: minutes; 100s: seconds; 30s: thirties
    rf"(?=\p{{Sc}}){_AMOUNT}[kK]\b",  # $10k: dollar ten k
    r"24/7",  # twenty four sevenths
]
_LEFT_IN_CHINESE, _LEFT_IN_ENGLISH = (
    regex.compile(rf"(?<!\d[.,:/-]?)((?:{'|'.join(shapes)})(?:[.:/-]?\d)*+)")
    for shapes in (_AMBIGUOUS, _AMBIGUOUS + _AMBIGUOUS_IN_ENGLISH)
)

# What wetext misreads, each with what it would say.
_THOUSANDS = regex.compile(r"(?<![\d,])\d{1,3}(?:,\d{3})++(?!\d)")  # ¥1,200: 一元,两百
_NOT_A_YEAR = regex.compile(r"(?<![\w.,:/-])1(00\d)(?![\w:/-])")  # 1000: ten hundred
# 1,200: thousand two hundred
_BARE_THOUSAND = regex.compile(
    r"(?<!(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|teen|ty|hundred) )thousand"
)
# $3.50: three point five dollars
_PRICE = regex.compile(r"\$(\d[\d,]*+)\.(?!00)(\d\d)\b(?! (?:thousand|[mb]illion|trillion))")
_DECADE = regex.compile(r"\b(1[1-9]|20)(\d)0['’]?s\b")  # the 1990s: 1,990 seconds
_DECADES = (
    "hundreds",
    "tens",
    "twenties",
    "thirties",
    "forties",
    "fifties",
    "sixties",
    "seventies",
    "eighties",
    "nineties",
)


class Normalizer:
    """For one text's segments in turn. A bare amount, as a list may hold, is in the language of what came before."""

    def __init__(self, hint: str | None) -> None:
        self._hint = hinted_language(hint)
        self._wordy = ""  # the latest segment with words enough to tell its language

    def __call__(self, text: str) -> str:
        if len(_WORD.findall(text)) > 1:
            self._wordy = text
            return normalize(text, self._hint)
        with _LOCK:
            language = self._hint or language_of(self._wordy, None)
        return normalize(text, language)


def check_available() -> None:
    """Raises `InvalidRequestError` unless `normalize` can be used. It loads nothing."""
    if not (find_spec("wetext") and find_spec("py3langid")):
        raise InvalidRequestError(missing_extra("normalize", "text"), "normalize")


def covers(language: str) -> bool:
    """Whether `normalize` acts under this hint. Blank and `auto` are no hint, and so are covered."""
    return hinted_language(language) in (None, *_LANGUAGES)


def normalize(text: str, language: str | None) -> str:
    """One segment with its numbers as words, if it is in Chinese or English. `language` is a hint, or None."""
    if not (_DIGIT.search(text) and covers(language or "")):
        return text
    with _LOCK:
        spoken_in = language_of(DIRECTIVE.sub(" ", text), hinted_language(language))
        if spoken_in is None:
            return text
        spell = _spell_english if spoken_in == "en" else _spell_chinese
        return _spell_around(_KEPT_FROM_WETEXT, spell, text)


def _spell_around(kept: regex.Pattern[str], spell: Callable[[str], str], text: str) -> str:
    """Spells what lies between the matches of `kept`, which is one group."""
    parts = kept.split(text)
    parts[::2] = (spell(part) if _DIGIT.search(part) else part for part in parts[::2])
    return "".join(parts)


def _spell_chinese(text: str) -> str:
    text = _THOUSANDS.sub(lambda number: number[0].replace(",", ""), text)
    return _spell_around(_CLAUSE_END, _spell_chinese_clause, text)


def _spell_chinese_clause(clause: str) -> str:
    return _spell_around(_LEFT_IN_CHINESE, lambda part: _through_wetext(part, "zh"), clause)


def _spell_english(text: str) -> str:
    return _spell_around(_LEFT_IN_ENGLISH, _spell_plain_english, _DECADE.sub(_as_decade, text))


def _as_decade(decade: regex.Match[str]) -> str:
    return "two thousands" if decade[0].startswith("200") else f"{decade[1]} {_DECADES[int(decade[2])]}"


def _spell_plain_english(text: str) -> str:
    text = _PRICE.sub(_in_dollars_and_cents, text)
    text = _NOT_A_YEAR.sub(r"1,\1", text)
    return _ENGLISH_NUMBERS.sub(_spell_english_numbers, text)


def _spell_english_numbers(numbers: regex.Match[str]) -> str:
    spelled = _through_wetext(numbers[0], "en")
    return spelled if "thousand" in numbers[0] else _BARE_THOUSAND.sub("one thousand", spelled)


def _in_dollars_and_cents(price: regex.Match[str]) -> str:
    cents = "1 cent" if int(price[2]) == 1 else f"{int(price[2])} cents"
    return cents if price[1] == "0" else f"${price[1]} and {cents}"


def _through_wetext(text: str, language: str) -> str:
    from wetext import Normalizer

    stripped = text.strip()
    try:
        spelled = Normalizer(lang=language).normalize(stripped)
    except Exception:  # its parser fails in several ways, and the model can read digits by itself
        return text
    return text.replace(stripped, " ".join(spelled.split()) or stripped, 1)
