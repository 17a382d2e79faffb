"""Whom speech is for."""

from dataclasses import dataclass, field
from typing import Self

from vox_tts.narration.speaker import Speaker
from vox_tts.utils.lru import LruCache

_SPEAKERS = 16  # each holds a clip of up to 4 MB


@dataclass(frozen=True)
class Client:
    """All that one asks for takes turns with others' as one request would."""

    joins_chunks: bool = True  # for one that pays for each, as a server does
    speakers: LruCache[Speaker] | None = None
    id: object = field(default_factory=object)

    @classmethod
    def in_conversation(cls) -> Self:
        """Its voices last from each request to the next, even if the store's change. It belongs to one event loop."""
        return cls(speakers=LruCache(_SPEAKERS))
