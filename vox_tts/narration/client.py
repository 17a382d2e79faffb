"""Whom speech is for."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

from vox_tts.errors import InvalidRequestError
from vox_tts.narration.speaker import Speaker
from vox_tts.text.segmenting import TextSegment
from vox_tts.text.writing import milliseconds
from vox_tts.utils.lru import LruCache

_SPEAKERS = 16  # each holds a clip of up to 4 MB


class Allowance:
    """A server's limit on text, which silence counts against as the text that would take as long to say."""

    def __init__(self, characters: float = math.inf) -> None:
        self._limit, self._spent = characters, 0.0

    def spend(self, characters: int = 0, silence: float = 0) -> None:
        """`silence` is in seconds, and a negative amount is a refund."""
        per_second = 1000 / milliseconds("a")
        if (spent := self._spent + characters + silence * per_second) > self._limit:
            raise InvalidRequestError(
                f"The text and its pauses count as {spent:,.0f} characters, at {per_second:.0f} for a second of "
                f"silence; the limit is {self._limit:,} (--max-input-chars).",
                "input",
            )
        self._spent = spent


@dataclass(frozen=True)
class Client:
    """All that one asks for takes turns with others' as one request would."""

    joins_chunks: bool = True  # for one that pays for each, as a server does
    speakers: LruCache[Speaker] | None = None
    id: object = field(default_factory=object)
    allowance: Allowance = field(default_factory=Allowance)
    on_segment: Callable[[TextSegment, float], None] | None = None  # with the seconds of audio before it

    def limited_to(self, characters: int, used: int = 0) -> Self:
        allowance = Allowance(characters)
        allowance.spend(used)
        return replace(self, allowance=allowance)

    @classmethod
    def in_conversation(cls) -> Self:
        """Its voices last from each request to the next, even if the store's change. It belongs to one event loop."""
        return cls(speakers=LruCache(_SPEAKERS))
