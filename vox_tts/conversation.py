"""Speaking for a server's clients: one with several requests, and one whose voices last from each to the next."""

import asyncio
import hashlib
from collections.abc import AsyncGenerator
from contextlib import closing
from dataclasses import replace
from functools import partial

from vox_tts.errors import InvalidRequestError
from vox_tts.narration.narrator import Reader
from vox_tts.narration.speaker import Speaker
from vox_tts.pipeline import NO_WORDS, check_extras
from vox_tts.request import SpeechRequest
from vox_tts.speech import SpeechStream
from vox_tts.synthesizer import Synthesizer
from vox_tts.text.live import LiveText
from vox_tts.utils.lru import LruCache
from vox_tts.utils.offloading import offload
from vox_tts.voices.voice import key_of

NO_TEXT = "…"  # the input of a request that only says how to speak

_SPEAKERS = 16  # each holds a clip of up to 4 MB


class Client:
    """All that it asks for takes turns with others' as one request would, and its chunks may come joined."""

    def __init__(self, synthesizer: Synthesizer) -> None:
        self._pipeline = synthesizer._pipeline  # not public, since all that is public is promised for good
        self._reader = partial(Reader, joins_chunks=True, client=object())

    async def speaker_for(self, request: SpeechRequest) -> Speaker:
        return await self._pipeline.new_speaker(request)

    async def stream(self, request: SpeechRequest, *, realtime: bool = True) -> SpeechStream:
        return await self._pipeline.stream(request, self.speaker_for, self._reader(realtime))


class Conversation(Client):
    """It belongs to one event loop. A voice is looked up once, so replacing it in the store changes nothing here."""

    def __init__(self, synthesizer: Synthesizer) -> None:
        super().__init__(synthesizer)
        self._speakers: LruCache[Speaker] = LruCache(_SPEAKERS)

    async def speaker_for(self, request: SpeechRequest) -> Speaker:
        """The one that earlier requests got, if they asked for the same voice in the same way."""
        key = await offload(_identity, request, unless=request.ref_audio is None)
        if known := self._speakers.find(key):
            return known
        speaker = await self._pipeline.new_speaker(replace(request, input=NO_TEXT))  # without a leading style
        return self._speakers.get(key, lambda: speaker)  # another utterance may have been first

    async def check(self, request: SpeechRequest) -> None:
        """Raise now what speaking any text in this way would."""
        await asyncio.to_thread(check_extras, request)
        await self.speaker_for(request)

    async def sentences(
        self, request: SpeechRequest, text: LiveText, *, realtime: bool
    ) -> AsyncGenerator[tuple[str, SpeechStream]]:
        """Each sentence of `text` with its speech, which must be read out first. Closing this cancels the work."""
        pipeline, speaker = self._pipeline, await self.speaker_for(request)
        await text.read_style()
        request, segments = _styled(request, text), (pipeline.checked(segment) async for segment in text.segments())
        if narrator := await pipeline.narrate(request, speaker, segments, self._reader(realtime), is_live=True):
            with closing(narrator):
                async for sentence, audio in narrator.segments():
                    yield sentence, pipeline.shaped(audio, await pipeline.shaper_for(request), request, speaker, ())
        elif not text.is_blank:
            hint = " A leading (description) is a style, and is not spoken." if text.style else ""
            raise InvalidRequestError(NO_WORDS + hint, "input")

    async def warnings_for(self, request: SpeechRequest, text: LiveText) -> tuple[str, ...]:
        """For `sentences`, once they have ended."""
        return self._pipeline.warnings_for(_styled(request, text), await self.speaker_for(request), text.skipped_lines)


def _styled(request: SpeechRequest, text: LiveText) -> SpeechRequest:
    return replace(request, input=text.style + NO_TEXT)


def _identity(request: SpeechRequest) -> tuple[object, ...]:
    clip = hashlib.sha256(request.ref_audio).digest() if isinstance(request.ref_audio, bytes) else request.ref_audio
    return key_of(request.voice), request.instructions, clip, request.ref_text, request.clone_mode, request.seed
