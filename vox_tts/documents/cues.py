"""The reader for subtitle files: webvtt-py reads each cue's line of times, which an SRT writes with commas.

Given a whole file, the library skips a damaged cue in silence. So the file is split into cues here, and one whose times
it can't read is refused with its line.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import regex
from webvtt.errors import MalformedCaptionError
from webvtt.models import Timestamp
from webvtt.vtt import WebVTTCueBlock

from vox_tts.documents.cue_text import read_turns, without_tags
from vox_tts.documents.document import Cue, Document
from vox_tts.errors import InvalidRequestError
from vox_tts.utils.textfile import decode_text

_MOST_HOURS = 24
_ROLL_MS = 10  # how long YouTube's automatic captions take to move a line up

_LINE_END = regex.compile(r"\r{0,2}\n|\r")  # CR CR LF is a CRLF that was converted again
_NOISE = regex.compile("[\ufeff\x1a]")  # the BOMs of files that were joined, and DOS's end of file
_NUMBER = regex.compile(r"-?[0-9]{1,20}")
_NOT_A_CUE = regex.compile(r"(?:WEBVTT|NOTE)(?:\s|$)|(?:STYLE|REGION)$|Region:|Style:|::cue|X-TIMESTAMP-MAP")
_TIMES = regex.compile(  # whole or broken
    r"""(?x)
    (?! NOTE \s ) (?= .*--> ) .*? \d[:：]\d
    | [\d:]++ [,.] \d{3} (?<= :.* ) [\s\p{Pd}>→]++ [\d:]++ (?<= :\d* ) [,.] \d{3} (?: $ | \s++ \w++ : )  # no arrow
    """
)
_WHOLE_SECONDS = regex.compile(r"(?<=:\d\d?:\d\d?)(?![\d.])")
_SETTINGS = regex.compile(r"(?:\s++[A-Za-z][\w\-]*+:\S*+)*+")  # align:start, or SRT's X1:40

_BROKEN = "a cue's times are missing or broken. Write them as 00:01:02,500 --> 00:01:04,000, on their own line"
_OUTSIDE = "this text is in no cue. Put a line of times before it, or remove the blank line that parts it from its cue"


@dataclass
class _Block:
    """Lines that belong together, stripped. `line` is the number of the first."""

    line: int
    lines: list[str]

    @property
    def has_times(self) -> bool:
        return any(map(_TIMES.match, self.lines[:2]))

    @property
    def is_numbered(self) -> bool:
        return bool(_NUMBER.fullmatch(self.lines[0]))


@dataclass
class _Caption:
    start_ms: int
    end_ms: int
    lines: list[str]


class _DamageError(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


def read_subtitles(data: bytes, name: str, encoding: str | None) -> Document:
    text = _NOISE.sub("", decode_text(data, name, encoding))
    is_vtt = text.lstrip().startswith("WEBVTT") or name.lower().endswith(".vtt")
    lines = _LINE_END.split(text)
    step = 1 if any(lines[1::2]) else 2  # each line end may have been doubled
    try:
        captions = _read_captions(lines[::step], is_vtt)
    except _DamageError as error:
        raise InvalidRequestError(f"{name}, line {1 + step * (error.line - 1)}: {error}.") from error

    left_out: Counter[str] = Counter()
    cues = []
    for number, (previous, caption) in enumerate(pairwise([_Caption(0, 0, []), *captions]), 1):
        lines = caption.lines[1:] if _rolls_up(previous, caption) else caption.lines
        turns = read_turns("\n".join(lines), left_out, is_vtt=is_vtt)
        if turns:
            cues.append(Cue(number, caption.start_ms, caption.end_ms, turns))
    if not cues:
        raise InvalidRequestError(f"{name} is a subtitle file without any cue that has words to say.")
    cues.sort(key=lambda cue: cue.start_ms)
    return Document((), left_out=left_out, cues=tuple(cues))


def _read_captions(lines: list[str], is_vtt: bool) -> list[_Caption]:
    captions: list[_Caption] = []
    for block, following in pairwise([*_split_blocks(lines), _Block(0, [""])]):
        is_lone_number = block.is_numbered and len(block.lines) == 1
        is_skipped = is_vtt and _NOT_A_CUE.match(block.lines[0])
        if block.has_times:
            captions.append(_read_caption(block, is_cut_off=block.line + len(block.lines) > len(lines)))
            _refuse_swallowed_cue(block, following)
        elif is_skipped or (is_lone_number and _TIMES.match(following.lines[0])):
            continue
        elif block.is_numbered and not is_lone_number:
            raise _DamageError(block.line + 1, _BROKEN)
        elif captions and (not captions[-1].lines or lines[block.line - 2].isspace()):  # spaces end no cue
            captions[-1].lines += block.lines
        else:
            raise _DamageError(block.line, _OUTSIDE)
    return captions


def _split_blocks(lines: list[str]) -> list[_Block]:
    """Split at blank lines, and where a cue starts without one."""
    blocks = [_Block(1, [])]
    for number, line in enumerate(map(str.strip, lines), 1):
        block = blocks[-1]
        if not line:
            blocks.append(_Block(number + 1, []))
        elif not (_TIMES.match(line) and (len(block.lines) > 1 or block.has_times)):
            block.lines.append(line)
        elif _NUMBER.fullmatch(block.lines[-1]) and (block.is_numbered or not block.has_times):
            blocks.append(_Block(number - 1, [block.lines.pop(), line]))
        else:
            blocks.append(_Block(number, [line]))
    return [block for block in blocks if block.lines]


def _read_caption(block: _Block, *, is_cut_off: bool) -> _Caption:
    place = 0 if _TIMES.match(block.lines[0]) else 1  # after a number or an identifier
    times, *text = block.lines[place:]
    line = block.line + place
    cue = WebVTTCueBlock.from_lines([_WHOLE_SECONDS.sub(".0", times.replace(",", "."))])
    if not cue.start or not _SETTINGS.fullmatch(cue.settings) or regex.search(r"\d[,.]\d{4}", times):
        raise _DamageError(line, _BROKEN)
    if is_cut_off and not text and len(cue.end) < len(cue.start):
        raise _DamageError(line, "the file is cut off in a cue's times. Get a new copy")
    try:
        start_ms = Timestamp.from_string(cue.start).in_milliseconds()
        end_ms = Timestamp.from_string(cue.end).in_milliseconds()
    except (MalformedCaptionError, ValueError) as error:
        raise _DamageError(line, _BROKEN) from error
    if max(start_ms, end_ms) > _MOST_HOURS * 3_600_000:
        raise _DamageError(line, f"a cue's time is past {_MOST_HOURS} hours. Correct it, or split the file")
    if end_ms < start_ms:
        raise _DamageError(line, "a cue ends before it starts. Correct its times")
    return _Caption(start_ms, end_ms, text)


def _refuse_swallowed_cue(block: _Block, following: _Block) -> None:
    """Refuse a block that holds the next cue's number: that cue has lost both its times and its blank line."""
    if not block.is_numbered:
        return
    next_number = str(int(block.lines[0]) + 1)
    if next_number in block.lines[2:-1] and next_number != following.lines[0]:
        raise _DamageError(block.line + block.lines.index(next_number) + 1, _BROKEN)


def _rolls_up(previous: _Caption, caption: _Caption) -> bool:
    """Whether a cue's first line is only the last one of the cue before, moved up, as in YouTube's captions."""
    shortest = min(previous.end_ms - previous.start_ms, caption.end_ms - caption.start_ms)
    if shortest > _ROLL_MS or not previous.lines or not caption.lines:
        return False
    return without_tags(previous.lines[-1]) == without_tags(caption.lines[0])
