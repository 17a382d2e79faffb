"""A stored voice's details, and the rules for its name."""

import unicodedata
from dataclasses import dataclass
from typing import Literal

from vox_tts.errors import InvalidRequestError
from vox_tts.request import DEFAULT_VOICE, check_text, is_visible

MAX_NAME_LENGTH = 100
MAX_DETAIL_LENGTH = 4_000  # characters; a minute of speech is about 1,000

_DIRECTION_OVERRIDES = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}  # they reorder what follows


@dataclass(frozen=True)
class Voice:
    """A stored voice.

    Attributes:
        name: What `voice` takes, in any letter case.
        type: `audio_sample` for a recording, and `prompt` for a voice designed from its description.
        created_at: Unix time, in seconds. It is at least a second after that of the voice which this one replaced.
        seconds: The length of its audio.
        ref_text: What is said in its audio, if that is known.
        description: What a designed voice was made from; for a recording, a note.
        consent: A note of the speaker's consent.
        warnings: What would make the recording a better reference.
    """

    name: str
    type: Literal["audio_sample", "prompt"]
    created_at: int
    seconds: float
    ref_text: str | None = None
    description: str | None = None
    consent: str | None = None
    warnings: tuple[str, ...] = ()


def key_of(name: str) -> str:
    """Return the key that all spellings of a name share. File names derive from it, so it is part of the format."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return unicodedata.normalize("NFKC", folded).strip()


def check_name(name: str) -> str:
    """Return the name as it will be stored, or refuse it."""
    check_text("name", name)
    name = name.strip()
    if not is_visible(name) or len(name) > MAX_NAME_LENGTH:
        raise InvalidRequestError(f"name must be 1 to {MAX_NAME_LENGTH} characters, some of them visible.", "name")
    if any(map(_is_control, name)):
        raise InvalidRequestError("name must be one line, without control characters.", "name")
    if key_of(name) == DEFAULT_VOICE:
        raise InvalidRequestError(f"The name {DEFAULT_VOICE} is taken: it is the model's plain mode.", "name")
    return name


def check_detail(param: str, text: str | None) -> str | None:
    """Return a note or a transcript as it will be stored. Blank text is None, since forms send that for none."""
    if text is None:
        return None
    check_text(param, text)
    if len(text) > MAX_DETAIL_LENGTH:
        raise InvalidRequestError(f"{param} has {len(text):,} characters; the limit is {MAX_DETAIL_LENGTH:,}.", param)
    if not is_visible(text):
        return None
    return text.removeprefix("\ufeff")


def _is_control(character: str) -> bool:
    breaks_line = unicodedata.category(character) in ("Cc", "Zl", "Zp")
    return breaks_line or unicodedata.bidirectional(character) in _DIRECTION_OVERRIDES
