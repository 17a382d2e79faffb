"""Resizing finished segments, for a model that needs other lengths: cutting one in two, and joining short ones."""

from dataclasses import replace

import regex

from vox_tts.text.characters import PARAGRAPH
from vox_tts.text.long_sentences import Cut, CutRange, best_cut
from vox_tts.text.segment import TARGET_MILLISECONDS, TextSegment
from vox_tts.text.sentences import SentenceSplitter
from vox_tts.text.writing_systems import SPEAKABLE, join, milliseconds, missing_full_stop

_BRACKETED = regex.compile(
    r"""(?x)
    [(（] (?P<inside> [^()（）]*+ )
    (?: [)）] | (?=[(（]) | $ )  # it need not be closed
    """
)
_FEW_WORDS = 2


def divide(text: str, shortest: float, target: float, longest: float) -> tuple[TextSegment, str]:
    """Cut clean text into a first part and the rest.

    The part's estimate, in milliseconds, is near `target` and at most `longest`. It ends at a sentence if one ends
    after `shortest`, and else at a clause or a word.
    """
    within = CutRange.from_milliseconds(text, shortest, target, longest)
    sentence_ends = [end for end in _sentence_ends(text) if within.allows(end)]
    if sentence_ends:
        cut = Cut(min(sentence_ends, key=within.distance), "sentence")
    else:
        cut = best_cut(text.replace(". ", "._"), within)  # with that space hidden, no cut falls after "Dr."

    first = TextSegment(text[: cut.place].strip(), cut.ending)
    rest = _without_leading_brackets(text[cut.place :].strip())
    if not SPEAKABLE.search(rest):
        rest = ""
    return first, rest


def joined_if_short(one: TextSegment, following: TextSegment, shortest: float) -> TextSegment | None:
    """Join two segments, if either is a word or two of under `shortest` milliseconds. Else return None.

    Segments that a mark or a heading parts are never joined.
    """
    if one.ending == "heading" or following.opens_scene:
        return None
    if following.pause_before is not None or one.voice != following.voice:
        return None
    if not one.text or not following.text:
        return None
    if not _is_short(one.text, shortest) and not _is_short(following.text, shortest):
        return None

    stop = "" if one.ending == "word" else missing_full_stop(one.text)
    text = join([one.text + stop, following.text])
    if milliseconds(text) > TARGET_MILLISECONDS:
        return None
    return replace(one, text=text, ending=following.ending, pause_after=following.pause_after)


def _is_short(text: str, shortest: float) -> bool:
    return len(text.split()) <= _FEW_WORDS and milliseconds(text) < shortest


def _sentence_ends(text: str) -> list[int]:
    ends = []
    position = 0
    for sentence in SentenceSplitter().feed(text + PARAGRAPH, ahead=""):
        position += len(sentence.text)
        if sentence.ending == "sentence":
            ends.append(position)
    return ends


def _without_leading_brackets(text: str) -> str:
    """Drop the brackets that open a text, and keep their words. The model would take those for a style."""
    while bracketed := _BRACKETED.match(text):
        inside = bracketed["inside"]
        rest = text[bracketed.end() :]
        text = join([inside, rest]) if rest[:1].isalnum() else inside + rest
        text = text.strip()
    return text
