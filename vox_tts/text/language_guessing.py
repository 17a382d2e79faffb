"""Guessing which of VoxCPM2's languages a text is in, where its script or its commonest words make that plain."""

from functools import lru_cache

import regex

from vox_tts.text.language_hints import HAN, KANA, LATIN_WORD, resolve_language
from vox_tts.text.writing_systems import DIRECTIVE, beyond_ascii

LATIN = "latin"  # in place of a language, where only the script is plain

# Scripts that settle the language.
_OWN_SCRIPTS = {
    "el": "Greek",
    "he": "Hebrew",
    "km": "Khmer",
    "ko": "Hangul",
    "lo": "Lao",
    "my": "Myanmar",
    "th": "Thai",
}
# Scripts that are shared with languages that the model lacks.
_SHARED_SCRIPTS = {"ar": "Arabic", "hi": "Devanagari", "ru": "Cyrillic", LATIN: "Latin"}

# Close relatives go together: Norwegian counts as Danish, and Malay as Indonesian.
_WORD_LISTS = {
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
}
_COMMON_WORDS = {language: frozenset(words.split()) for language, words in _WORD_LISTS.items()}
_ALL_COMMON_WORDS = frozenset[str]().union(*_COMMON_WORDS.values())
_LEAD = 2  # how many more common words a language needs than the runner-up

_LETTER_OR_LATIN_WORD = regex.compile(r"\p{Latin}+|\p{L}")  # the unit in which scripts are weighed
_IN_SCRIPT = {
    script: regex.compile(rf"\p{{{script}}}") for script in [*_OWN_SCRIPTS.values(), *_SHARED_SCRIPTS.values()]
}
_IN_OWN_SCRIPT = regex.compile("[" + "".join(_IN_SCRIPT[script].pattern for script in _OWN_SCRIPTS.values()) + "]")
_BEYOND_LATIN = regex.compile(r"(?V1)[[\p{L}\p{Han}\p{Hiragana}\p{Katakana}]--\p{Latin}]")


def language_by_script(text: str) -> str | None:
    """Return the text's language, where the script alone settles it. Chinese with English in it is Chinese."""
    text = DIRECTIVE.sub(" ", text)
    letters = _LETTER_OR_LATIN_WORD.findall(text)
    if _IN_OWN_SCRIPT.search(text):
        language = _by_majority_script(letters, _OWN_SCRIPTS)
        if language:
            return language
    han = "".join(HAN.findall(text))
    kana = KANA.findall(text)
    if len(han) + len(kana) <= len(letters) / 5:  # none, or a name within a foreign sentence
        return None
    if kana or _is_kanji(han):
        return "ja"
    return "zh"


@lru_cache(maxsize=64)  # a voice's transcript is asked about for each segment
def likely_language(text: str) -> str | None:
    """Return the text's likely language, or `LATIN`. It is None for a text without letters, or of mixed scripts."""
    text = DIRECTIVE.sub(" ", text)
    if _BEYOND_LATIN.search(beyond_ascii(text)):
        language = language_by_script(text) or _by_majority_script(_LETTER_OR_LATIN_WORD.findall(text), _SHARED_SCRIPTS)
    else:
        language = LATIN if LATIN_WORD.search(text) else None
    if language == LATIN:
        return _by_common_words(text) or LATIN
    return language


def differ_in_language(one: str, other: str) -> bool:
    """Whether two texts are plainly in different languages."""
    languages = {likely_language(one), likely_language(other)}
    if None in languages or len(languages) == 1:
        return False
    if LATIN in languages:  # which may be any language in that script
        return languages.isdisjoint(_COMMON_WORDS)
    return True


def _by_majority_script(letters: list[str], scripts: dict[str, str]) -> str | None:
    """Return the language whose script most of the letters are in. A Latin word counts as one letter."""
    initials = "".join(letter[0] for letter in letters)
    for language, script in scripts.items():
        in_script = _IN_SCRIPT[script].findall(initials)
        if len(in_script) > len(letters) / 2:
            return language
    return None


def _by_common_words(text: str) -> str | None:
    words = set(LATIN_WORD.findall(text.lower()))
    words &= _ALL_COMMON_WORDS
    counts = sorted((len(words & common), language) for language, common in _COMMON_WORDS.items())
    (runner_up_count, _), (best_count, best) = counts[-2:]
    if best_count >= runner_up_count + _LEAD:
        return best
    return None


def _is_kanji(han: str) -> bool:
    """Whether some of the characters are Japan's alone, and none is unknown there."""
    return resolve_language(han, None) != "zh" and b"?" not in han.encode("shift_jis", "replace")
