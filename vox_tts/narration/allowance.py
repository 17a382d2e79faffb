"""A server's limit on the text of one request."""

import math

from vox_tts.errors import InvalidRequestError
from vox_tts.text.writing_systems import milliseconds

_CHARACTERS_PER_SECOND = 1000 / milliseconds("a")


class CharacterAllowance:
    """How many characters a request may hold. Silence counts as the text that would take as long to say."""

    def __init__(self, characters: float = math.inf) -> None:
        self._limit = characters
        self._spent = 0.0

    def spend(self, characters: int = 0, silence: float = 0) -> None:
        """Count more text, or refuse it. `silence` is in seconds, and a negative amount is a refund."""
        spent = self._spent + characters + silence * _CHARACTERS_PER_SECOND
        if spent > self._limit:
            raise InvalidRequestError(
                f"The text and its pauses count as {spent:,.0f} characters, at {_CHARACTERS_PER_SECOND:.0f} for a "
                f"second of silence; the limit is {self._limit:,} (--max-input-chars).",
                "input",
            )
        self._spent = spent
