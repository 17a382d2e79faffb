"""Putting the Roman numerals that number headings into digits, since the model would spell `XII` out."""

from dataclasses import replace

import regex

from vox_tts.text.segment import TextSegment
from vox_tts.text.words import Edit, with_edits

_HUNDREDS = ("", "C", "CC", "CCC")  # few books have more chapters, and D and M make words: MIX, DIV, CD, MD
_TENS = ("", "X", "XX", "XXX", "XL", "L", "LX", "LXX", "LXXX", "XC")
_UNITS = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
_VALUES = {_HUNDREDS[value // 100] + _TENS[value // 10 % 10] + _UNITS[value % 10]: value for value in range(1, 400)}
_ALSO_WORDS = frozenset({"C", "CC", "CI", "CLI", "CV", "L", "LI", "XL"})

_LABELS = r"""
    act | book | canto | chap\. | chapter | letter | part | psalm | scene | section | sonnet | stave | vol\. | volume
    | akt | aufzug | buch | kapitel | szene | teil | hoofdstuk | rozdział | глава | книга | том | часть
    | acte | chapitre | livre | partie | scène | tome | acto | atto | capitolo | cap[ií]tulo | escena | libro | parte
"""
_NUMERAL = regex.compile(
    rf"""(?x)
    (?: (?<= ^ | [.,:;—–\-]\ ? | \b[IVXLC]+\ ) (?P<label> (?i:{_LABELS}) ) \ (?P<numeral> [IVXLC]++ | [ivx]++ )
      | ^ (?P<numeral> [IVXLC]++ )
    )
    (?: (?= \.? $ | \.? (?: [:)—–] | \ [\-–—]\ ) | (?(label) [.,] | \. ) \ (?! \p{{Ll}} | \p{{Lu}}\. ) )  # no initial
      | (?= \ \P{{Ll}} ) (?P<runs_on>)  # into a title, of which it may be a word: I Am Legend
    )
    """
)
_LETTER_LABEL = regex.compile(r"[A-Z](?=$|[.:)])")
_LABEL_ALONE = regex.compile(r"(?:\w+ )?[IVXLC]+\.")


class HeadingNumerals:
    """Rewrites the numerals in one text's headings, which it is called with in turn.

    A numeral that may be a word, such as `C` or `XL`, counts only if an earlier heading had the number before it.
    """

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._next_letter = ""  # where headings run through the alphabet, as in an index

    def __call__(self, heading: TextSegment) -> TextSegment:
        edits = []
        for found in _NUMERAL.finditer(heading.text):
            value = _VALUES.get(found["numeral"].upper())
            if value is None or found["numeral"] == self._next_letter:
                continue
            if _is_plainly_a_number(found) or value - 1 in self._seen:
                edits.append(Edit(*found.span("numeral"), str(value)))
            self._seen.add(value)

        letter = _LETTER_LABEL.match(heading.text)
        self._next_letter = ""
        if letter and not edits:
            self._next_letter = chr(ord(letter[0]) + 1)
        return replace(heading, text=with_edits(heading.text, edits))


def is_label(sentence: str) -> bool:
    """Whether a sentence may be the number of a heading whose title follows, as `CHAPTER IV.` is."""
    return bool(_LABEL_ALONE.fullmatch(sentence))


def _is_plainly_a_number(found: regex.Match[str]) -> bool:
    if found["label"]:
        return found["numeral"] not in ("C", "L")  # Part C
    return found["numeral"] not in _ALSO_WORDS and found["runs_on"] is None
