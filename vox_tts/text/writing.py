"""What differs between writing systems: spaces, full stops, and how long a character takes to say."""

from collections.abc import Iterable
from functools import lru_cache

import regex

# The insides of character classes.
UNSPACED = r"\p{scx=Han}\p{Hiragana}\p{Katakana}\u3001-\u303f\u30fc\uff01-\uff65"  # with their punctuation
THAI_OR_LAO = r"\p{Thai}\p{Lao}"  # these have no full stop, and end a sentence with a space
STOPS = r"\p{Sentence_Terminal}…។៕"
CLAUSE_MARKS = r",;:，、；：،؛\u037e\u0387៖"
CLOSERS = r"\p{Pe}\p{Pf}\"'"

SPEAKABLE = regex.compile(r"[\p{L}\p{N}]")
LAST_SPEAKABLE = regex.compile(r"(?r)[\p{L}\p{N}]")

LONGEST_DIRECTIVE = 100
# Phonemes and tags, which the model reads as a whole.
DIRECTIVE = regex.compile(rf"\{{[^{{}}]{{1,{LONGEST_DIRECTIVE}}}\}}|\[[^\[\]]{{1,{LONGEST_DIRECTIVE}}}\]")

_UNSPACED = regex.compile(f"[{UNSPACED}]")
_NO_SPACE_BETWEEN = regex.compile(rf"[{UNSPACED}][{UNSPACED}\d\p{{P}}]|[\d%“”‘’…—][{UNSPACED}]")
_PUNCTUATED = regex.compile(rf"(?r)[{STOPS}{CLAUSE_MARKS}—][{CLOSERS}\p{{Pi}} ]*")
_ENDS_IN_STOP = regex.compile(rf"(?r)(?:[{STOPS}\u037e]|(?<=\p{{Greek}});)(?<!…|\.\.|\. \.|၊)[{CLOSERS}\p{{Pi}} ]*")
_TRAILING_OFF = regex.compile(rf"(?r)[{CLAUSE_MARKS}.…—–၊ ]+(?P<closers>[{CLOSERS}\p{{Pi}}]*)")
_FIRST_LETTER, _LAST_LETTER = regex.compile(r"\p{L}"), regex.compile(r"(?r)\p{L}")
_FULL_STOPS = [
    (regex.compile(f"[{script}]"), stop)
    for script, stop in [
        (UNSPACED, "。"),
        (r"\p{Devanagari}\p{Bengali}\p{Gurmukhi}", "।"),
        (r"\p{Khmer}", "។"),
        (r"\p{Myanmar}", "။"),
        (THAI_OR_LAO, ""),
    ]
]

# An unhurried reader: 14 characters of English a second, or 4.3 of Chinese. The first match counts.
_MILLISECONDS = [
    (regex.compile(f"[{characters}]"), milliseconds)
    for characters, milliseconds in [
        (r"\p{N}\p{Sc}%°", 350),  # each is a word, or more
        (r"\p{M}", 50),
        (r"\p{Hiragana}\p{Katakana}\u30fc", 140),
        (UNSPACED, 230),
        (r"\p{Hangul}", 190),
        (r"\p{Latin}\p{Greek}\p{Cyrillic}\P{L}", 70),
    ]
]
_OTHER_LETTER_MILLISECONDS = 100  # Arabic, Hebrew and the Indic scripts leave vowels unwritten


@lru_cache(maxsize=2**14)
def character_milliseconds(character: str) -> int:
    return next((cost for script, cost in _MILLISECONDS if script.match(character)), _OTHER_LETTER_MILLISECONDS)


def milliseconds(text: str) -> int:
    """An estimate of the time that `text` takes to say. It is the sum of its parts' estimates, exactly."""
    return sum(map(character_milliseconds, text))


def is_unspaced(character: str) -> bool:
    return bool(_UNSPACED.match(character))


def space_between(left: str, right: str) -> str:
    """A space, or nothing within Chinese and Japanese."""
    return " " if left and right and not _NO_SPACE_BETWEEN.match(left[-1] + right[0]) else ""


def join(texts: Iterable[str]) -> str:
    """Clean texts as one, with a space between them unless their script is written without."""
    parts: list[str] = []
    for text in filter(None, texts):
        parts += space_between(parts[-1] if parts else "", text), text
    return "".join(parts)


def is_punctuated(text: str) -> bool:
    return bool(_PUNCTUATED.match(text))


def missing_full_stop(text: str) -> str:
    """What keeps a heading or a list item from running on into the next text; nothing if it is punctuated."""
    return "" if is_punctuated(text) else _full_stop_for(text)


def with_full_stop(text: str) -> str:
    """The text, ending as a sentence does. A full stop takes the place of a comma, a dash or an ellipsis."""
    if _ENDS_IN_STOP.match(text):
        return text
    trailing = _TRAILING_OFF.match(text)
    if not trailing:
        return text + _full_stop_for(text)
    words = text[: trailing.start()]
    stop = "" if _ENDS_IN_STOP.match(words) else _full_stop_for(words)
    return words + stop + trailing["closers"]


def _full_stop_for(text: str) -> str:
    # Both ends are asked, since either may be a foreign name.
    letters = "".join(found[0] for end in (_FIRST_LETTER, _LAST_LETTER) if (found := end.search(text)))
    return next((stop for script, stop in _FULL_STOPS if script.search(letters)), ".")
