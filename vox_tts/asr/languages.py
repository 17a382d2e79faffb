"""Which of VoxCPM2's languages each of OpenAI's Whispers transcribes well enough to judge speech by."""

import re

from vox_tts.text.language_guessing import likely_language

_SIZES = ("tiny", "base", "small", "medium", "large")
# Each size, and the languages that no smaller one hears. To hear is to get about three words in four right, or more.
_FIRST_HEARD = {
    "base": "de it ja pt ru zh",
    "small": "fi fr id ko ms nl pl sv tr vi",
    "medium": "ar da el fil nb no th tl",
    "large": "he hi",
}
_NEVER_HEARD = {"km", "lo", "my", "sw", "nan", "wuu", "yue"}
# Whisper writes these as Mandarin, or not at all. Each has characters that Mandarin hardly uses.
_DIALECTS = {"nan": "佇袂阮厝囡攑媠毋", "wuu": "侬儂搿唻伊勿嘸呒", "yue": "嘅唔咗喺冇哋啲嗰"}
_NAMED_DIALECT = re.compile(
    "方言|[粤吴]语|闽南|(?:四川|河南|广东|上海|山东|陕西|天津)话|dialect|cantonese", re.IGNORECASE
)

_OPENAI_MODEL = re.compile(rf"(?:openai/whisper-)?(?P<size>{'|'.join(_SIZES)}|turbo)(?:-v\d|-turbo)*")


def unheard_language(whisper: str, text: str, language: str | None, style: str = "") -> str | None:
    """Return the text's language if the model named `whisper` is too poor in it, and otherwise None.

    A checkpoint that is not OpenAI's may be tuned for the language, and is trusted.
    """
    model = _OPENAI_MODEL.fullmatch(whisper)
    if not model:
        return None
    language = language or likely_language(text)
    if language == "zh":
        if _NAMED_DIALECT.search(style):
            return "a Chinese dialect"
        language = _dialect_of(text) or language
    size = model["size"].replace("turbo", "large")
    if language in _unheard_by(size):
        return language
    return None


def _dialect_of(text: str) -> str | None:
    """Return the first dialect of whose own characters the text has two or more."""
    for dialect, characters in _DIALECTS.items():
        if len(set(characters) & set(text)) >= 2:
            return dialect
    return None


def _unheard_by(size: str) -> set[str]:
    unheard = set(_NEVER_HEARD)
    for larger in _SIZES[_SIZES.index(size) + 1 :]:
        unheard.update(_FIRST_HEARD[larger].split())
    return unheard
