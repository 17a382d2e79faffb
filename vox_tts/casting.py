"""Choosing who speaks: a request's own speaker, and those that its voice marks name."""

import hashlib
import secrets
from dataclasses import replace

from vox_tts.engine import EngineInfo
from vox_tts.errors import InvalidRequestError
from vox_tts.narration.cast import Cast
from vox_tts.narration.client import Client
from vox_tts.narration.speaker import Speaker
from vox_tts.request import DEFAULT_VOICE, SpeechOptions, style_of
from vox_tts.utils.offloading import offload
from vox_tts.voices.resolver import VoiceResolver
from vox_tts.voices.voice import key_of


class Casting:
    """Makes speakers from a request's options, and keeps those of a conversation."""

    def __init__(self, info: EngineInfo, voices: VoiceResolver) -> None:
        self._info = info
        self._voices = voices

    async def cast(self, options: SpeechOptions, client: Client, leading_style: str = "") -> Cast:
        """Return the request's own speaker, with a way to find the others."""

        async def find(name: str) -> Speaker | None:
            if is_own_voice(name, options):
                return None
            try:
                return await self.speaker(for_voice(options, name), client)
            except InvalidRequestError as error:
                raise InvalidRequestError(str(error), "input") from error

        return Cast(await self.speaker(options, client, leading_style), find)

    async def speaker(self, options: SpeechOptions, client: Client, leading_style: str = "") -> Speaker:
        """Return a new speaker; or in a conversation, that of earlier requests for the same voice in the same way."""
        if client.speakers is None:
            return await self._new_speaker(options, leading_style)
        key = await offload(_identity, options, unless=options.ref_audio is None)
        speaker = client.speakers.get(key) or await self._new_speaker(options, leading_style="")
        return client.speakers.setdefault(key, speaker)  # another utterance may have been first

    async def _new_speaker(self, options: SpeechOptions, leading_style: str) -> Speaker:
        # 32 bits, so that a seed survives a trip through JavaScript; torch's generator reads no more.
        seed = secrets.randbits(32) if options.seed is None else int(options.seed)
        reference = await self._voices.reference_for(options, style_of(options, leading_style))
        return Speaker(self._info, seed, reference)


def is_own_voice(name: str, options: SpeechOptions) -> bool:
    """Whether a mark with this name goes back to the request's own speaker."""
    return key_of(name) in (DEFAULT_VOICE, key_of(options.voice))


def for_voice(options: SpeechOptions, name: str) -> SpeechOptions:
    """Return the options that find the voice which a mark names."""
    return replace(options, voice=name, ref_audio=None, ref_text=None, clone_mode=None, pronunciations=None)


def needs_opening(options: SpeechOptions, client: Client) -> bool:
    """Whether the speaker has no voice yet, so that its first speech will be cloned for whatever follows."""
    if options.ref_audio is not None or key_of(options.voice) not in ("", DEFAULT_VOICE):
        return False
    if client.speakers is None:
        return True
    speaker = client.speakers.get(_identity(options))
    return speaker is None or not speaker.is_settled


def _identity(options: SpeechOptions) -> tuple[object, ...]:
    clip = options.ref_audio
    if isinstance(clip, bytes):
        clip = hashlib.sha256(clip).digest()
    return key_of(options.voice), options.instructions, clip, options.ref_text, options.clone_mode, options.seed
