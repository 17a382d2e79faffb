"""From a text and its options to speech: the checks, the speaker, the narration, its shaping and the warnings."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import closing
from copy import copy

from vox_tts.asr.extra import check_installed, is_installed
from vox_tts.asr.recogniser import Recogniser
from vox_tts.asr.windows import Span
from vox_tts.audio.decoding import Recording
from vox_tts.audio.shaping import Shaper
from vox_tts.casting import Casting, needs_opening
from vox_tts.engine import AudioStream, Engine, Segment
from vox_tts.errors import BusyError, InvalidRequestError, missing_extra
from vox_tts.narration.cast import Cast
from vox_tts.narration.client import Client
from vox_tts.narration.narrator import Narrator, OnSegment
from vox_tts.narration.opening import with_short_opening
from vox_tts.narration.pauses import Silence, charged_seconds
from vox_tts.narration.planning import warnings_on, within_limits
from vox_tts.narration.speaker import Speaker
from vox_tts.narration.timing import Align, Timing, aligner
from vox_tts.narration.turns import Turns
from vox_tts.narration.verifying import verifier
from vox_tts.request import DEFAULT_CFG, CloneMode, SpeechOptions, SpeechRequest, style_of, transcript_of
from vox_tts.speech import Speech, SpeechStream, read_all
from vox_tts.text import normalizing
from vox_tts.text.live import LiveText
from vox_tts.text.marks import Marks
from vox_tts.text.pronouncing import Lexicon, Pronouncer
from vox_tts.text.segmenting import BRIEF_CHARACTERS, TextSegment, WholeText
from vox_tts.utils.offloading import FIRST_AUDIO, offload
from vox_tts.voices.design import BUILT_IN
from vox_tts.voices.resolver import VoiceResolver
from vox_tts.voices.store import VoiceStore
from vox_tts.voices.transcripts import is_auto
from vox_tts.voices.voice import key_of

Text = WholeText | LiveText

NO_WORDS = "input has no words to speak, only markup, code, emoji or punctuation"


class Pipeline:
    """All that lies between a caller and an engine. `Synthesizer` is its public face, and the server uses it as is."""

    def __init__(
        self,
        engine: Engine,
        store: VoiceStore,
        recogniser: Recogniser,
        transcript_mode: CloneMode = "both",
        pronunciations: Mapping[str, str] | None = None,
        is_shared: bool = True,
    ) -> None:
        """`pronunciations` apply to every text, after its own. Unless it `is_shared`, one text may fill the engine."""
        self._lexicon = Lexicon(pronunciations) if pronunciations else None
        self.engine = within_limits(engine)
        self.voices = VoiceResolver(engine.info, store, recogniser, self.speak, transcript_mode)
        self.casting = Casting(engine.info, self.voices)
        self._turns = Turns(engine.info.max_streams, is_shared)
        self.recogniser = recogniser

    async def speak(self, request: SpeechRequest) -> Speech:
        return await read_all(await self.stream(request, Client(joins_chunks=False), realtime=False))

    async def stream(self, request: SpeechRequest, client: Client, *, realtime: bool = True) -> SpeechStream:
        """The whole of the request's input. It is checked first, since finding the speaker can be slow."""
        pronouncer = await self._pronouncer(request)
        is_brief = len(request.input) <= BRIEF_CHARACTERS and not (request.normalize or request.verify or pronouncer)
        text = await offload(
            self._checked_input, request, pronouncer, client, needs_opening(request, client), unless=is_brief
        )
        silence = sum(map(charged_seconds, [None, *text.all], text.all))
        client.allowance.spend(silence=silence)
        try:
            cast = await self.casting.cast(request, client, text.style)
            return await self._read(text, request, pronouncer, cast, client, realtime)
        except BusyError:
            client.allowance.spend(silence=-silence)  # a batch asks again
            raise

    async def read(
        self,
        text: WholeText,
        options: SpeechOptions,
        cast: Cast,
        client: Client,
        align: Align | None = None,
        on_segment: OnSegment | None = None,
    ) -> SpeechStream:
        """For a book, whose reader has split it and found its speakers. `align` stands in for the recogniser."""
        pronouncer = await self._pronouncer(options)
        text = await asyncio.to_thread(self._checked_text, text, options, pronouncer)
        return await self._read(text, options, pronouncer, cast, client, False, align, on_segment)

    async def sentences(
        self, text: LiveText, options: SpeechOptions, client: Client, *, realtime: bool
    ) -> AsyncGenerator[tuple[str, SpeechStream]]:
        """Each sentence of `text` with its speech, which must be read out first. Closing this cancels the work."""
        cast = await self.casting.cast(options, client)
        await text.read_style(options.inline_style)
        if narrator := await self._narrate(text, options, await self._pronouncer(options), cast, client, realtime):
            with closing(narrator):
                async for sentence, audio in narrator.segments():
                    shaper, timing = await self._shaper(options), self._timing(narrator, options)
                    yield sentence, self._shaped(audio, shaper, options, cast.own, (), timing)

    async def align(self, text: str, options: SpeechOptions, recording: Recording) -> list[Span]:
        """For speech that exists: when each word of a clean text is said, if it was spoken with these options."""
        pronouncer = await self._pronouncer(options)

        def as_spoken() -> TextSegment:
            _check_extras(options)
            segment = TextSegment(text, "paragraph").edited(pronouncer.edits(text))
            return normalizing.Normalizer(options.language)(segment) if options.normalize else segment

        return await self.aligner(options)(await asyncio.to_thread(as_spoken), recording)

    def aligner(self, options: SpeechOptions) -> Align:
        return aligner(self.recogniser, self.engine.info.language or options.language)

    async def warnings(self, text: LiveText, options: SpeechOptions, client: Client) -> tuple[str, ...]:
        """For `sentences`, once they have ended."""
        return self._warnings(text, options, await self.casting.speaker(options, client))

    async def check(self, options: SpeechOptions, client: Client) -> None:
        """Raise now what speaking any text in this way would."""
        await asyncio.to_thread(_check_extras, options)
        await self.casting.speaker(options, client)

    async def _pronouncer(self, options: SpeechOptions) -> Pronouncer:
        own = await asyncio.to_thread(Lexicon, options.pronunciations) if options.pronunciations else None
        return Pronouncer(own, self._lexicon)

    def _checked_input(self, request: SpeechRequest, pronouncer: Pronouncer, client: Client, opens: bool) -> WholeText:
        text = WholeText(request.input, request.inline_style, Marks(self.voices.knows))
        limits = self.engine.info.limits
        if limits and opens and (client.speakers is not None or len(text.all) > 1):
            text.all = with_short_opening(text.all, limits)
        return self._checked_text(text, request, pronouncer)

    def _checked_text(self, text: WholeText, options: SpeechOptions, pronouncer: Pronouncer) -> WholeText:
        _check_extras(options)
        if text.marks.refusal:
            raise InvalidRequestError(text.marks.refusal, "input")
        checked = copy(text)
        checked.all = [part for segment in text.all for part in self._checked(segment, pronouncer)]
        return checked

    def _checked(self, segment: TextSegment, pronouncer: Pronouncer) -> list[TextSegment]:
        for part in (parts := pronouncer.segments(segment) if pronouncer else [segment]):
            if part.text:
                self.engine.check(part.text)
        return parts

    async def _read(
        self,
        text: WholeText,
        options: SpeechOptions,
        pronouncer: Pronouncer,
        cast: Cast,
        client: Client,
        realtime: bool,
        align: Align | None = None,
        on_segment: OnSegment | None = None,
    ) -> SpeechStream:
        for voice in text.marks.voices:  # so that a wrong name is refused before any audio
            await cast.speaker(voice)
        shaper = await self._shaper(options)
        # Front ends send a sentence a call, a lone emoji too, and give up on the whole reply at an error.
        narrator = await self._narrate(text, options, pronouncer, cast, client, realtime)
        if narrator:
            narrator.on_segment = on_segment
        audio = narrator or Silence(self.engine.info.sample_rate)
        warnings = self._warnings(text, options, cast.own, can_align=bool(align))
        return self._shaped(audio, shaper, options, cast.own, warnings, self._timing(narrator, options, align))

    async def _narrate(
        self,
        text: Text,
        options: SpeechOptions,
        pronouncer: Pronouncer,
        cast: Cast,
        client: Client,
        realtime: bool,
    ) -> Narrator | None:
        """Returns once the first segment is admitted, or None if there is none."""
        cfg = DEFAULT_CFG if options.cfg_value is None else float(options.cfg_value)
        style, language = style_of(options, text.style), self.engine.info.language
        template = Segment("", style, seed=cast.own.seed, cfg=cfg, max_patches=options.max_new_tokens)
        check = None
        if options.verify:
            check = await verifier(self.recogniser, options, language, pronouncer, text)
        if not (first := await anext(segments := self._as_spoken(text, options, pronouncer, client), None)):
            return None
        narrator = Narrator(self.engine, self._turns, client, cast, template, check, realtime, float(options.speed))
        await narrator.begin(first, segments)
        return narrator

    async def _as_spoken(
        self, text: Text, options: SpeechOptions, pronouncer: Pronouncer, client: Client
    ) -> AsyncIterator[TextSegment]:
        """Normalized one at a time, so that the first audio doesn't wait for the last sentence."""
        normalize = normalizing.Normalizer(options.language)
        limits, previous = self.engine.info.limits, None
        async for written in text.segments(1000 * limits.shortest_seconds if limits else 0):
            parts = [written]
            if text.is_live:
                client.allowance.spend(silence=charged_seconds(previous, written))
                previous = written
                parts = await offload(self._checked, written, pronouncer, unless=not pronouncer)
            for part in parts:
                part = await asyncio.to_thread(normalize, part) if options.normalize else part
                yield part.for_speed(float(options.speed))

    async def _shaper(self, options: SpeechOptions) -> Shaper:
        rates = self.engine.info.sample_rate, self._sample_rate(options)
        return await offload(Shaper, *rates, float(options.speed), unless=options.speed == 1, to=FIRST_AUDIO)

    def _timing(self, narrator: Narrator | None, options: SpeechOptions, align: Align | None = None) -> Timing | None:
        if not (options.word_timestamps and (align or is_installed())):
            return None
        timing = Timing(align or self.aligner(options), float(options.speed))
        if narrator:
            narrator.time_words(timing)
        return timing

    def _shaped(
        self,
        audio: AudioStream,
        shaper: Shaper,
        options: SpeechOptions,
        speaker: Speaker,
        warnings: tuple[str, ...],
        timing: Timing | None,
    ) -> SpeechStream:
        seed = speaker.seed if self.engine.info.follows_seed else None
        return SpeechStream(audio, shaper, self._sample_rate(options), seed, warnings, timing)

    def _sample_rate(self, options: SpeechOptions) -> int:
        return int(options.sample_rate or self.engine.info.sample_rate)

    def _warnings(
        self, text: Text, options: SpeechOptions, speaker: Speaker, can_align: bool = False
    ) -> tuple[str, ...]:
        info, reference = self.engine.info, speaker.given
        unseeded = not info.follows_seed
        checks = {
            NO_WORDS: text.is_wordless,
            f"fenced code in input is not spoken: {text.skipped_lines} lines": text.skipped_lines,
            "seed is ignored: this model has none": unseeded and options.seed is not None,
            "cfg_value is ignored: this model has no guidance": unseeded and options.cfg_value is not None,
            "instructions and a leading (description) are ignored: this model has no styles": (
                not info.follows_style and style_of(options, text.style)
            ),
            "voice is ignored: this model has one voice": not reference and key_of(options.voice) in BUILT_IN,
            "voice marks are ignored: this model has one voice": text.marks.voices and not info.follows_style,
            "ref_text is ignored: clone_mode reference uses the audio alone": (
                reference and reference.mode == "reference" and transcript_of(options)
            ),
            "language is ignored: only normalize, verify and word_timestamps need the hint": (
                options.language
                and not (options.normalize or options.verify or options.word_timestamps or is_auto(options.ref_text))
            ),
            missing_extra("word_timestamps is ignored: it", "asr"): (
                options.word_timestamps and not (can_align or is_installed())
            ),
            f"verify judged only the sound, and not the words, in {', '.join(sorted(text.unverified))}: "
            "this Whisper is too poor there": text.unverified,
            "normalize is ignored: it knows only Chinese and English": (
                options.normalize and options.language and not normalizing.covers(options.language)
            ),
        }
        advice = (*reference.clip.advice, *warnings_on(reference, info)) if reference else ()
        return (*(warning for warning, applies in checks.items() if applies), *text.marks.warnings, *advice)


def _check_extras(options: SpeechOptions) -> None:
    if options.normalize:
        normalizing.check_available()
    if options.verify:
        check_installed("verify", "verify")
