"""Listening to a segment before anyone else does."""

import asyncio

from vox_tts.asr.recogniser import Recogniser
from vox_tts.asr.verdict import judge, language_for
from vox_tts.audio.decoding import Recording
from vox_tts.errors import VerificationError
from vox_tts.narration.take import Check
from vox_tts.text.languages import hinted_language


async def verifier(recogniser: Recogniser, hint: str | None, engine_language: str | None) -> Check:
    known = hinted_language(hint) or engine_language
    await recogniser.atranscribe([], known)  # so that a wrong model or language fails before any speech is made

    async def verify(text: str, recording: Recording) -> None:
        language = known or language_for(text)
        (heard,) = await recogniser.atranscribe([recording], language)
        verdict = await asyncio.to_thread(judge, text, heard, recording, language)
        if not verdict.passed:
            raise VerificationError(f"The speech does not say its text: {'; '.join(verdict.problems)}.")

    return verify
