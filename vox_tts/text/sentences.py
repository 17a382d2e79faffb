"""Finds where sentences end in clean text."""

from collections.abc import Generator, Iterator
from typing import NamedTuple

import regex

from vox_tts.text.abbreviations import ENDS, GOES_ON, IN_DOUBT, Verdict, judge_full_stop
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

_NEXT_WORD = regex.compile(r"\d++(?:\.(?!\d))?|\p{L}\.|[\p{L}\p{M}\-]*+")  # an initial or an ordinal has its stop
_CAPITAL = regex.compile(r"\p{Lu}")
_LOOK_BACK = 300  # characters

_LIST_MARKER = regex.compile(r"[ •⁃]*(?:\d{1,3}(?:\.\d{1,3})*|[IVX]{2,5}|[A-Za-z])\.")
_OMISSION = regex.compile(r"(?r)[(\[](?:\.{3}|[…!?])|\w \. \. \.")  # [...], and the doubt of (?)
_LONGEST_TITLE = 40  # characters; this is all that a mark that is never closed can hold back
_IN_TITLE = regex.compile(rf"(?r)[《〈][^》〉]{{0,{_LONGEST_TITLE}}}")
# A quotation that follows a word directly is a part of its sentence. Speech follows a comma, a colon or a verb.
_SPEECH_VERBS = (
    r"[说說道问問喊叫答]|\b(?:sa(?:id|ys?)|ask(?:ed|s)|(?:shout|yell|scream|call|cri|repli|answer|whisper|add)ed|wrote"
    r"|sagte|fragte|rief|zei|vroeg|sa|sagde|sanoi|dit|dijo|disse|сказала?|спросила?|قال|قالت|אמר|אמרה|कहा|पूछा)"
)
_QUOTATION_MARKS = r"\p{Pi}\p{Pf}\p{Ps}\p{Pe}\""
_IN_NAME = regex.compile(
    rf"""(?rx) (?: [\p{{L}}\p{{M}}\p{{N}}] (?<!{_SPEECH_VERBS}) (?: \ [“„‘«»"'(] | \ «\ | \ ?[「『（] )
    | [{UNSPACED}] (?<=\p{{L}}) (?<!{_SPEECH_VERBS}) “ | 『 )
    [\p{{L}}\p{{N}}¡¿] (?: [^{_QUOTATION_MARKS}'.。] | ['’](?=\p{{L}}) ){{0,{_LONGEST_TITLE}}}"""
)
# What ties a quotation to the rest of its sentence: 「はい。」と言った
_JAPANESE_PARTICLES = "とっをがのにへはも"
_KOREAN_PARTICLES = frozenset({"하고", "하며", "하는", "라고", "라며", "라는"})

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
        self._doubt: int | None = None  # where in it a mark waits for the word after it

    @property
    def is_in_doubt(self) -> bool:
        """Whether the rest of the next word may show that a sentence has ended."""
        return self._doubt is not None

    def feed(self, text: str, ahead: str) -> Iterator[Sentence]:
        """`ahead` is a glimpse of what will follow `text`, by which its last sentence may be known to have ended."""
        *paragraphs, unfinished = text.split(PARAGRAPH)
        for paragraph in paragraphs:
            yield from self._extend(paragraph, PARAGRAPH)
            yield self._take("paragraph")
        if unfinished or ahead:
            yield from self._extend(unfinished, ahead)
        if self._by_clause and ahead and _is_clause(self._unfinished):
            yield self._take("clause")

    def _take(self, ending: Ending) -> Sentence:
        text, self._unfinished, self._doubt = self._unfinished, "", None
        return Sentence(text, ending)

    def _extend(self, more: str, ahead: str) -> Iterator[Sentence]:
        last_word = LAST_SPEAKABLE.search(self._unfinished, 0, self._doubt)
        length = len(self._unfinished) + len(more)
        text = self._unfinished + more + ahead
        start, self._doubt = 0, None
        for gap in _GAP.finditer(text, last_word.end() if last_word else 0):
            end, verdict = _possible_end(gap, start)
            ends = _settle(verdict, text, gap.end())
            if ends is None:
                start = yield from _shorten(text, start, end)
                self._unfinished, self._doubt = text[start:length], end - start
                return
            if ends:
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


def _possible_end(gap: regex.Match[str], start: int) -> tuple[int, Verdict]:
    """Where in `gap` the sentence that began at `start` would end, and whether it does."""
    text = gap.string
    if gap.end() == len(text) or not SPEAKABLE.search(text, start, gap.start()):
        return gap.start(), GOES_ON
    if gap["space"]:
        is_whole = gap.start() - start >= _SHORTEST_THAI_SENTENCE or text.endswith(_POLITE_ENDINGS, 0, gap.start())
        return gap.start(), Verdict(ends=is_whole and not is_inside_directive(text, gap.start()))
    ends = [
        end
        for end in _END.finditer(text, gap.start(), gap.end())
        if text[end.end()] == " " or _ENDS_WITHOUT_SPACE.match(text, end.end("stops") - 1)
    ]
    if not ends or is_inside_directive(text, ends[-1].end()):
        return gap.start(), GOES_ON
    before = text[max(start, ends[-1].start() - _LOOK_BACK) : ends[-1].start()]
    return ends[-1].end(), _judge(before, ends[-1], after=text[ends[-1].end() : gap.end() + 1])


def _judge(before: str, end: regex.Match[str], after: str) -> Verdict:
    """Judges what looks like an end by the sentence `before` it, and by the text `after` it up to the next letter."""
    stops, following = end["stops"], after[-1]
    # A small letter says nothing about a writer who uses no capitals.
    if following.islower() and stops[-1] in ".!?…" and _CAPITAL.search(before):
        return GOES_ON
    if _IN_TITLE.match(before) or _OMISSION.match(before + stops) or _LIST_MARKER.fullmatch(before + stops):
        return GOES_ON
    if stops[-1] in "!?！？؟" and _IN_NAME.match(before):
        return IN_DOUBT if end["closers"] else GOES_ON
    if end["closers"]:
        return GOES_ON if after in _JAPANESE_PARTICLES else Verdict(ends=True, unless=_KOREAN_PARTICLES)
    return judge_full_stop(before, following) if stops == "." else ENDS


def _settle(verdict: Verdict, text: str, place: int) -> bool | None:
    """Whether the sentence ends, given the word at `place`. None if that depends on letters that are yet to come."""
    word = _NEXT_WORD.match(text, place)
    assert word is not None
    if word.end() == len(text) and any(exception.startswith(word[0]) for exception in verdict.unless):
        return None
    return verdict.ends != (word[0] in verdict.unless)
