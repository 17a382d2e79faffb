"""Normalizing a text or a transcript for scoring, so that two spellings of one speech are equal.

The result is a list of units: words, or characters in the scripts that are scored by the character.
"""

import threading
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache
from typing import Literal

import regex

# Scripts that are scored by the character: they have no spaces, or as in Korean no agreed ones.
_BY_CHARACTER = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_CHARACTER = regex.compile(rf"(?V1)[[{_BY_CHARACTER}]&&[\p{{L}}\p{{N}}]]\p{{M}}*")
# Marks stay in their words. Whisper's basic normalizer makes spaces of them, and with them of Thai and Hindi vowels.
_WORD = rf"(?:[[\p{{L}}\p{{N}}]--[{_BY_CHARACTER}]]\p{{M}}*|(?<=\d)\.(?=\d))+"
_UNIT = regex.compile(rf"{_CHARACTER.pattern}|{_WORD}")

# Invisible characters, the optional vowel marks of Arabic and Hebrew, and the comma in 1,000.
_UNWRITTEN = regex.compile(r"(?V1)[\p{Cf}\ufe00-\ufe0f[\p{M}&&[\p{scx=Arabic}\p{Hebrew}]]]|(?<=\d),(?=\d{3})")
_LONG_NUMBER = regex.compile(r"\d{100}")  # Python refuses to read an integer of thousands of digits
# Whisper's normalizers drop what stands in brackets, but a speaker reads it. The rest are variant spellings.
_VARIANTS = str.maketrans("()<>[]’ё著妳", "      'е着你")
_HAN = regex.compile(r"\p{Han}+")
_LATIN = regex.compile(r"\p{Latin}")
_LATIN_STRETCH = regex.compile(r"(?V1)[\p{Latin}\p{Common}--\p{Lm}]+")

_DIGITS = "零一二三四五六七八九"
_TO_ARABIC = str.maketrans(_DIGITS + "〇两幺", "0123456789" + "021")
_POWERS = {"十": 10, "百": 100, "千": 1000, "万": 10**4, "亿": 10**8}
_NUMERAL = regex.compile(r"[0-9十][0-9十百千万亿]{0,40}")
_DECIMAL_NUMERAL = regex.compile(r"([0-9十][0-9十百千]{0,8})点([0-9]{1,4})([万亿])")
_DEGREES = regex.compile(r"(?<=\d) ?°c?|摄氏度")
_BELOW_ZERO = regex.compile(r"(?<![\d度] ?)[-\u2212](?=[\d.]{1,6}度)")  # not the dash of a range
_DATE = regex.compile(r"(\d{4})[-/]0?(\d\d?)[-/]0?(\d\d?)")
_PERCENTAGE = regex.compile(r"(\d[\d.]{0,20})%")
_UNSAID_ZEROS = regex.compile(r"(?<=\d)([.:])00(?!\d)")  # as in 25.00 and 3:00
_POINT = regex.compile(r"(?<=\d)[.:](?=\d)")
_LONE_DIGIT = regex.compile(r"(?<!\d)[0-9](?!\d)")

# British spellings as American ones. The rules are rough, but both sides get the same.
# Whisper's own table of spellings ships with checkpoints, not with the code.
_RESPELLINGS = {
    r"(?<=\w{3})our": "or",
    r"(?<=\w{3}[iy])s(?=e|ing|ation)": "z",
    r"(?<=\w\w[bt])re(?=s?\b)": "er",
    r"\bgrey": "gray",
    r"\bokay\b": "ok",
    r"\bone\b": "1",  # which the normalizer spells out, except in a row of digits
}

_import_lock = threading.Lock()  # transformers imports its parts lazily, which two threads can't do at once


def units(text: str, language: str | None) -> list[str]:
    """Return the words of `text`, or its characters in the scripts that are scored so, in lower case, unpunctuated."""
    text = unicodedata.normalize("NFKC", text).lower()
    text = _UNWRITTEN.sub("", text)
    text = text.translate(_VARIANTS)
    text = _LONG_NUMBER.sub(r"\g<0> ", text)
    text = _HAN.sub(lambda han: chinese_converter("t2s")(han[0]), text)
    if language in ("zh", "yue", "ja"):
        text = _DEGREES.sub("度", text)
        text = _BELOW_ZERO.sub("零下", text)
        text = _LATIN_STRETCH.sub(_as_english_if_lettered, text)
        text = _fold_numerals(text)
    elif language in ("en", None):
        text = _LATIN_STRETCH.sub(_as_english, text)
    return _UNIT.findall(text)


def is_character(unit: str) -> bool:
    """Whether a unit is of a script that is scored by the character."""
    return bool(_CHARACTER.match(unit))


def sound_alike(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether two runs of units differ only in spaces or in British spelling.

    "note book" sounds like "notebook", and "3 30" like "3.30".
    """
    # A point counts as a space only where one run has more units than the other: 3.5 is not 35.
    breaks = " " if len(first) == len(second) else "[ .]"
    return regex.sub(breaks, "", _respelled(first)) == regex.sub(breaks, "", _respelled(second))


def _respelled(words: Sequence[str]) -> str:
    text = " ".join(words)
    for pattern, spelling in _RESPELLINGS.items():
        text = regex.sub(pattern, spelling, text)
    return text


def _as_english(stretch: regex.Match[str]) -> str:
    with _import_lock:
        normalize = _english_normalizer()
    return f" {normalize(stretch[0])} "


def _as_english_if_lettered(stretch: regex.Match[str]) -> str:
    """Normalize English within Chinese or Japanese. Digits alone are left, since they are not read in English."""
    if _LATIN.search(stretch[0]):
        return _as_english(stretch)
    return stretch[0]


def _fold_numerals(text: str) -> str:
    """Write each number as a row of digits: 二零三一, 两千零三十一 and 2031 all give 2 0 3 1."""
    text = _DATE.sub(r"\1年\2月\3日", text)
    text = _PERCENTAGE.sub(r"百分之\1", text)
    text = _UNSAID_ZEROS.sub(lambda zeros: "点" if zeros[1] == ":" else "", text)
    text = _POINT.sub("点", text)
    text = text.translate(_TO_ARABIC)
    text = _DECIMAL_NUMERAL.sub(lambda numeral: str(_decimal_value(*numeral.groups())), text)
    text = _NUMERAL.sub(_in_digits, text)
    # A lone digit is more often part of a word, as in 一起, and reads better as a character.
    text = _LONE_DIGIT.sub(lambda digit: _DIGITS[int(digit[0])], text)
    return regex.sub(r"\d", r" \g<0> ", text)


def _in_digits(numeral: regex.Match[str]) -> str:
    if numeral[0].isdigit():
        return numeral[0]  # with any leading zeros
    return str(_value(numeral[0]))


def _decimal_value(whole: str, fraction: str, mark: str) -> int:
    """Return the number that a numeral such as `1点2万` stands for."""
    power = _POWERS[mark]
    return _value(whole) * power + int(fraction) * power // int(10 ** len(fraction))


def _value(numeral: str) -> int:
    """Return the number that a numeral such as `2千03十1` stands for."""
    for mark, power in reversed(_POWERS.items()):
        if mark in numeral:
            times, _, rest = numeral.partition(mark)
            total = (_value(times) or 1) * power
            if len(rest) == 1 and rest.isdigit():
                # A last digit takes the next power down, unless 零 comes before it: 三百五 is 350.
                return total + int(rest) * power // 10
            return total + _value(rest)
    return int(numeral or 0)


@cache
def _english_normalizer() -> Callable[[str], str]:
    from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

    make: Callable[[dict[str, str]], Callable[[str], str]] = EnglishTextNormalizer
    return make({})


@cache
def chinese_converter(direction: Literal["t2s", "s2t"]) -> Callable[[str], str]:
    """Return OpenCC's converter from Traditional to Simplified characters, or the other way."""
    from opencc import OpenCC

    convert: Callable[[str], str] = OpenCC(direction).convert
    return convert
