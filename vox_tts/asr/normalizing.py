"""From a text or a transcript to the units that are compared, so that two spellings of one speech are equal."""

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

_UNWRITTEN = regex.compile(r"(?V1)[\p{Cf}\ufe00-\ufe0f[\p{M}&&[\p{scx=Arabic}\p{Hebrew}]]]|(?<=\d),(?=\d{3})")
_LONG_NUMBER = regex.compile(r"\d{100}")  # Python refuses to read an integer of thousands of digits
# Whisper's normalizers drop what stands in brackets, but a speaker reads it.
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

# Rough, but both sides get the same. Whisper's own table of spellings ships with checkpoints, not with the code.
_RESPELLINGS = {
    r"(?<=\w{3})our": "or",
    r"(?<=\w{3}[iy])s(?=e|ing|ation)": "z",
    r"(?<=\w\w[bt])re(?=s?\b)": "er",
    r"\bgrey": "gray",
    r"\bokay\b": "ok",
    r"\bone\b": "1",  # which the normalizer spells out, except in a row of digits
}

_loading = threading.Lock()  # transformers imports its parts lazily, which two threads can't do at once


def units(text: str, language: str | None) -> list[str]:
    """The words of `text`, or its characters in the scripts that are scored so, in lower case and unpunctuated."""
    text = _UNWRITTEN.sub("", unicodedata.normalize("NFKC", text).lower()).translate(_VARIANTS)
    text = _HAN.sub(lambda han: chinese_converter("t2s")(han[0]), _LONG_NUMBER.sub(r"\g<0> ", text))
    if language in ("zh", "yue", "ja"):
        text = _BELOW_ZERO.sub("零下", _DEGREES.sub("度", text))
        text = _LATIN_STRETCH.sub(lambda part: _as_english(part[0]) if _LATIN.search(part[0]) else part[0], text)
        text = _fold_numerals(text)
    elif language in ("en", None):
        text = _LATIN_STRETCH.sub(lambda part: _as_english(part[0]), text)
    return _UNIT.findall(text)


def is_character(unit: str) -> bool:
    return bool(_CHARACTER.match(unit))


def sound_alike(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether they differ only in spaces or in British spelling: "note book" and "notebook", "3 30" and "3.30"."""
    pair = [" ".join(first), " ".join(second)]
    for pattern, spelling in _RESPELLINGS.items():
        pair = [regex.sub(pattern, spelling, text) for text in pair]
    breaks = " " if len(first) == len(second) else "[ .]"  # 3.5 is not 35
    return len({regex.sub(breaks, "", text) for text in pair}) == 1


def _as_english(text: str) -> str:
    with _loading:
        normalize = _english_normalizer()
    return f" {normalize(text)} "


def _fold_numerals(text: str) -> str:
    """Each number as a row of digits, however it was written: 二零三一, 两千零三十一 and 2031 all give 2 0 3 1."""
    text = regex.sub(r"(\d[\d.]{0,20})%", r"百分之\1", _DATE.sub(r"\1年\2月\3日", text))
    text = regex.sub(r"(?<=\d)([.:])00(?!\d)", lambda zeros: "点" * (zeros[1] == ":"), text)  # they are not said
    text = regex.sub(r"(?<=\d)[.:](?=\d)", "点", text).translate(_TO_ARABIC)
    text = _DECIMAL_NUMERAL.sub(lambda numeral: str(_decimal_value(*numeral.groups())), text)
    text = _NUMERAL.sub(lambda numeral: numeral[0] if numeral[0].isdigit() else str(_value(numeral[0])), text)
    # A lone digit is more often part of a word, as in 一起, and reads better as a character.
    text = regex.sub(r"(?<!\d)[0-9](?!\d)", lambda digit: _DIGITS[int(digit[0])], text)
    return regex.sub(r"\d", r" \g<0> ", text)


def _decimal_value(whole: str, fraction: str, mark: str) -> int:
    """The number that `1点2万` stands for."""
    power = _POWERS[mark]
    return _value(whole) * power + int(fraction) * power // int(10 ** len(fraction))


def _value(numeral: str) -> int:
    """The number that `2千03十1` stands for."""
    for mark, power in reversed(_POWERS.items()):
        if mark in numeral:
            times, _, rest = numeral.partition(mark)
            # A last digit takes the next power down, unless 零 comes before it: 三百五 is 350.
            scale = power // 10 if len(rest) == 1 and rest.isdigit() else 1
            return (_value(times) or 1) * power + _value(rest) * scale
    return int(numeral or 0)


@cache
def _english_normalizer() -> Callable[[str], str]:
    from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

    make: Callable[[dict[str, str]], Callable[[str], str]] = EnglishTextNormalizer
    return make({})


@cache
def chinese_converter(direction: Literal["t2s", "s2t"]) -> Callable[[str], str]:
    from opencc import OpenCC

    convert: Callable[[str], str] = OpenCC(direction).convert
    return convert
