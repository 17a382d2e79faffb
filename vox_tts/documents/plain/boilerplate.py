"""Cutting Project Gutenberg's header and licence from the book between them."""

from vox_tts.documents.gutenberg import HEADER, LICENCE, is_credit, is_end, is_start

_LONGEST_HEADER = 600  # lines
_LONGEST_CREDIT = 8  # lines


def split_boilerplate(lines: list[str], uncuttable: set[int]) -> list[tuple[str | None, list[str]]]:
    """Return the text's runs of lines, each with what it is if it is boilerplate. A file may hold several books."""
    cuts: list[tuple[int, str | None]] = [(0, None)]
    for index, line in enumerate(lines):
        is_near = "*" in line or "Gutenberg" in line or "GUTENBERG" in line
        if not is_near or index in uncuttable or index < cuts[-1][0]:
            continue
        if is_end(line) and cuts[-1][1] != LICENCE:
            cuts.append((index, LICENCE))
        elif is_start(line):
            if len(cuts) == 1 and _is_header(lines, index):
                cuts = [(0, HEADER)]
            elif cuts[-1][1] is None:
                cuts.append((index, HEADER))
            cuts.append((_start_of_book(lines, index), None))
    ends = [start for start, _ in cuts[1:]] + [len(lines)]
    return [(kind, lines[start:end]) for (start, kind), end in zip(cuts, ends, strict=True)]


def _is_header(lines: list[str], end: int) -> bool:
    """Whether the lines before the start are Project Gutenberg's, and not something that was put in front of them."""
    if end > _LONGEST_HEADER:
        return False
    text = "".join(lines[:end]).casefold()
    return "gutenberg" in text or "title:" in text or not text.strip()


def _start_of_book(lines: list[str], index: int) -> int:
    """Return the index after the starting line, which may be wrapped, and after the credit for the transcription."""
    start = index + 1
    is_wrapped = not lines[index].rstrip().endswith("*") and "".join(lines[start : start + 1]).rstrip().endswith("***")
    start += is_wrapped
    first = start
    while first < len(lines) and lines[first].isspace():
        first += 1
    for end in range(first, min(first + _LONGEST_CREDIT, len(lines))):
        if lines[end].isspace():
            return end if is_credit("".join(lines[first:end])) else start
    return start
