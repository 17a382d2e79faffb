"""Subtitles: grouping timed words into sentences and cues, and writing those as SRT or WebVTT."""

import html
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import accumulate, zip_longest
from typing import Literal, NamedTuple

import regex

from vox_tts.text.inline_markup import escape
from vox_tts.text.segmenting import Segmenter
from vox_tts.text.words import Word, count_letters
from vox_tts.text.writing_systems import CLAUSE_MARKS, CLOSERS, STOPS

SubtitleFormat = Literal["srt", "vtt"]

_LINE_COLUMNS = 42  # of which a Chinese character takes two
_LONGEST_CUE_MS = 7_000
_SHORTEST_CUE_MS = 1_000
_CLAUSE_END = regex.compile(rf"(?r)[{CLAUSE_MARKS}{STOPS}—–][{CLOSERS}]*")
_CLAUSE_WORTH = 0.3  # how far from the middle it is worth breaking at a clause, as a share of the whole
# SRT has no escapes. A word joiner, which has no width, keeps players from seeing a tag, a style or a time.
_SRT_SYNTAX = regex.compile(r"(?<=[<{\\&])(?=\S)|(?<=--)(?=>)")
_WORD_JOINER = "\u2060"


class PlacedWord(NamedTuple):
    """A timed word, with the space that comes before it in its text, if one does."""

    space: str
    text: str
    start_ms: int
    end_ms: int


Run = Sequence[PlacedWord]  # words in a row: a sentence, a cue or a line


def compose(words: Sequence[Word], text: str, format: SubtitleFormat) -> str:
    """Return a subtitle file. Its cues have up to two lines and seven seconds, and none runs past a sentence's end.

    `text` is the clean text that the words are from, with a paragraph on each line.
    """
    cues: list[Run] = []
    for sentence in sentences(words, text):
        printable = list(_printable(sentence, format))
        cues.extend(_cues(printable))

    blocks = ["WEBVTT\n"] if format == "vtt" else []
    for number, (cue, following) in enumerate(zip_longest(cues, cues[1:]), 1):
        start = cue[0].start_ms
        end = cue[-1].end_ms
        if following:  # a brief cue lingers, so that it can be read
            end = max(end, min(start + _SHORTEST_CUE_MS, following[0].start_ms))
        content = "\n".join(text_of(line) for line in _lines(cue))
        if format == "vtt":
            content = html.escape(content, quote=False)
        blocks.append(f"{number}\n{_clock(start, format)} --> {_clock(end, format)}\n{content}\n")
    return "\n".join(blocks)


def sentences(words: Sequence[Word], text: str) -> Iterator[Run]:
    """Yield the words of each sentence. `text` is as for `compose`."""
    ends = _sentence_ends(text)
    sentence: list[PlacedWord] = []
    position = 0  # in the text, after the last word
    letters = 0  # in the words so far
    for word in words:
        place = text.index(word.word, position)
        gap = text[position:place]
        own_letters = count_letters(word.word)
        # A word without letters, such as a dash, stays with the sentence before it, unless it starts a paragraph.
        if sentence and letters in ends and (own_letters or "\n" in gap):
            yield sentence
            ends.remove(letters)
            sentence = []
        sentence.append(PlacedWord(" " if gap else "", word.word, word.start_ms, word.end_ms))
        position = place + len(word.word)
        letters += own_letters
    if sentence:
        yield sentence


def text_of(run: Run) -> str:
    return "".join(word.space + word.text for word in run).lstrip()


def _sentence_ends(text: str) -> set[int]:
    """Return where each sentence ends, as the number of letters up to there."""
    markdown = "\n\n".join(escape(paragraph) for paragraph in text.splitlines())
    segmenter = Segmenter(by_sentence=True)
    found = segmenter.feed(markdown) + segmenter.finish()
    return set(accumulate(count_letters(sentence.text) for sentence in found))


def _printable(run: Run, format: SubtitleFormat) -> Iterator[PlacedWord]:
    """Yield the words as the format can show them."""
    for word in run:
        if format == "srt":
            word = word._replace(text=_SRT_SYNTAX.sub(_WORD_JOINER, word.text))
        if _columns(word.text) <= _LINE_COLUMNS:
            yield word
        else:
            yield from _cut_long_word(word)


def _cut_long_word(word: PlacedWord) -> Iterator[PlacedWord]:
    """Cut a word into parts that each fit a line, and share its time out between them."""
    length = len(word.text)
    duration = word.end_ms - word.start_ms
    step = _LINE_COLUMNS if word.text.isascii() else _LINE_COLUMNS // 2
    space = word.space
    for first in range(0, length, step):
        last = min(first + step, length)
        start_ms = word.start_ms + duration * first // length
        end_ms = word.start_ms + duration * last // length
        yield PlacedWord(space, word.text[first:last], start_ms, end_ms)
        space = ""


def _cues(run: Run) -> Iterator[Run]:
    """Cut a run at its best break, again and again, until each part fits a cue."""
    is_brief = run[-1].end_ms - run[0].start_ms <= _LONGEST_CUE_MS
    if len(run) == 1 or (is_brief and _lines(run)):
        yield run
    else:
        cut = _breaks(run)[0]
        yield from _cues(run[:cut])
        yield from _cues(run[cut:])


def _lines(run: Run) -> list[Run]:
    """Return the run as one line or two, or as none if it does not fit on two."""
    if _fits_a_line(run):
        return [run]
    for cut in _breaks(run):
        if _fits_a_line(run[:cut]) and _fits_a_line(run[cut:]):
            return [run[:cut], run[cut:]]
    return []


def _breaks(run: Run) -> list[int]:
    """Return the places between the run's words, the best first: near the middle, and after a clause."""
    columns_through = list(accumulate(_columns(word.space + word.text) for word in run))

    def cost(cut: int) -> float:
        from_middle = abs(columns_through[cut - 1] / columns_through[-1] - 0.5)
        if _CLAUSE_END.match(run[cut - 1].text):
            return from_middle - _CLAUSE_WORTH
        return from_middle

    return sorted(range(1, len(run)), key=cost)


def _fits_a_line(run: Run) -> bool:
    return _columns(text_of(run)) <= _LINE_COLUMNS


def _columns(text: str) -> int:
    if text.isascii():
        return len(text)
    wide = [character for character in text if unicodedata.east_asian_width(character) in ("W", "F")]
    return len(text) + len(wide)


def _clock(time_ms: int, format: SubtitleFormat) -> str:
    seconds, milliseconds = divmod(time_ms, 1000)
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    point = "." if format == "vtt" else ","
    return f"{hours:02}:{minutes:02}:{seconds:02}{point}{milliseconds:03}"
