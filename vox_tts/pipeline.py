"""From a text and its options to speech. Every way of speaking takes the same stages:

1. Split the text into segments, respell them, and check them (`text/`, `narration/spoken_text.py`).
2. Find its speakers (`casting.py`).
3. Start the narrator, which returns once the engine has admitted the first segment (`narration/narrator.py`).
4. Wrap the narrator's audio in a `SpeechStream`, with its shaping, word timestamps and warnings.
"""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import closing

from vox_tts.asr.extra import check_installed, is_installed
from vox_tts.asr.recogniser import Recogniser
from vox_tts.asr.windows import TimeSpan
from vox_tts.audio.decoding import Recording
from vox_tts.audio.shaping import Shaper
from vox_tts.casting import Casting
from vox_tts.engine import AudioStream, Engine, NamedLora
from vox_tts.errors import BusyError
from vox_tts.narration.cache import SegmentCache, digest
from vox_tts.narration.cast import Cast
from vox_tts.narration.client import Client
from vox_tts.narration.fair_share import FairShare
from vox_tts.narration.generation import Check
from vox_tts.narration.job import NarrationJob, OnSegment
from vox_tts.narration.narrator import Narrator
from vox_tts.narration.opening import with_short_opening
from vox_tts.narration.pauses import Silence, charged_seconds
from vox_tts.narration.spoken_text import respelled, spoken_segments
from vox_tts.narration.timing import Align, Timing, aligner
from vox_tts.narration.verifying import verifier
from vox_tts.request import CloneMode, SpeechOptions, SpeechRequest
from vox_tts.request_warnings import request_warnings
from vox_tts.speech import Speech, SpeechStream, read_all
from vox_tts.text import normalizing
from vox_tts.text.live import LiveText
from vox_tts.text.pauses_and_voices import MarkReader
from vox_tts.text.pronouncing import Lexicon, Pronouncer
from vox_tts.text.segment import TextSegment
from vox_tts.text.segmenting import BRIEF_CHARACTERS, WholeText
from vox_tts.unloading import Unloader
from vox_tts.utils.offloading import FIRST_AUDIO, offload
from vox_tts.voices.resolver import VoiceResolver
from vox_tts.voices.store import VoiceStore


class Pipeline:
    """All that lies between a caller and an engine. `Synthesizer` is its public face, and the server uses it as is.

    Attributes:
        fingerprint: Tells apart all that shapes its speech, and that neither a request nor `engine.info` shows.
        unloader: Is told of the open requests. By default it unloads nothing unasked.
    """

    def __init__(
        self,
        engine: Engine,
        store: VoiceStore,
        recogniser: Recogniser,
        transcript_mode: CloneMode = "both",
        pronunciations: Mapping[str, str] | None = None,
        unloader: Unloader | None = None,
    ) -> None:
        """`transcript_mode` is the default for a clip with a transcript. `pronunciations` apply after a text's own."""
        self.engine = engine
        self.recogniser = recogniser
        recogniser.share_with(engine)
        self.unloader = unloader or Unloader(engine, recogniser)
        self.voices = VoiceResolver(engine.info, store, recogniser, self._speak_with, transcript_mode)
        self.fingerprint = digest([engine.fingerprint, transcript_mode, dict(pronunciations or {})])
        self._casting = Casting(engine.info, self.voices)
        self._lexicon = Lexicon(pronunciations) if pronunciations else None
        self._share = FairShare(engine.info.max_streams)

    # A whole text

    async def speak(self, request: SpeechRequest) -> Speech:
        return await read_all(await self.stream(request, Client(joins_chunks=False), realtime=False))

    async def stream(self, request: SpeechRequest, client: Client, *, realtime: bool = True) -> SpeechStream:
        """Start speaking a request. Its text is checked first, since finding the speaker can be slow."""
        pronouncer = await self._pronouncer(request)
        text = await self._split(request, pronouncer, client)
        silence = sum(map(charged_seconds, [None, *text.all], text.all))
        client.allowance.spend(silence=silence)
        try:
            with self.unloader.working():
                cast = await self._casting.cast(request, client, text.style)
                job = NarrationJob(text, request, pronouncer, cast, client, realtime, self._aligner_if_any(request))
                return await self._whole_speech(job, text, self._share)
        except BusyError:
            client.allowance.spend(silence=-silence)  # a batch asks again
            raise

    async def _speak_with(self, lora: NamedLora | None, request: SpeechRequest) -> Speech:
        """Speak a request that designs a voice. Naming the LoRA in it would bring in the clip of that name."""
        client = Client(joins_chunks=False, lora=lora)
        return await read_all(await self.stream(request, client, realtime=False))

    # Live text

    async def check(self, options: SpeechOptions, client: Client) -> None:
        """Raise now what speaking any text in this way would."""
        await asyncio.to_thread(_check_extras, options)
        await self._casting.speaker(options, client)

    async def sentences(
        self, text: LiveText, options: SpeechOptions, client: Client, *, realtime: bool
    ) -> AsyncGenerator[tuple[str, SpeechStream]]:
        """Yield each sentence with its speech, which must be read out before the next. Closing cancels the work."""
        with self.unloader.working():
            cast = await self._casting.cast(options, client)
            await text.read_style(options.inline_style)
            pronouncer = await self._pronouncer(options)
            job = NarrationJob(text, options, pronouncer, cast, client, realtime, self._aligner_if_any(options))
            narrator = await self._narrator(job, self._share)
            if narrator is None:
                return
            with closing(narrator):
                async for sentence, audio in narrator.segments():
                    shaper = await self._shaper(options)
                    models = await cast.models([sentence])
                    yield sentence.text, self._speech(job, narrator, audio, shaper, models, warnings=())

    async def warnings(self, text: LiveText, options: SpeechOptions, client: Client) -> tuple[str, ...]:
        """Return the warnings for `sentences`, once they have ended."""
        speaker = await self._casting.speaker(options, client)
        can_align = self._aligner_if_any(options) is not None
        return tuple(request_warnings(text, options, speaker.given, self.engine.info, can_align))

    # A book, whose caller takes the stages one by one. A pipeline on a remote engine overrides some of them.

    async def own_options(self, options: SpeechOptions) -> SpeechOptions:
        """Return the options for the other stages: all but those that a remote engine's server honours."""
        return options

    def knows_voice(self, name: str) -> bool:
        return self.voices.knows(name)

    async def cast(self, options: SpeechOptions, leading_style: str) -> Cast:
        return await self._casting.cast(options, Client(), leading_style)

    async def respell(self, text: WholeText, options: SpeechOptions) -> WholeText:
        pronouncer = await self._pronouncer(options)
        return await asyncio.to_thread(self._checked, text, options, pronouncer)

    async def read(
        self, text: WholeText, options: SpeechOptions, cast: Cast, cache: SegmentCache, on_segment: OnSegment | None
    ) -> SpeechStream:
        """Start speaking a text that `respell` gave. It may fill the engine, and makes only what `cache` lacks."""
        pronouncer = await self._pronouncer(options)
        client = Client(joins_chunks=False)
        align = self.aligner(options) if options.word_timestamps else None
        job = NarrationJob(
            text, options, pronouncer, cast, client, realtime=False, align=align, cache=cache, on_segment=on_segment
        )
        return await self._whole_speech(job, text, FairShare(self.engine.info.max_streams, is_shared=False))

    # Speech that exists

    async def verifier(self, job: NarrationJob) -> Check | None:
        if not job.options.verify:
            return None
        return await verifier(self.recogniser, job, self.engine.info.language)

    async def align(self, text: str, options: SpeechOptions, recording: Recording) -> list[TimeSpan]:
        """Find when each word of a clean text is said in a recording that was spoken with these options."""
        pronouncer = await self._pronouncer(options)

        def as_spoken() -> TextSegment:
            _check_extras(options)
            segment = TextSegment(text, "paragraph").edited(pronouncer.edits(text))
            if options.normalize:
                return normalizing.Normalizer(options.language)(segment)
            return segment

        align = self.aligner(options)
        return await align(await asyncio.to_thread(as_spoken), recording)

    def aligner(self, options: SpeechOptions) -> Align:
        align = aligner(self.recogniser, self.engine.info.language or options.language)

        async def as_open_request(segment: TextSegment, recording: Recording) -> list[TimeSpan]:
            with self.unloader.working():  # the last words are timed after the audio has ended
                return await align(segment, recording)

        return as_open_request

    # The stages

    async def _pronouncer(self, options: SpeechOptions) -> Pronouncer:
        own = await asyncio.to_thread(Lexicon, options.pronunciations) if options.pronunciations else None
        return Pronouncer(own, self._lexicon)

    async def _split(self, request: SpeechRequest, pronouncer: Pronouncer, client: Client) -> WholeText:
        limits = self.engine.info.limits
        is_brief = len(request.input) <= BRIEF_CHARACTERS and not (request.normalize or request.verify or pronouncer)
        marks = MarkReader(self.voices.knows)
        text = await offload(WholeText, request.input, request.inline_style, marks, unless=is_brief)
        new_speakers = self._casting.without_openings(request, client, marks.voices)  # here: `client` is this loop's

        def finish() -> WholeText:
            has_more_to_say = len(text.all) > 1 or client.speakers is not None
            if limits and has_more_to_say:
                for voices in new_speakers:
                    text.all = with_short_opening(text.all, limits, voices)
            return self._checked(text, request, pronouncer)

        return await offload(finish, unless=is_brief)

    def _checked(self, text: WholeText, options: SpeechOptions, pronouncer: Pronouncer) -> WholeText:
        _check_extras(options)
        return respelled(text, pronouncer, self.engine)

    async def _whole_speech(self, job: NarrationJob, text: WholeText, share: FairShare) -> SpeechStream:
        info = self.engine.info
        for voice in text.marks.voices:  # so that a wrong name is refused before any audio
            await job.cast.speaker(voice)
        models = await job.cast.models(text.all)
        shaper = await self._shaper(job.options)
        narrator = await self._narrator(job, share)
        # Front ends send a sentence a call, a lone emoji too, and give up on the whole reply at an error.
        audio = narrator or Silence(info.sample_rate)
        warnings = request_warnings(text, job.options, job.cast.own.given, info, job.align is not None)
        return self._speech(job, narrator, audio, shaper, models, tuple(warnings))

    async def _narrator(self, job: NarrationJob, share: FairShare) -> Narrator | None:
        """Return a narrator once its first segment is admitted, or None for a text without segments."""
        await self.engine.wake()  # a text that begins with a pause is heard before the engine is asked for anything
        check = await self.verifier(job)
        segments = spoken_segments(job, self.engine)
        first = await anext(segments, None)
        if first is None:
            return None
        narrator = Narrator(self.engine, share, job, check)
        await narrator.begin(first, segments)
        return narrator

    def _speech(
        self,
        job: NarrationJob,
        narrator: Narrator | None,
        audio: AudioStream,
        shaper: Shaper,
        models: tuple[str, ...],
        warnings: tuple[str, ...],
    ) -> SpeechStream:
        timing = Timing(job.align, float(job.options.speed)) if job.align else None
        if timing and narrator:
            narrator.time_words(timing)
        audio = self.unloader.while_open(audio)
        seed = job.cast.own.seed if self.engine.info.follows_seed else None
        return SpeechStream(audio, shaper, self._sample_rate(job.options), seed, warnings, timing, models)

    async def _shaper(self, options: SpeechOptions) -> Shaper:
        model_rate = self.engine.info.sample_rate
        speed = float(options.speed)
        return await offload(Shaper, model_rate, self._sample_rate(options), speed, unless=speed == 1, to=FIRST_AUDIO)

    def _sample_rate(self, options: SpeechOptions) -> int:
        return int(options.sample_rate or self.engine.info.sample_rate)

    def _aligner_if_any(self, options: SpeechOptions) -> Align | None:
        if options.word_timestamps and is_installed():
            return self.aligner(options)
        return None


def _check_extras(options: SpeechOptions) -> None:
    if options.normalize:
        normalizing.check_available()
    if options.verify:
        check_installed("verify", "verify")
