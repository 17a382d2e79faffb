"""What the page's buttons do. Each takes the user's key first, and calls the server with nothing else."""

import asyncio
import base64
from collections.abc import MutableMapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vox_demo import markup
from vox_demo.utterance import Utterance
from vox_serving.client import ApiClient, ServerError
from vox_tts.asr.verdict import judge, language_for
from vox_tts.audio.decoding import decode
from vox_tts.audio.encoding import FORMATS
from vox_tts.request import DEFAULT_CFG
from vox_tts.text.segmenting import WholeText

PREVIEW = "Hello! This is how I sound when I read for you."


class UserError(Exception):
    """Something that the page needs before it can ask the server."""


@dataclass(frozen=True)
class Options:
    """What is under Advanced, and applies to every tab."""

    key: str
    streamed: bool
    seed: str
    cfg_value: float
    speed: float


class Actions:
    def __init__(self, url: str, utterances: MutableMapping[str, Utterance]) -> None:
        self._url = url
        self._utterances = utterances

    async def health(self) -> dict[str, Any]:
        try:
            return await ApiClient(self._url).health()
        except ServerError as error:
            return {"status": "unreachable", "reason": str(error)}

    async def voices(self, key: str) -> tuple[list[str], list[dict[str, Any]]]:
        """Every name that can speak, and the stored voices' details."""
        listed = await ApiClient(self._url, key).voices()
        names = [voice if isinstance(voice, str) else voice["id"] for voice in listed["voices"]]
        return names, listed["uploaded_voices"]

    def speak(self, options: Options, text: str, voice: str, style: str) -> Utterance:
        return self._prepare(options, input=text, voice=voice, instructions=style)

    def preview(self, options: Options, voice: str | None) -> Utterance:
        return self._prepare(options, input=PREVIEW, voice=_required(voice, "Choose a voice first."))

    def clone(self, options: Options, text: str, clip: str | None, transcript: str, mode: str) -> Utterance:
        return self._prepare(
            options,
            input=text,
            ref_audio=base64.b64encode(_read_clip(clip)).decode(),
            ref_text=_transcript_for(mode, transcript),
            clone_mode=mode,
        )

    def design(self, options: Options, text: str, description: str) -> Utterance:
        options = replace(options, cfg_value=DEFAULT_CFG)  # as when it is saved, or that would be another speaker
        return self._prepare(options, input=text, instructions=_required(description, "Describe the voice first."))

    async def transcribe(self, key: str, clip: str | None) -> str:
        return await ApiClient(self._url, key).transcribe(await asyncio.to_thread(_read_clip, clip))

    async def save_clone(self, key: str, name: str, clip: str | None, transcript: str, mode: str) -> dict[str, Any]:
        """A voice stored without a transcript is spoken in reference mode."""
        audio = await asyncio.to_thread(_read_clip, clip)
        fields: dict[str, object] = {"name": name, "ref_text": _transcript_for(mode, transcript)}
        return await ApiClient(self._url, key).store_voice(fields, audio)

    async def save_design(
        self, key: str, name: str, text: str, description: str, last: Utterance | None
    ) -> dict[str, Any]:
        """The same text, description and seed give the speaker that was heard."""
        if not (last and last.complete and (last.body["input"], last.body.get("instructions")) == (text, description)):
            raise UserError("Listen to this description first: the speaker that you hear is the one that is saved.")
        fields = {"name": name, "type": "prompt", "prompt": description, "ref_text": text}
        return await ApiClient(self._url, key).store_voice({**fields, "seed": last.headers["x-seed"]})

    async def delete(self, key: str, name: str) -> None:
        await ApiClient(self._url, key).delete_voice(name)

    async def check(self, key: str, last: Utterance | None) -> str:
        if not (last and last.complete):
            raise UserError("Speak something first.")
        # As mp3, in which the 25 MB of an upload last for 26 minutes.
        audio = await asyncio.to_thread(lambda: last.file(FORMATS["mp3"]).read_bytes())
        text = (await asyncio.to_thread(WholeText, str(last.body["input"]))).spoken
        language = (await self.health()).get("language") or language_for(text)
        heard = await ApiClient(self._url, key).transcribe(audio, language)
        speed = float(str(last.body["speed"]))
        verdict = await asyncio.to_thread(lambda: judge(text, heard, decode(audio, rate=16_000), language, speed=speed))
        return markup.verdict(heard, verdict)

    def _prepare(self, options: Options, **fields: object) -> Utterance:
        advanced = {
            "seed": options.seed.strip() or None,
            "cfg_value": None if options.cfg_value == DEFAULT_CFG else options.cfg_value,
            "speed": options.speed,
        }
        utterance = Utterance(ApiClient(self._url, options.key), fields | advanced, streamed=options.streamed)
        self._utterances[utterance.token] = utterance
        return utterance


def _read_clip(path: str | None) -> bytes:
    try:
        return Path(_required(path, "Record or upload a clip first.")).read_bytes()
    except FileNotFoundError:
        raise UserError("The clip has expired. Record or upload it again.") from None


def _transcript_for(mode: str, transcript: str) -> str:
    complaint = "This mode needs the transcript. Wait for Whisper, type it, or choose Reference."
    return "" if mode == "reference" else _required(transcript, complaint)


def _required(text: str | None, complaint: str) -> str:
    if not (text and text.strip()):
        raise UserError(complaint)
    return text
