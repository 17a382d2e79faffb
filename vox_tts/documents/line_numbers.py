"""The numbers in the margin of preformatted verse, which no markup labels."""

from itertools import pairwise

import regex

_IN_MARGIN = regex.compile(r"(?r)(?<=\S)[^\S\n]{3,}+(?P<number>\d{0,4}[05])\s*")
_STEPS = (5, 10)
_LEEWAY = 2  # lines, since a verse that is printed on two counts once


def without_line_numbers(text: str) -> tuple[str, list[str]]:
    """Return the text without its line numbers, and those. Numbers at the ends of lines are such if they count them."""
    lines = text.split("\n")
    filled = [index for index, line in enumerate(lines) if line.strip()]
    matches = {place: _IN_MARGIN.match(lines[index]) for place, index in enumerate(filled)}
    numbered = {place: found for place, found in matches.items() if found}
    counting = 0
    for (place, found), (next_place, next_found) in pairwise(numbered.items()):
        step = int(next_found["number"]) - int(found["number"])
        if step in _STEPS and abs(next_place - place - step) <= _LEEWAY:
            counting += 1
    if counting * 2 < len(numbered):
        return text, []
    for place, found in numbered.items():
        lines[filled[place]] = found.string[: found.start()]
    return "\n".join(lines), [found["number"] for found in numbered.values()]
