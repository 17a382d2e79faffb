"""The stage that finds where sentences end in clean text, without knowing its language.

It looks at each *gap*: all that lies between two words, from the first mark that could end a sentence.
"""

from collections.abc import Generator, Iterator
from typing import NamedTuple

import regex

from vox_tts.text.abbreviations import ENDS, GOES_ON, IN_DOUBT, EndDecision, judge_full_stop
from vox_tts.text.characters import PARAGRAPH
from vox_tts.text.long_sentences import first_cut, is_inside_directive
from vox_tts.text.segment import Ending
from vox_tts.text.writing_systems import (
    BURMESE_COMMA,
    CLAUSE_MARKS,
    CLOSERS,
    LAST_SPEAKABLE,
    SPEAKABLE,
    STOP_OR_GREEK_QUESTION,
    THAI_OR_LAO,
    UNSPACED,
    milliseconds,
)

_STOP = f"{STOP_OR_GREEK_QUESTION}(?<!{BURMESE_COMMA})"
_GAP = regex.compile(
    rf"""(?x)
    {_STOP} [^\p{{L}}\p{{N}}]*+
    | (?P<thai_space> (?<=[{THAI_OR_LAO}])\ ) (?=[{THAI_OR_LAO}]) (?![ๆໆฯ])  # these repeat or shorten the word before
    """
)
_END = regex.compile(
    rf"""(?x)
    (?P<stops> (?:{_STOP})++ )
    (?P<closers> [{CLOSERS}]*+ (?: [\p{{Pi}}]++ (?=\ ) | \ » (?=\ ) )? )  # also as in „Gut.“ and « Oui ! »
    (?! \ ? [{CLAUSE_MARKS}] )
    """
)
_STOP_THAT_NEEDS_NO_SPACE = regex.compile(
    rf"""(?x)
    [^.!?;…．]
    | (?<=[{UNSPACED}]) (?: [!?] | [.．] (?![a-zA-Z\d]) )
    """
)
_NEXT_WORD = regex.compile(
    r"""(?x)
    \d++ (?: \. (?!\d) )?  # a number; an ordinal has its stop
    | \p{L} \.             # and so has an initial
    | [\p{L}\p{M}\-]*+
    """
)
_CAPITAL = regex.compile(r"\p{Lu}")
_LOOK_BACK = 300  # characters of a sentence by which its end is judged

_LIST_MARKER = regex.compile(r"(?x) [ •⁃]* (?: \d{1,3} (?:\.\d{1,3})* | [IVX]{2,5} | [A-Za-z] ) \.")
_EDITORS_MARK = regex.compile(
    r"""(?rx)
    [(\[] (?: \.{3} | […!?] )  # an omission, [...], or a doubt, (?)
    | \w \ \. \ \. \ \.        # a spaced ellipsis
    """
)
_LONGEST_TITLE = 40  # characters; this is all that a quote that is never closed can hold back
_IN_CHINESE_TITLE = regex.compile(rf"(?r)[《〈][^》〉]{{0,{_LONGEST_TITLE}}}")
# A quotation that follows a word directly is a name or a title, and a part of its sentence. Speech follows a comma, a
# colon or one of these verbs.
_SPEECH_VERB = r"""
    [说說道问問喊叫答]
    | \b (?: sa(?:id|ys?) | ask(?:ed|s) | (?:shout|yell|scream|call|cri|repli|answer|whisper|add)ed | wrote
           | sagte|fragte|rief | zei|vroeg | sa|sagde | sanoi | dit | dijo | disse | сказала?|спросила?
           | قال|قالت|אמר|אמרה|कहा|पूछा
         )
"""
_QUOTES_AND_BRACKETS = r"\p{Pi}\p{Pf}\p{Ps}\p{Pe}\""
_IN_QUOTED_NAME = regex.compile(
    rf"""(?rx)
    # The opening quote, and the word before it.
    (?: [\p{{L}}\p{{M}}\p{{N}}] (?<!{_SPEECH_VERB}) (?: \ [“„‘«»"'(] | \ «\ | \ ?[「『（] )
      | [{UNSPACED}] (?<=\p{{L}}) (?<!{_SPEECH_VERB}) “
      | 『
    )
    # The name so far, which may have apostrophes.
    [\p{{L}}\p{{N}}¡¿] (?: [^{_QUOTES_AND_BRACKETS}'.。] | ['’] (?=\p{{L}}) ){{0,{_LONGEST_TITLE}}}
    """
)
# What ties a quotation to the rest of its sentence: 「はい。」と言った
_JAPANESE_PARTICLES = "とっをがのにへはも"
_KOREAN_PARTICLES = frozenset({"하고", "하며", "하는", "라고", "라며", "라는"})

_POLITE_THAI_ENDINGS = ("ครับ", "ค่ะ", "คะ")
_SHORTEST_THAI_SENTENCE = 25  # characters; spaces also part names and the items of a list

_ENDS_CLAUSE = regex.compile(
    rf"""(?rx)
    (?<! [{{\[] [^}}\]]* )  # not inside a directive
    [{CLAUSE_MARKS}] [{CLOSERS}]*
    """
)
_SHORTEST_CLAUSE_MILLISECONDS = 1_000  # the model makes little of a word or two


class Sentence(NamedTuple):
    """A sentence, or as much of one as fits in a segment."""

    text: str  # with the space before it, if there was one
    ending: Ending


class SentenceSplitter:
    """Splits a stream of clean text into sentences, and cuts those that are too long for a segment.

    Args:
        by_clause: Also give out each clause that is long enough to stand alone.
    """

    def __init__(self, by_clause: bool = False) -> None:
        self._by_clause = by_clause
        self._unfinished = ""  # the sentence so far
        self._doubtful_end: int | None = None  # the place in it of an end that the next word will decide

    @property
    def is_in_doubt(self) -> bool:
        """Whether the rest of the next word may show that a sentence has ended."""
        return self._doubtful_end is not None

    def feed(self, text: str, ahead: str) -> Iterator[Sentence]:
        """Yield the sentences that `text` completes.

        `ahead` is a glimpse of what will follow `text`, by which its last sentence may be known to have ended.
        """
        *paragraphs, unfinished = text.split(PARAGRAPH)
        for paragraph in paragraphs:
            yield from self._extend(paragraph, ahead=PARAGRAPH)
            yield self._take("paragraph")
        if unfinished or ahead:
            yield from self._extend(unfinished, ahead)
        if self._by_clause and ahead and _is_whole_clause(self._unfinished):
            yield self._take("clause")

    def _take(self, ending: Ending) -> Sentence:
        sentence = Sentence(self._unfinished, ending)
        self._unfinished = ""
        self._doubtful_end = None
        return sentence

    def _extend(self, more: str, ahead: str) -> Iterator[Sentence]:
        """Add text within a paragraph, and judge each gap that has not been settled."""
        last_letter = LAST_SPEAKABLE.search(self._unfinished, 0, self._doubtful_end)
        settled = last_letter.end() if last_letter else 0  # the gaps before this have been judged
        self._doubtful_end = None
        length = len(self._unfinished) + len(more)  # `ahead` is looked at, and not kept
        text = self._unfinished + more + ahead

        start = 0  # of the sentence
        for gap in _GAP.finditer(text, settled):
            end, decision = _judge_gap(gap, start)
            ends = _settle(decision, text, gap.end())
            if ends is None:
                start = yield from _cut_to_fit(text, start, end)
                self._unfinished = text[start:length]
                self._doubtful_end = end - start
                return
            if ends:
                start = yield from _cut_to_fit(text, start, end)
                yield Sentence(text[start:end], "sentence")
                start = end
        start = yield from _cut_to_fit(text, start, length)
        self._unfinished = text[start:length]


def _is_whole_clause(text: str) -> bool:
    return bool(_ENDS_CLAUSE.match(text)) and milliseconds(text) >= _SHORTEST_CLAUSE_MILLISECONDS


def _cut_to_fit(text: str, start: int, end: int) -> Generator[Sentence, None, int]:
    """Yield parts of `text[start:end]` until the rest fits in a segment, and return where that rest starts."""
    while cut := first_cut(text, start, end):
        yield Sentence(text[start : cut.place], cut.ending)
        start = cut.place
    return start


def _judge_gap(gap: regex.Match[str], start: int) -> tuple[int, EndDecision]:
    """Return where in `gap` the sentence that began at `start` would end, and whether it does."""
    text = gap.string
    gap_start, gap_end = gap.span()
    if gap_end == len(text) or not SPEAKABLE.search(text, start, gap_start):
        return gap_start, GOES_ON
    if gap["thai_space"]:
        return gap_start, _judge_thai_space(text, start, gap_start)

    end = _last_possible_end(text, gap_start, gap_end)
    if end is None or is_inside_directive(text, end.end()):
        return gap_start, GOES_ON
    before = text[max(start, end.start() - _LOOK_BACK) : end.start()]
    after = text[end.end() : gap_end + 1]
    return end.end(), _judge_end(before, end, after)


def _judge_thai_space(text: str, start: int, space: int) -> EndDecision:
    is_whole = space - start >= _SHORTEST_THAI_SENTENCE or text.endswith(_POLITE_THAI_ENDINGS, 0, space)
    if is_whole and not is_inside_directive(text, space):
        return ENDS
    return GOES_ON


def _last_possible_end(text: str, gap_start: int, gap_end: int) -> regex.Match[str] | None:
    """Find the gap's last run of stops and closers that has a space after it, or needs none."""
    last = None
    for end in _END.finditer(text, gap_start, gap_end):
        if text[end.end()] == " " or _STOP_THAT_NEEDS_NO_SPACE.match(text, end.end("stops") - 1):
            last = end
    return last


def _judge_end(before: str, end: regex.Match[str], after: str) -> EndDecision:
    """Judge what looks like an end by the sentence `before` it, and by the text `after` it up to the next letter."""
    stops = end["stops"]
    next_letter = after[-1]
    # A small letter says nothing about a writer who uses no capitals.
    if next_letter.islower() and stops[-1] in ".!?…" and _CAPITAL.search(before):
        return GOES_ON
    if _IN_CHINESE_TITLE.match(before) or _EDITORS_MARK.match(before + stops) or _LIST_MARKER.fullmatch(before + stops):
        return GOES_ON
    if stops[-1] in "!?！？؟" and _IN_QUOTED_NAME.match(before):
        return IN_DOUBT if end["closers"] else GOES_ON
    if end["closers"]:
        if after in _JAPANESE_PARTICLES:
            return GOES_ON
        return EndDecision(ends=True, unless=_KOREAN_PARTICLES)
    if stops == ".":
        return judge_full_stop(before, next_letter)
    return ENDS


def _settle(decision: EndDecision, text: str, place: int) -> bool | None:
    """Whether the sentence ends, given the word at `place`. None if that depends on letters that are yet to come."""
    word = _NEXT_WORD.match(text, place)
    assert word is not None
    may_grow = word.end() == len(text)
    if may_grow and any(exception.startswith(word[0]) for exception in decision.unless):
        return None
    if word[0] in decision.unless:
        return not decision.ends
    return decision.ends
