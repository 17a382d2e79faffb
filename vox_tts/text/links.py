"""Patterns, in verbose form, for URLs and the parts of a Markdown link."""

from vox_tts.text.writing_systems import THAI_OR_LAO, UNSPACED

REACH = 300  # characters: how far to look for the end of a link's label, a code span or a tag
SPAN = f"{{0,{REACH}}}+"

# In these scripts, the next word or a particle follows a URL without a space.
_AFTER_URL = rf"{UNSPACED}{THAI_OR_LAO}\p{{Khmer}}\p{{Myanmar}}\p{{Tibetan}}\p{{Hangul}}"
URL = rf"""
    (?<![a-zA-Z0-9]) (?i: (?:https?|ftp):// | www\. (?=\w) )
    (?: [.,;:!?~]*+  # punctuation belongs to it only if more of it follows
        (?: [[\w/#%&=+@$\-]--[{_AFTER_URL}]]
          | \( [[\w%.,\-]--[{_AFTER_URL}]]*+ \)
        )
    )++
"""
LABEL = rf"(?: \\. | [^\[\]\\] | \[ [^\[\]]{SPAN} \] ){SPAN}"  # it may hold one level of brackets
TITLE = rf"""(?: \ ++ (?: "[^"]{SPAN}" | '[^']{SPAN}' ) )?"""
TARGET = rf"""
    # A bare word in parentheses is no address: [laughs](softly).
    (?= \( (?: [<)] | [^()\s]*? (?: [/#] | [.:][a-zA-Z0-9] ) ) )
    \( (?: < [^<>]{SPAN} > | (?: [^()\s] | \( [^()\s]*+ \) )*+ ) {TITLE} \)
"""
