"""Listening to a segment before anyone else does."""

import asyncio

from vox_tts.asr.recogniser import Recogniser
from vox_tts.asr.verdict import judge, language_for
from vox_tts.audio.decoding import Recording
from vox_tts.errors import VerificationError


async def verify(recogniser: Recogniser, hint: str | None, text: str, recording: Recording) -> None:
    language = language_for(text) if (hint or "").strip().casefold() in ("", "auto") else hint
    (heard,) = await recogniser.atranscribe([recording], language)
    verdict = await asyncio.to_thread(judge, text, heard, recording, language)
    if not verdict.passed:
        raise VerificationError(f"The speech does not say its text: {'; '.join(verdict.problems)}.")
