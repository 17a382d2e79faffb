"""`SpeechRequest`, its options and their checks, which Python and HTTP share; and finding a request's style."""

import os
import re
import unicodedata
from collections.abc import AsyncIterable, Iterable, Mapping, Set
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Generic, Literal, get_args

from typing_extensions import TypeVar  # with a default, as in Python 3.13

from vox_tts.errors import InvalidRequestError
from vox_tts.styles import describes_voice

CloneMode = Literal["reference", "continuation", "both"]
Pieces = Iterable[str] | AsyncIterable[str]  # a text that is still being written, cut anywhere
Input = TypeVar("Input", bound=str | Pieces, default=str, covariant=True)

MIN_SEED = -(2**63)
MAX_SEED = 2**63 - 1
MIN_SPEED = 0.25
MAX_SPEED = 4
DEFAULT_CFG = 2.0
DEFAULT_VOICE = "default"
MAX_PRONUNCIATIONS = 20_000
MAX_WORD = 100  # characters, of a word in `pronunciations`
MAX_REPLACEMENT = 200  # characters

# A leading bracket may be a style, unless it holds a label or runs over several paragraphs.
_BLANK = r"[\s\ufeff]*+"
_LABEL = r"[\d +.-]+|[a-zA-Z]|[ivx]+|[一二三四五六七八九十]+"  # an item's number or an area code: (1), (a), (555)
_IN_BRACKETS = r"(?:(?!\n\r?\n)[^()（）])*+"  # up to a bracket, or a blank line
_LEADING_STYLE = re.compile(rf"{_BLANK}[(（](?!(?:{_LABEL})[)）])(?P<description>{_IN_BRACKETS})[)）]")
_UNFINISHED_STYLE = re.compile(rf"{_BLANK}(?:[(（]{_IN_BRACKETS})?")  # the start of a text that may yet have one


@dataclass(frozen=True, kw_only=True)
class SpeechOptions:
    """How to speak, apart from what is spoken. `SpeechRequest` describes the fields."""

    voice: str = DEFAULT_VOICE
    instructions: str | None = None
    ref_audio: bytes | str | os.PathLike[str] | None = field(default=None, repr=False)
    ref_text: str | None = None
    clone_mode: CloneMode | None = None
    seed: int | None = None
    cfg_value: float | None = None
    max_new_tokens: int | None = None
    sample_rate: int | None = None
    speed: float = 1
    language: str | None = None
    normalize: bool = False
    verify: bool = False
    inline_style: bool | None = None
    pronunciations: Mapping[str, str] | None = field(default=None, repr=False, hash=False)
    word_timestamps: bool = False
    model: str | None = None

    def __post_init__(self) -> None:
        check_text("voice", self.voice)
        if not isinstance(self.model, str | None):
            raise InvalidRequestError("model must be a string.", "model")
        for name in ("instructions", "ref_text", "language"):
            text = getattr(self, name)
            if text is not None:
                check_text(name, text)
        _check_number("seed", self.seed, Integral, MIN_SEED, MAX_SEED)
        _check_number("cfg_value", self.cfg_value, Real, 0, 10)
        _check_number("max_new_tokens", self.max_new_tokens, Integral, 1, None)
        _check_number("sample_rate", self.sample_rate, Integral, 8_000, 48_000)
        _check_number("speed", self.speed, Real, MIN_SPEED, MAX_SPEED)
        self._check_cloning()
        if self.pronunciations is not None:
            check_pronunciations(self.pronunciations)
        if self.verify and self.max_new_tokens:
            raise InvalidRequestError("verify can't check speech that max_new_tokens may cut. Leave out one.", "verify")

    def _check_cloning(self) -> None:
        if not isinstance(self.ref_audio, bytes | str | os.PathLike | None):
            raise InvalidRequestError("ref_audio must be an audio file's bytes, or its path.", "ref_audio")
        mode = self.clone_mode
        if mode is not None and mode not in get_args(CloneMode):
            raise InvalidRequestError("clone_mode must be reference, continuation or both.", "clone_mode")
        if self.ref_audio is None and transcript_of(self):
            raise InvalidRequestError("ref_text needs ref_audio, the recording to clone.", "ref_text")
        if mode in ("continuation", "both") and self.ref_audio is not None and not transcript_of(self):
            raise InvalidRequestError(
                f"clone_mode {mode} needs ref_text, the words that are spoken in ref_audio.", "ref_text"
            )
        style_of(self)  # for its check


@dataclass(frozen=True)
class _Input(Generic[Input]):
    """The `input` field, in a base class of its own so that it comes first among a request's fields."""

    input: Input


@dataclass(frozen=True)
class SpeechRequest(SpeechOptions, _Input[Input]):
    """A text, and how to speak it. The fields are those of `POST /v1/audio/speech`.

    Attributes:
        input: The text, of any length, plain or Markdown. A leading `(description)` of a voice is a style.
            It may also be an iterable or async iterable of strings, which is spoken while it is being written.
        voice: The name of a stored or built-in voice, or of a LoRA. With `default`, the seed draws the speaker.
        instructions: A description of the voice or its manner.
        ref_audio: A recording to clone, with 1 to 60 s of speech: an audio file's bytes, or its path.
        ref_text: What is said in `ref_audio`; with `auto`, Whisper writes it down.
        clone_mode: By default `both` for a short clip with a transcript in the text's language, else `reference`.
        seed: Any 64-bit whole number, of which the low 32 bits count; random by default.
        cfg_value: The strength of guidance, 0 to 10; 2 by default.
        max_new_tokens: Cut the speech after this many patches of 160 ms, over the whole text.
        sample_rate: 8,000 to 48,000 Hz; the model's own by default.
        speed: 0.25 to 4. The pitch is kept.
        language: A hint for `normalize` and `verify`, such as `zh` or `en`.
        normalize: Spell out numbers and dates, in Chinese and English. It needs the `text` extra.
        verify: Have Whisper check each segment first, and make a bad one again. It needs the `asr` extra.
        inline_style: Whether a leading `(…)` is a style, and not spoken. By default, if it describes a voice.
        pronunciations: Whole words or phrases, each with the text or phonemes to say in its place.
        word_timestamps: Have Whisper find when each word is said. It needs the `asr` extra.
        model: The name of a LoRA, which speaks unless `voice` names another. Any other value means the base model.

    Raises:
        InvalidRequestError: A field is out of range, or contradicts another.
    """

    def __post_init__(self) -> None:
        if not isinstance(self.input, str):
            _check_pieces(self.input)
            super().__post_init__()
            return
        check_text("input", self.input)
        if not is_visible(self.input):
            raise InvalidRequestError("input has no text to speak.", "input")
        super().__post_init__()
        style_of(self, leading_style(self.input, self.inline_style) or "")  # for its check


def leading_style(text: str, inline_style: bool | None) -> str | None:
    """Return the `(description)` that the text starts with, with its brackets, or "" if it has none.

    None means that this depends on text that is yet to come. A bracket with nothing after it is spoken.
    """
    if inline_style is False:
        return ""
    match = _LEADING_STYLE.match(text)
    if not match:
        return None if _UNFINISHED_STYLE.fullmatch(text) else ""
    if not inline_style and not describes_voice(match["description"]):
        return ""
    rest = text[match.end() :]
    if not any(map(str.isalnum, rest)):
        return None
    return match[0]


def style_of(options: SpeechOptions, leading: str = "") -> str:
    """Return the instructions and a `leading_style` as one description, which is empty when there is neither.

    Raises:
        InvalidRequestError: The clone mode can't have a style.
    """
    parts = []
    instructions = (options.instructions or "").strip()
    if instructions != "None":  # which is Home Assistant's way of sending none
        parts.append(instructions)
    match = _LEADING_STYLE.match(leading)
    if match:
        parts.append(match["description"].strip())
    style = ", ".join(part for part in parts if is_visible(part))
    if style and options.clone_mode in ("continuation", "both"):
        raise InvalidRequestError(
            f"clone_mode {options.clone_mode} would read the style aloud. Use clone_mode reference, or leave out "
            "instructions and any leading (description).",
            "clone_mode",
        )
    return style


def transcript_of(options: SpeechOptions) -> str:
    """Return `ref_text`, or "" if it is absent or blank."""
    if options.ref_text and is_visible(options.ref_text):
        return options.ref_text
    return ""


def is_visible(text: str) -> bool:
    """Whether anything is left besides white space, control characters and bare marks."""
    return any(unicodedata.category(character)[0] not in "CMZ" for character in text)


def check_text(name: str, text: object) -> None:
    """Refuse the field `name` unless it is a string of valid Unicode."""
    if not isinstance(text, str):
        raise InvalidRequestError(f"{name} must be a string.", name)
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InvalidRequestError(
            f"{name} is not valid Unicode: character {error.start + 1} is half of a surrogate pair.", name
        ) from None


def check_pronunciations(entries: object) -> None:
    """Refuse `pronunciations` unless it maps words to their replacements, within the limits."""
    name = "pronunciations"
    if not isinstance(entries, Mapping) or len(entries) > MAX_PRONUNCIATIONS:
        raise InvalidRequestError(f"{name} must map up to {MAX_PRONUNCIATIONS:,} words to their replacements.", name)
    for word, replacement in entries.items():
        if not (isinstance(word, str) and 0 < len(word.strip()) <= MAX_WORD):
            raise InvalidRequestError(f"A word in {name} must have 1 to {MAX_WORD} characters: {word!r:.50}", name)
        if not (isinstance(replacement, str) and len(replacement) <= MAX_REPLACEMENT):
            raise InvalidRequestError(
                f"In {name}, the replacement for {word!r} must be text of up to {MAX_REPLACEMENT} characters.", name
            )
    check_text(name, "".join([*entries, *entries.values()]))


def _check_pieces(pieces: object) -> None:
    """Refuse an input that can't be a text in pieces. The pieces themselves are checked as they come."""
    is_iterable = isinstance(pieces, Iterable | AsyncIterable)
    if not is_iterable or isinstance(pieces, bytes | bytearray | memoryview | Mapping | Set):
        raise InvalidRequestError(
            f"input must be a string, or an iterable or async iterable of strings, not {type(pieces).__name__}.",
            "input",
        )


def _check_number(name: str, value: float | None, kind: type, low: float, high: int | None) -> None:
    """Refuse the field `name` unless it is None, or a number of that `kind` from `low` to `high`."""
    if value is None:
        return
    if isinstance(value, kind) and low <= value and (high is None or value <= high):  # NaN is in no range
        return
    noun = "a whole number" if kind is Integral else "a number"
    span = f"of {low:,} or more" if high is None else f"from {low:,} to {high:,}"
    raise InvalidRequestError(f"{name} must be {noun} {span}.", name)
