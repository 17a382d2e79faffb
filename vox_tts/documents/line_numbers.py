"""The numbers in the margin of verse in a plain or preformatted text, which no markup labels."""

from itertools import pairwise

import regex

_IN_MARGIN = regex.compile(r"(?r)(?<=\S[ \t]*+)  (\d{1,5})\s*+")
_STEPS = (5, 10)


def without_line_numbers(lines: list[str]) -> tuple[list[str], list[str]]:
    """Return the lines without the numbers that count them by fives or tens, and those numbers. Line ends are kept."""
    numbers = {index: found for index, line in enumerate(lines) if (found := _IN_MARGIN.match(line))}
    next_of = {}  # the line of each number that is counted on from, and that of the next
    for before, after in pairwise(numbers):
        number = int(numbers[after][1])
        step = number - int(numbers[before][1])
        if step in _STEPS and number % step == 0 and step - 1 <= after - before <= 3 * step:
            next_of[before] = after
    if next_of.keys().isdisjoint(next_of.values()):  # never three in a row, so they may be a table's figures
        return lines, []
    counting = sorted({*next_of, *next_of.values()})
    kept = list(lines)
    for index in counting:
        kept[index] = lines[index][: numbers[index].start()].rstrip() + "\n"
    return kept, [numbers[index][1] for index in counting]
