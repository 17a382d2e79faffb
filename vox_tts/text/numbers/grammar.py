"""Finding the numbers in a text, and asking a language's rules how each is read."""

from collections.abc import Callable, Iterator

import regex

from vox_tts.text.words import Edit
from vox_tts.text.writing_systems import DIRECTIVE

Span = regex.Match[str]  # a number, as a rule's form has matched it
Rule = Callable[[Span], str | None]  # gives the words, or None if the span may be of another kind
Cue = Callable[[Span], bool]  # tests the text around a span

INTEGER = r"(?:[1-9][0-9]{0,2}(?:,[0-9]{3}){1,4}|[1-9][0-9]{0,14}|0)"  # with commas or without; no leading zero
NUMBER = rf"{INTEGER}(?:\.[0-9]{{1,12}})?"
MINUS = r"[-\u2212]"
TO = "[-–~～]"  # between the ends of a range

YEAR = "1[0-9]{3}|20[0-9]{2}"
MONTH_NUMBER = "0?[1-9]|1[0-2]"
DAY = "0?[1-9]|[12][0-9]|3[01]"


class Grammar:
    """One language's rules for reading numbers.

    A *token* is a number with all that clings to it, such as `130/85mmHg`. It is spelled whole, or not at all.

    Args:
        token: The pattern that finds the tokens.
        end: The pattern for where a span may end without leaving part of a token.
    """

    def __init__(self, token: str, end: str) -> None:
        self._tokens = regex.compile(f"{DIRECTIVE.pattern}(*SKIP)(*FAIL)|{token}")  # {ni3} keeps its digit
        self._end = end
        self._rules: list[tuple[regex.Pattern[str], Rule]] = []

    def rule(self, form: str) -> Callable[[Rule], Rule]:
        """Return a decorator that adds a rule for the spans of this form. The first rule that gives words counts."""

        def add(rule: Rule) -> Rule:
            self._rules.append((regex.compile(f"(?:{form}){self._end}"), rule))
            return rule

        return add

    def spellings(self, text: str) -> Iterator[Edit]:
        """Yield an edit for each number that a rule is certain of."""
        position = 0
        while token := self._tokens.search(text, position):
            edit = self._spell(text, token.start())
            if edit:
                yield edit
                position = edit.end
            else:
                position = token.end()

    def _spell(self, text: str, start: int) -> Edit | None:
        for form, rule in self._rules:
            span = form.match(text, start)
            if not span:
                continue
            words = rule(span)
            if words:
                return Edit(span.start(), span.end(), words)
        return None


def follows(neighbour: str) -> Cue:
    """Make a cue for a span that comes right after this pattern."""
    pattern = regex.compile(f"(?<={neighbour})")
    return lambda span: bool(pattern.match(span.string, span.start()))


def precedes(neighbour: str) -> Cue:
    """Make a cue for a span that comes right before this pattern."""
    pattern = regex.compile(neighbour)
    return lambda span: bool(pattern.match(span.string, span.end()))


def beside(left: str, right: str) -> Cue:
    """Make a cue for a span that has either of these patterns as its neighbour."""
    has_left = follows(left)
    has_right = precedes(right)
    return lambda span: has_left(span) or has_right(span)


def range_ends(span: Span) -> list[str]:
    """Return a span's `number`, after its `low` if it is a range."""
    if span["low"]:
        return [span["low"], span["number"]]
    return [span["number"]]


def fails_to_rise(span: Span) -> bool:
    """Whether a span has a `low` that is not below its `number`, and so is no range."""
    return bool(span["low"]) and value_of(span["low"]) >= value_of(span["number"])


def value_of(number: str) -> float:
    return float(number.replace(",", ""))


def is_plainly_an_amount(number: str) -> bool:
    """Whether a number's form alone shows an amount. Others may be names or codes, read in other ways: 747, 90210."""
    return len(number) <= 2 or "," in number or "." in number or number.endswith("00")
