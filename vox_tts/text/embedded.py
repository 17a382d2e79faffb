"""The stage for what is embedded in Markdown and may span its paragraphs: front matter, reasoning and formulas.

Text that may be one of these is held until that is known, so the result is the same however the text arrives.
"""

import regex

from vox_tts.text.latex import as_symbols
from vox_tts.text.writing_systems import CLOSERS, STOPS

REASONING_TAGS = "(?i:(?:seed:)?think|thinking|thought|reasoning)"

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
# As in Pandoc, an inline formula touches its dollars.
_INLINE = rf"(?: {_LEADING_AMOUNT} | (?![\s\d$.]) ) {_SYMBOL}{{0,200}}+ (?<=\S)"

# Each branch consumes all that it needs to see, so that a partial match shows when more text is needed.
_REASONING_OR_FORMULA = regex.compile(
    rf"""(?x)
    # A reasoning tag, unless it stands in a sentence as a word does, and so is only mentioned.
    (?<! [\p{{L}},]\ ) < (?P<tag>{REASONING_TAGS}) \ ? >
    | < (?P<tag>{REASONING_TAGS}) \ ? > [^\ \p{{P}}]
    # Open WebUI's.
    | < (?P<tag>details) \ [^<>\n]{{0,300}}? type="(?:reasoning|tool_calls)"
    # Formulas.
    | \$\$ (?! \ \p{{Ll}}{{2,}}[\ ,.] | [,.)] ) (?P<formula>{_DISPLAYED}) \$\$
    | \\\( (?P<formula>{_DISPLAYED}) \\\)
    | \\\[ (?P<formula>{_DISPLAYED}) \\\]
    | \\begin {_ENVIRONMENT}
      (?P<formula> (?: (?! \\(?:begin|end) {_ENVIRONMENT} ) [^`] ){{1,2000}}+ )
      \\end {_ENVIRONMENT}
    | (?<![a-zA-Z0-9$]) \$ (?P<formula>{_INLINE}) \$ (?!\.\d) (?P<next>[^a-zA-Z0-9$])
    """
)
_POSSIBLE_OPENING = regex.compile(r"(?<![\\`])[<$\\]")  # one that is escaped, or shown as code, opens nothing
_MATHEMATICAL = regex.compile(r"[\\^_=+]|^\s")
_ENDS_SENTENCE = regex.compile(rf"(?r)[{STOPS}][{CLOSERS}]*\s*")
_CONTEXT = 4  # characters that a pattern may look back at


class EmbeddedFilter:
    """Drops a stream's front matter and a chat model's reasoning, and puts formulas into plain symbols."""

    def __init__(self) -> None:
        self._is_at_start = True
        self._before = ""  # the last characters that were read
        self._held = ""  # what can't be read until more has come
        self._closing_tag = ""  # of the reasoning that is open
        self._reasoning: list[str] = []  # its text so far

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
        """End the text. Reasoning that never closed may have been the answer, and is given out after all."""
        text = self.feed("\n")  # front matter and an inline formula need a character after them
        text += self._read(self._held, is_last=True)
        if self._closing_tag:
            self._closing_tag = ""
            unclosed = "".join(self._reasoning) + self._held
            text += self._read(unclosed, is_last=True, hides_reasoning=False)
        self._is_at_start = False
        return text.removesuffix("\n")

    def flush(self) -> str:
        """Give out what is held in doubt, in the middle of a text. Open reasoning stays hidden."""
        if self._closing_tag:
            return ""
        return self.finish()

    def _read(self, more: str, is_last: bool, hides_reasoning: bool = True) -> str:
        """Read as far as is certain, and hold the rest."""
        text = self._before + more
        position = len(self._before)
        parts = []
        while position < len(text):
            if self._closing_tag:
                position = self._skip_reasoning(text, position)
                if self._closing_tag:
                    break
                parts.append(" ")
                continue

            opening = _POSSIBLE_OPENING.search(text, position)
            plain_end = opening.start() if opening else len(text)
            parts.append(text[position:plain_end])
            position = plain_end
            if not opening:
                break

            found = _REASONING_OR_FORMULA.match(text, position, partial=not is_last)
            if found and found.partial:
                break
            if found and found["tag"] and hides_reasoning:
                parts.append(self._open_reasoning(found))
            elif found and _is_formula(found):
                parts.append(as_symbols(found["formula"]))
                position = found.start("next") if found["next"] else found.end()
            else:
                parts.append(opening[0])
                position = opening.end()
        self._before = text[:position][-_CONTEXT:]
        self._held = text[position:]
        return "".join(parts)

    def _open_reasoning(self, found: regex.Match[str]) -> str:
        """Start hiding text. A sentence before it ends its paragraph, so that it need not wait for the next one."""
        self._closing_tag = f"</{found['tag']}>"
        self._reasoning = []
        if _ENDS_SENTENCE.match(found.string, max(0, found.start() - _CONTEXT), found.start()):
            return "\n\n"
        return ""

    def _skip_reasoning(self, text: str, start: int) -> int:
        """Return where the open reasoning ends, or else where its closing tag may yet begin."""
        closing = text.find(self._closing_tag, start)
        if closing >= 0:
            end = closing + len(self._closing_tag)
            self._closing_tag = ""
        else:
            end = max(start, len(text) - len(self._closing_tag))
        self._reasoning.append(text[start:end])
        return end


def _is_formula(found: regex.Match[str]) -> bool:
    if not found["formula"]:
        return False
    may_be_escaped_brackets = found[0].startswith("\\[")  # \[sic\]
    return not may_be_escaped_brackets or bool(_MATHEMATICAL.search(found["formula"]))
