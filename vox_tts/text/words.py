"""A text's words as they were written, followed through the edits that change what is said.

Timestamps and subtitles show "$5" where the model was given "five dollars". So each written word keeps a count of the
spoken letters that are its own. Here a "letter" is a letter or a digit.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

import regex

from vox_tts.text.writing_systems import SPEAKABLE, THAI_OR_LAO, character_milliseconds

_SCRIPTS_WITHOUT_SPACES = rf"\p{{scx=Han}}\p{{Hiragana}}\p{{Katakana}}\u30fc{THAI_OR_LAO}\p{{Khmer}}\p{{Myanmar}}"
_ONE_CHARACTER_WORD = rf"(?=[\p{{L}}\p{{N}}])[{_SCRIPTS_WITHOUT_SPACES}]"
_OPENER = r"[\p{Ps}\p{Pi}\p{Sc}]"  # a bracket, a quote or a currency sign
_PUNCTUATION = r"[^\s\p{L}\p{N}]"
_LETTER_AFTER_CHINESE_PUNCTUATION = r"(?<=[，。、；：！？])[\p{L}\p{N}]"
# Punctuation belongs to the word before it, unless it opens something.
_WORD = regex.compile(
    rf"""(?x)
    {_PUNCTUATION}*+ (?={_ONE_CHARACTER_WORD}) \X (?: (?!{_OPENER}) {_PUNCTUATION} )*+
    | \S (?: (?! {_OPENER}*+ {_ONE_CHARACTER_WORD} ) (?!{_LETTER_AFTER_CHINESE_PUNCTUATION}) \S )*+
    """
)


class Edit(NamedTuple):
    """A replacement for `text[start:end]`."""

    start: int
    end: int
    replacement: str


class Word(NamedTuple):
    """A word as it was written, and when it is heard."""

    word: str
    start_ms: int
    end_ms: int


class WrittenWord(NamedTuple):
    """A word as it was written, and how many of the spoken text's letters are said for it."""

    word: str
    letters: int


def split_words(text: str) -> list[str]:
    """Split a text at its spaces. In a script without spaces, each character is a word."""
    return _WORD.findall(text)


def count_letters(text: str) -> int:
    """Count the letters and digits."""
    return len(SPEAKABLE.findall(text))


def as_written(text: str) -> tuple[WrittenWord, ...]:
    """Return the words of a text that is said as it is written."""
    return tuple(WrittenWord(word, count_letters(word)) for word in split_words(text))


def with_edits(text: str, edits: Iterable[Edit]) -> str:
    """Apply edits, which are in order and don't overlap."""
    parts = []
    position = 0
    for start, end, replacement in edits:
        parts.append(text[position:start])
        parts.append(replacement)
        position = end
    parts.append(text[position:])
    return "".join(parts)


def after_edits(words: Sequence[WrittenWord], text: str, edits: Iterable[Edit]) -> tuple[WrittenWord, ...]:
    """Return the `words` of `text` with their letters recounted. A replacement goes to the words that it replaces."""
    places = _letter_places(text)
    owners = []  # for each letter, the index of its word
    for index, word in enumerate(words):
        owners.extend([index] * word.letters)

    counts = [word.letters for word in words]
    for start, end, replacement in edits:
        first = bisect_left(places, start)
        last = bisect_left(places, end)
        weights: dict[int, int] = {}  # for each word, the milliseconds of it that are replaced
        for owner, place in zip(owners[first:last], places[first:last], strict=False):
            counts[owner] -= 1
            weights[owner] = weights.get(owner, 0) + character_milliseconds(text[place])
        if not weights:
            previous_word = owners[first - 1] if first else -1
            weights = {_owner_of_symbol(words, text, start, previous_word): 1}
        shares = _share_letters(replacement, list(weights.values()))
        for owner, share in zip(weights, shares, strict=True):
            counts[owner] += share
    return tuple(WrittenWord(word.word, count) for word, count in zip(words, counts, strict=True))


def take_words(words: Sequence[WrittenWord], letters: int) -> tuple[tuple[WrittenWord, ...], tuple[WrittenWord, ...]]:
    """Split words into those that begin within the first `letters` letters, and the rest.

    A word that straddles the boundary gives its remaining letters to the next word.
    """
    ends = list(accumulate(word.letters for word in words))
    count = bisect_right(ends, letters)
    taken = list(words[:count])
    rest = list(words[count:])
    if rest and ends[count] - rest[0].letters < letters:
        straddling = rest.pop(0)
        excess = ends[count] - letters
        taken.append(WrittenWord(straddling.word, straddling.letters - excess))
        if rest:
            rest[0] = WrittenWord(rest[0].word, rest[0].letters + excess)
    return tuple(taken), tuple(rest)


def spoken_forms(words: Sequence[WrittenWord], text: str) -> list[str]:
    """Cut `text` into what is said for each word. A space goes with the next word, and punctuation with the last."""
    places = _letter_places(text)
    forms = []
    start = 0
    letters = 0
    for word in words:
        letters += word.letters
        end = start
        if word.letters:
            end = max(start, _end_of_word(text, places, letters))
        forms.append(text[start:end])
        start = end
    return forms


def _letter_places(text: str) -> list[int]:
    return [letter.start() for letter in SPEAKABLE.finditer(text)]


def _end_of_word(text: str, places: list[int], letters: int) -> int:
    """Return where a word ends that has the last of the first `letters` letters: before the next one, or its space."""
    last_letter = places[min(letters, len(places)) - 1]
    next_letter = places[letters] if letters < len(places) else len(text)
    space = text.rfind(" ", last_letter, next_letter)
    return space if space >= 0 else next_letter


def _owner_of_symbol(words: Sequence[WrittenWord], text: str, place: int, previous_word: int) -> int:
    """Return the index of the word that a symbol belongs to. One that stands alone, as in "R & D", is its own word."""
    stands_alone = not text[place - 1 : place].strip()
    owner = previous_word + 1 if stands_alone else previous_word
    return min(max(owner, 0), len(words) - 1)


def _share_letters(replacement: str, weights: list[int]) -> list[int]:
    """Share out a replacement's letters by whole words, in proportion to the weights.

    Each share gets a word, if there are enough.
    """
    word_lengths = [count_letters(word) for word in split_words(replacement)]
    word_count = len(word_lengths)
    letters_in = [0, *accumulate(word_lengths)]  # the letters in the first n words
    shares = []
    taken = 0  # words
    for index, weight_so_far in enumerate(accumulate(weights[:-1])):
        fair = letters_in[-1] * weight_so_far / sum(weights)
        later_shares = len(weights) - 1 - index
        choices = range(taken + 1, word_count - later_shares + 1)
        one_more = min(taken + 1, word_count)
        chosen = min(choices, key=lambda count: abs(letters_in[count] - fair), default=one_more)
        shares.append(letters_in[chosen] - letters_in[taken])
        taken = chosen
    shares.append(letters_in[-1] - letters_in[taken])
    return shares
