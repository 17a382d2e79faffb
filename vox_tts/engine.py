"""The interface between the synthesizer and a speech model.

An engine turns one short segment into audio. No tokens or latents cross this line; voices, retries,
resampling and encoding are written once, above it.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from vox_tts.errors import LoadError
from vox_tts.request import DEFAULT_CFG, CloneMode

Samples = NDArray[np.float32]  # mono, nominally within [-1, 1]
Kernels = Literal["auto", "fused", "plain"]
Quantization = Literal["int8"]

DEFAULT_MODEL = "openbmb/VoxCPM2"
PATCH_SECONDS = 0.16  # the unit of `max_patches`
LONGEST_SEGMENT = 375  # patches: a minute, three times what any segment's text should take

# A field's metadata. Every other field of `Segment`, `Reference` and `EngineInfo` is in the key of cached speech.
NOT_IN_CACHE_KEY = {"in_cache_key": False}


@dataclass(frozen=True)
class EngineConfig:
    """How to load an engine. But for the last two, these are flags of `vox-tts serve`."""

    model: str = DEFAULT_MODEL
    lora: str | None = None  # the folder of one that applies to every request
    named_loras: Mapping[str, str] = field(default_factory=dict)  # the folders of those that a request may choose
    device: str = "auto"
    dtype: str = "auto"
    quantization: Quantization | None = None
    timesteps: int = 10
    max_streams: int | None = None
    max_queue: int = 64
    kernels: Kernels = "auto"
    enforce_eager: bool = False
    asr_device: str = "auto"
    reserve: int = 0  # bytes that Whisper takes of a GPU, and that the streams leave free if it runs on theirs
    owns_process: bool = False  # nothing else in the process uses CUDA but Whisper

    def __post_init__(self) -> None:
        minimums = {"timesteps": 2, "max_streams": 1, "max_queue": 0}
        for name, least in minimums.items():
            value = getattr(self, name)
            if value is not None and value < least:
                raise LoadError(f"{name} must be {least} or more, not {value}.")
        if self.kernels not in get_args(Kernels):
            raise LoadError(f"kernels must be auto, fused or plain, not {self.kernels!r}.")
        if self.quantization not in (None, *get_args(Quantization)):
            raise LoadError(f"quantization must be int8, not {self.quantization!r}.")


@dataclass(frozen=True, eq=False)
class Clip:
    """A recording at the engine's `clip_sample_rate`."""

    samples: Samples
    advice: tuple[str, ...] = ()  # what would make it a better reference

    @cached_property
    def digest(self) -> bytes:
        """The key for whatever is derived from the clip: a name could come to mean other audio."""
        return hashlib.sha256(self.samples.tobytes()).digest()


@dataclass(frozen=True)
class Reference:
    """A voice to clone."""

    clip: Clip
    transcript: str = ""
    mode: CloneMode = "reference"
    is_opening: bool = False  # the first speech of a speaker that was given no voice
    is_mode_named: bool = False  # by the user, so that it holds even where the engine's limits advise against it


@dataclass(frozen=True)
class NamedLora:
    """A LoRA that a request may choose."""

    name: str = field(metadata=NOT_IN_CACHE_KEY)  # it could come to mean other weights
    fingerprint: str  # hex; that of the model with this LoRA


@dataclass(frozen=True)
class Segment:
    """What an engine is asked to speak in one go."""

    text: str
    style: str = ""
    reference: Reference | None = None
    seed: int = 0
    cfg: float = DEFAULT_CFG
    max_patches: int | None = None
    lora: NamedLora | None = None  # one of the engine's
    # Its client has another under way, so others' prompts go first.
    is_extra: bool = field(default=False, metadata=NOT_IN_CACHE_KEY)


@dataclass(frozen=True)
class Limits:
    """Where a model that clones goes wrong. Seconds of text are estimates.

    Such a model also needs a full stop at the end of its text, and copies a clip's level, silences and accent.
    """

    continued_seconds: float  # a continued clip and the text after it; beyond them the model may stop early
    continued_clip_seconds: float  # the longest clip that is continued by default
    least_room_seconds: float  # for text, after a clip that is continued although it is longer
    opening_seconds: float  # at most, of the first speech of a speaker without a voice, which the rest continues
    shortest_seconds: float  # a text of less is unstable
    chinese_characters: int  # the aim for one text


@dataclass(frozen=True)
class EngineInfo:
    """What an engine is, and what it can do."""

    model: str
    sample_rate: int
    clip_sample_rate: int | None  # None where the engine can't clone
    follows_style: bool
    follows_seed: bool  # and cfg
    timesteps: int | None
    max_streams: int = field(metadata=NOT_IN_CACHE_KEY)
    fingerprint: str = ""  # hex; tells apart sets of weights, whatever they are called
    language: str | None = None  # where it speaks only one
    # Our own advice on the model. Speech that was kept stays good when a release revises it.
    limits: Limits | None = field(default=None, metadata=NOT_IN_CACHE_KEY)
    # Only the one that speaks a segment shapes it, and that is in the `Segment`.
    loras: tuple[NamedLora, ...] = field(default=(), metadata=NOT_IN_CACHE_KEY)
    quantization: Quantization | None = None


@dataclass(frozen=True)
class EngineStatus:
    """An engine's load and health at one moment."""

    active_streams: int
    queued_requests: int
    failure: str | None = None  # why the engine has stopped serving
    details: Mapping[str, str | int | None] = field(default_factory=dict)
    is_loaded: bool = True
    idle_seconds: float = 0  # since it last had work


class AudioStream(AsyncIterator[Samples]):
    """A segment's audio as it is made. It ends only when the speech is whole, and raises otherwise."""

    @abstractmethod
    def close(self) -> None:
        """Cancel what is left of the work. Safe before the first read, after the last, and twice."""


class Engine(ABC):
    """A speech model that speaks several segments at once.

    Attributes:
        fingerprint: Tells apart whatever shapes all of its speech and is not in `info`, such as a server's settings.
        plans_itself: Whether it takes segments beyond its `info.limits`, and keeps to those by itself.
        asr_device: Where Whisper is to run beside it, or `auto` if it has no say.
    """

    info: EngineInfo
    fingerprint = ""
    plans_itself = False
    asr_device = "auto"

    @abstractmethod
    async def start(self, segment: Segment, *, admitted: bool = False) -> AudioStream:
        """Check and admit the segment, so that every refusal comes before any audio.

        `admitted` marks further work for a request that is already in, which a full queue doesn't refuse.

        Raises:
            InvalidRequestError, BusyError, UnavailableError
        """

    def check(self, text: str) -> None:  # noqa: B027
        """Refuse text that `start` would, so that a request fails at once and not at its tenth segment."""

    def context(self, segment: Segment) -> Mapping[str, object]:
        """Return, as JSON, whatever shapes this segment's speech and is not in it, such as a server's stored voice."""
        return {}

    def unload(self) -> None:  # noqa: B027
        """Give the model's memory back once the segments under way have ended. `start` loads it again."""

    async def wake(self) -> None:  # noqa: B027
        """Load the model again, if it was unloaded.

        Raises:
            UnavailableError: Its memory was taken, or its files have changed. The next call tries again.
        """

    @abstractmethod
    def status(self) -> EngineStatus: ...

    @abstractmethod
    def close(self) -> None:
        """Stop serving, and fail the open streams."""
