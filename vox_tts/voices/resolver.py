"""Finding the reference that a request is spoken with: its own clip, a stored voice, or a built-in one."""

import asyncio
import logging
import threading
import zlib
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from cachetools import LRUCache

from vox_tts.asr.extra import check_installed
from vox_tts.asr.recogniser import Recogniser
from vox_tts.audio.clips import ClipReader
from vox_tts.audio.decoding import Recording
from vox_tts.engine import DEFAULT_MODEL, Clip, EngineInfo, NamedLora, Reference
from vox_tts.errors import InvalidRequestError, VoiceStoreError
from vox_tts.request import DEFAULT_VOICE, CloneMode, SpeechOptions, SpeechRequest, transcript_of
from vox_tts.speech import Speech, run_in_background
from vox_tts.text.language_hints import is_traditional
from vox_tts.voices.design import BUILT_IN, design
from vox_tts.voices.folder import DamagedVoiceError, VoiceFolder
from vox_tts.voices.loras import chosen_lora, chosen_voice, find_lora
from vox_tts.voices.store import VoiceStore
from vox_tts.voices.transcripts import is_auto, require_speech
from vox_tts.voices.voice import Voice, key_of

logger = logging.getLogger(__name__)

SpeakWith = Callable[[NamedLora | None, SpeechRequest], Awaitable[Speech]]

_NAMES_IN_AN_ERROR = 50
_CACHED_TRANSCRIPTS = 1_000


def voice_names(info: EngineInfo, stored: list[Voice]) -> list[str]:
    """Return the names that `voice` takes with this engine."""
    if not info.clip_sample_rate:
        stored = []
    own = {key_of(voice.name): voice.name for voice in stored}
    own |= {key_of(lora.name): lora.name for lora in info.loras}
    built_in = [name for name in BUILT_IN if name not in own]
    return [DEFAULT_VOICE, *own.values(), *built_in]


def check_cloning(info: EngineInfo, param: str) -> None:
    """Refuse the field `param` if the engine can't clone."""
    if not info.clip_sample_rate:
        raise InvalidRequestError(
            f"{param} needs a model that can clone a voice, and {info.model} can't. "
            f"Serve VoxCPM2, with --model {DEFAULT_MODEL}.",
            param,
        )


class VoiceResolver:
    """Finds the references for one engine, and designs voices with it.

    Args:
        speak: Speaks a request on that engine, with one of its LoRAs or none.
        transcript_mode: The default clone mode for a recording with a transcript and no style.
    """

    def __init__(
        self, info: EngineInfo, store: VoiceStore, recogniser: Recogniser, speak: SpeakWith, transcript_mode: CloneMode
    ) -> None:
        self._info = info
        self._recogniser = recogniser
        self._transcripts: LRUCache[tuple[bytes, bool], str] = LRUCache(_CACHED_TRANSCRIPTS)
        self._transcripts_lock = threading.Lock()
        self._speak = speak
        self._transcript_mode = transcript_mode
        self._clip_rate = info.clip_sample_rate or 0  # 0 if the engine can't clone
        self._clips = ClipReader(self._clip_rate)
        self._store = store
        self._stored = VoiceFolder(store.folder)
        # Of built-in voices, under way or done, by their LoRA and name.
        self._makings: dict[tuple[NamedLora | None, str], Future[tuple[Voice, Clip]]] = {}
        self._makings_lock = threading.Lock()

    async def reference_for(self, options: SpeechOptions, style: str) -> Reference | None:
        """Return the reference that a request is spoken with, or None if it is left to the model."""
        # A style would be read aloud after a transcript, so with one the clip is only a reference.
        transcript_mode: CloneMode = "reference" if style else self._transcript_mode
        if options.ref_audio is not None:
            check_cloning(self._info, "ref_audio")
            clip = await self._clips.read(options.ref_audio)
            reference = _reference(options, clip, transcript_of(options), transcript_mode)
            if is_auto(reference.transcript) and reference.mode != "reference":
                transcript = await self._transcribe(clip, options.language)
                return replace(reference, transcript=transcript)
            return reference

        found = await self._find(chosen_voice(self._info, options), chosen_lora(self._info, options))
        if found is None:
            if options.clone_mode:
                check_cloning(self._info, "clone_mode")
                raise InvalidRequestError("clone_mode needs ref_audio, or a stored voice.", "clone_mode")
            return None
        voice, clip = found
        # Continuing a designed voice's script would carry its language's accent into every other.
        usual_mode = "reference" if voice.type == "prompt" else transcript_mode
        return _reference(options, clip, voice.ref_text or "", usual_mode)

    def has_clip(self, options: SpeechOptions) -> bool:
        """Whether a request gives or names a clip. A LoRA's name does only if a voice is stored under it."""
        if options.ref_audio is not None:
            return True
        name = chosen_voice(self._info, options)
        if find_lora(self._info, name):
            return self._stored.has(name)
        return name != DEFAULT_VOICE

    def knows(self, name: str) -> bool:
        """Whether `voice` takes this name."""
        key = key_of(name)
        if key == DEFAULT_VOICE or key in BUILT_IN or find_lora(self._info, name):
            return True
        return bool(self._clip_rate) and self._stored.has(name)

    async def design(self, name: str, description: str, script: str | None, seed: int | None) -> Voice:
        """Make a voice from a description with the base model, and store it."""
        check_cloning(self._info, "description")
        voice, recording = await design(partial(self._speak, None), name, description, script, seed)
        return await asyncio.to_thread(self._stored.put, voice, recording)

    async def _transcribe(self, clip: Clip, language: str | None) -> str:
        """Return what is said in a clip.

        `language` is the text's, and may not be the clip's, so it only chooses between the two Chinese scripts.
        """
        check_installed("ref_text auto", "ref_text")
        recording = Recording(clip.samples, self._clip_rate)
        traditional = is_traditional(language)
        key = (clip.digest, traditional)
        with self._transcripts_lock:
            heard = self._transcripts.get(key)
        if heard is None:
            (heard,) = await self._recogniser.atranscribe([recording], traditional=traditional)
            with self._transcripts_lock:
                heard = self._transcripts.setdefault(key, heard)
        return require_speech(recording, heard)

    async def _find(self, name: str, lora: NamedLora | None) -> tuple[Voice, Clip] | None:
        """Return a stored voice, or else a built-in one that `lora` made. None stands for a model's or LoRA's own."""
        key = key_of(name)
        if key == DEFAULT_VOICE:
            return None
        if not self._clip_rate:
            if key in BUILT_IN:
                return None
            raise await self._unknown_voice(name)

        if find_lora(self._info, name):
            return await self._load(self._stored, name)
        try:
            found = await self._load(self._stored, name)
        except DamagedVoiceError:
            if key not in BUILT_IN:
                raise
            voice, clip = await self._find_built_in(key, lora)
            return voice, replace(clip, advice=("voice is the built-in one: the stored one of that name is damaged",))
        if found:
            return found
        if key in BUILT_IN:
            return await self._find_built_in(key, lora)
        raise await self._unknown_voice(name)

    async def _unknown_voice(self, name: str) -> InvalidRequestError:
        """Return the error for a name that this engine has no voice for, unless the cause is that it can't clone."""
        stored = await asyncio.to_thread(self._store.list)
        key = key_of(name)
        if any(key_of(voice.name) == key for voice in stored):
            check_cloning(self._info, "voice")
        names = voice_names(self._info, stored[:_NAMES_IN_AN_ERROR])
        listed = ", ".join(names[:_NAMES_IN_AN_ERROR])
        if len(names) > _NAMES_IN_AN_ERROR:
            listed += " and more"
        return InvalidRequestError(f"There is no voice {name[:100]!r}. The voices are {listed}.", "voice")

    async def _find_built_in(self, name: str, lora: NamedLora | None) -> tuple[Voice, Clip]:
        """Return a built-in voice. Requests that arrive together share one making, which outlives any hang-up."""
        with self._makings_lock:
            making = self._makings.get((lora, name))
            if making is None or (making.done() and making.exception()):
                making = run_in_background(self._make_built_in(name, lora))
                self._makings[lora, name] = making
        return await asyncio.shield(asyncio.wrap_future(making))

    async def _make_built_in(self, name: str, lora: NamedLora | None) -> tuple[Voice, Clip]:
        """Load a built-in voice, after designing and storing it if this is its first use with these weights."""
        weights = lora or self._info
        folder = VoiceFolder(self._store.folder, f"built-in/{weights.fingerprint}")
        is_damaged = False
        try:
            found = await self._load(folder, name)
            if found:
                return found
        except VoiceStoreError as error:
            logger.warning("%s", error)
            is_damaged = isinstance(error, DamagedVoiceError)

        logger.info("Making the built-in voice %s, once for these weights", name)
        voice, recording = await design(
            partial(self._speak, lora), name, BUILT_IN[name], seed=zlib.crc32(name.encode())
        )
        try:
            await asyncio.to_thread(folder.put, voice, recording, replace=is_damaged)
            found = await self._load(folder, name)  # another process's, if that was first
            if found:
                return found
        except VoiceStoreError as error:  # a read-only disk must not silence clients that know only these names
            logger.warning("The built-in voice %s lasts only until a restart: %s", name, error)
        samples = await asyncio.to_thread(recording.resampled, self._clip_rate)
        return voice, Clip(samples)

    async def _load(self, folder: VoiceFolder, name: str) -> tuple[Voice, Clip] | None:
        return await asyncio.to_thread(folder.load, name, self._clip_rate)


def _reference(options: SpeechOptions, clip: Clip, transcript: str, usual_mode: CloneMode) -> Reference:
    """Return the clip in the request's clone mode. `usual_mode` is the default where there is a transcript."""
    default_mode = usual_mode if transcript else "reference"
    mode = options.clone_mode or default_mode
    if mode != "reference" and not transcript:
        raise InvalidRequestError(
            f"clone_mode {mode} needs a transcript, and the voice was stored without ref_text.", "clone_mode"
        )
    return Reference(clip, transcript, mode, is_mode_named=options.clone_mode is not None)
