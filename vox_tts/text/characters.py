"""The first and the last step of the clean-up: invisible characters, and then emoji and white space."""

import regex

from vox_tts.text.writing import CLAUSE_MARKS, CLOSERS, STOPS, UNSPACED, is_unspaced, space_between

# What one step tells the next. None of them gets past `visible`, except as the line end that it is.
WRAP = "\n"  # a line end inside a paragraph
PARAGRAPH = "\u2029"  # the end of a paragraph, a heading, a list item or a table row
CELL = "\x1f"  # the border between two cells of a table
OMISSION = "\x00"  # where something that is not read aloud stood
MARK = "\x01"  # where a pause or a voice was asked for
HEADING = "\x02"  # before the end of a paragraph that is one
SCENE = "\x03"  # between two paragraphs, where a new scene or section starts

# Of the pictographs, © stands for a word, and the others here are punctuation. A keycap leaves its digit.
EMOJI = r"[[\p{Extended_Pictographic}\p{Regional_Indicator}\p{Emoji_Modifier}]--[©‼⁉↔〰]]|[#*]?\u20e3"

_TERMINAL_CODE = regex.compile(r"\x1b(?:\[[0-9;:?]{0,40}+[A-HJKfhlm]|\(B)")
_LINE_END = regex.compile(r"\r\n?|[\v\x85\u2028]")
_PAGE_END = regex.compile(r"[\f\u2029]")
_CONTROL = regex.compile(r"(?V1)[\p{Cc}--\n]")
_INVISIBLE = regex.compile(r"(?V1)[[\p{Cf}\p{Cs}\p{Co}\p{Variation_Selector}\ufffc\ufffd]--[\u200c\u200d]]")
_EMOJI = regex.compile(f"(?V1){EMOJI}")
# Joiners spell words in Persian and in the Indic scripts, and are noise elsewhere.
_STRAY_JOINER = regex.compile(r"(?<![\u0600-\u0dff\p{Myanmar}\p{Khmer}])[\u200c\u200d]")

_BLANK = regex.compile(rf"(?! [^\s{CELL}{OMISSION}])(?:[^\S{PARAGRAPH}]|[{CELL}{OMISSION}])++")
_PUNCTUATION = regex.compile(f"[{STOPS}{CLAUSE_MARKS}]")
_CLOSING = regex.compile(rf"(?![\"'])[{STOPS}{CLAUSE_MARKS}{CLOSERS}]")
_OPENING = regex.compile(r"[\p{Ps}\p{Pi}]")

_CONTEXT = 20  # characters
# Chinese is wrapped anywhere, even inside a number or a pair of dashes.
_WRAP_IN_UNSPACED_LINE = regex.compile(rf"(?<=[{UNSPACED}][^\p{{L}}\s]{{1,{_CONTEXT}}}){WRAP}[\d\p{{P}}]")


def visible(text: str) -> str:
    """`text` with LF for every line end, spaces for control characters, and without what has no width."""
    text = _PAGE_END.sub("\n\n", _LINE_END.sub("\n", text))
    return _INVISIBLE.sub("", _CONTROL.sub(" ", text))


class Visible:
    """`visible` for a stream, where a call may end inside a CRLF. It also drops a terminal's colour codes."""

    def __init__(self) -> None:
        self._held = ""  # what may be the start of a code
        self._after_cr = False

    def feed(self, text: str) -> str:
        text, self._held = self._held + text, ""
        last = text.rfind("\x1b")
        if last >= 0 and (code := _TERMINAL_CODE.match(text, last, partial=True)) and code.partial:
            text, self._held = text[:last], text[last:]
        if not (text := _TERMINAL_CODE.sub("", text)):
            return ""
        rest = text.removeprefix("\n") if self._after_cr else text
        self._after_cr = text.endswith("\r")
        return visible(rest)

    def finish(self) -> str:
        held, self._held = self._held, ""
        return visible(held)


class Spacing:
    """Drops emoji, and makes each run of blanks what its neighbours call for: a space, a comma or nothing."""

    def __init__(self) -> None:
        self._before = PARAGRAPH  # the last characters given out
        self._blank = ""  # the kinds of blank seen since, which wait for their other neighbour

    def glimpse(self, letter: str) -> str:
        """How the text would go on if `letter` came next."""
        if not letter:
            return ""
        return _BLANK.sub(self._fill, self._before + self._blank + letter)[len(self._before) :]

    def feed(self, text: str) -> str:
        before = self._before
        text = before + self._blank + _STRAY_JOINER.sub("", _EMOJI.sub(OMISSION, text.replace("🔟", "10\u20e3")))
        self._blank = ""
        spaced = _BLANK.sub(self._fill, text)
        self._before = spaced[-_CONTEXT:]
        return spaced[len(before) :]

    def _fill(self, blank: regex.Match[str]) -> str:
        kinds = set(blank[0])
        if blank.end() == len(blank.string):
            self._blank = "".join(kinds)
            return ""
        left, right = blank.string[blank.start() - 1], blank.string[blank.end()]
        if PARAGRAPH in (left, right) or _WRAP_IN_UNSPACED_LINE.match(blank.string, blank.start()):
            return ""
        if CELL in kinds and not _PUNCTUATION.match(left):
            return "，" if is_unspaced(left) or is_unspaced(right) else ", "
        if OMISSION in kinds and (_OPENING.match(left) or _CLOSING.match(right)):
            return ""
        return space_between(left, right) if kinds & {WRAP, CELL, OMISSION} else " "
