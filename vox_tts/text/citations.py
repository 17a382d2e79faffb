"""Patterns, in verbose form, for the citations in a chat model's text.

A number in brackets may as well be an index, a key or a list, so it is judged by its neighbours.
"""

from itertools import pairwise

import regex

from vox_tts.text.characters import PARAGRAPH
from vox_tts.text.links import SPAN, TARGET
from vox_tts.text.writing_systems import STOPS

OPEN_CITATION = rf"【 [\d:]{{1,20}}+ † [^【】]{SPAN}"  # ChatGPT's: 【4:0†source】
_NAMED_CITATION = r"""
    \[ (?i: (?: cite | citation | source | ref | doc | web ) (?: s? : \ ? )? \d [\d,\ \-–]{0,60}+
          | cite_start | citation\ needed
       )
    \]
    | :contentReference \[oaicite:\d++\] \{index=\d++\}
"""
_SOURCE = r"[1-9]\d{0,2}+"
_BRACKETED_SOURCES = rf"\[ (?i: source\ )? {_SOURCE} (?: (?: ,\ ? | [\-–] ) {_SOURCE} ){{0,20}}+ \]"
_ONE_CITATION = rf"(?: {_BRACKETED_SOURCES} | \[ {_BRACKETED_SOURCES} \] ) (?:{TARGET})?+"
_CITATIONS = rf"{_ONE_CITATION} (?: ,?\ ? {_ONE_CITATION} ){{0,20}}+ (?! [a-zA-Z0-9\[] )"
_NEEDS_OBJECT = """
    an? | the | and | or | of | in | into | to | for | from | by | with | as | at | than | is | are | was | were | be
    | has | have | gets? | see | like | equals | returns? | gives | prints | outputs | produces | yields | becomes
    | contains | press | enter | type | choose | select
    | option | step | item | index | list | array | vector | interval | range | scale | shape
"""
# Short names from code. The last kind has no vowel, as "tmp" has none.
_VARIABLE = "arg[sv]? | arr | buf | col | num | obj | res | row | seq | val | vec | [b-df-hj-np-tv-xz]{3}"
_CLAUSE_END = rf"""
    (?= \s? [{STOPS},;)，；）{PARAGRAPH}] | \s (?: and | but | while | whereas | although | because ) \s )
"""
_NUMBERED_CITATION = rf"""
    # After a clause's last word, unless that word needs it: "press [1]", "结果是[1, 2]".
    (?<= [\p{{L}}\p{{M}}\d%)*"”’] \s | [\p{{Han}}\p{{Hiragana}}\p{{Katakana}}\p{{Hangul}}] )
    (?<! \b (?i:{_NEEDS_OBJECT}) \s | (?: [是按] | [为為] | 等于 | 数组 | 区间 ) \s? )
    # Within a clause it may be a word of it, unless it is a link or one of a row.
    (?: {_CITATIONS} {_CLAUSE_END} | (?= \[? {_BRACKETED_SOURCES} (?: \]?\( | \ ?\[ ) ) {_CITATIONS} )
    # After punctuation.
    | (?<= [{STOPS}] [*)"”’]{{0,3}} \s? | \p{{L}} [,;] ) {_CITATIONS}
    # Joined to a sentence's last word, unless that may be a variable's name.
    | (?<= (?<![\w.]) (?: \p{{L}}\p{{Ll}}{{2,}} | \p{{Lu}}{{3,}} | \d++ ) | [%*"”] | \p{{L}} \ \p{{L}}{{2,}} \) )
      (?<! \b (?i: {_NEEDS_OBJECT} | {_VARIABLE} ) s? )
      {_CITATIONS} (?= [{STOPS}] (?!\w) )
    | (?<=\p{{L}}) (?: 【 {_SOURCE} 】 )++ (?=[{STOPS}，])
"""
CITATION = rf"{OPEN_CITATION} 】 | (?:{_NAMED_CITATION}) (?:{TARGET})? | (?=[\[【]) (?:{_NUMBERED_CITATION})"

# Such as [2, 1], unless it is a link's label.
_NUMBER_LIST = regex.compile(rf"\[(?P<number>{_SOURCE})(?:, ?(?P<number>{_SOURCE}))++\](?!\]?\()")


def numbers_rise(citations: str) -> bool:
    """Whether the numbers within each pair of brackets rise, as those of sources do."""
    lists = (map(int, found.captures("number")) for found in _NUMBER_LIST.finditer(citations))
    return all(first < second for numbers in lists for first, second in pairwise(numbers))
