"""Which of VoxCPM2's languages a text is in, where its script or its commonest words make that plain."""

from functools import lru_cache

import regex

from vox_tts.text.languages import language_of
from vox_tts.text.writing import DIRECTIVE

LATIN = "latin"  # in place of a language, where only the script is plain

_OWN_SCRIPTS = {
    "el": "Greek",
    "he": "Hebrew",
    "km": "Khmer",
    "ko": "Hangul",
    "lo": "Lao",
    "my": "Myanmar",
    "th": "Thai",
}
_SHARED_SCRIPTS = {"ar": "Arabic", "hi": "Devanagari", "ru": "Cyrillic", LATIN: "Latin"}  # with languages it lacks

# Close relatives go together: Norwegian counts as Danish, and Malay as Indonesian.
_COMMON_WORDS = {
    language: frozenset(words.split())
    for language, words in {
        "da": "og jeg det er at en til på som af av med ikke har vi der et den for fra hvor meg mig deg dig være",
        "de": "der die das und ist nicht ich sie es ein eine zu mit den von auf für sich auch wir sind im dem wie wird",
        "en": "the and of to is that it you was for with this have are be my we he she what not will they i a in",
        "es": "el la los las y que de en es un una por con para no del se su al lo como más pero está muy yo hoy a",
        "fi": "ja on ei se että oli hän mutta kun niin myös ovat tämä joka kuin minä sinä olen ole mitä vain nyt",
        "fr": "le la les et de des un une est que je vous pas pour dans ce qui nous du il elle avec à en ne",
        "id": "yang dan di ini itu dengan untuk tidak saya dari akan ada kami adalah ke pada anda bukan ia dalam",
        "it": "il lo la gli le e di che è un una per non con sono del della si ma come più questo io nel alla in a",
        "nl": "de het een en van ik dat is niet je op te zijn met voor er maar ook wij we naar heeft dit in wordt",
        "pl": "i w nie na się z że jest to do jak ale co tak po od dla czy przez są tym już",
        "pt": "o os a as e de que do da em um uma é não para com no na por mais você eu dos ao muito está se",
        "sv": "och jag det är att en till på som av med inte har vi för ett den från var mig dig också",
        "sw": "na ya wa kwa ni za katika la kuwa hii cha kama lakini sana yake huu kila hivyo ili leo",
        "tl": "ang ng mga sa na ay at ako ito hindi ka ko mo siya para kung naman po natin nang isang",
        "tr": "ve bir bu için ile çok da de ne ben sen ama gibi daha olarak var değil her en kadar mi",
        "vi": "và là của có không tôi bạn một những được trong cho với này các người đã rất thì đến",
    }.items()
}
_LEAD = 2  # common words, over the next language

_KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]")
_HAN = regex.compile(r"\p{Han}")
_LATIN_WORD = regex.compile(r"\p{Latin}+")
_LETTER_OR_LATIN_WORD = regex.compile(r"\p{Latin}+|\p{L}")


def language_for(text: str) -> str | None:
    """The language, where the script alone settles it. Chinese with English in it is Chinese."""
    text = DIRECTIVE.sub(" ", text)
    letters = _LETTER_OR_LATIN_WORD.findall(text)
    if language := _by_script(letters, _OWN_SCRIPTS):
        return language
    han, kana = "".join(_HAN.findall(text)), _KANA.findall(text)
    if 5 * (len(han) + len(kana)) <= len(letters):  # none, or a name within a foreign sentence
        return None
    return "ja" if kana or _is_kanji(han) else "zh"


@lru_cache(maxsize=64)  # a voice's transcript is asked about for each segment
def likely_language(text: str) -> str | None:
    """A language's code, or `LATIN`. None for a text without letters, or of mixed scripts."""
    text = DIRECTIVE.sub(" ", text)
    language = language_for(text) or _by_script(_LETTER_OR_LATIN_WORD.findall(text), _SHARED_SCRIPTS)
    if language != LATIN:
        return language
    words = set(_LATIN_WORD.findall(text.lower()))
    counts = {language: len(words & common) for language, common in _COMMON_WORDS.items()}
    best, second, *_ = sorted(counts, key=counts.__getitem__, reverse=True)
    return best if counts[best] >= counts[second] + _LEAD else LATIN


def differ_in_language(one: str, other: str) -> bool:
    """Whether they plainly do."""
    languages = {likely_language(one), likely_language(other)}
    if None in languages or len(languages) == 1:
        return False
    return LATIN not in languages or languages.isdisjoint(_COMMON_WORDS)


def _by_script(letters: list[str], scripts: dict[str, str]) -> str | None:
    """The one whose script most of the letters are in. A Latin word counts as one."""
    firsts = "".join(letter[0] for letter in letters)
    for language, script in scripts.items():
        if 2 * len(regex.findall(rf"\p{{{script}}}", firsts)) > len(letters):
            return language
    return None


def _is_kanji(han: str) -> bool:
    """Some of the characters are Japan's alone, and none is unknown there."""
    return language_of(han, None) != "zh" and b"?" not in han.encode("shift_jis", "replace")
