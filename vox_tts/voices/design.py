"""Making a voice from a description: it is spoken once, and that speech is the voice from then on."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

from vox_tts.audio.clips import advice_on, is_silent
from vox_tts.audio.decoding import Recording
from vox_tts.engine import PATCH_SECONDS
from vox_tts.errors import InvalidRequestError, SynthesisError
from vox_tts.narration.seeds import TRIES, derive_seed
from vox_tts.request import SpeechRequest
from vox_tts.speech import Speech
from vox_tts.text.language_hints import resolve_language
from vox_tts.text.segmenting import WholeText
from vox_tts.voices.transcripts import is_auto
from vox_tts.voices.voice import Voice, check_detail, check_name

Speak = Callable[[SpeechRequest], Awaitable[Speech]]

# OpenAI's names, which many clients are limited to. The descriptions are ours, and imitate nobody.
BUILT_IN = {
    "alloy": "A woman in her thirties with an even, neutral voice, clear and matter-of-fact",
    "ash": "A man in his thirties with a slightly husky voice, relaxed and direct",
    "ballad": "A young man with a soft, melodic voice, gentle and expressive",
    "cedar": "A man in his forties with a warm, grounded voice, natural and conversational",
    "coral": "A young woman with a bright, friendly voice, warm and lively",
    "echo": "A young man with a smooth, mid-pitched voice, calm and steady",
    "fable": "A man with a light, articulate voice, an engaging storyteller",
    "marin": "A woman in her thirties with a fresh, clear voice, natural and conversational",
    "nova": "A young woman with a crisp, energetic voice, confident and upbeat",
    "onyx": "An older man with a deep, resonant voice, measured and authoritative",
    "sage": "A middle-aged woman with a calm, soothing voice, patient and thoughtful",
    "shimmer": "A young woman with a soft, airy voice, gentle and kind",
    "verse": "A young man with a lively, flexible voice, animated and cheerful",
}

_MAX_PATCHES = int(10 / PATCH_SECONDS)  # the speech is cut at 10 s

# About 7 s each: past the 5 s that a reference needs, and short of the cut even when spoken slowly.
_ENGLISH = "Hello, it is good to have you here. Tell me what you would like to hear, and I will gladly read it aloud."
_CHINESE = "你好，很高兴认识你。想听什么就告诉我，我会一句一句地读给你听。"


async def design(
    speak: Speak, name: str, description: str, script: str | None = None, seed: int | None = None
) -> tuple[Voice, Recording]:
    """Return a new voice and its audio, for the caller to store.

    `script` is what it says. Without one, a description in Chinese speaks a stock line in Chinese, and any other one in
    English.
    """
    name = check_name(name)
    if not check_detail("description", description):
        raise InvalidRequestError("description is blank. Say how the voice should sound.", "description")
    script = check_detail("ref_text", script)
    if not script or is_auto(script):
        script = _CHINESE if resolve_language(description, "en") == "zh" else _ENGLISH

    try:
        request = SpeechRequest(script, instructions=description, seed=seed, max_new_tokens=_MAX_PATCHES)
        segments = WholeText(script).all
        if not segments:
            raise InvalidRequestError("input has no words to speak.", "input")
        speech = await _speak_audibly(speak, request)
    except InvalidRequestError as error:
        raise error.renamed(input="ref_text", instructions="description") from error

    recording = Recording(speech.samples, speech.sample_rate)
    is_whole = len(segments) == 1 and round(recording.seconds / PATCH_SECONDS) < _MAX_PATCHES
    voice = Voice(
        name=name,
        type="prompt",
        created_at=int(time.time()),
        seconds=recording.seconds,
        ref_text=segments[0].text if is_whole else None,  # a cut leaves it unknown
        description=description,
        warnings=advice_on(recording),
    )
    return voice, recording


async def _speak_audibly(speak: Speak, request: SpeechRequest) -> Speech:
    """Speak the request, and again if it gives silence, which once stored would spoil all that is spoken with it."""
    for attempt in range(TRIES):
        seed = None if request.seed is None else derive_seed(request.seed, 0, attempt)
        speech = await speak(replace(request, seed=seed))
        if not is_silent(speech.samples):
            return speech
    raise SynthesisError("The model made only silence from that description, so no voice was stored.")
