"""Check with Whisper: whether a speech says its text."""

import asyncio
import io

from vox_demo import markup
from vox_demo.utterance import Utterance
from vox_serving.client import ApiClient
from vox_tts.asr.flaws import without_pauses
from vox_tts.asr.verdict import judge
from vox_tts.audio.decoding import Recording, decode
from vox_tts.audio.encoding import FORMATS, file_encoder
from vox_tts.text.language_guessing import language_by_script
from vox_tts.text.segmenting import WholeText

_UPLOAD = FORMATS["mp3"]  # in which the 25 MB of an upload last for 26 minutes
_RATE = 16_000


async def check(client: ApiClient, speech: Utterance) -> str:
    """Have the server transcribe the speech, and return the verdict as HTML."""
    file = await asyncio.to_thread(speech.file, _UPLOAD)
    audio = await asyncio.to_thread(file.read_bytes)
    as_played = await asyncio.to_thread(decode, audio, rate=_RATE)
    whole = await asyncio.to_thread(WholeText, speech.text)
    recording = await asyncio.to_thread(without_pauses, as_played, whole.all)
    if recording.seconds < as_played.seconds:
        audio = await asyncio.to_thread(_encode, recording)

    text = whole.spoken
    health = await client.health()
    language = health.get("language") or language_by_script(text)
    heard = await client.transcribe(audio, language)
    speed = float(speech.body["speed"])
    verdict = await asyncio.to_thread(judge, text, heard, recording, language, speed=speed)
    return markup.verdict(heard, verdict)


def _encode(recording: Recording) -> bytes:
    file = io.BytesIO()
    encoder = file_encoder(_UPLOAD, recording.rate, file)
    encoder.write(recording.samples)
    encoder.finish()
    return file.getvalue()
