"""Cutting a segment's clean text in two, and joining short ones, where a model needs other lengths."""

from bisect import bisect_right
from dataclasses import replace
from itertools import accumulate

import regex

from vox_tts.text.characters import PARAGRAPH
from vox_tts.text.cutting import TARGET_MILLISECONDS, Ending, best_cut
from vox_tts.text.packing import TextSegment
from vox_tts.text.sentences import Sentences
from vox_tts.text.writing import SPEAKABLE, character_milliseconds, join, milliseconds, missing_full_stop

_BRACKETED = regex.compile(r"[(（]([^()（）]*+)(?:[)）]|(?=[(（])|$)")
_FEW_WORDS = 2


def divide(text: str, shortest: float, target: float, longest: float) -> tuple[TextSegment, str]:
    """A first part, whose estimate in milliseconds is near `target` and at most `longest`, and the rest.

    It ends at a sentence if one ends after `shortest`, and else at a clause or a word.
    """
    elapsed = list(accumulate(map(character_milliseconds, text)))
    earliest, aim, latest = (bisect_right(elapsed, limit) for limit in (shortest, target, longest))
    ends = [end for end in _sentence_ends(text) if earliest < end <= latest]
    ending: Ending
    if ends:
        place, ending = min(ends, key=lambda end: abs(end - aim)), "sentence"
    else:
        place, ending = best_cut(text.replace(". ", "._"), earliest, aim, latest)  # never after "Dr."
    rest = _without_leading_brackets(text[place:].strip())
    return TextSegment(text[:place].strip(), ending), rest if SPEAKABLE.search(rest) else ""


def _sentence_ends(text: str) -> list[int]:
    sentences = list(Sentences().feed(text + PARAGRAPH, ""))
    ends = accumulate(len(sentence.text) for sentence in sentences)
    return [end for end, sentence in zip(ends, sentences, strict=True) if sentence.ending == "sentence"]


def _without_leading_brackets(text: str) -> str:
    """The model would take what they hold for a style."""
    while found := _BRACKETED.match(text):
        rest = text[found.end() :]
        text = (join([found[1], rest]) if rest[:1].isalnum() else found[1] + rest).strip()
    return text


def joined_if_short(one: TextSegment, following: TextSegment, shortest: float) -> TextSegment | None:
    """Both as one, if either is a word or two of under `shortest` milliseconds, and no mark or heading parts them."""
    is_parted = one.ending == "heading" or following.opens_scene or following.pause_before is not None
    if is_parted or one.voice != following.voice or not (one.text and following.text):
        return None
    if not any(
        len(text.split()) <= _FEW_WORDS and milliseconds(text) < shortest for text in (one.text, following.text)
    ):
        return None
    stop = "" if one.ending == "word" else missing_full_stop(one.text)
    text = join([one.text + stop, following.text])
    if milliseconds(text) > TARGET_MILLISECONDS:
        return None
    return replace(one, text=text, ending=following.ending, pause_after=following.pause_after)
