"""Finds where sentences end in clean text."""

from collections.abc import Generator, Iterator
from typing import NamedTuple

import regex

from vox_tts.text.characters import PARAGRAPH
from vox_tts.text.cutting import Ending, first_cut, is_inside_directive
from vox_tts.text.writing import (
    CLAUSE_MARKS,
    CLOSERS,
    LAST_SPEAKABLE,
    SPEAKABLE,
    STOPS,
    THAI_OR_LAO,
    UNSPACED,
    milliseconds,
)

_STOP = rf"(?:[{STOPS}\u037e]|(?<=\p{{Greek}});)(?<!၊)"  # Greek asks with a semicolon; ၊ is the Burmese comma
# All that lies between two words, from the first mark that could end a sentence.
_GAP = regex.compile(rf"{_STOP}[^\p{{L}}\p{{N}}]*+|(?P<space>(?<=[{THAI_OR_LAO}]) )(?=[{THAI_OR_LAO}])(?![ๆໆฯ])")
_END = regex.compile(
    rf"(?P<stops>(?:{_STOP})++)(?P<closers>[{CLOSERS}]*+(?:[\p{{Pi}}]++(?= )| »(?= ))?)(?! ?[{CLAUSE_MARKS}])"
)
_ENDS_WITHOUT_SPACE = regex.compile(rf"[^.!?;…．]|(?<=[{UNSPACED}])(?:[!?]|[.．](?![a-zA-Z\d]))")

# What a full stop may follow without ending the sentence, in the model's languages.
_TITLES = (
    "Mr|Mrs|Ms|Mx|Dr|Prof|St|Mt|Ft|Gen|Col|Capt|Lt|Sgt|Rev|Hon|Gov|Sen|Rep|Messrs|Mme|Mlle|Hr|Fr|Sr|Sra|Srta|Dra|Sig|Dott"
    "|vs|cf|viz|approx|incl|bzw|ca|vgl|ggf|evtl|inkl|dhr|mevr|bijv|np|tzw|ul|esim|ул|им|проф|डॉ|ดร"
)
_BEFORE_NUMBERS = "nos?|nr|figs?|vol|ch|sec|eq|art|pp|ext|tel|est|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec|стр|рис"
_ABBREVIATION = regex.compile(
    rf"""(?rx) (?<![\p{{L}}\p{{M}}\p{{N}}'’°]) (?:
        {_TITLES}
        | [\p{{Lu}}\p{{Ll}}] (?<!\p{{Ll}}\ I)            # an initial
        | (?:\p{{L}}{{1,2}}\.){{1,4}} \p{{L}}         # U.S., e.g., Ph.D.
        | (?i:am|im|vom|zum|zur|der|dem|den)\ \d\d?   # a German ordinal
    )"""
)
_NUMBER_PREFIX = regex.compile(rf"(?ri)(?<!\p{{L}})(?:{_BEFORE_NUMBERS})")
_LIST_NUMBER = regex.compile(r" ?\d{1,3}(?:\.\d{1,3})*")
_CAPITAL = regex.compile(r"\p{Lu}")
_LOOK_BACK = 300  # characters

_POLITE_ENDINGS = ("ครับ", "ค่ะ", "คะ")
_SHORTEST_THAI_SENTENCE = 25  # characters; spaces also part names and the items of a list

_ENDS_CLAUSE = regex.compile(rf"(?r)(?<![{{\[][^}}\]]*)[{CLAUSE_MARKS}][{CLOSERS}]*")  # but not inside a directive
_SHORTEST_CLAUSE_MILLISECONDS = 1_000  # the model makes little of a word or two


class Sentence(NamedTuple):
    """A sentence, or as much of one as fits in a segment."""

    text: str  # with the space before it, if there was one
    ending: Ending


class Sentences:
    def __init__(self, by_clause: bool = False) -> None:
        self._by_clause = by_clause
        self._unfinished = ""

    def feed(self, text: str, ahead: str) -> Iterator[Sentence]:
        """`ahead` is a glimpse of what will follow `text`, by which its last sentence may be known to have ended."""
        *paragraphs, unfinished = text.split(PARAGRAPH)
        for paragraph in paragraphs:
            yield from self._extend(paragraph, "")
            rest, self._unfinished = self._unfinished, ""
            yield Sentence(rest, "paragraph")
        if unfinished or ahead:
            yield from self._extend(unfinished, ahead)
        if self._by_clause and ahead and _is_clause(self._unfinished):
            clause, self._unfinished = self._unfinished, ""
            yield Sentence(clause, "clause")

    def _extend(self, more: str, ahead: str) -> Iterator[Sentence]:
        last_word = LAST_SPEAKABLE.search(self._unfinished)
        length = len(self._unfinished) + len(more)
        text = self._unfinished + more + ahead
        start = 0
        for gap in _GAP.finditer(text, last_word.end() if last_word else 0):
            if (end := _sentence_end(gap, start)) is not None:
                start = yield from _shorten(text, start, end)
                yield Sentence(text[start:end], "sentence")
                start = end
        start = yield from _shorten(text, start, length)
        self._unfinished = text[start:length]


def _is_clause(text: str) -> bool:
    return bool(_ENDS_CLAUSE.match(text)) and milliseconds(text) >= _SHORTEST_CLAUSE_MILLISECONDS


def _shorten(text: str, start: int, end: int) -> Generator[Sentence, None, int]:
    """Cuts parts off `text[start:end]` until the rest fits in a segment, and returns where that rest starts."""
    while cut := first_cut(text, start, end):
        place, ending = cut
        yield Sentence(text[start:place], ending)
        start = place
    return start


def _sentence_end(gap: regex.Match[str], start: int) -> int | None:
    """Where in `gap` the sentence that began at `start` ends, if it does."""
    text = gap.string
    if gap.end() == len(text) or not SPEAKABLE.search(text, start, gap.start()):
        return None
    if gap["space"]:
        is_whole = gap.start() - start >= _SHORTEST_THAI_SENTENCE or text.endswith(_POLITE_ENDINGS, 0, gap.start())
        return gap.start() if is_whole and not is_inside_directive(text, gap.start()) else None
    ends = [
        end
        for end in _END.finditer(text, gap.start(), gap.end())
        if text[end.end()] == " " or _ENDS_WITHOUT_SPACE.match(text, end.end("stops") - 1)
    ]
    if not ends or _goes_on(ends[-1], start, text[gap.end()]) or is_inside_directive(text, ends[-1].end()):
        return None
    return ends[-1].end()


def _goes_on(end: regex.Match[str], start: int, following: str) -> bool:
    """Whether the sentence goes on after what looks like its end. `following` is the next letter or digit."""
    before = end.string[max(start, end.start() - _LOOK_BACK) : end.start()]
    if end["closers"] and following in "とっ":  # 「はい。」と言った
        return True
    # A small letter says nothing about a writer who uses no capitals.
    if following.islower() and end["stops"][-1] in ".!?…" and _CAPITAL.search(before):
        return True
    if end[0] != ".":
        return False
    return bool(
        _ABBREVIATION.match(before)
        or _LIST_NUMBER.fullmatch(before)
        or (following.isdigit() and _NUMBER_PREFIX.match(before))
    )
