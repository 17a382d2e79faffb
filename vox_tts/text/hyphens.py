"""Joining the words that a hyphen at a line's end has parted.

No dictionary tells `abso-lutely` from `well-known`, so the hyphen stays where either part is common in compounds.
"""

import regex

from vox_tts.text.characters import WRAP

BREAK = rf"[-‐]\ ?{regex.escape(WRAP)}"

_FIRST_PARTS = """
    all anti best better cross double ever ex far first full good half hard high ill large left long low much near
    non old one open part real right second self semi short small so third top two three four five six seven eight
    nine twenty thirty forty fifty sixty seventy eighty ninety well world
"""
_LAST_PARTS = """
    aware based bound built class day driven eyed free friendly haired known level like looking made making minded
    off old oriented owned proof quality related scale shaped sized source specific style term time up wide year
"""
_FIRST_WORDS = frozenset(_FIRST_PARTS.split())
_LAST_WORDS = frozenset(_LAST_PARTS.split())

_PART = r"[\p{LC}\p{M}\d]"
_BROKEN_WORD = regex.compile(
    rf"""(?x)
    (?= {BREAK} ) (?<= (?P<chain>-)? (?P<first> {_PART}{{1,40}} ) ) {BREAK}
    (?! (?:and|und|oder) \s | (?:or|to) \s \w++ - )  # pre- and post-war
    (?= (?P<last> {_PART}{{1,40}} ) (?P<chain>-\w)? )
    """
)


def rejoin(text: str) -> str:
    """Return the text without the line ends that follow a word's hyphen, and without the hyphens that were for them."""
    if WRAP not in text:
        return text
    return _BROKEN_WORD.sub(_joint, text)


def _joint(found: regex.Match[str]) -> str:
    first = found["first"]
    last = found["last"]
    is_compound = found["chain"] or first.lower() in _FIRST_WORDS or last in _LAST_WORDS
    are_syllables = len(first) > 1 and first[-1].islower() and last[0].islower()
    return "" if are_syllables and not is_compound else "-"
