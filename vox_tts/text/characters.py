"""The stages that clean up single characters: invisible ones first of all, and later emoji and white space."""

import regex

from vox_tts.text.writing_systems import CLAUSE_MARKS, CLOSERS, STOPS, UNSPACED, is_unspaced, space_between

# Sentinels: the characters by which a stage tells the later ones what it found. The input can't forge one, since
# `visible` lets none through, except as the line end that it is.
WRAP = "\n"  # a line end inside a paragraph
PARAGRAPH = "\u2029"  # the end of a paragraph, a heading, a list item or a table row
CELL = "\x1f"  # the border between two cells of a table
OMISSION = "\x00"  # where something that is not read aloud stood
MARK = "\x01"  # where a pause or a voice was asked for
HEADING = "\x02"  # before the PARAGRAPH that ends a heading
SCENE = "\x03"  # between two paragraphs, where a new scene or section starts

KEYCAP = "\u20e3"  # makes an emoji of the digit, # or * before it
_PICTOGRAPH = r"[\p{Extended_Pictographic}\p{Regional_Indicator}\p{Emoji_Modifier}]"
# Of the pictographs, © stands for a word, and the others here are punctuation. A keycap leaves its digit.
EMOJI = regex.compile(rf"(?V1)[{_PICTOGRAPH}--[©‼⁉↔〰]]|[#*]?{KEYCAP}")

_TERMINAL_CODE = r"\x1b(?:\[[0-9;:?]{0,40}+[A-HJKfhlm]|\(B)"
# ChatGPT puts a kind and its fields between private-use characters. Most are citations, but some hold words.
_IN_FIELD = r"[^\ue200-\ue202\x1b\xad]"
_ANNOTATION = rf"""
    \ue200
    (?: entity \ue202 \[ "\w{{1,40}}+" , \ ? " (?P<words> {_IN_FIELD}{{1,200}}? ) " [,\]]  # ["city","Paris","France"]
      | (?: entity | url | link_title ) \ue202 (?!\[) (?P<words> {_IN_FIELD}{{1,200}}+ )
      | (?P<citation> [a-z_]{{1,30}}+ \ue202 )
    )
    (?: {_IN_FIELD} | \ue202 ){{0,1000}}+
    \ue201
"""
_PLAIN_CITATION = "[cite:0]"  # which `inline_markup` drops, with the space before it
_CODE = regex.compile(f"{_TERMINAL_CODE}|(?x:{_ANNOTATION})")
_LAST_CODE_START = regex.compile(r"(?r)[\x1b\ue200]")
_SOFT_HYPHEN = "\xad"
_SHOWN_SOFT_HYPHEN = regex.compile(rf"{_SOFT_HYPHEN}(?=[\r\n])")
_LINE_END = regex.compile(r"\r\n?|[\v\x85\u2028]")
_PAGE_END = regex.compile(r"[\f\u2029]")
_CONTROL = regex.compile(r"(?V1)[\p{Cc}--\n]")
# Joiners spell words in Persian and in the Indic scripts, and are noise elsewhere.
_JOINER = r"[\u200c\u200d]"
_STRAY_JOINER = regex.compile(rf"(?<![\u0600-\u0dff\p{{Myanmar}}\p{{Khmer}}]){_JOINER}")
_INVISIBLE = regex.compile(rf"(?V1)[[\p{{Cf}}\p{{Cs}}\p{{Co}}\p{{Variation_Selector}}\ufffc\ufffd]--{_JOINER}]")

_BLANKS = regex.compile(
    rf"""(?x)
    (?! \ [^\s{CELL}{OMISSION}] )  # a lone space is right as it is
    (?: [^\S{PARAGRAPH}] | [{CELL}{OMISSION}] )++
    """
)
_PUNCTUATION = regex.compile(f"[{STOPS}{CLAUSE_MARKS}]")
_OPENING = regex.compile(r"[\p{Ps}\p{Pi}]")
_CLOSING = regex.compile(rf"(?![\"'])[{STOPS}{CLAUSE_MARKS}{CLOSERS}]")

_CONTEXT = 20  # characters that a pattern may look back at
# Chinese is wrapped anywhere, even inside a number or a pair of dashes.
_WRAP_IN_UNSPACED_LINE = regex.compile(rf"(?<=[{UNSPACED}][^\p{{L}}\s]{{1,{_CONTEXT}}}){WRAP}[\d\p{{P}}]")


def visible(text: str) -> str:
    """Return `text` with LF for every line end, spaces for control characters, and without what has no width."""
    text = _SHOWN_SOFT_HYPHEN.sub("-", text)
    text = _LINE_END.sub("\n", text)
    text = _PAGE_END.sub("\n\n", text)
    text = _CONTROL.sub(" ", text)
    return _INVISIBLE.sub("", text)


class InvisibleFilter:
    """The stage that applies `visible` to a stream, and drops a terminal's colour codes and ChatGPT's citations.

    A piece of the stream may end inside a code, after a soft hyphen, or between a CR and its LF.
    """

    def __init__(self) -> None:
        self._held = ""  # what may be the start of a code
        self._after_cr = False

    def feed(self, text: str) -> str:
        text = self._held + text
        self._held = ""
        if start := _LAST_CODE_START.search(text):
            code = _CODE.match(text, start.start(), partial=True)
            if code and code.partial:
                self._held = code[0]
                text = text[: code.start()]
            text = _CODE.sub(lambda code: _PLAIN_CITATION if code["citation"] else code["words"] or "", text)
        if text.endswith(_SOFT_HYPHEN):
            self._held = _SOFT_HYPHEN + self._held
            text = text[:-1]
        if not text:
            return ""
        if self._after_cr:
            text = text.removeprefix("\n")
        self._after_cr = text.endswith("\r")
        return visible(text)

    def finish(self) -> str:
        held = self._held
        self._held = ""
        is_cut_off_citation = "\ue202" in held and " " not in held
        return "" if is_cut_off_citation else visible(held)


class SpaceNormalizer:
    """The stage that drops emoji, and turns each run of blanks into a space, a comma or nothing.

    A blank is white space, a `CELL` or an `OMISSION`. What a run becomes depends on the characters on both sides.
    """

    def __init__(self) -> None:
        self._before = PARAGRAPH  # the last characters given out
        self._held = ""  # one of each kind of blank seen since, waiting for the character after them

    def feed(self, text: str) -> str:
        text = text.replace("🔟", f"10{KEYCAP}")
        text = EMOJI.sub(OMISSION, text)
        text = _STRAY_JOINER.sub("", text)

        start = len(self._before)
        text = self._before + self._held + text
        self._held = ""
        spaced = _BLANKS.sub(self._replace_blanks, text)
        self._before = spaced[-_CONTEXT:]
        return spaced[start:]

    def glimpse(self, letter: str) -> str:
        """Return what `feed` would give if `letter` came next, without taking it."""
        if not letter:
            return ""
        spaced = _BLANKS.sub(self._replace_blanks, self._before + self._held + letter)
        return spaced[len(self._before) :]

    def _replace_blanks(self, run: regex.Match[str]) -> str:
        text = run.string
        kinds = set(run[0])
        if run.end() == len(text):
            self._held = "".join(kinds)
            return ""
        left = text[run.start() - 1]
        right = text[run.end()]
        if PARAGRAPH in (left, right) or _WRAP_IN_UNSPACED_LINE.match(text, run.start()):
            return ""
        if CELL in kinds and not _PUNCTUATION.match(left):
            return "，" if is_unspaced(left) or is_unspaced(right) else ", "
        if OMISSION in kinds and (_OPENING.match(left) or _CLOSING.match(right)):
            return ""
        if kinds & {WRAP, CELL, OMISSION}:
            return space_between(left, right)
        return " "
