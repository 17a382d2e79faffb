"""Listening to a segment before anyone else does."""

import asyncio

from vox_tts.asr.flaws import flaws
from vox_tts.asr.hearing import unheard_language
from vox_tts.asr.recogniser import Recogniser
from vox_tts.asr.verdict import judge
from vox_tts.audio.decoding import Recording
from vox_tts.errors import VerificationError
from vox_tts.narration.generation import Check
from vox_tts.request import SpeechOptions, style_of
from vox_tts.text.guessing import language_for
from vox_tts.text.languages import hinted_language
from vox_tts.text.live import LiveText
from vox_tts.text.pronouncing import Pronouncer
from vox_tts.text.segmenting import WholeText
from vox_tts.text.writing import milliseconds

_INTERJECTION_MILLISECONDS = 700  # Whisper has no one spelling for "Hmm." or "Mm-hmm."


async def verifier(
    recogniser: Recogniser,
    options: SpeechOptions,
    engine_language: str | None,
    pronouncer: Pronouncer,
    source: WholeText | LiveText,
) -> Check:
    """Live text has a segment for each sentence, however short; elsewhere those are packed with their neighbours."""
    known = hinted_language(options.language) or engine_language
    whisper = await asyncio.to_thread(lambda: recogniser.name)

    def can_hear(text: str) -> bool:
        if language := unheard_language(whisper, text, known, style_of(options, source.style)):
            source.unverified.add(language)
        return language is None

    if isinstance(source, WholeText):  # now, since its warnings leave with its first audio
        await asyncio.to_thread(lambda: [can_hear(segment.text) for segment in source.all])
    if can_hear(""):
        await recogniser.atranscribe([], known)  # so that a wrong model or language fails before any speech is made

    def problems_in(text: str, heard: str, recording: Recording, language: str | None) -> tuple[str, ...]:
        """Whisper may write a word as it is spelled, SQL, where the text has it as it is said, sequel."""
        forms = dict.fromkeys([heard, pronouncer.apply(heard)])
        return min((judge(text, form, recording, language).problems for form in forms), key=len)

    async def verify(text: str, recording: Recording) -> None:
        is_interjection = source.is_live and milliseconds(text) <= _INTERJECTION_MILLISECONDS
        if is_interjection or not can_hear(text):
            problems = tuple(await asyncio.to_thread(flaws, text, recording, 1))
        else:
            language = known or language_for(text)
            (heard,) = await recogniser.atranscribe([recording], language, will_align=options.word_timestamps)
            problems = await asyncio.to_thread(problems_in, text, heard, recording, language)
        if problems:
            raise VerificationError(f"The speech does not say its text: {'; '.join(problems)}.")

    return verify
