"""Check with Whisper: whether a speech says its text."""

import asyncio
import io
from itertools import groupby

import numpy as np

from vox_demo import markup
from vox_demo.utterance import Utterance
from vox_serving.client import ApiClient
from vox_tts.asr.verdict import judge
from vox_tts.audio.decoding import Recording, decode
from vox_tts.audio.encoding import FORMATS, file_encoder
from vox_tts.text.language_guessing import language_by_script
from vox_tts.text.segmenting import WholeText

_UPLOAD = FORMATS["mp3"]  # in which the 25 MB of an upload last for 26 minutes
_RATE = 16_000
_FRAMES_PER_SECOND = 100
_QUIET = 0.01  # -40 dBFS
_BREATH_SECONDS = 0.5  # what is left of a pause


async def check(client: ApiClient, speech: Utterance) -> str:
    """Have the server transcribe the speech, and return the verdict as HTML."""
    file = await asyncio.to_thread(speech.file, _UPLOAD)
    audio = await asyncio.to_thread(file.read_bytes)
    recording = await asyncio.to_thread(decode, audio, rate=_RATE)
    whole = await asyncio.to_thread(WholeText, speech.text)
    pauses = [segment.pause_before for segment in whole.all if segment.pause_before]
    if pauses:  # which would count as flaws, and in which Whisper makes up words
        recording = await asyncio.to_thread(_without_pauses, recording, pauses)
        audio = await asyncio.to_thread(_encode, recording)

    text = whole.spoken
    health = await client.health()
    language = health.get("language") or language_by_script(text)
    heard = await client.transcribe(audio, language)
    speed = float(speech.body["speed"])
    verdict = await asyncio.to_thread(judge, text, heard, recording, language, speed=speed)
    return markup.verdict(heard, verdict)


def _without_pauses(recording: Recording, pauses: list[float]) -> Recording:
    """Shorten the longest silences, one for each pause and by no more than its seconds, so that any other stays."""
    frame_size = recording.rate // _FRAMES_PER_SECOND
    whole_frames = len(recording.samples) // frame_size
    frames = recording.samples[: whole_frames * frame_size].reshape(-1, frame_size)
    is_quiet = np.abs(frames).max(axis=1) < _QUIET
    silences = [list(run) for quiet, run in groupby(range(whole_frames), is_quiet.__getitem__) if quiet]
    silences.sort(key=len, reverse=True)

    breath = round(_BREATH_SECONDS * _FRAMES_PER_SECOND)
    cut: list[int] = []
    for silence, seconds in zip(silences, sorted(pauses, reverse=True), strict=False):
        length = min(len(silence), round(seconds * _FRAMES_PER_SECOND))
        cut += silence[:length][breath // 2 : -breath // 2]
    return Recording(np.delete(frames, cut, axis=0).ravel(), recording.rate)


def _encode(recording: Recording) -> bytes:
    file = io.BytesIO()
    encoder = file_encoder(_UPLOAD, recording.rate, file)
    encoder.write(recording.samples)
    encoder.finish()
    return file.getvalue()
