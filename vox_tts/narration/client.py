"""The state that one client's requests share."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Self

from cachetools import LRUCache

from vox_tts.engine import NamedLora
from vox_tts.narration.allowance import CharacterAllowance
from vox_tts.narration.speaker import Speaker

_CONVERSATION_SPEAKERS = 16  # each holds a clip of up to 4 MB


@dataclass(frozen=True)
class Client:
    """Per-client state: its share of the engine, its text limit and the speakers it has used.

    Attributes:
        joins_chunks: Whether small chunks are joined, for a reader that pays for each, as a server does.
        speakers: In a conversation, those of its earlier requests.
        id: Requests with the same one share the engine's slots as a single request would.
        allowance: The text that it may still send.
        lora: Speaks for it in place of the base model, and brings no clip.
    """

    joins_chunks: bool = True
    speakers: LRUCache[Hashable, Speaker] | None = None
    id: object = field(default_factory=object)
    allowance: CharacterAllowance = field(default_factory=CharacterAllowance)
    lora: NamedLora | None = None

    @classmethod
    def in_conversation(cls, *, joins_chunks: bool = True) -> Self:
        """Return a client whose speakers last from each request to the next, even if the stored voices change.

        It belongs to one event loop.
        """
        return cls(joins_chunks, LRUCache(_CONVERSATION_SPEAKERS))

    def limited_to(self, characters: int, used: int = 0) -> Self:
        """Return the same client with a new allowance, of which `used` characters are spent at once."""
        allowance = CharacterAllowance(characters)
        allowance.spend(used)
        return replace(self, allowance=allowance)
