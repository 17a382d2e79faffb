"""The stage for what is embedded in Markdown and may span its paragraphs: front matter, formulas and some XML.

Text that may be one of these is held until that is known, so the result is the same however the text arrives.
"""

import regex

from vox_tts.text.characters import OMISSION
from vox_tts.text.inline_markup import escape
from vox_tts.text.latex import as_symbols
from vox_tts.text.pauses_and_voices import SSML_TAGS
from vox_tts.text.writing_systems import STOPS

_LONGEST_FRONT_MATTER = 8_000  # characters
_FIELD = r"""
    [\w.\"\-]{1,40}+ (?: \ [a-z_]{1,20}+ ){0,2}  # a key of up to three words
    \ ? [:=] (?: \ [^\n]*+ )? \n
"""
_FRONT_MATTER = regex.compile(
    rf"""(?x)
    \s*+ (?P<fence> --- | \+\+\+ ) \ *+ \n
    (?: \# [^\n]*+ \n )*+        # comments
    {_FIELD}
    (?: {_FIELD}
      | [\ #\[\]] [^\n]*+ \n     # an indented line, a comment, or a TOML table
      | - \ [^\n]*+ \n           # a list item
      | \n
    )*+
    (?: (?P=fence) | \.\.\. ) \ *+ \n
    """
)

# The body of a displayed formula has no blank line, no code, and no other formula's bracket.
_DISPLAYED = r"(?: [^$`\n\\] | \n(?!\n) | \\[^\[\]()\n] ){1,2000}+"
_ENVIRONMENT = r"\{ (?:equation|align|gather|multline) \*? \}"
# The end of a sentence ends the doubt about an inline formula, so that no price keeps a listener waiting.
_SYMBOL = rf"(?: [^$`\n\\{STOPS}] | [.!](?=\S) | \\[^\n] )"
# What starts as an amount is no formula once a word follows it.
_LEADING_AMOUNT = rf"""
    \.? \d
    (?: (?![\\^_]) {_SYMBOL} (?<! [,;:]\ | \ \p{{L}}\p{{L}} | \P{{ASCII}} ) ){{0,40}}+
    (?=[$\\^_])
"""
_INLINE = rf"(?: {_LEADING_AMOUNT} | (?![\s\d$.]) ) {_SYMBOL}{{0,200}}+"
_GROUP = r"\{ [^{}\n]{0,40}+ \}"
_NESTED_GROUP = rf"\{{ (?: [^{{}}\n] | {_GROUP} ){{0,40}}+ \}}"

_PREFIX = r"[a-zA-Z][\w.\-]{0,20}+ :"  # of an XML namespace
_WITHIN_REACH = "{0,8000}+"  # characters in an element
# Struck-out text, a ruby's reading, and what SSML says is not for the ear.
_UNSPOKEN_ELEMENT = rf"""
    < (?P<element> (?:{_PREFIX})? (?: del | strike | r[pt] | desc | metadata ) )
    (?: \s [^<>]{{0,2000}}+ )? (?<!/) >
    (?! \ (?: and | or | tags? | elements? ) [\ .,] )  # it is only talked about
    (?: (?! </? (?P=element) [\s>] | ``` ) . ){_WITHIN_REACH}
    </ (?P=element) \s? >
"""

# Each branch consumes all that it needs to see, so that a partial match shows when more text is needed.
_EMBEDDED = regex.compile(
    rf"""(?xs)
    (?i: {_UNSPOKEN_ELEMENT} )
    | < {_PREFIX} (?: desc | metadata ) (?: \s [^<>]{{0,2000}}+ (?<=/) | / ) >
    | <! (?i:DOCTYPE) \s [^<>\[]{{0,500}}+ (?: \[ [^\]]{_WITHIN_REACH} \] \s? )? >
    | <!\[CDATA\[ (?P<literal> (?: (?! \]\]> | <!\[ ) . ){_WITHIN_REACH} ) \]\]>
    # An SSML tag with a prefix, which the later stages know without it.
    | (?P<bracket> </? ) (?! amazon: | google: | mstts: ) {_PREFIX}
      (?P<next> (?! desc | metadata ) (?: {SSML_TAGS} | break | mark | sub | [ps] ) [\s/>] )
    # Formulas.
    | \$\$ (?! \ \p{{Ll}}{{2,}}[\ ,.] | [,.)] ) (?P<formula>{_DISPLAYED}) \$\$
    | \\\( (?P<formula>{_DISPLAYED}) \\\)
    | \\\[ (?P<formula>{_DISPLAYED}) \\\]
    | \\begin {_ENVIRONMENT}
      (?P<formula> (?: (?! \\(?:begin|end) {_ENVIRONMENT} ) [^`] ){{1,2000}}+ )
      \\end {_ENVIRONMENT}
    | \\boxed \{{ (?P<formula> (?: [^{{}}\n] | {_NESTED_GROUP} ){{1,100}}+ ) \}}
    # As in Pandoc, an inline formula touches both its dollars.
    | (?<![a-zA-Z0-9$]) \$ (?P<formula>{_INLINE}) (?<=\S) \$ (?!\.\d) (?P<next>[^a-zA-Z0-9$])
    # Or it has a space inside each, opens with no word, and has no amount on either side: not "5 $ ou 6 $".
    | (?<! [a-zA-Z0-9$] | \d\ ) \$ (?P<padded>\ ) (?! \p{{Ll}}{{2,}}\ )
      (?P<formula>{_INLINE}) (?<=\ ) \$ (?P<next> \ \D | [^a-zA-Z0-9$\ ] )
    """
)
_POSSIBLE_OPENING = regex.compile(r"(?<![\\`])[<$\\]")  # one that is escaped, or shown as code, opens nothing
_MATHEMATICAL = regex.compile(r"[\\^_=+]|^\s")
_PADDED_FORMULA = regex.compile(r"[\\^_=+<>]|^[!-~]++ $")  # it has a sign, or is one term
_CONTEXT = 4  # characters that a pattern may look back at


class EmbeddedFilter:
    """Drops a stream's front matter and its unspoken XML, and puts formulas into plain symbols."""

    def __init__(self) -> None:
        self._is_at_start = True
        self._before = ""  # the last characters that were read
        self._held = ""  # what can't be read until more has come

    def feed(self, text: str) -> str:
        text = self._held + text
        if self._is_at_start:
            front_matter = _FRONT_MATTER.match(text, 0, _LONGEST_FRONT_MATTER, partial=True)
            if front_matter and not front_matter.partial:
                text = text[front_matter.end() :]
            elif front_matter and len(text) < _LONGEST_FRONT_MATTER:
                self._held = text
                return ""
            self._is_at_start = False
        return self._read(text, is_last=False)

    def finish(self) -> str:
        """Give out what is held in doubt, at the end of a text or in its middle."""
        text = self.feed("\n")  # front matter and an inline formula need a character after them
        text += self._read(self._held, is_last=True)
        self._is_at_start = False
        return text.removesuffix("\n")

    def _read(self, more: str, is_last: bool) -> str:
        """Read as far as is certain, and hold the rest."""
        text = self._before + more
        position = len(self._before)
        parts = []
        while position < len(text):
            opening = _POSSIBLE_OPENING.search(text, position)
            plain_end = opening.start() if opening else len(text)
            parts.append(text[position:plain_end])
            position = plain_end
            if not opening:
                break

            found = _EMBEDDED.match(text, position, partial=not is_last)
            if found and found.partial:
                break
            if found and not _is_only_words(found):
                parts.append(_replacement(found))
                position = found.start("next") if found["next"] else found.end()
            else:
                parts.append(opening[0])
                position = opening.end()
        self._before = text[:position][-_CONTEXT:]
        self._held = text[position:]
        return "".join(parts)


def _replacement(found: regex.Match[str]) -> str:
    if found["formula"]:
        return as_symbols(found["formula"])
    if found["literal"]:
        return escape(found["literal"])
    if found["bracket"]:
        return found["bracket"]
    is_after_space = found.string.endswith(" ", 0, found.start())
    return OMISSION if is_after_space else ""  # it may stand inside a word


def _is_only_words(found: regex.Match[str]) -> bool:
    r"""Whether what looks like a formula is none, as in `\[sic\]` or `$ (dollar) or $`."""
    if found["padded"]:
        return not _PADDED_FORMULA.search(found["formula"])
    return found[0].startswith("\\[") and not _MATHEMATICAL.search(found["formula"])
