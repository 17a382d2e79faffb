"""From a request to its narration: the checks, the speaker, the segments and the warnings."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from dataclasses import replace

from vox_tts.asr.extra import check_installed
from vox_tts.asr.recogniser import Recogniser
from vox_tts.audio.shaping import Shaper
from vox_tts.engine import AudioStream, Engine, Segment
from vox_tts.errors import InvalidRequestError
from vox_tts.narration.generation import Studio
from vox_tts.narration.narrator import Narrator, Reader
from vox_tts.narration.speaker import Speaker
from vox_tts.narration.turns import Turns
from vox_tts.narration.verifying import verifier
from vox_tts.request import DEFAULT_CFG, SpeechRequest, spoken_text, style_of, transcript_of
from vox_tts.speech import SpeechStream
from vox_tts.text import normalizing
from vox_tts.text.segmenting import BRIEF_CHARACTERS, Segmenter, TextSegment
from vox_tts.utils.offloading import FIRST_AUDIO, offload
from vox_tts.voices.design import BUILT_IN
from vox_tts.voices.resolver import VoiceResolver
from vox_tts.voices.voice import key_of

NO_WORDS = "input has no words to speak, only markup, code, emoji or punctuation."


class Pipeline:
    def __init__(self, engine: Engine, resolver: VoiceResolver, recogniser: Recogniser) -> None:
        self.engine = engine
        self._studio = Studio(engine, Turns(engine.info.max_streams))
        self._resolver = resolver
        self._recogniser = recogniser

    async def stream(
        self, request: SpeechRequest, speaker_for: Callable[[SpeechRequest], Awaitable[Speaker]], reader: Reader
    ) -> SpeechStream:
        """The whole of the request's input. It is checked first, since finding the speaker can be slow."""
        is_brief = len(request.input) <= BRIEF_CHARACTERS and not (request.normalize or request.verify)
        segments, skipped_lines = await offload(self._segments_of, request, unless=is_brief)
        speaker, shaper = await speaker_for(request), await self.shaper_for(request)
        narrator = await self.narrate(request, speaker, _in_turn(segments), reader, is_live=False)
        assert narrator, "there is a segment"
        return self.shaped(narrator, shaper, request, speaker, self.warnings_for(request, speaker, skipped_lines))

    async def new_speaker(self, request: SpeechRequest) -> Speaker:
        # 32 bits, so that a seed survives a trip through JavaScript; torch's generator reads no more.
        seed = secrets.randbits(32) if request.seed is None else int(request.seed)
        return Speaker(self.engine.info, seed, await self._resolver.reference_for(request))

    async def narrate(
        self,
        request: SpeechRequest,
        speaker: Speaker,
        segments: AsyncIterator[TextSegment],
        reader: Reader,
        is_live: bool,
    ) -> Narrator | None:
        """Returns once the first segment is admitted, or None if there is none. The input gives only the style."""
        cfg = DEFAULT_CFG if request.cfg_value is None else float(request.cfg_value)
        manner = Segment("", style_of(request), seed=speaker.seed, cfg=cfg, max_patches=request.max_new_tokens)
        language = self.engine.info.language
        check = await verifier(self._recogniser, request.language, language, is_live) if request.verify else None
        if not (first := await anext(segments := _as_spoken(segments, request), None)):
            return None
        narrator = Narrator(self._studio, speaker, manner, check, reader, float(request.speed))
        await narrator.begin(first, segments)
        return narrator

    def checked(self, segment: TextSegment) -> TextSegment:
        self.engine.check(segment.text)
        return segment

    async def shaper_for(self, request: SpeechRequest) -> Shaper:
        rates = self.engine.info.sample_rate, self._sample_rate(request)
        return await offload(Shaper, *rates, float(request.speed), unless=request.speed == 1, to=FIRST_AUDIO)

    def shaped(
        self, audio: AudioStream, shaper: Shaper, request: SpeechRequest, speaker: Speaker, warnings: tuple[str, ...]
    ) -> SpeechStream:
        seed = speaker.seed if self.engine.info.follows_seed else None
        return SpeechStream(audio, shaper, self._sample_rate(request), seed, warnings)

    def warnings_for(self, request: SpeechRequest, speaker: Speaker, skipped_lines: int) -> tuple[str, ...]:
        info, reference = self.engine.info, speaker.given
        unseeded = not info.follows_seed
        checks = {
            f"fenced code in input is not spoken: {skipped_lines} lines": skipped_lines,
            "seed is ignored: this model has none": unseeded and request.seed is not None,
            "cfg_value is ignored: this model has no guidance": unseeded and request.cfg_value is not None,
            "instructions and a leading (description) are ignored: this model has no styles": (
                not info.follows_style and style_of(request)
            ),
            "voice is ignored: this model has one voice": not reference and key_of(request.voice) in BUILT_IN,
            "ref_text is ignored: clone_mode reference uses the audio alone": (
                reference and reference.mode == "reference" and transcript_of(request)
            ),
            "language is ignored: only normalize and verify need the hint": (
                request.language and not (request.normalize or request.verify)
            ),
            "normalize is ignored: it knows only Chinese and English": (
                request.normalize and request.language and not normalizing.covers(request.language)
            ),
        }
        advice = reference.clip.advice if reference else ()
        return (*(warning for warning, applies in checks.items() if applies), *advice)

    def _sample_rate(self, request: SpeechRequest) -> int:
        return int(request.sample_rate or self.engine.info.sample_rate)

    def _segments_of(self, request: SpeechRequest) -> tuple[list[TextSegment], int]:
        """Also the number of lines of code that were left out."""
        check_extras(request)
        segmenter = Segmenter()
        if not (segments := segmenter.feed(spoken_text(request)) + segmenter.finish()):
            raise InvalidRequestError(NO_WORDS, "input")
        return list(map(self.checked, segments)), segmenter.skipped_lines


def check_extras(request: SpeechRequest) -> None:
    if request.normalize:
        normalizing.check_available()
    if request.verify:
        check_installed("verify", "verify")


async def _in_turn(segments: Iterable[TextSegment]) -> AsyncIterator[TextSegment]:
    for segment in segments:
        yield segment


async def _as_spoken(segments: AsyncIterator[TextSegment], request: SpeechRequest) -> AsyncIterator[TextSegment]:
    """Normalized one at a time, so that the first audio doesn't wait for the last sentence."""
    normalize = normalizing.Normalizer(request.language)
    async for segment in segments:
        yield replace(segment, text=await asyncio.to_thread(normalize, segment.text)) if request.normalize else segment
