"""Which of VoxCPM2's languages each of OpenAI's Whispers transcribes well enough to judge speech by."""

import re

from vox_tts.text.guessing import likely_language

_SIZES = ("tiny", "base", "small", "medium", "large")
# The languages that a size is the smallest to hear: in them it gets about three words in four right, or more.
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

_OPENAIS = re.compile(rf"(?:openai/whisper-)?({'|'.join(_SIZES)}|turbo)(?:-v\d|-turbo)*")


def unheard_language(whisper: str, text: str, language: str | None, style: str = "") -> str | None:
    """The text's language, if that Whisper is too poor in it. Others' checkpoints may be tuned for it."""
    found = _OPENAIS.fullmatch(whisper)
    if not found:
        return None
    language = language or likely_language(text)
    if language == "zh" and _NAMED_DIALECT.search(style):
        return "a Chinese dialect"
    if language == "zh":
        language = next((name for name, own in _DIALECTS.items() if len(set(own) & set(text)) > 1), language)
    size = _SIZES.index(found[1].replace("turbo", "large"))
    unheard = _NEVER_HEARD.union(*(_FIRST_HEARD[larger].split() for larger in _SIZES[size + 1 :]))
    return language if language in unheard else None
