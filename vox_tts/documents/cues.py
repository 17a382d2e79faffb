"""The reader for subtitle files, SRT and WebVTT: it finds each cue's times and lines.

The parsers in libraries skip a damaged cue, or add its times to the text before it, and know no line numbers. So every
line is accounted for here.
"""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import regex
from webvtt.errors import MalformedCaptionError
from webvtt.models import Timestamp

from vox_tts.documents.cue_text import read_turns, without_tags
from vox_tts.documents.document import Cue, Document
from vox_tts.errors import InvalidRequestError
from vox_tts.utils.textfile import decode_text

_MOST_HOURS = 24
_ROLL_MS = 10  # how long YouTube's automatic captions take to move a line up

_LINE_END = regex.compile(r"\r{0,2}\n|\r")  # CR CR LF is a CRLF that was converted again
_NOISE = regex.compile("[\ufeff\x1a]")  # the BOMs of files that were joined, and DOS's end of file
_TIME = r"(?:[0-9]++:){1,2}[0-9]++[,.][0-9]++|[0-9]++:[0-9]++:[0-9]++"
_SETTING = r"[A-Za-z][\w\-]*+:\S*+"  # align:start, or SRT's X1:40
_TIME_LINE = regex.compile(rf"({_TIME})\s*+-->\s*+({_TIME})(?:\s++{_SETTING})*+")
_LIKE_A_TIME_LINE = regex.compile(
    r"""(?x)
    (?= .*--> ) .*? \d[:：]\d
    | [\d:]++ [,.] \d{3} (?<= :.* ) [\s\p{Pd}>→]++ [\d:]++ (?<= :\d* ) [,.] \d{3} (?: $ | \s++ \w++ : )  # no arrow
    """
)
_NUMBER = regex.compile(r"-?[0-9]{1,20}")
_NOT_A_CUE = regex.compile(r"(?:WEBVTT|NOTE)(?:\s|$)|(?:STYLE|REGION)$|Region:|Style:|::cue|X-TIMESTAMP-MAP")

_BROKEN = "a cue's times are missing or broken. Write them as 00:01:02,500 --> 00:01:04,000, on their own line"
_OUTSIDE = "this text is in no cue. Put a line of times before it, or remove the blank line that parts it from its cue"


class _Line(NamedTuple):
    number: int
    text: str  # stripped
    is_empty: bool  # a line of spaces is not, and ends no cue


@dataclass
class _Block:
    """A line of times, and the lines from there to the next."""

    start_ms: int = 0
    end_ms: int = 0
    lines: list[_Line] = field(default_factory=list)
    label: str = ""  # the cue's number or identifier


class _DamageError(Exception):
    def __init__(self, line: _Line, problem: str) -> None:
        super().__init__(f"line {line.number}: {problem}")


def read_subtitles(data: bytes, name: str, encoding: str | None) -> Document:
    text = _NOISE.sub("", decode_text(data, name, encoding))
    is_vtt = text.lstrip().startswith("WEBVTT") or name.lower().endswith(".vtt")
    try:
        blocks = _read_blocks(_split_lines(text), is_vtt)
    except _DamageError as error:
        raise InvalidRequestError(f"{name}, {error}.") from error

    left_out: Counter[str] = Counter()
    cues = []
    for number, (previous, block) in enumerate(pairwise([_Block(), *blocks]), 1):
        lines = block.lines[1:] if _rolls_up(previous, block) else block.lines
        turns = read_turns("\n".join(line.text for line in lines), left_out, is_vtt=is_vtt)
        if turns:
            cues.append(Cue(number, block.start_ms, block.end_ms, turns))
    if not cues:
        raise InvalidRequestError(f"{name} is a subtitle file without any cue that has words to say.")
    cues.sort(key=lambda cue: cue.start_ms)
    return Document((), left_out=left_out, cues=tuple(cues))


def _split_lines(text: str) -> list[_Line]:
    lines = [_Line(number, line.strip(), not line) for number, line in enumerate(_LINE_END.split(text), 1)]
    is_double_spaced = all(line.is_empty for line in lines[1::2])
    return lines[::2] if is_double_spaced else lines


def _read_blocks(lines: list[_Line], is_vtt: bool) -> list[_Block]:
    """Return a block for each cue, with only the lines of its text."""
    head = _Block()
    blocks = [head]
    for line in lines:
        times = _TIME_LINE.fullmatch(line.text)
        if times:
            start_ms, end_ms = _read_times(line, times, is_last=line is lines[-1])
            label = _take_label(blocks[-1], is_vtt, is_head=blocks[-1] is head)
            blocks.append(_Block(start_ms, end_ms, label=label))
        elif _LIKE_A_TIME_LINE.match(line.text) and not (is_vtt and _NOT_A_CUE.match(line.text)):
            raise _DamageError(line, _BROKEN)
        else:
            blocks[-1].lines.append(line)

    _refuse_stray_text(head.lines, is_vtt)
    for block, following in pairwise([*blocks[1:], _Block()]):
        end = _end_of_text(block, following.label, is_vtt)
        _refuse_stray_text(block.lines[end:], is_vtt)
        del block.lines[end:]
    return blocks[1:]


def _read_times(line: _Line, times: regex.Match[str], *, is_last: bool) -> tuple[int, int]:
    start, end = times.groups()
    if is_last and len(end) < len(start):
        raise _DamageError(line, "the file is cut off in a cue's times. Get a new copy")
    try:
        start_ms = _milliseconds(start)
        end_ms = _milliseconds(end)
    except MalformedCaptionError as error:
        raise _DamageError(line, _BROKEN) from error
    if max(start_ms, end_ms) > _MOST_HOURS * 3_600_000:
        raise _DamageError(line, f"a cue's time is past {_MOST_HOURS} hours. Correct it, or split the file")
    if end_ms < start_ms:
        raise _DamageError(line, f"a cue ends at {end}, before it starts at {start}. Correct its times")
    return start_ms, end_ms


def _milliseconds(time: str) -> int:
    clock, _, fraction = time.replace(",", ".").partition(".")
    return Timestamp.from_string(f"{clock}.{fraction or 0}").in_milliseconds()


def _take_label(previous: _Block, is_vtt: bool, *, is_head: bool) -> str:
    """Remove a cue's number or identifier from the end of the block before it, and return it."""
    lines = previous.lines
    place = max((index for index, line in enumerate(lines) if line.text), default=None)
    if place is None:
        return ""
    label = lines[place].text
    touches_times = place == len(lines) - 1
    stands_apart = not lines[place - 1].text if place else is_head

    if not _NUMBER.fullmatch(label):
        is_label = is_vtt and stands_apart and touches_times
    elif touches_times:
        is_label = stands_apart or is_head or bool(previous.label)
    else:
        # With blank lines on both sides, it is the text of a cue that has no other, unless it is the next number.
        is_only_text = not is_head and not any(line.text for line in lines[:place])
        is_label = label == _next_number(previous) if is_only_text else stands_apart
    if not is_label:
        return ""
    del lines[place:]
    return label


def _next_number(block: _Block) -> str | None:
    return str(int(block.label) + 1) if _NUMBER.fullmatch(block.label) else None


def _end_of_text(block: _Block, next_label: str, is_vtt: bool) -> int:
    """Return how many of a block's lines are its cue's text, with any blank ones before that."""
    lines = block.lines
    # Where there is no blank line, only its number shows the start of a cue that has lost its times.
    missing_number = None if next_label == _next_number(block) else _next_number(block)
    has_text = False
    for index, line in enumerate(lines):
        if line.is_empty and has_text:
            return index
        if index:
            follows_blank = not lines[index - 1].text
            has_more = index + 1 < len(lines) and bool(lines[index + 1].text)
            if line.text == missing_number and (has_more or follows_blank):
                return index
            if follows_blank and is_vtt and _NOT_A_CUE.match(line.text):
                return index
        has_text = has_text or bool(line.text)
    return len(lines)


def _refuse_stray_text(lines: list[_Line], is_vtt: bool) -> None:
    """Refuse any text in these lines between cues, other than WebVTT's header, comments, styles and regions."""
    is_skipped = False
    for index, line in enumerate(lines):
        if line.is_empty:
            is_skipped = False
        elif is_vtt and _NOT_A_CUE.match(line.text):
            is_skipped = True
        elif line.text and not is_skipped:
            if not _NUMBER.fullmatch(line.text):
                raise _DamageError(line, _OUTSIDE)
            # After a cue's number, the fault is in the next line, if there is one.
            last_of_two = [each for each in lines[index : index + 2] if each.text][-1]
            raise _DamageError(last_of_two, _BROKEN)


def _rolls_up(previous: _Block, block: _Block) -> bool:
    """Whether a cue's first line is only the last one of the cue before, moved up, as in YouTube's captions."""
    shortest = min(previous.end_ms - previous.start_ms, block.end_ms - block.start_ms)
    shown = [line.text for line in previous.lines if line.text]
    if shortest > _ROLL_MS or not shown or not block.lines:
        return False
    return without_tags(shown[-1]) == without_tags(block.lines[0].text)
