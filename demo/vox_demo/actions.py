"""What the page's buttons do. Each calls the server with the user's key, and nothing else."""

import asyncio
import base64
from collections.abc import MutableMapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vox_demo import markup
from vox_demo.utterance import Utterance
from vox_demo.voices import Voices
from vox_demo.wording import DESIGN_LABELS, LABELS, UserError, explain, reword
from vox_serving.client import ApiClient, ServerError
from vox_tts.asr.verdict import judge
from vox_tts.audio.clips import accept, advice_on
from vox_tts.audio.decoding import decode
from vox_tts.audio.encoding import FORMATS
from vox_tts.request import DEFAULT_CFG, leading_style
from vox_tts.text.guessing import language_for
from vox_tts.text.segmenting import WholeText

PREVIEW = "Hello! This is how I sound when I read for you."


@dataclass(frozen=True)
class Options:
    """What is under Advanced, and applies to every tab."""

    key: str
    streamed: bool
    seed: str
    cfg_value: float
    speed: float


@dataclass(frozen=True)
class NewVoice:
    """All that storing it takes but a name."""

    fields: dict[str, object]
    clip: bytes | None = None


class Actions:
    def __init__(self, url: str, utterances: MutableMapping[str, Utterance]) -> None:
        self._url = url
        self._utterances = utterances

    async def health(self) -> dict[str, Any]:
        try:
            return await ApiClient(self._url).health()
        except ServerError as error:
            return {"status": "unreachable", "reason": str(error)}

    async def accepts(self, key: str) -> bool:
        return await ApiClient(self._url, key).accepts_key()

    async def voices(self, key: str) -> Voices:
        return Voices.of(await ApiClient(self._url, key).voices())

    def speak(self, options: Options, text: str, voice: str, style: str) -> Utterance:
        return self._prepare(options, text, voice=voice, instructions=style)

    def preview(self, options: Options, voice: str | None) -> Utterance:
        return self._prepare(options, PREVIEW, voice=required(voice, "Choose a voice first."))

    def clone(self, options: Options, text: str, clip: str | None, transcript: str, mode: str) -> Utterance:
        audio = base64.b64encode(_read_clip(clip)).decode()
        return self._prepare(
            options, text, ref_audio=audio, ref_text=_transcript_for(mode, transcript), clone_mode=mode
        )

    def design(self, options: Options, text: str, description: str) -> Utterance:
        options = replace(options, cfg_value=DEFAULT_CFG)  # as when it is saved, or that would be another speaker
        description = required(description, "Describe the voice first.")
        return self._prepare(options, text, is_design=True, instructions=description)

    async def transcribe(self, key: str, clip: str | None) -> str:
        return await ApiClient(self._url, key).transcribe(await asyncio.to_thread(_read_clip, clip))

    async def save(self, key: str, name: str, voice: NewVoice) -> tuple[str, list[str]]:
        """Its name as stored, and the server's advice."""
        labels = LABELS if voice.clip else DESIGN_LABELS
        try:
            saved = await ApiClient(self._url, key).store_voice({"name": name, **voice.fields}, voice.clip)
        except ServerError as error:
            raise UserError(explain(error, labels)) from error
        return saved["name"], [reword(warning, labels) for warning in saved["warnings"]]

    async def delete(self, key: str, name: str) -> None:
        await ApiClient(self._url, key).delete_voice(name)

    async def check(self, key: str, speech: Utterance) -> str:
        # As mp3, in which the 25 MB of an upload last for 26 minutes.
        audio = await asyncio.to_thread(lambda: speech.file(FORMATS["mp3"]).read_bytes())
        text = (await asyncio.to_thread(WholeText, str(speech.body["input"]))).spoken
        language = (await self.health()).get("language") or language_for(text)
        heard = await ApiClient(self._url, key).transcribe(audio, language)
        speed = float(str(speech.body["speed"]))
        verdict = await asyncio.to_thread(lambda: judge(text, heard, decode(audio, rate=16_000), language, speed=speed))
        return markup.verdict(heard, verdict)

    def _prepare(self, options: Options, text: str, *, is_design: bool = False, **fields: object) -> Utterance:
        fields |= {
            "input": required(text, "Type a text first."),
            "seed": _seed(options.seed),
            "cfg_value": None if options.cfg_value == DEFAULT_CFG else options.cfg_value,
            "speed": options.speed,
            # As the page reads the text, whatever the server's default.
            "inline_style": bool(leading_style(text, inline_style=None)),
        }
        client = ApiClient(self._url, options.key)
        utterance = Utterance(client, fields, streamed=options.streamed, is_design=is_design)
        self._utterances[utterance.token] = utterance
        return utterance


async def inspect_clip(clip: str | None) -> list[str]:
    """The advice that the server would give. It raises the refusal that the server would."""
    recording = await asyncio.to_thread(lambda: accept(_read_clip(clip), "ref_audio"))
    return [reword(advice) for advice in advice_on(recording)]


async def cloned_voice(clip: str | None, transcript: str, mode: str) -> NewVoice:
    """A voice stored without a transcript is spoken in reference mode."""
    await inspect_clip(clip)
    return NewVoice({"ref_text": _transcript_for(mode, transcript)}, await asyncio.to_thread(_read_clip, clip))


def designed_voice(text: str, description: str, seed: str | None) -> NewVoice:
    """The same text, description and seed give the speaker that was heard."""
    seed = required(seed, "Listen to this description and text first: the speaker that you hear is the one saved.")
    return NewVoice({"type": "prompt", "prompt": description, "ref_text": text, "seed": seed})


def required(text: str | None, complaint: str) -> str:
    if not (text and text.strip()):
        raise UserError(complaint)
    return text


def _seed(typed: str) -> int | None:
    try:
        return int(typed) if typed.strip() else None
    except ValueError:
        raise UserError(f"{LABELS['seed']} must be a whole number, or empty for a random one.") from None


def _read_clip(path: str | None) -> bytes:
    try:
        return Path(required(path, "Record or upload a clip first.")).read_bytes()
    except FileNotFoundError:
        raise UserError("The clip has expired. Record or upload it again.") from None


def _transcript_for(mode: str, transcript: str) -> str:
    complaint = "This mode needs the transcript. Wait for Whisper, type it, or choose Reference."
    return "" if mode == "reference" else required(transcript, complaint)
