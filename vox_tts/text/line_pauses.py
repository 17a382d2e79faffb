"""The pauses between a book's lines and cells: verse, a list without bullets, or a speaker's name and the speech.

They are punctuation, and do not end a segment, since the model makes little of a very short text.
"""

from collections.abc import Sequence
from itertools import pairwise

import regex

from vox_tts.text.characters import CELL, WRAP
from vox_tts.text.writing_systems import CLAUSE_MARKS, STOPS, UNSPACED, is_punctuated, is_unspaced, missing_full_stop

_COMMA = f" {CELL} "  # `SpaceNormalizer` makes it the script's comma, once it knows what is spoken on both sides
_NARROWEST_WRAP = 45  # columns; most lines of verse are shorter

_CAPITALIZED = r"\p{Lu}[\p{L}\p{M}'’.\-]*+"
_NAME = regex.compile(rf"{_CAPITALIZED}(?: {_CAPITALIZED}){{0,2}}|[{UNSPACED}]{{1,4}}")
_SMALL_START = regex.compile(r"\p{Ll}")
_MID_SENTENCE = regex.compile(r"[\p{Ll}\p{Lo}]")  # a small letter, or one of a script without capitals
_LEADING_PUNCTUATION = regex.compile(rf"[{STOPS}{CLAUSE_MARKS}]")


def join_lines(lines: Sequence[str]) -> str:
    """Join a paragraph's lines with a pause after each, except where prose was only wrapped."""
    is_wrapped = any(_is_full(line) and _MID_SENTENCE.match(following) for line, following in pairwise(lines))
    parts = []
    for line, following in pairwise(lines):
        joint = WRAP if is_wrapped and _is_full(line) else _pause_after(line, following)
        parts.append(line + joint)
    return "".join([*parts, *lines[-1:]])


def join_cells(cells: Sequence[str]) -> str:
    """Join a row's cells with commas. A name before a speech, as in a play, gets a full stop."""
    texts = []
    for cell in cells:
        lines = [line.strip() for line in cell.split("\n") if line.strip()]
        texts.append(join_lines(lines))
    if len(texts) > 1 and _NAME.fullmatch(texts[0]) and is_punctuated(texts[-1]):
        texts[0] += missing_full_stop(texts[0])
    return _COMMA.join(texts)


def _pause_after(line: str, following: str) -> str:
    if is_punctuated(line) or line.endswith(("-", "‐", "–")) or _LEADING_PUNCTUATION.match(following):
        return WRAP
    if _NAME.fullmatch(line) and not _SMALL_START.match(following):
        return missing_full_stop(line) + WRAP
    return _COMMA


def _is_full(line: str) -> bool:
    """Whether the line is unpunctuated, and wide enough to have been wrapped. A Chinese character takes two columns."""
    return not is_punctuated(line) and len(line) + sum(map(is_unspaced, line)) >= _NARROWEST_WRAP
