"""What a text says about how to read it: pauses and voices, in brackets or as SSML."""

import html
from collections import deque
from collections.abc import Callable
from typing import Literal, NamedTuple

import regex

from vox_tts.text.characters import MARK, OMISSION, visible

LONGEST_PAUSE = 30  # seconds
SSML_TAGS = r"speak|say-as|prosody|emphasis|phoneme|voice|lang|audio|token|w|(?:amazon|google|mstts):[\w\-]++"

_MOST_WARNINGS = 10
_DURATION = regex.compile(r"(?i)([0-9]++(?:\.[0-9]++)?|\.[0-9]++) ?(m?s)")
_STRENGTHS = {"x-weak": 0.1, "weak": 0.2, "medium": 0.4, "strong": 0.75, "x-strong": 1.25}  # seconds
_TAG = regex.compile(r"<(?P<closing>/)?(?P<name>[\w:\-]++)")
_ATTRIBUTE = regex.compile(r"""([\w:\-]++) ?= ?(?|"([^"]*+)"|'([^']*+)'|((?:[^\s>/]|/(?!>))++))""")
_IS_SSML = regex.compile(f"{SSML_TAGS}|bookmark").fullmatch
_GROUP = regex.compile(r"\+?[\p{L}\p{N}*#]++")  # of a telephone number


class Pause(NamedTuple):
    seconds: float


class VoiceChange(NamedTuple):
    name: str | None  # None is the request's own


Mark = Pause | VoiceChange | Literal["sentence"]


class Marks:
    """Reads one text's marks in order. Each method gives what stands in the text for it: `MARK`, if it is in `found`.

    A whole text can be refused, so the first mistake in it is kept as the `refusal`. A live one only gets warnings.
    """

    def __init__(self, knows_voice: Callable[[str], bool] = lambda _: False, *, is_live: bool = False) -> None:
        self.found: deque[Mark] = deque()
        self.warnings: dict[str, None] = {}  # in order, each once
        self.voices: dict[str, None] = {}  # all that were named, likewise
        self.refusal = ""
        # A function, since a deep copy of a method would copy the voice store behind it.
        self._knows_voice: Callable[[str], bool] = lambda name: knows_voice(name)
        self._is_live = is_live
        self._voices: list[str | None] = [None]  # the current one, after those that `</voice>` goes back to
        self._in_speak = False

    def bracket(self, whole: str, kind: str, value: str) -> str:
        if kind.lower() == "pause":
            if (seconds := _seconds(value)) is not None:
                return self._pause(whole, seconds)
            self._warn(f"{whole[:60]} is read as text: a pause is written [pause:2s] or [pause:400ms]")
        elif value.strip() and (not value[0].isspace() or self._knows_voice(value.strip())):
            return self._change_voice(value.strip())
        else:
            self._warn(f"{whole[:60]} is read as text: there is no such voice")
        return whole

    def tag(self, whole: str, otherwise: str) -> str:
        """`otherwise` stands for one that is no mark."""
        if not (tag := _TAG.match(whole)):
            return otherwise
        attributes = _attributes(whole)
        match tag["name"].lower(), bool(tag["closing"]):
            case "speak", closing:
                self._in_speak = not closing
            case "s", _ if self._in_speak:
                return self._add("sentence")
            case "break", False:
                return self._break(whole, attributes)
            case "voice", False if not whole.endswith("/>"):
                self._voices.append(self._voices[-1])
                if name := attributes.get("name", "").strip():
                    return self._change_voice(name)
                self._warn("<voice> is ignored without a name")
            case "voice", True if len(self._voices) > 1:
                if self._voices.pop() != self._voices[-1]:
                    return self._add(VoiceChange(self._voices[-1]))
            case name, False if _IS_SSML(name) or (name, *attributes) in (("mark", "name"), ("sub", "alias")):
                self._warn(f"<{name[:40]}> is ignored, and only its words are spoken")
        return otherwise

    def element(self, opening: str, words: str) -> str:
        """What is said for a `<sub>` or a `<say-as>`."""
        attributes = _attributes(opening)
        if "alias" in attributes:
            return attributes["alias"]
        match attributes.get("interpret-as", "").lower():
            case "characters" | "spell-out" | "digits":
                return " ".join(regex.findall(r"(?=\S)\X", words.upper()))
            case "telephone":
                return ", ".join(" ".join(group) for group in _GROUP.findall(words))
        return self.tag(opening, "") + words

    def _break(self, whole: str, attributes: dict[str, str]) -> str:
        strength = attributes.get("strength", "medium").lower()
        if (seconds := _seconds(attributes["time"]) if "time" in attributes else _STRENGTHS.get(strength)) is not None:
            return self._pause(whole, seconds)
        if strength != "none":
            self._warn(f'{whole[:60]} is ignored: a pause is written <break time="2s"/> or <break strength="strong"/>')
        return OMISSION

    def _pause(self, whole: str, seconds: float) -> str:
        if seconds > LONGEST_PAUSE:
            self.refusal = self.refusal or f"A pause lasts at most {LONGEST_PAUSE} s: {whole[:60]}"
            self._warn(f"{whole[:60]} is cut to {LONGEST_PAUSE} s, the longest pause")
        return self._add(Pause(min(seconds, LONGEST_PAUSE)))

    def _change_voice(self, name: str) -> str:
        if self._is_live and not self._knows_voice(name):
            self._warn(f"the voice stays as it was: there is no voice {name[:60]!r}")
        else:
            self._voices[-1], self.voices[name] = name, None
        return self._add(VoiceChange(self._voices[-1]))

    def _add(self, mark: Mark) -> str:
        self.found.append(mark)
        return MARK

    def _warn(self, warning: str) -> None:
        if len(self.warnings) < _MOST_WARNINGS:
            self.warnings[" ".join(warning.replace(";", ",").split())] = None  # semicolons part warnings in a header


def _seconds(text: str) -> float | None:
    found = _DURATION.fullmatch(text.strip())
    return float(found[1]) / (1000 if len(found[2]) == 2 else 1) if found else None


def _attributes(tag: str) -> dict[str, str]:
    return {name.lower(): visible(html.unescape(value)) for name, value in _ATTRIBUTE.findall(tag)}
