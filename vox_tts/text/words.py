"""A text's words as they were written, followed through whatever is said in their place."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import regex

from vox_tts.text.writing import SPEAKABLE, THAI_OR_LAO, milliseconds

_ALONE = rf"[\p{{scx=Han}}\p{{Hiragana}}\p{{Katakana}}\u30fc{THAI_OR_LAO}\p{{Khmer}}\p{{Myanmar}}]"
_CHARACTER = rf"(?=[\p{{L}}\p{{N}}]){_ALONE}"  # a word by itself
_OPENING = r"[\p{Ps}\p{Pi}\p{Sc}]"
_MARKS = r"[^\s\p{L}\p{N}]"
# Punctuation belongs to the word before it, unless it opens something.
_WORD = regex.compile(
    rf"{_MARKS}*+(?={_CHARACTER})\X(?:(?!{_OPENING}){_MARKS})*+"
    rf"|\S(?:(?!{_OPENING}*+{_CHARACTER})(?!(?<=[，。、；：！？])[\p{{L}}\p{{N}}])\S)*+"
)

Edit = tuple[int, int, str]  # the start and end of what is replaced, and its replacement


class Word(NamedTuple):
    """A word as it was written, and when it is heard."""

    word: str
    start_ms: int
    end_ms: int


class Written(NamedTuple):
    """`letters` is how many of the spoken text's letters and digits are this word's. Its neighbours have the rest."""

    word: str
    letters: int


def split_words(text: str) -> list[str]:
    """One for each run between spaces, or for each character in a script without spaces."""
    return _WORD.findall(text)


def count_letters(text: str) -> int:
    return len(SPEAKABLE.findall(text))


def as_written(text: str) -> tuple[Written, ...]:
    return tuple(Written(word, count_letters(word)) for word in split_words(text))


def after_edits(words: Sequence[Written], text: str, edits: Iterable[Edit]) -> tuple[Written, ...]:
    """`words` are those of `text`. A replacement goes to the words whose letters it replaces."""
    places = [letter.start() for letter in SPEAKABLE.finditer(text)]
    owners = [index for index, word in enumerate(words) for _ in range(word.letters)]
    letters = [word.letters for word in words]
    for start, end, replacement in edits:
        first, last = bisect_right(places, start - 1), bisect_right(places, end - 1)
        weights: dict[int, int] = {}
        for owner, place in zip(owners[first:last], places[first:last], strict=False):
            letters[owner] -= 1
            weights[owner] = weights.get(owner, 0) + milliseconds(text[place])
        weights = weights or {_owner_of_mark(words, text, start, owners[first - 1] if first else -1): 1}
        for owner, share in zip(weights, _share(replacement, list(weights.values())), strict=True):
            letters[owner] += share
    return tuple(Written(word.word, count) for word, count in zip(words, letters, strict=True))


def with_edits(text: str, edits: Iterable[Edit]) -> str:
    parts: list[str] = []
    position = 0
    for start, end, replacement in edits:
        parts += text[position:start], replacement
        position = end
    return "".join(parts) + text[position:]


def take_words(words: Sequence[Written], letters: int) -> tuple[tuple[Written, ...], tuple[Written, ...]]:
    """The words that begin within so many letters, and the rest. The rest of one that is cut joins its successor."""
    ends = list(accumulate(word.letters for word in words))
    count = bisect_right(ends, letters)
    if count < len(words) and (over := ends[count] - letters) < words[count].letters:
        cut, *rest = words[count:]
        following = [Written(word, own + over) for word, own in rest[:1]]
        return (*words[:count], Written(cut.word, cut.letters - over)), (*following, *rest[1:])
    return tuple(words[:count]), tuple(words[count:])


def spoken_forms(words: Sequence[Written], text: str) -> list[str]:
    """`text` cut into what is said for each word. Spaces go with what follows them, and other marks stay behind."""
    places = [letter.start() for letter in SPEAKABLE.finditer(text)]
    forms, start = [], 0
    for word, count in zip(words, accumulate(word.letters for word in words), strict=True):
        end = start
        if word.letters:
            end = places[count] if count < len(places) else len(text)
            space = text.rfind(" ", places[min(count, len(places)) - 1], end)
            end = max(start, end if space < 0 else space)
        forms.append(text[start:end])
        start = end
    return forms


def _owner_of_mark(words: Sequence[Written], text: str, start: int, previous: int) -> int:
    """A mark that stands alone, as in "R & D", is a word without letters."""
    is_own_word = not text[start - 1 : start].strip()
    return min(max(previous + is_own_word, 0), len(words) - 1)


def _share(replacement: str, weights: list[int]) -> Iterator[int]:
    """Its letters, by whole words, in proportion to the weights. Each share has a word, if there are enough."""
    ends = [0, *accumulate(map(count_letters, split_words(replacement)))]
    taken = 0
    for left, weight in zip(reversed(range(len(weights))), accumulate(weights), strict=True):
        fair = ends[-1] * weight / sum(weights)
        choices = range(taken + 1, len(ends) - left) or [min(taken + 1, len(ends) - 1)]
        chosen = min(choices, key=lambda count: abs(ends[count] - fair)) if left else len(ends) - 1
        yield ends[chosen] - ends[taken]
        taken = chosen
