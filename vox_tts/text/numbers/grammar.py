"""Finding the numbers in a text, and asking a language's rules how each is read."""

from collections.abc import Callable, Iterator

import regex

from vox_tts.text.words import Edit
from vox_tts.text.writing import DIRECTIVE

Span = regex.Match[str]
Rule = Callable[[Span], str | None]  # gives the words, or None if the span may be of another kind
Cue = Callable[[Span], bool]

INTEGER = r"(?:[1-9][0-9]{0,2}(?:,[0-9]{3}){1,4}|[1-9][0-9]{0,14}|0)"
NUMBER = rf"{INTEGER}(?:\.[0-9]{{1,12}})?"
MINUS = r"[-\u2212]"
TO = "[-–~～]"


class Grammar:
    """A *token* is a number with all that clings to it, such as `130/85mmHg`. It is spelled whole, or not at all.

    Args:
        token: Finds the tokens.
        end: Matches where a span may end without leaving part of a token.
    """

    def __init__(self, token: str, end: str) -> None:
        self._tokens = regex.compile(f"{DIRECTIVE.pattern}(*SKIP)(*FAIL)|{token}")  # {ni3} keeps its digit
        self._end = end
        self._rules: list[tuple[regex.Pattern[str], Rule]] = []

    def rule(self, form: str) -> Callable[[Rule], Rule]:
        """Adds a rule for the spans of this form. The first that gives words counts."""

        def add(rule: Rule) -> Rule:
            self._rules.append((regex.compile(f"(?:{form}){self._end}"), rule))
            return rule

        return add

    def spellings(self, text: str) -> Iterator[Edit]:
        position = 0
        while token := self._tokens.search(text, position):
            position = token.end()
            for form, rule in self._rules:
                if (span := form.match(text, token.start())) and (words := rule(span)):
                    yield *span.span(), words
                    position = span.end()
                    break


def follows(text: str) -> Cue:
    """Whether a span comes right after this pattern."""
    pattern = regex.compile(f"(?<={text})")
    return lambda span: bool(pattern.match(span.string, span.start()))


def precedes(text: str) -> Cue:
    """Whether a span comes right before this pattern."""
    pattern = regex.compile(text)
    return lambda span: bool(pattern.match(span.string, span.end()))


def beside(before: str, after: str) -> Cue:
    """Whether it has either neighbour."""
    cues = follows(before), precedes(after)
    return lambda span: any(cue(span) for cue in cues)


def value_of(number: str) -> float:
    return float(number.replace(",", ""))


def is_plainly_an_amount(number: str) -> bool:
    """By its form alone. Other integers may be names or codes, which are read in other ways: 747, 90210."""
    return len(number) <= 2 or "," in number or "." in number or number.endswith("00")
