"""What the page's buttons do. Each calls the server with the user's key, and nothing else."""

import asyncio
import base64
from collections.abc import MutableMapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vox_demo import checking
from vox_demo.utterance import Utterance
from vox_demo.voices import Voices
from vox_demo.wording import DESIGN_LABELS, LABELS, UserError, cause_of, explain, reword
from vox_serving.client import ApiClient, ServerError
from vox_tts.audio.clips import accept, advice_on
from vox_tts.request import DEFAULT_CFG, leading_style

PREVIEW = "Hello! This is how I sound when I read for you."


@dataclass(frozen=True)
class Options:
    """The settings that apply to every tab: the API key, Stream, and what is under Advanced."""

    key: str
    streamed: bool
    seed: str  # as typed
    cfg_value: float
    speed: float
    normalize: bool


@dataclass(frozen=True)
class NewVoice:
    """A voice to store: the fields of the request, without the name, and the clip if it is cloned."""

    fields: dict[str, object]
    clip: bytes | None = None


class Actions:
    """The page's calls to the server.

    Those that speak ask nothing of it yet: each returns an `Utterance`, and lists it by its token in `utterances`.
    """

    def __init__(self, url: str, utterances: MutableMapping[str, Utterance]) -> None:
        self._url = url
        self._utterances = utterances

    async def health(self) -> dict[str, Any]:
        """Return the server's `/health`, or the status "unreachable" with the reason."""
        try:
            return await ApiClient(self._url).health()
        except ServerError as error:
            return {"status": "unreachable", "reason": str(error)}

    async def accepts_key(self, key: str) -> bool:
        return await ApiClient(self._url, key).accepts_key()

    async def voices(self, key: str) -> Voices:
        return Voices.from_listing(await ApiClient(self._url, key).voices())

    def speak(self, options: Options, text: str, voice: str, style: str) -> Utterance:
        return self._prepare(options, text, voice=voice, instructions=style)

    def preview(self, options: Options, voice: str | None) -> Utterance:
        voice = required(voice, "Choose a voice first.")
        return self._prepare(options, PREVIEW, voice=voice)

    def clone(self, options: Options, text: str, clip: str | None, transcript: str, mode: str) -> Utterance:
        audio = base64.b64encode(_read_clip(clip)).decode()
        ref_text = _transcript_for(mode, transcript)
        return self._prepare(options, text, ref_audio=audio, ref_text=ref_text, clone_mode=mode)

    def design(self, options: Options, text: str, description: str) -> Utterance:
        # As when it is saved, or that would be another speaker.
        options = replace(options, cfg_value=DEFAULT_CFG, normalize=False)
        description = required(description, "Describe the voice first.")
        return self._prepare(options, text, is_design=True, instructions=description)

    async def transcribe(self, key: str, clip: str | None) -> str:
        audio = await asyncio.to_thread(_read_clip, clip)
        return await ApiClient(self._url, key).transcribe(audio)

    async def save(self, key: str, name: str, voice: NewVoice) -> tuple[str, list[str]]:
        """Store the voice, and return its name as stored, and the server's advice."""
        labels = LABELS if voice.clip else DESIGN_LABELS
        try:
            saved = await ApiClient(self._url, key).store_voice({"name": name, **voice.fields}, voice.clip)
        except ServerError as error:
            if cause_of(error) != "form":  # it names no field
                raise
            raise UserError(explain(error, labels)) from error
        return saved["name"], [reword(warning, labels) for warning in saved["warnings"]]

    async def delete(self, key: str, name: str) -> None:
        await ApiClient(self._url, key).delete_voice(name)

    async def check(self, key: str, speech: Utterance) -> str:
        return await checking.check(ApiClient(self._url, key), speech)

    def _prepare(self, options: Options, text: str, *, is_design: bool = False, **fields: object) -> Utterance:
        """Make the utterance, whose request has the `fields` besides the text and the options."""
        body = {
            **fields,
            "input": required(text, "Type a text first."),
            "seed": _parse_seed(options.seed),
            "cfg_value": None if options.cfg_value == DEFAULT_CFG else options.cfg_value,
            "speed": options.speed,
            "normalize": options.normalize,
            # As the page reads the text, whatever the server's default.
            "inline_style": bool(leading_style(text, inline_style=None)),
        }
        client = ApiClient(self._url, options.key)
        utterance = Utterance(client, body, streamed=options.streamed, is_design=is_design)
        self._utterances[utterance.token] = utterance
        return utterance


async def inspect_clip(clip: str | None) -> list[str]:
    """Return the advice that the server would give on the clip, or raise the refusal that it would."""
    audio = await asyncio.to_thread(_read_clip, clip)
    recording = await asyncio.to_thread(accept, audio, "ref_audio")
    return [reword(advice) for advice in advice_on(recording)]


async def cloned_voice(clip: str | None, transcript: str, mode: str) -> NewVoice:
    """Return the clip as a voice to store. In reference mode it has no transcript, and so is later spoken that way."""
    await inspect_clip(clip)
    fields: dict[str, object] = {"ref_text": _transcript_for(mode, transcript)}
    audio = await asyncio.to_thread(_read_clip, clip)
    return NewVoice(fields, audio)


def designed_voice(heard: Utterance | None) -> NewVoice:
    """Return the design as a voice to store. The same text, description and seed give the speaker that was heard."""
    if not heard:
        raise UserError("Listen to this description and text first: the speaker that you hear is the one saved.")
    seed = heard.headers["x-seed"]
    return NewVoice({"type": "prompt", "prompt": heard.body["instructions"], "ref_text": heard.text, "seed": seed})


def required(text: str | None, complaint: str) -> str:
    """Return the text, or raise the complaint if it is blank."""
    if not text or not text.strip():
        raise UserError(complaint)
    return text


def _parse_seed(typed: str) -> int | None:
    if not typed.strip():
        return None
    try:
        return int(typed)
    except ValueError:
        raise UserError(f"{LABELS['seed']} must be a whole number, or empty for a random one.") from None


def _read_clip(path: str | None) -> bytes:
    path = required(path, "Record or upload a clip first.")
    try:
        return Path(path).read_bytes()
    except FileNotFoundError:
        raise UserError("The clip has expired. Record or upload it again.") from None


def _transcript_for(mode: str, transcript: str) -> str:
    if mode == "reference":
        return ""
    return required(transcript, "This mode needs the transcript. Wait for Whisper, type it, or choose Reference.")
