"""`verify`: Whisper listens to each segment before anyone else does."""

import asyncio
from functools import cache

from vox_tts.asr.flaws import flaws
from vox_tts.asr.languages import unheard_language
from vox_tts.asr.recogniser import Recogniser
from vox_tts.asr.verdict import judge
from vox_tts.audio.decoding import Recording
from vox_tts.errors import VerificationError
from vox_tts.narration.generation import Check
from vox_tts.narration.job import NarrationJob
from vox_tts.request import style_of
from vox_tts.text.language_guessing import language_by_script
from vox_tts.text.language_hints import hinted_language
from vox_tts.text.segmenting import WholeText
from vox_tts.text.writing_systems import milliseconds

_INTERJECTION_MILLISECONDS = 700  # Whisper has no one spelling for "Hmm." or "Mm-hmm."


async def verifier(recogniser: Recogniser, job: NarrationJob, engine_language: str | None) -> Check:
    """Return the check for a job's segments, after one trial call, so that a wrong Whisper or language fails early."""
    source = job.text
    options = job.options
    known_language = hinted_language(options.language) or engine_language
    whisper = await asyncio.to_thread(lambda: recogniser.name)

    @cache
    def can_hear(text: str) -> bool:
        language = unheard_language(whisper, text, known_language, style_of(options, source.style))
        if language:
            source.unverified.add(language)
        return language is None

    if isinstance(source, WholeText):  # now, since its warnings leave with its first audio
        await asyncio.to_thread(lambda: [can_hear(segment.text) for segment in source.all])
    if can_hear(""):
        await recogniser.atranscribe([], known_language)

    def problems_in(text: str, heard: str, recording: Recording, language: str | None) -> tuple[str, ...]:
        """Judge what was heard, also respelled: Whisper may write SQL where the text has sequel."""
        forms = dict.fromkeys([heard, job.pronouncer.apply(heard)])
        verdicts = [judge(text, form, recording, language) for form in forms]
        return min((verdict.problems for verdict in verdicts), key=len)

    async def verify(text: str, recording: Recording) -> None:
        # Live text has a segment for each sentence, however short.
        is_interjection = source.is_live and milliseconds(text) <= _INTERJECTION_MILLISECONDS
        if is_interjection or not can_hear(text):
            problems = tuple(await asyncio.to_thread(flaws, text, recording, 1))
        else:
            language = known_language or language_by_script(text)
            (heard,) = await recogniser.atranscribe([recording], language, will_align=options.word_timestamps)
            problems = await asyncio.to_thread(problems_in, text, heard, recording, language)
        if problems:
            raise VerificationError(f"The speech does not say its text: {'; '.join(problems)}.")

    return verify
