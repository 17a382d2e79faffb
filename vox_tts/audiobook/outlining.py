"""`outline`: the chapters and segments that VoxCPM2 would be given, found without a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np

from vox_tts.asr.recogniser import Recogniser
from vox_tts.audiobook.contents import Choice, Contents, counted
from vox_tts.audiobook.source import Source, open_source, split, warnings_on_pronunciations
from vox_tts.casting import Casting, for_voice, is_own_voice
from vox_tts.engine import DEFAULT_MODEL, EngineInfo, NamedLora, Reference, Segment
from vox_tts.narration.client import Client
from vox_tts.narration.opening import Opening, with_short_opening
from vox_tts.narration.pauses import seconds_between
from vox_tts.narration.planning import first_part, warnings_on
from vox_tts.narration.spoken_text import respelled
from vox_tts.request import SpeechOptions, SpeechRequest, style_of
from vox_tts.speech import run_blocking
from vox_tts.text import normalizing
from vox_tts.text.pronouncing import Lexicon, Pronouncer
from vox_tts.text.segment import Ending, TextSegment
from vox_tts.text.segmenting import WholeText
from vox_tts.text.writing_systems import milliseconds
from vox_tts.voices.loras import chosen_voice
from vox_tts.voices.resolver import VoiceResolver
from vox_tts.voices.store import VoiceStore
from vox_tts.voices.transcripts import is_auto
from vox_tts.voices.voice import key_of
from vox_tts.voxcpm.limits import LIMITS

_RATE = 16_000  # Hz. Only a clip's length matters here


@dataclass
class OutlinedChapter:
    """A chapter's number and title, the texts that the model would get, and an estimate of its length."""

    name: str
    texts: list[str] = field(default_factory=list)
    seconds: float = 0


@dataclass(frozen=True)
class Outline:
    """What a narration would speak.

    Attributes:
        notes: What is left out or would not be honoured, each with the reason.
    """

    chapters: list[OutlinedChapter]
    notes: list[str]


def outline(
    source: Source,
    voices: VoiceStore,
    *,
    encoding: str | None = None,
    chapters: Choice = None,
    chapter_pattern: str | None = None,
    loras: Sequence[str] = (),
    **speech_options: Any,
) -> Outline:
    """Return what `narrate` would give VoxCPM2, without loading a model or writing a file.

    Where a long segment is cut into parts depends on the length of the opening, which is estimated from its text.
    `loras` are the names of those that would be loaded.
    """
    options = SpeechOptions(**speech_options)
    document = open_source(source, encoding, chapter_pattern)
    planner = _Planner(options, voices, loras)
    text = split(document, options, planner.knows_voice)
    planner.cast(text, cuts_opening=len(text.all) > 1 and not document.cues)
    contents = Contents(document, text, chapters)
    style = style_of(options, text.style)

    outlined = []
    ending: Ending | None = None  # of the segment before
    for chapter in contents.chosen:
        outlined.append(OutlinedChapter(str(chapter)))
        for segment in planner.spoken(text, chapter.segments):
            seconds = milliseconds(segment.text) / 1000 + (seconds_between(ending, segment) or 0)
            outlined[-1].seconds += seconds / options.speed
            outlined[-1].texts += planner.parts(segment, style)
            ending = segment.ending
    if document.cues:
        outlined[0].seconds = max(cue.end_ms for cue in document.cues) / 1000

    notes = list(contents.left_out())
    if text.skipped_lines:
        notes.append(f"not spoken: fenced code, {counted(text.skipped_lines, 'line')}")
    notes += text.marks.warnings
    notes += warnings_on_pronunciations(options, [*text.all, *contents.segments])
    return Outline(outlined, notes + planner.notes)


class _Planner:
    """Takes the pipeline's steps on a text, with a hum of the estimated length in place of any speech."""

    def __init__(self, options: SpeechOptions, store: VoiceStore, loras: Sequence[str]) -> None:
        self.notes: list[str] = []
        self._options = options
        self._pronouncer = Pronouncer(Lexicon(options.pronunciations) if options.pronunciations else None)
        self._normalize = normalizing.Normalizer(options.language)
        named = tuple(NamedLora(name, fingerprint=name) for name in loras)
        self._info = EngineInfo(DEFAULT_MODEL, _RATE, _RATE, True, True, None, 1, limits=LIMITS, loras=named)
        self._stored = {key_of(voice.name) for voice in store.list()}
        self._resolver = VoiceResolver(self._info, store, Recogniser(), _never_speak, "both")
        self._openings: dict[str | None, Opening] = {}  # by voice, for the speakers that were given none
        self._references: dict[str | None, Reference | None] = {}  # by voice; None is the request's own

    def knows_voice(self, name: str) -> bool:
        return self._resolver.knows(name)

    def cast(self, text: WholeText, cuts_opening: bool) -> None:
        """Find the speakers that need an opening, and cut the text for each."""
        for voices in Casting(self._info, self._resolver).without_openings(self._options, Client(), text.marks.voices):
            self._openings |= dict.fromkeys(voices, Opening(_RATE, _RATE))
            if cuts_opening:
                text.all = with_short_opening(text.all, LIMITS, voices)

    def spoken(self, text: WholeText, segments: list[TextSegment]) -> list[TextSegment]:
        """Return some of a text's segments with their pronunciations, and their numbers spelled out."""
        options = self._options
        segments = respelled(text.only(segments), self._pronouncer, engine=None).all
        if options.normalize:
            normalizing.check_available()
            segments = list(map(self._normalize, segments))
        return [segment.for_speed(options.speed) for segment in segments]

    def parts(self, segment: TextSegment, style: str) -> list[str]:
        """Return the texts that the model would get for the next segment."""
        voice = segment.voice
        if voice and is_own_voice(voice, self._options):
            voice = None
        if voice not in self._references:
            self._references[voice] = self._find_reference(voice, segment.text, style)

        texts = []
        rest = segment.text
        while rest:
            part = first_part(Segment(rest, style, self._references[voice]), self._info)
            texts.append(part.segment.text)
            rest = part.rest

        opening = self._openings.get(voice)
        if segment.text and opening and not opening.is_complete:
            hum = np.full(milliseconds(segment.text) * _RATE // 1000, 0.1, np.float32)
            opening.add(hum, segment.text, segment.ending)
            its_voices = [name for name, other in self._openings.items() if other is opening]
            self._references |= dict.fromkeys(its_voices, opening.reference())
        return texts

    def _find_reference(self, voice: str | None, text: str, style: str) -> Reference | None:
        """Return the clip that is given or stored. A built-in voice needs none here: it is never continued."""
        options = self._options if voice is None else for_voice(self._options, voice)
        if options.ref_audio is None and key_of(chosen_voice(self._info, options)) not in self._stored:
            if options.voice and not self.knows_voice(options.voice):
                self.notes.append(f"there is no voice {options.voice!r} in this machine's store")
            return None
        if is_auto(options.ref_text):  # Whisper is a model too; the clip is presumably in the text's language
            options = replace(options, ref_text=text or "A")
        reference = run_blocking(self._resolver.reference_for(options, style))
        if reference:
            self.notes += [*reference.clip.advice, *warnings_on(reference, self._info)]
        return reference


async def _never_speak(lora: NamedLora | None, request: SpeechRequest) -> NoReturn:
    raise AssertionError("only a built-in voice is spoken to be found")
