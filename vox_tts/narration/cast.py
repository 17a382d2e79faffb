"""The speakers of one text."""

from collections.abc import Awaitable, Callable, Iterable

from vox_tts.errors import InvalidRequestError
from vox_tts.narration.speaker import Speaker
from vox_tts.text.segment import TextSegment

MAX_VOICES = 100  # each holds a clip of up to 4 MB


class Cast:
    """The request's own speaker, and one for each voice that a mark names. Each is found once."""

    def __init__(self, own: Speaker, find: Callable[[str], Awaitable[Speaker | None]]) -> None:
        """`find` gives None for a name that stands for the request's own."""
        self.own = own
        self._others: dict[str, Speaker] = {}
        self._find = find

    async def speaker(self, voice: str | None) -> Speaker:
        """Return the speaker of a segment's `voice`."""
        if voice is None:
            return self.own
        if voice not in self._others:
            if len(self._others) == MAX_VOICES:
                raise InvalidRequestError(f"A text may name at most {MAX_VOICES} voices.", "input")
            self._others[voice] = self._as_known(await self._find(voice) or self.own)
        return self._others[voice]

    async def models(self, segments: Iterable[TextSegment]) -> tuple[str, ...]:
        """Return the names of the LoRAs and the model that speak these segments, in the order of their first words."""
        voices = dict.fromkeys(segment.voice for segment in segments if segment.text)
        speakers = [await self.speaker(voice) for voice in voices] or [self.own]
        return tuple(dict.fromkeys(speaker.model for speaker in speakers))

    def _as_known(self, speaker: Speaker) -> Speaker:
        """Return the member of the cast that this speaker is, if any: a LoRA's voice must have only one opening."""
        known = [self.own, *self._others.values()]
        return next(filter(speaker.sounds_like, known), speaker)
