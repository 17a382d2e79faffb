"""What is embedded in Markdown, and may span its paragraphs: front matter, a chat model's reasoning, and formulas.

Text that may be one of these is held until that is known, so the result is the same however the text arrives.
"""

import regex

from vox_tts.text.latex import as_symbols
from vox_tts.text.writing import CLOSERS, STOPS

REASONING_TAGS = "(?i:(?:seed:)?think|thinking|thought|reasoning)"

_FIELD = r"[\w.\"\-]{1,40}+(?:\ [a-z_]{1,20}+){0,2}\ ?[:=](?:\ [^\n]*+)?\n"
_MORE_FIELDS = rf"(?:{_FIELD}|[\ #\[\]][^\n]*+\n|-\ [^\n]*+\n|\n)*+"
_FRONT_MATTER = regex.compile(rf"\s*+(---|\+\+\+)\ *+\n(?:\#[^\n]*+\n)*+{_FIELD}{_MORE_FIELDS}(?:\1|\.\.\.)\ *+\n")
_LONGEST_FRONT_MATTER = 8_000  # characters

_DISPLAYED = r"(?:[^$`\n\\]|\n(?!\n)|\\[^\[\]()\n]){1,2000}+"
_ENVIRONMENT = r"\{(?:equation|align|gather|multline)\*?\}"
# As in Pandoc, a formula touches its dollars. An amount is no formula once a word follows it, and the end of a
# sentence ends the doubt, so that no price keeps a listener waiting.
_SYMBOL = rf"(?:[^$`\n\\{STOPS}]|[.!](?=\S)|\\[^\n])"
_AMOUNT = rf"\.?\d(?:(?![\\^_]){_SYMBOL}(?<![,;:]\ |\ \p{{L}}\p{{L}}|\P{{ASCII}})){{0,40}}+(?=[$\\^_])"
_INLINE = rf"(?:{_AMOUNT}|(?![\s\d$.])){_SYMBOL}{{0,200}}+(?<=\S)"
# Each consumes all that it needs to see.
_OPENINGS = [
    # Not a tag that stands in a sentence as a word does, and so is only mentioned.
    rf"(?<![\p{{L}},]\ )<(?P<tag>{REASONING_TAGS})\ ?>|<(?P<tag>{REASONING_TAGS})\ ?>[^\ \p{{P}}]",
    r'<(?P<tag>details)\ [^<>\n]{0,300}?type="(?:reasoning|tool_calls)"',  # Open WebUI's
    rf"\$\$(?!\ \p{{Ll}}{{2,}}[\ ,.]|[,.)])(?P<body>{_DISPLAYED})\$\$",
    rf"\\\((?P<body>{_DISPLAYED})\\\)|\\\[(?P<body>{_DISPLAYED})\\\]",
    rf"\\begin{_ENVIRONMENT}(?P<body>(?:(?!\\(?:begin|end){_ENVIRONMENT})[^`]){{1,2000}}+)\\end{_ENVIRONMENT}",
    rf"(?<![a-zA-Z0-9$])\$(?P<body>{_INLINE})\$(?!\.\d)(?P<next>[^a-zA-Z0-9$])",
]
_OPENING = regex.compile("|".join(_OPENINGS))
_POSSIBLE_OPENING = regex.compile(r"(?<![\\`])[<$\\]")  # one that is escaped, or shown as code, opens nothing
_MATHEMATICAL = regex.compile(r"[\\^_=+]|^\s")  # else the brackets were only escaped: \[sic\]
_SENTENCE_END = regex.compile(rf"(?r)[{STOPS}][{CLOSERS}]*\s*")
_CONTEXT = 4  # characters


class Embedded:
    """Drops front matter and reasoning, and puts formulas into plain symbols."""

    def __init__(self) -> None:
        self._is_at_start = True
        self._before = ""  # the last characters that were read
        self._held = ""
        self._closing_tag = ""  # of the reasoning that is open
        self._reasoning: list[str] = []

    def feed(self, text: str) -> str:
        text = self._held + text
        if self._is_at_start:
            found = _FRONT_MATTER.match(text, 0, _LONGEST_FRONT_MATTER, partial=True)
            if found and found.partial and len(text) < _LONGEST_FRONT_MATTER:
                self._held = text
                return ""
            self._is_at_start, text = False, text[found.end() :] if found and not found.partial else text
        return self._read(text, is_last=False)

    def finish(self) -> str:
        """Reasoning that never closed may have been the answer, and is given out after all."""
        text = self.feed("\n") + self._read(self._held, is_last=True)
        if self._closing_tag:
            unclosed, self._closing_tag = "".join(self._reasoning) + self._held, ""
            text += self._read(unclosed, is_last=True, hides=False)
        self._is_at_start = False
        return text.removesuffix("\n")

    def flush(self) -> str:
        """What is held in doubt. Open reasoning stays hidden."""
        return "" if self._closing_tag else self.finish()

    def _read(self, more: str, is_last: bool, hides: bool = True) -> str:
        text, parts, position = self._before + more, [], len(self._before)
        while position < len(text):
            if self._closing_tag:
                position = self._skip_reasoning(text, position)
                if self._closing_tag:
                    break
                parts.append(" ")
            elif not (possible := _POSSIBLE_OPENING.search(text, position)):
                parts.append(text[position:])
                position = len(text)
            else:
                parts.append(text[position : (position := possible.start())])
                found = _OPENING.match(text, position, partial=not is_last)
                if found and found.partial:
                    break
                words, position = (found and self._replace(found, hides)) or (possible[0], possible.end())
                parts.append(words)
        self._before, self._held = text[:position][-_CONTEXT:], text[position:]
        return "".join(parts)

    def _replace(self, found: regex.Match[str], hides: bool) -> tuple[str, int] | None:
        """What stands for it, and where reading goes on."""
        if found["tag"] and hides:
            self._closing_tag, self._reasoning = f"</{found['tag']}>", []
            # A sentence before it must not wait for the next one to begin.
            is_after_sentence = _SENTENCE_END.match(found.string, max(0, found.start() - _CONTEXT), found.start())
            return "\n\n" if is_after_sentence else "", found.start()
        if not found["body"] or (found[0].startswith("\\[") and not _MATHEMATICAL.search(found["body"])):
            return None
        return as_symbols(found["body"]), found.end() - len(found["next"] or "")

    def _skip_reasoning(self, text: str, start: int) -> int:
        """Where the open reasoning ends, or else where its closing tag may yet begin."""
        if (closing := text.find(self._closing_tag, start)) >= 0:
            end, self._closing_tag = closing + len(self._closing_tag), ""
        else:
            end = max(start, len(text) - len(self._closing_tag))
        self._reasoning.append(text[start:end])
        return end
