"""Tells Chinese and English from the model's other languages."""

from functools import cache
from typing import TYPE_CHECKING

import regex

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier

_NAMES = {"chinese": "zh", "mandarin": "zh", "zho": "zh", "cmn": "zh", "中文": "zh", "english": "en", "eng": "en"}
_IN_LATIN_SCRIPT = "da de en es fi fr id it ms nl no pl pt sv sw tl tr vi"

# A few words say little, so English counts when it is nearly as likely as the best guess.
_BENEFIT_OF_THE_DOUBT = 1.5

_SUBTAG = regex.compile(r"\p{L}+")
_HAN = regex.compile(r"\p{Han}")
_KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]")
_LATIN_WORD = regex.compile(r"\p{Latin}+")
_OTHER_WORD = regex.compile(r"(?V1)[\p{L}--\p{Latin}--\p{Han}--\p{Common}]+")


def hinted_language(hint: str | None) -> str | None:
    """`zh` for `zh-CN` or `Chinese`, and `en` likewise; None for no hint."""
    name = _SUBTAG.search((hint or "").casefold())
    return None if name is None or name[0] == "auto" else _NAMES.get(name[0], name[0])


def is_traditional(hint: str | None) -> bool:
    """Whether it asks for Chinese in Traditional characters, as `zh-TW` and `zh-Hant` do."""
    subtags = set(_SUBTAG.findall((hint or "").casefold()))
    return "hans" not in subtags and not subtags.isdisjoint({"hant", "tw", "hk", "mo", "traditional"})


def language_of(text: str, hinted: str | None) -> str | None:
    """The language to read numbers in; None if it is neither hinted nor known. Only the script overrules a hint."""
    han, latin, other = (script.findall(text) for script in (_HAN, _LATIN_WORD, _OTHER_WORD))
    if _KANA.search(text) or len(other) > len(han) + len(latin):
        return None
    if len(han) > len(latin) and hinted in (None, "en"):
        return None if other or any(map(_is_japanese_form, han)) else "zh"
    if hinted:
        return hinted
    if han and len(han) == len(latin):
        return "zh"
    return "en" if latin and _is_english(text) else None


def _is_japanese_form(character: str) -> bool:
    """Whether it is one of those, such as 円 and 駅, that Japan's character set has and China's and Taiwan's lack."""
    japan, china, taiwan = (character.encode(codec, "ignore") for codec in ("shift_jis", "gb2312", "big5"))
    return bool(japan and not china and not taiwan)


def _is_english(text: str) -> bool:
    likelihoods: dict[str, float] = dict(_identifier().rank(text))
    return likelihoods["en"] * _BENEFIT_OF_THE_DOUBT >= max(likelihoods.values()) > min(likelihoods.values())


@cache
def _identifier() -> "LanguageIdentifier":
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages(_IN_LATIN_SCRIPT.split())
    return identifier
