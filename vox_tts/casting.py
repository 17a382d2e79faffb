"""Choosing who speaks: a request's own speaker, and those that its voice marks name."""

import hashlib
import secrets
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from vox_tts.engine import EngineInfo
from vox_tts.errors import InvalidRequestError
from vox_tts.narration.cast import Cast
from vox_tts.narration.client import Client
from vox_tts.narration.speaker import Speaker
from vox_tts.request import DEFAULT_VOICE, SpeechOptions, style_of
from vox_tts.utils.offloading import offload
from vox_tts.voices.loras import chosen_lora, chosen_voice, find_lora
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
            return await self._new_speaker(options, client, leading_style)
        key = await offload(self._identity, options, unless=options.ref_audio is None)
        speaker = client.speakers.get(key) or await self._new_speaker(options, client, leading_style="")
        return client.speakers.setdefault(key, speaker)  # another utterance may have been first

    def without_openings(self, options: SpeechOptions, client: Client, marked: Iterable[str]) -> list[set[str | None]]:
        """Return the speakers that have no voice yet, and whose first speech will be cloned for whatever follows.

        Each is given as the values of a segment's `voice` that mean it. `marked` are the names in the text's marks.
        """
        choices: dict[str | None, SpeechOptions] = {None: options}
        has_lora = chosen_lora(self._info, options) is not None
        for name in marked:
            if is_own_voice(name, options):
                if has_lora:  # the base model's opening is cut as in earlier releases, whose kept segments must recur
                    choices[name] = options
            elif find_lora(self._info, name):
                choices[name] = for_voice(options, name)

        by_weights = defaultdict(set)
        for voice, choice in choices.items():
            if self._needs_opening(choice, client):
                weights = chosen_lora(self._info, choice) or self._info
                by_weights[weights.fingerprint].add(voice)
        return list(by_weights.values())

    def _needs_opening(self, options: SpeechOptions, client: Client) -> bool:
        if self._voices.has_clip(options):
            return False
        if client.speakers is None:
            return True
        speaker = client.speakers.get(self._identity(options))
        return speaker is None or not speaker.is_settled

    def _identity(self, options: SpeechOptions) -> tuple[object, ...]:
        clip = options.ref_audio
        if isinstance(clip, bytes):
            clip = hashlib.sha256(clip).digest()
        voice = key_of(chosen_voice(self._info, options))
        lora = chosen_lora(self._info, options)
        return voice, lora, options.instructions, clip, options.ref_text, options.clone_mode, options.seed

    async def _new_speaker(self, options: SpeechOptions, client: Client, leading_style: str) -> Speaker:
        # 32 bits, so that a seed survives a trip through JavaScript; torch's generator reads no more.
        seed = secrets.randbits(32) if options.seed is None else int(options.seed)
        reference = await self._voices.reference_for(options, style_of(options, leading_style))
        return Speaker(self._info, seed, reference, chosen_lora(self._info, options) or client.lora)


def is_own_voice(name: str, options: SpeechOptions) -> bool:
    """Whether a mark with this name goes back to the request's own speaker."""
    return key_of(name) in (DEFAULT_VOICE, key_of(options.voice))


def for_voice(options: SpeechOptions, name: str) -> SpeechOptions:
    """Return the options that find the voice which a mark names. It replaces `voice`, and `model` stays."""
    return replace(options, voice=name, ref_audio=None, ref_text=None, clone_mode=None, pronunciations=None)
