"""Telling the line ends that an author made, in verse and after a speaker's name, from those of wrapped prose."""

from collections.abc import Iterator
from itertools import groupby, pairwise
from statistics import median

import regex

from vox_tts.text.block_markup import BULLETS
from vox_tts.text.structure import Prose
from vox_tts.text.writing_systems import CLOSERS, STOPS, UNSPACED

# In characters.
_USUAL_WRAP = 60
_NARROWEST_WRAP = 28
_LONGEST_VERSE = 90
_LONGEST_NAME = 30
_LONGEST_UNSPACED_VERSE = 16

_FEWEST_WRAPS = 3  # that show how wide a text is
_SURE_STANZA = 5  # lines that would not all start with a capital by chance

# What only Markdown's reader makes sense of, or lays out well already.
_MARKUP = regex.compile(
    rf"""(?mx)
    [`<$\\|] | \*\* | ~~ | \] [(\[] | \[ [\^\d] | &\#?\w++; | www\.
    | ^ \ *+ (?: [{BULLETS}] \s | [>\#\u3000] | \d++ [.)、] | [-=*_~\ ]{{3,}}+ \r? $ )
    | \p{{L}} - \r? $
    """
)
_EMPHASIS = regex.compile(r"(?<![\p{L}\p{N}])([_*])(?=\S)([^_*]++)(?<=\S)\1(?![\p{L}\p{N}])")
_CAPITAL = regex.compile(r"[\W_]*+\p{Lu}")
_UNSPACED = regex.compile(f"[{UNSPACED}]")
_ENDS_SENTENCE = regex.compile(rf"(?r)[{STOPS}][{CLOSERS}_]*\s*")


def _wrap_width(lines: list[str]) -> float:
    """Return the usual length of a line that a sentence runs over."""
    lengths = [len(line.rstrip()) for line, after in pairwise(lines) if after[0].islower()]
    lengths = [length for length in lengths if length >= _NARROWEST_WRAP]
    if len(lengths) < _FEWEST_WRAPS:
        return _USUAL_WRAP
    return min(median(lengths), _USUAL_WRAP)


def find_broken_lines(lines: list[str]) -> Iterator[tuple[range, Prose]]:
    """Yield each stanza and speaker's name: the lines that it takes, and its paragraph."""
    width = _wrap_width(lines)
    end = 0
    for is_blank, group in groupby(lines, str.isspace):
        block = list(group)
        start = end
        end += len(block)
        if is_blank or len(block) < 2:
            continue
        if _is_verse(block, width):
            found = [range(start, end)]
        else:
            found = [range(start + index, start + index + 1) for index in _find_names(block, width)]
        if found and not _MARKUP.search("".join(block)):
            for taken in found:
                text = "\n".join(lines[index].strip() for index in taken)
                yield taken, Prose(_EMPHASIS.sub(r"\2", text))


def _is_verse(block: list[str], width: float) -> bool:
    lines = [line.strip() for line in block]
    longest = max(map(len, lines))
    if longest > _LONGEST_VERSE or all(_ENDS_SENTENCE.match(line) for line in lines[:-1]):
        return False
    if _UNSPACED.search(lines[0]):
        return longest <= _LONGEST_UNSPACED_VERSE
    if all(_CAPITAL.match(line) for line in lines[1:]):
        is_sure = len(lines) >= _SURE_STANZA and not lines[0].isupper()
        return is_sure or _count_early_ends(block, width) > 0
    # Without capitals, only very short lines that make no sentence, or a ragged edge, show it.
    if len(lines) < 3 or longest >= _USUAL_WRAP:
        return False
    is_list = longest < _NARROWEST_WRAP and not _ENDS_SENTENCE.match(lines[-1])
    return is_list or _count_early_ends(block, longest) >= len(lines) / 2


def _count_early_ends(block: list[str], width: float) -> int:
    """Count the lines that had room for the next one's first word."""
    return sum(len(line.strip()) + len(after.split()[0]) + 1 < 0.9 * width for line, after in pairwise(block))


def _find_names(block: list[str], width: float) -> Iterator[int]:
    """Yield the short lines that open a paragraph or are in capitals, and have a sentence under them."""
    for index, line in enumerate(block[:-1]):
        if index and not (line.isupper() and _ENDS_SENTENCE.match(block[index - 1])):
            continue
        is_short = len(line.strip()) <= _LONGEST_NAME and _count_early_ends(block[index : index + 2], width)
        if is_short and _CAPITAL.match(line) and _CAPITAL.match(block[index + 1]) and not _ENDS_SENTENCE.match(line):
            yield index
