"""Marks: the pauses and changes of voice that a text asks for, as `[pause:2s]`, `[voice:nova]` or SSML.

The stage that strips markup finds them, and hands them here to be understood.
"""

import html
from collections import deque
from collections.abc import Callable
from typing import Literal, NamedTuple

import regex

from vox_tts.text.characters import MARK, OMISSION, visible

LONGEST_PAUSE = 30  # seconds
SSML_TAGS = (
    "speak|say-as|prosody|emphasis|phoneme|voice|lang|audio|token|w|lexicon|lookup|meta|metadata|desc"
    r"|par|seq|media|(?:amazon|google|mstts):[\w\-]++"  # these are vendors' own
)

_MOST_WARNINGS = 10
_LONGEST_QUOTE = 60  # characters of the text, in a warning
_BREAK_STRENGTHS = {"x-weak": 0.1, "weak": 0.2, "medium": 0.4, "strong": 0.75, "x-strong": 1.25}  # seconds

_DURATION = regex.compile(r"(?ix) (?P<number> [0-9]++ (?:\.[0-9]++)? | \.[0-9]++ ) \ ? (?P<milli>m)? s")
_TAG_START = regex.compile(r"<(?P<closing>/)?(?P<name>[\w:\-]++)")
_ATTRIBUTE = regex.compile(
    r"""(?x)
    (?P<name> [\w:\-]++ ) \ ? = \ ?
    (?: " (?P<value> [^"]*+ ) "
      | ' (?P<value> [^']*+ ) '
      | (?P<value> (?: [^\s>/] | /(?!>) )++ )
    )
    """
)
_SSML_NAME = regex.compile(f"{SSML_TAGS}|bookmark")
_CHARACTER = regex.compile(r"(?=\S)\X")  # with its accents
_TELEPHONE_GROUP = regex.compile(r"\+?[\p{L}\p{N}*#]++")


class Pause(NamedTuple):
    seconds: float


class VoiceChange(NamedTuple):
    name: str | None  # None is the request's own voice


Mark = Pause | VoiceChange | Literal["sentence"]  # the last is SSML's <s> or </s>


class MarkReader:
    """Reads one text's marks, in order.

    Each method returns what takes the markup's place in the text. For a mark that is the sentinel `MARK`, and the mark
    itself joins `found`.

    Attributes:
        found: The marks that the segmenter has yet to reach. It takes one for each `MARK`.
        warnings: What was ignored or changed, as an ordered set.
        voices: Every voice that was named, as an ordered set.
        refusal: The first mistake for which a whole text is refused. Live text can't be, and has only the warnings.
    """

    def __init__(self, knows_voice: Callable[[str], bool] = lambda _: False, *, is_live: bool = False) -> None:
        self.found: deque[Mark] = deque()
        self.warnings: dict[str, None] = {}
        self.voices: dict[str, None] = {}
        self.refusal = ""
        # Wrapped in a function, since a deep copy of a method would copy the voice store behind it.
        self._knows_voice: Callable[[str], bool] = lambda name: knows_voice(name)
        self._is_live = is_live
        self._voice: str | None = None
        self._outer_voices: list[str | None] = []  # what each `</voice>` goes back to
        self._open_speaks = 0  # each <media> has its own

    @property
    def in_speak(self) -> bool:
        """Whether the text is SSML here, in which `<s>` is a sentence. Elsewhere that is HTML's strike-through."""
        return self._open_speaks > 0

    def restart(self) -> None:
        """Forget the marks so far, since their text has been taken back."""
        self.found.clear()
        self.voices.clear()
        self.refusal = ""
        self._voice = None
        self._outer_voices.clear()
        self._open_speaks = 0

    def read_bracket(self, source: str, kind: str, value: str) -> str:
        """Read `[kind:value]`, whose whole text is `source`. What only looks like a mark stays as it is."""
        if kind.lower() == "pause":
            seconds = _parse_duration(value)
            if seconds is not None:
                return self._pause(source, seconds)
            self._warn(f"{_quote(source)} is read as text: a pause is written [pause:2s] or [pause:400ms]")
            return source

        # After a space it may be a stage direction, such as [voice: low].
        name = value.strip()
        if name and (not value[0].isspace() or self._knows_voice(name)):
            return self._change_voice(name)
        self._warn(f"{_quote(source)} is read as text: there is no such voice")
        return source

    def read_tag(self, source: str, otherwise: str) -> str:
        """Read an HTML or SSML tag. `otherwise` takes the place of one that is no mark."""
        tag = _TAG_START.match(source)
        if not tag:
            return otherwise
        name = tag["name"].lower()
        if name == "s" and self.in_speak:
            return self._add("sentence")
        if tag["closing"]:
            return self._read_closing_tag(name) or otherwise
        return self._read_opening_tag(name, source) or otherwise

    def read_respelling(self, opening_tag: str, words: str) -> str:
        """Return what is said for the words of a `<sub>` or a `<say-as>`."""
        attributes = _parse_attributes(opening_tag)
        if "alias" in attributes:
            return attributes["alias"]
        match attributes.get("interpret-as", "").lower():
            case "characters" | "spell-out" | "digits":
                return " ".join(_CHARACTER.findall(words.upper()))
            case "telephone":
                return ", ".join(" ".join(group) for group in _TELEPHONE_GROUP.findall(words))
        return self.read_tag(opening_tag, otherwise="") + words

    def _read_opening_tag(self, name: str, source: str) -> str | None:
        attributes = _parse_attributes(source)
        if name == "break":
            return self._read_break(source, attributes)
        if name == "voice" and not source.endswith("/>"):
            return self._open_voice(attributes.get("name", "").strip())
        if name == "speak":
            self._open_speaks += 1
        elif _is_ssml(name, attributes):
            self._warn(f"<{name[:40]}> is ignored, and only its words are spoken")
        return None

    def _read_closing_tag(self, name: str) -> str | None:
        if name == "speak":
            self._open_speaks = max(0, self._open_speaks - 1)
        elif name == "voice" and self._outer_voices:
            outer = self._outer_voices.pop()
            if outer != self._voice:
                self._voice = outer
                return self._add(VoiceChange(outer))
        return None

    def _read_break(self, source: str, attributes: dict[str, str]) -> str:
        strength = attributes.get("strength", "medium").lower()
        seconds = _BREAK_STRENGTHS.get(strength)
        if "time" in attributes:
            seconds = _parse_duration(attributes["time"])
        if seconds is not None:
            return self._pause(source, seconds)
        if strength != "none":
            advice = 'a pause is written <break time="2s"/> or <break strength="strong"/>'
            self._warn(f"{_quote(source)} is ignored: {advice}")
        return OMISSION

    def _open_voice(self, name: str) -> str | None:
        self._outer_voices.append(self._voice)
        if not name:
            self._warn("<voice> is ignored without a name")
            return None
        return self._change_voice(name)

    def _pause(self, source: str, seconds: float) -> str:
        if seconds > LONGEST_PAUSE:
            if not self.refusal:
                self.refusal = f"A pause lasts at most {LONGEST_PAUSE} s: {_quote(source)}"
            self._warn(f"{_quote(source)} is cut to {LONGEST_PAUSE} s, the longest pause")
            seconds = LONGEST_PAUSE
        return self._add(Pause(seconds))

    def _change_voice(self, name: str) -> str:
        if self._is_live and not self._knows_voice(name):
            self._warn(f"the voice stays as it was: there is no voice {_quote(name)!r}")
        else:
            self._voice = name
            self.voices[name] = None
        return self._add(VoiceChange(self._voice))

    def _add(self, mark: Mark) -> str:
        self.found.append(mark)
        return MARK

    def _warn(self, warning: str) -> None:
        if len(self.warnings) < _MOST_WARNINGS:
            warning = warning.replace(";", ",")  # semicolons part warnings in a header
            self.warnings[" ".join(warning.split())] = None


def _quote(source: str) -> str:
    return source[:_LONGEST_QUOTE]


def _is_ssml(name: str, attributes: dict[str, str]) -> bool:
    """Whether a tag is a request in SSML. HTML has a `<mark>` and a `<sub>` too, so those are told by an attribute."""
    if name == "mark":
        return list(attributes) == ["name"]
    if name in ("meta", "metadata"):  # these ask for nothing
        return False
    if name == "sub":
        return list(attributes) == ["alias"]
    return bool(_SSML_NAME.fullmatch(name))


def _parse_duration(text: str) -> float | None:
    """Return the seconds in "2.5s" or "400ms", or None for anything else."""
    duration = _DURATION.fullmatch(text.strip())
    if not duration:
        return None
    number = float(duration["number"])
    return number / 1000 if duration["milli"] else number


def _parse_attributes(tag: str) -> dict[str, str]:
    return {name.lower(): visible(html.unescape(value)) for name, value in _ATTRIBUTE.findall(tag)}
