"""The value of a heading's number: in the digits of any script, in Roman or Chinese numerals, or in words."""

import unicodedata
from functools import cache

import regex
from icu4py.messageformat import MessageFormat

CHINESE_NUMERALS = "〇○零一二两兩三四五六七八九十廿卅百千壹贰貳叁參肆伍陆陸柒捌玖拾佰仟"

_ROMAN = regex.compile(r"(?=.)C{0,3}(?:XC|XL|L?X{0,3})(?:IX|IV|V?I{0,4})")  # D and M are far more often initials
_ROMAN_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100}
_CHINESE_DIGITS = {"○": 0, "两": 2, "兩": 2}  # for which Unicode has no value

_LANGUAGES = "en de fr es it pt nl sv da nb fi pl cs hu ro ru uk el tr id vi"
_RULE_SETS = [
    "numbering",
    "ordinal",
    "ordinal-masculine",
    "ordinal-feminine",
    "ordinal-neuter",
    "ordinal-s",
    "ordinal-r",
]
_HIGHEST_SPELLED = 100
_NOT_A_LETTER = regex.compile(r"\P{L}+")


def value_of(numeral: str) -> int | None:
    """Return what a numeral such as "12", "XII" or "十二" stands for, or None if it is none."""
    if numeral.isdecimal():
        return int(numeral)
    if not numeral.strip(CHINESE_NUMERALS):
        return _chinese_value(numeral)
    letters = unicodedata.normalize("NFKC", numeral).upper()  # Ⅻ is one character
    if _ROMAN.fullmatch(letters):
        return _roman_value(letters)
    return None


def value_of_words(words: str) -> int | None:
    """Return what a number such as "Twenty-One" or "Erstes" stands for, or None if it is none."""
    return _spelled_numbers().get(letters_of(words))


def letters_of(text: str) -> str:
    """Return a text's letters in one case, so that it equals the same words typed in another way."""
    return _NOT_A_LETTER.sub("", text).casefold()


def _roman_value(numeral: str) -> int:
    values = [_ROMAN_VALUES[letter] for letter in numeral]
    return sum(-value if value < after else value for value, after in zip(values, [*values[1:], 0], strict=True))


def _chinese_value(numeral: str) -> int:
    """Read 一百二十 by its units, and 一二〇 digit by digit."""
    total = 0
    digits = 0
    for character in numeral:
        value = int(unicodedata.numeric(character, _CHINESE_DIGITS.get(character, 0)))
        if value < 10:
            digits = digits * 10 + value
        else:
            total += (digits or 1) * value
            digits = 0
    return total + digits


@cache
def _spelled_numbers() -> dict[str, int]:
    numbers = {"premier": 1, "première": 1}
    for language in _LANGUAGES.split():
        for rule_set in _RULE_SETS:  # ICU gives the plain number for one that a language lacks
            spelling = MessageFormat(f"{{n,spellout,%spellout-{rule_set}}}", language)
            for number in range(1, _HIGHEST_SPELLED + 1):
                numbers.setdefault(letters_of(spelling.format({"n": number})), number)
    return numbers
