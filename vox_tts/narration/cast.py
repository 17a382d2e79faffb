"""The speakers of one text."""

from collections.abc import Awaitable, Callable

from vox_tts.errors import InvalidRequestError
from vox_tts.narration.speaker import Speaker

MAX_VOICES = 100  # each holds a clip of up to 4 MB


class Cast:
    """The request's own speaker, and one for each voice that a mark names. Each is found once."""

    def __init__(self, own: Speaker, find: Callable[[str], Awaitable[Speaker | None]]) -> None:
        """`find` gives None for a name that stands for the request's own."""
        self.own = own
        self._others: dict[str, Speaker | None] = {}
        self._find = find

    async def speaker(self, voice: str | None) -> Speaker:
        """Return the speaker of a segment's `voice`."""
        if voice is None:
            return self.own
        if voice not in self._others:
            if len(self._others) == MAX_VOICES:
                raise InvalidRequestError(f"A text may name at most {MAX_VOICES} voices.", "input")
            self._others[voice] = await self._find(voice)
        return self._others[voice] or self.own
