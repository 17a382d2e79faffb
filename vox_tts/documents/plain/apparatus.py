"""Taking out what a transcriber added: note marks, notes, pictures' captions, and the numbers of pages and lines."""

from collections import Counter

import regex

from vox_tts.documents.line_numbers import without_line_numbers
from vox_tts.documents.paragraphs import count_left_out
from vox_tts.documents.unspoken import MARKS, NUMBERING, PICTURES

_MARK = r"(?: \[ (?: [1-9]\d{0,3} | [A-Z] | [*†‡]{1,3} ) \] | \( [*†‡]{1,3} \) )"
_INSIDE = r"(?: [^\[\]] | \[ [^\[\]]*+ \] )"  # its repeats are bounded, since the closing bracket may be missing
_NOTES_CAPTION = r"(?<! [^\r\n] ) \ *+ (?: FOOT | Foot ) (?i: notes? ) :?+ \s++"
_FULL_LINE = r"(?<= [^\r\n]{40} ) (?<! [^\r\n]{100} | [。！？] [”」]? )"  # one that may be wrapped
_BRACKETED = regex.compile(
    rf"""(?x)
    (?: (?P<picture> \[ (?i: illustration | decoration ) (?: [:.] {_INSIDE}{{0,1000}}+ )? \] )
      | (?P<page> \[ (?: (?i: pg ) | Page | PAGE ) \.? \s? (?: \d{{1,4}} | [ivxlc]{{1,8}} ) \] )
      | (?:{_NOTES_CAPTION})?
        \[ (?i: (?: foot | side ) note (?: \s \w{{1,4}} )? | transcriber['’]?s \s notes? ) : {_INSIDE}{{0,10000}}+ \]
      # A mark is joined to a word or its punctuation. One letter is rather a variable's name.
      | (?= [\[(] )
        (?<= \p{{L}}{{2}} | [\p{{Lo}}.,;:!?"'”’»)。，；！？」] | [\p{{L}}.,]_ | \b\d{{4}} )
        (?P<mark> {_MARK} ){{1,20}}+ (?! [a-zA-Z0-9] | \.[a-z] )
      # A note that opens with its mark, as a paragraph or after a sentence. It ends at a blank line or the next.
      # Where no blank line sets it off, each line may be a paragraph, so it also ends with a line that ends a sentence.
      | (?<= (?P<apart> \n\r?\n | \r\r ) | [.。] \r?\n ) (?:{_NOTES_CAPTION})? \ *+
        (?P<opening> {_MARK} ) \ [^\r\n]++
        (?: {_FULL_LINE} (?(apart) | (?<! [.!?] ["”’]? ) ) \r?\n \ *+ (?! {_MARK} ) [^\s\p{{Lo}}] [^\r\n]*+ ){{0,40}}+
    )
    (?! [(\[] (?<= \] . ) )  # a link's label
    """
)
_LINE_END = regex.compile(r"[ \t]*+(?:\r\n?|\n)")
_CODE = regex.compile(r"[`={}]|\w\((?!\W)|\w_\w")
_CODE_REACH = 60  # characters before and after a mark
_NOTE_LABEL = regex.compile(r"(?:(?<![^\r\n]) *+\[|\[(?i:footnote) )(\w{1,4})(?:\] |:)")


class Apparatus:
    """Takes a text's apparatus out, piece by piece, and keeps account of it.

    Attributes:
        notes: The notes, which can be read on request.
        left_out: How many words of each other kind were taken out.
    """

    def __init__(self, text: str, left_out: Counter[str]) -> None:
        self.notes: list[str] = []
        self.left_out = left_out
        self._labels = set(_NOTE_LABEL.findall(text))  # of the text's notes
        self._marks: Counter[str] = Counter()  # those that still wait for their notes

    def without_brackets(self, text: str) -> str:
        if "[" not in text and "(*" not in text:
            return text
        parts = []
        position = 0
        for found in _BRACKETED.finditer(text):
            if found.start() >= position and self._take(found):
                start, end = _with_blanks(text, found.start(), found.end(), position)
                parts.append(text[position:start])
                position = end
        parts.append(text[position:])
        return "".join(parts)

    def without_line_numbers(self, lines: list[str]) -> list[str]:
        kept, numbers = without_line_numbers(lines)
        count_left_out(self.left_out, NUMBERING, " ".join(numbers))
        return kept

    def _take(self, found: regex.Match[str]) -> bool:
        """Keep account of what was found, or return False if it is to be read after all."""
        if found["mark"]:
            has_note = found["mark"].strip("[]") in self._labels
            if _is_in_code(found) or (_may_be_a_word(found) and not has_note):
                return False
            self._marks.update(found.captures("mark"))
            count_left_out(self.left_out, MARKS, found[0])
        elif found["picture"]:
            count_left_out(self.left_out, PICTURES, found[0])
        elif found["page"]:
            count_left_out(self.left_out, NUMBERING, found[0])
        elif found["opening"] and not self._marks[found["opening"]]:
            return False
        else:
            self._marks.subtract(found.captures("opening"))
            self.notes.append(found[0].strip())
        return True


def _may_be_a_word(found: regex.Match[str]) -> bool:
    """Whether a mark is a letter, as in "plan[B]", or has its sentence going on at once, as in 第[3]条."""
    return found["mark"][1].isalpha() or found.string[found.end() : found.end() + 1].isalpha()


def _is_in_code(found: regex.Match[str]) -> bool:
    before = found.string[max(0, found.start() - _CODE_REACH) : found.start()].rpartition("\n")[2]
    after = found.string[found.end() : found.end() + _CODE_REACH].partition("\n")[0]
    return bool(_CODE.search(before) or _CODE.search(after))


def _with_blanks(text: str, start: int, end: int, earliest: int) -> tuple[int, int]:
    """Widen a span by the spaces before it, and by its line if it has that to itself, or a paragraph would be cut."""
    if text[end : end + 1].isalnum():
        return start, end
    while start > earliest and text[start - 1] in " \t":
        start -= 1
    line_end = _LINE_END.match(text, end)
    if line_end and text[start - 1 : start] in ("", "\r", "\n"):
        return start, line_end.end()
    return start, end
