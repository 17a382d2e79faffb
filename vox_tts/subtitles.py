"""Timed words as sentences, as cues, and as SRT or WebVTT."""

import html
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

import regex

from vox_tts.text.markup import escape
from vox_tts.text.segmenting import Segmenter
from vox_tts.text.words import Word, count_letters
from vox_tts.text.writing import CLAUSE_MARKS, CLOSERS, STOPS

SubtitleFormat = Literal["srt", "vtt"]

LINE = 42  # columns, of which a Chinese character takes two

_LONGEST_CUE_MS, _SHORTEST_CUE_MS = 7_000, 1_000
_CLAUSE_END = regex.compile(rf"(?r)[{CLAUSE_MARKS}{STOPS}—–][{CLOSERS}]*")
_CLAUSE_WORTH = 0.3  # how far from the middle it is worth breaking at a clause, as a share of the whole
# SRT has no escapes. A word joiner, which has no width, keeps players from seeing a tag, a style or a time.
_SRT_SYNTAX = regex.compile(r"(?<=[<{\\&])(?=\S)|(?<=--)(?=>)")


class Placed(NamedTuple):
    """A word in its text."""

    space: str  # before it
    text: str
    start_ms: int
    end_ms: int


Run = Sequence[Placed]


def text_of(run: Run) -> str:
    return "".join(word.space + word.text for word in run).lstrip()


def sentences(words: Sequence[Word], text: str) -> Iterator[Run]:
    """`text` is the clean text that the words are from, with a paragraph on each line."""
    segmenter = Segmenter(by_sentence=True)
    found = segmenter.feed("\n\n".join(map(escape, text.splitlines()))) + segmenter.finish()
    ends = set(accumulate(count_letters(sentence.text) for sentence in found))
    sentence: list[Placed] = []
    position = letters = 0
    for word in words:
        place = text.index(word.word, position)
        if sentence and letters in ends and (count_letters(word.word) or "\n" in text[position:place]):
            yield sentence
            ends.remove(letters)
            sentence = []
        sentence.append(Placed(" " * (place > position), *word))
        position, letters = place + len(word.word), letters + count_letters(word.word)
    if sentence:
        yield sentence


def compose(words: Sequence[Word], text: str, format: SubtitleFormat) -> str:
    """Cues of up to two lines and seven seconds, none of which runs past the end of a sentence."""
    cues = [cue for sentence in sentences(words, text) for cue in _cues(list(_printable(sentence, format)))]
    blocks = ["WEBVTT\n"] if format == "vtt" else []
    for number, (cue, following) in enumerate(pairwise([*cues, ()]), 1):
        start, end = cue[0].start_ms, cue[-1].end_ms
        if following:  # a brief one lingers, so that it can be read
            end = max(end, min(start + _SHORTEST_CUE_MS, following[0].start_ms))
        lines = "\n".join(map(text_of, _lines(cue) or ()))
        times = " --> ".join(_clock(time, format) for time in (start, end))
        blocks.append(f"{number}\n{times}\n{html.escape(lines, quote=False) if format == 'vtt' else lines}\n")
    return "\n".join(blocks)


def _printable(run: Run, format: SubtitleFormat) -> Iterator[Placed]:
    """A word that is longer than a line is cut, and its time shared out."""
    for space, text, start, end in run:
        text = _SRT_SYNTAX.sub("\u2060", text) if format == "srt" else text
        step = LINE if _columns(text) <= LINE or text.isascii() else LINE // 2
        for first in range(0, len(text), step):
            times = (start + (end - start) * min(place, len(text)) // len(text) for place in (first, first + step))
            yield Placed("" if first else space, text[first : first + step], *times)


def _cues(run: Run) -> Iterator[Run]:
    if len(run) == 1 or (run[-1].end_ms - run[0].start_ms <= _LONGEST_CUE_MS and _lines(run)):
        yield run
    else:
        cut = _breaks(run)[0]
        yield from _cues(run[:cut])
        yield from _cues(run[cut:])


def _lines(run: Run) -> tuple[Run, ...] | None:
    """None if it fits on neither one nor two."""
    choices = [(run,), *((run[:cut], run[cut:]) for cut in _breaks(run))]
    return next((lines for lines in choices if all(_columns(text_of(line)) <= LINE for line in lines)), None)


def _breaks(run: Run) -> list[int]:
    """The places between its words, the best first."""
    before = list(accumulate(_columns(word.space + word.text) for word in run))

    def cost(cut: int) -> float:
        return abs(before[cut - 1] / before[-1] - 0.5) - _CLAUSE_WORTH * bool(_CLAUSE_END.match(run[cut - 1].text))

    return sorted(range(1, len(run)), key=cost)


def _columns(text: str) -> int:
    return len(text) + (0 if text.isascii() else sum(unicodedata.east_asian_width(each) in "WF" for each in text))


def _clock(milliseconds: int, format: SubtitleFormat) -> str:
    minutes, rest = divmod(milliseconds, 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{rest // 1000:02}{'.' if format == 'vtt' else ','}{rest % 1000:03}"
