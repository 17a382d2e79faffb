"""Subtitles: grouping timed words into sentences and cues, and writing those as SRT or WebVTT."""

import html
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, zip_longest
from typing import Literal, NamedTuple

import regex
from icu4py.breakers import CharacterBreaker, LineBreaker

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
_LOCALE = "und@lb=strict"  # any language; no line starts with a small kana
# SRT has no escapes. A word joiner, which has no width, goes after what a player would take for the start of markup.
_SRT_SYNTAX = regex.compile(
    r"""(?sx)
    < (?= [/\p{L}] | \S.*> )                      # a tag
    | \{ (?= \\ | [a-zA-Z]: )                     # a style
    | \\ (?= [Nnh] | [^{}]*\} )                   # a break, a hard space, or a style's command
    | & (?= (?: \#\w+ | [a-zA-Z]{2,}[0-9]* ) ; )  # an entity
    | -- (?= > )                                  # a time
    """
)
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
        cues.extend(_cues(_unbreakable_parts(sentence)))

    timed = []
    for cue, following in zip_longest(cues, cues[1:]):
        start = cue[0].start_ms
        end = cue[-1].end_ms
        if following:  # a brief cue lingers, so that it can be read
            end = max(end, min(start + _SHORTEST_CUE_MS, following[0].start_ms))
        timed.append((cue, start, end))
    return _file(timed, format)


def compose_as_given(cues: Iterable[tuple[str, int, int]], format: SubtitleFormat) -> str:
    """Return a subtitle file with exactly these cues, each a text with its start and end in ms."""
    timed = []
    for text, start, end in cues:
        words = [PlacedWord(" ", word, start, end) for word in text.split()]
        timed.append((_unbreakable_parts(words), start, end))
    return _file(timed, format)


def _file(cues: Iterable[tuple[Run, int, int]], format: SubtitleFormat) -> str:
    blocks = ["WEBVTT\n"] if format == "vtt" else []
    for number, (cue, start, end) in enumerate(cues, 1):
        lines = _lines(cue) or [cue]
        content = _escaped("\n".join(text_of(line) for line in lines), format)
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


def _escaped(text: str, format: SubtitleFormat) -> str:
    if format == "vtt":
        return html.escape(text, quote=False)
    return _SRT_SYNTAX.sub(rf"\g<0>{_WORD_JOINER}", text)


def _unbreakable_parts(run: Run) -> Run:
    """Return the run in parts that each fit a line. Words that Unicode's rules (UAX #14) keep together are one part."""
    breaks = set(accumulate(map(len, LineBreaker(text_of(run), _LOCALE))))
    groups = [[run[0]]]
    position = len(run[0].text)
    for word in run[1:]:
        position += len(word.space)
        if position in breaks:
            groups.append([])
        groups[-1].append(word)
        position += len(word.text)

    parts: list[PlacedWord] = []
    for group in groups:
        part = group[0]._replace(text=text_of(group), end_ms=group[-1].end_ms)
        if _fits_a_line([part]):
            parts.append(part)
        else:
            parts.extend(_cut_long_word(part))
    return parts


def _cut_long_word(word: PlacedWord) -> Iterator[PlacedWord]:
    """Cut a word into lines, and share its time out between them."""
    length = len(word.text)
    duration = word.end_ms - word.start_ms
    space = word.space
    done = 0  # characters
    for line in _wrapped(word.text):
        start_ms = word.start_ms + duration * done // length
        done += len(line)
        end_ms = word.start_ms + duration * done // length
        yield PlacedWord(space, line, start_ms, end_ms)
        space = ""


def _wrapped(text: str) -> Iterator[str]:
    """Yield a text in full lines, broken where Unicode allows, and failing that between characters."""
    pieces: list[str] = []
    for piece in LineBreaker(text, _LOCALE):
        if _columns(piece) <= _LINE_COLUMNS:
            pieces.append(piece)
        else:
            pieces.extend(CharacterBreaker(piece, _LOCALE))

    line = ""
    for piece in pieces:
        if line and _columns(line + piece) > _LINE_COLUMNS:
            yield line
            line = ""
        line += piece
    yield line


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
    if _columns(text_of(run)) > 2 * _LINE_COLUMNS + 1:  # with a space between; trying every break would be quadratic
        return []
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
