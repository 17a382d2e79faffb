"""Reading a request's language hint, and telling Chinese and English from the model's other languages."""

from functools import cache, lru_cache
from typing import TYPE_CHECKING

import regex

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier

_CODES = {"chinese": "zh", "mandarin": "zh", "zho": "zh", "cmn": "zh", "中文": "zh", "english": "en", "eng": "en"}
_TRADITIONAL_SUBTAGS = {"hant", "tw", "hk", "mo", "traditional"}
_IN_LATIN_SCRIPT = "da de en es fi fr id it ms nl no pl pt sv sw tl tr vi"  # of the model's languages

# A few words say little, so English counts when it is nearly as likely as the best guess.
_BENEFIT_OF_THE_DOUBT = 1.5

HAN = regex.compile(r"\p{Han}")
KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]")
LATIN_WORD = regex.compile(r"\p{Latin}+")
_OTHER_WORD = regex.compile(r"(?V1)[\p{L}--\p{Latin}--\p{Han}--\p{Common}]+")
_SUBTAG = regex.compile(r"\p{L}+")


def hinted_language(hint: str | None) -> str | None:
    """Return the language that a hint names, or None for no hint or `auto`.

    `zh-CN` and `Chinese` give `zh`, and English likewise gives `en`. Any other hint gives its first word.
    """
    subtags = _subtags(hint)
    if not subtags or subtags[0] == "auto":
        return None
    return _CODES.get(subtags[0], subtags[0])


def is_traditional(hint: str | None) -> bool:
    """Whether a hint asks for Chinese in Traditional characters, as `zh-TW` and `zh-Hant` do."""
    subtags = _subtags(hint)
    return "hans" not in subtags and not _TRADITIONAL_SUBTAGS.isdisjoint(subtags)


def resolve_language(text: str, hinted: str | None) -> str | None:
    """Return the language to read a text's numbers in: the hinted one, or else `zh`, `en` or None for any other.

    Only the script overrules a hint. Chinese characters turn `en` into `zh`, and kana, or words mostly in a third
    script, give None. Without a hint, a text in Latin script needs the `text` extra.
    """
    han = HAN.findall(text)
    latin_words = len(LATIN_WORD.findall(text))
    other_words = len(_OTHER_WORD.findall(text))
    if KANA.search(text) or other_words > len(han) + latin_words:
        return None
    if len(han) > latin_words and hinted in (None, "en"):
        if other_words or any(map(_is_japanese_form, han)):
            return None
        return "zh"
    if hinted:
        return hinted
    if han and len(han) == latin_words:
        return "zh"
    if latin_words and _is_english(text):
        return "en"
    return None


def _subtags(hint: str | None) -> list[str]:
    return _SUBTAG.findall((hint or "").casefold())


@lru_cache(maxsize=2**14)
def _is_japanese_form(character: str) -> bool:
    """Whether a character, such as 円 or 駅, is in Japan's character set and in neither China's nor Taiwan's."""
    in_japan = character.encode("shift_jis", "ignore")
    in_china = character.encode("gb2312", "ignore")
    in_taiwan = character.encode("big5", "ignore")
    return bool(in_japan) and not in_china and not in_taiwan


def _is_english(text: str) -> bool:
    likelihoods: dict[str, float] = dict(_identifier().rank(text))
    best = max(likelihoods.values())
    has_evidence = best > min(likelihoods.values())
    return has_evidence and likelihoods["en"] * _BENEFIT_OF_THE_DOUBT >= best


@cache
def _identifier() -> "LanguageIdentifier":
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages(_IN_LATIN_SCRIPT.split())
    return identifier
