"""Telling a note's mark from a power, and from a link that is part of its sentence."""

import regex

_LABEL = r"(?:\d{1,4}|[a-z]|[ivx]{1,5}|[注註]\d{0,4})"
_LABELS = rf"{_LABEL}(?:[,;–\-\s]+{_LABEL})*"
_SYMBOLS = regex.compile(r"[*†‡]+|[⁰¹²³⁴-⁹①-⑳]+")
_BRACKETED = regex.compile(rf"(?:[\[(（〔【]{_LABELS}[\])）〕】],?\s?)+")
_BARE = regex.compile(_LABELS)
_NUMBERS = regex.compile(r"\(?\d{1,4}(?:[,;–\-\s]+\d{1,4})*\)?")
_NOTE_ADDRESS = regex.compile(r"(?i)note|(?<![a-z])(?:fn|ftn|edn)|#[nf][-_]?\d*+$")
_IN_SENTENCE = regex.compile(r"(?r)(?:^|[\p{L}\d,]\s)\s*")  # where a word could stand

# What a raised number follows if it marks a note: punctuation, a year, or a word that is no unit or function.
_MEASURE = (
    r"(?i:sinh?|cosh?|tanh?|cot|sec|csc|log|mol|rad|inch(?:es)?|foot|feet|yards?|miles?|\p{L}*met(?:er|re)s?|米|尺)"
)
_BEFORE_CENTS = regex.compile(r"(?r)\p{Sc}\d+[.,]")
_BEFORE_A_MARK = regex.compile(
    rf"""(?rx)
    [.,;:!?…。，、！？」』”’"»]
    | \b (?: 1[5-9]\d\d | 20[0-3]\d )
    | (?: \b \p{{L}} [\p{{L}}\p{{M}}]{{2,}} | [\p{{Han}}\p{{Hiragana}}\p{{Katakana}}\p{{Hangul}}] )
      (?<! (?<!\p{{Latin}}) {_MEASURE} )
    """
)
_BETWEEN_SENTENCES = regex.compile(r"(?r)(?:^|[.;:!?”]\s)\s*")
_ISOTOPE = regex.compile(r"\p{Lu}\p{Ll}?(?!\p{Ll})")  # what follows the 14 of ¹⁴C
_OPERATOR = regex.compile(r"\s*[=+−×÷/⁄]")
_INTEGER = regex.compile(r"[-−–]?\d+")
_RAISED = str.maketrans("0123456789-−–", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻⁻")
_EXPONENT = regex.compile(r"[-−]?\d*[nkx]|[-−]?\d+[.,]\d+|[-−][a-z]|\w{1,3}(?:\s?[-−+/]\s?\w{1,3})+")
_BASE = regex.compile(r"(?r)[\d)]|(?<!\p{L})\p{L}")


def is_linked_mark(label: str, before: str, address: str, *, is_raised: bool) -> bool:
    """Whether a link is a note's mark. `before` is the end of the text before it on its line."""
    if _SYMBOLS.fullmatch(label):
        return True
    leads_to_note = bool(_NOTE_ADDRESS.search(address))
    is_in_sentence = bool(_IN_SENTENCE.match(before))
    if _BRACKETED.fullmatch(label):
        is_reference = is_in_sentence or label.startswith(("(", "（"))  # as in "see Eq. (3)"
        return is_raised or leads_to_note or not is_reference
    return bool(_BARE.fullmatch(label)) and (is_raised or (leads_to_note and not is_in_sentence))


def is_raised_mark(label: str, before: str, after: str, *, follows_marks: bool) -> bool:
    """Whether a superscript that is no link is a note's mark, given the text on both sides of it.

    Args:
        follows_marks: Whether the page has had a mark. Notes count from 1, so until then a 2 or a 3 is a power.
    """
    if label == "," or (label.startswith(("[", "〔", "【")) and _BRACKETED.fullmatch(label)):
        return True
    if not (_NUMBERS.fullmatch(label) or _SYMBOLS.fullmatch(label) or _BRACKETED.fullmatch(label)):
        return False
    if _OPERATOR.match(after) or (label in ("2", "3") and before[-1:].isalnum() and not follows_marks):
        return False
    if _BETWEEN_SENTENCES.match(before):  # as a verse's number is
        return not _ISOTOPE.match(after)
    return bool(_BEFORE_A_MARK.match(before)) and not _BEFORE_CENTS.match(before)


def read_superscript(text: str, before: str, after: str) -> str:
    """Return a superscript as plain text. A power stays one, or 10⁶ would be 106, but the end of "1st" is lowered."""
    if text.isdecimal() and after.startswith(("/", "⁄")) and not before[-1:].isalpha():  # a numerator
        return f" {text}" if before[-1:].isdecimal() else text
    if _INTEGER.fullmatch(text) and not _BEFORE_CENTS.match(before):
        return text.translate(_RAISED)
    if _EXPONENT.fullmatch(text) and _BASE.match(before):
        return f"^{text}" if text.isalnum() else f"^({text})"
    return text
