"""The Piper engine: small voices that speak in real time on a CPU. They are Piper's, and not VoxCPM2's."""

import asyncio
import hashlib
import json
import re
import threading
import time
import unicodedata
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakSet

import numpy as np

from vox_tts.engine import PATCH_SECONDS, AudioStream, Engine, EngineConfig, EngineInfo, EngineStatus, Samples, Segment
from vox_tts.errors import BusyError, InvalidRequestError, LoadError, UnavailableError, missing_extra, summarize
from vox_tts.utils import hub
from vox_tts.utils.heap import trim_heap

if TYPE_CHECKING:
    from piper import PiperVoice

Phonemes = list[str]

DEFAULT_VOICE = "en_US-ljspeech-medium"

_REPOSITORY = "rhasspy/piper-voices"
_VOICE_NAME = re.compile(r"(?P<locale>(?P<language>[a-z]+)_[A-Z]+)-(?P<speaker>\w+)-(?P<quality>\w+)")
_MAX_PHONEMES = 400  # in one pass, about 25 s; the model's memory grows with the square of this

# Each script besides Latin, as Unicode's names for its letters begin, and the languages whose voices read it.
_LANGUAGES_OF_SCRIPT = {
    "ARABIC": ["ar", "fa", "ku", "ur"],
    "ARMENIAN": ["hy"],
    "BENGALI": ["bn"],
    "CJK": ["ja", "zh"],
    "CYRILLIC": ["bg", "kk", "ru", "sr", "uk"],
    "DEVANAGARI": ["hi", "mr", "ne"],
    "GEORGIAN": ["ka"],
    "GREEK": ["el"],
    "HANGUL": ["ko"],
    "HEBREW": ["he"],
    "HIRAGANA": ["ja"],
    "IDEOGRAPHIC": ["ja", "zh"],
    "KATAKANA": ["ja"],
    "MALAYALAM": ["ml"],
    "TELUGU": ["te"],
    "THAI": ["th"],
}


class PiperEngine(Engine):
    """An engine for one Piper voice, which it runs a sentence at a time on a pool of threads.

    What follows `piper:` in the model is a name in the hub's rhasspy/piper-voices, or an `.onnx` file.
    """

    def __init__(self, config: EngineConfig) -> None:
        try:
            from piper import PiperVoice
        except ImportError as error:
            raise LoadError(missing_extra("The piper model, which is GPL-3.0,", "piper")) from error
        _, _, name = config.model.partition(":")
        model, voice_config = find_voice(name or DEFAULT_VOICE)
        try:
            voice = PiperVoice.load(model, voice_config)
            language = json.loads(voice_config.read_bytes()).get("language", {}).get("family")
            trial = voice.phonemize("1")[0]
            voice.phoneme_ids_to_audio(voice.phonemes_to_ids(trial))
        except Exception as error:  # onnxruntime's errors share no base class
            raise LoadError(f"{model} and {voice_config.name} are not a working Piper voice: {error}") from error
        language = language or voice.config.espeak_voice.partition("-")[0]
        self._scripts = {script for script, languages in _LANGUAGES_OF_SCRIPT.items() if language in languages}
        self._scripts.add("LATIN")
        self.info = EngineInfo(
            model=f"piper:{model.stem}",
            sample_rate=voice.config.sample_rate,
            clip_sample_rate=None,
            follows_style=False,
            follows_seed=False,
            timesteps=None,
            max_streams=config.max_streams or 2,  # one pass already uses every core
            language=language,
        )
        # `info.fingerprint` must stay empty: kept speakers, and earlier releases' speech, are filed under its hash.
        self.fingerprint = fingerprint(model, voice_config)
        self.asr_device = config.asr_device
        self._files = (model.absolute(), voice_config.absolute())
        self._voice: PiperVoice | None = voice
        self._loading = threading.Lock()
        self._worked_at = time.monotonic()
        self._max_queue = config.max_queue
        self._threads = ThreadPoolExecutor(self.info.max_streams, "piper")
        self._streams: WeakSet[_SentenceStream] = WeakSet()
        self._failure: str | None = None

    async def start(self, segment: Segment, *, admitted: bool = False) -> AudioStream:
        voice = self._voice or await asyncio.to_thread(self._load_again)
        sentences = await asyncio.to_thread(self._phonemize, voice, segment.text)
        self._check_running()
        if not admitted and self._count_open_streams() >= self.info.max_streams + self._max_queue:
            raise BusyError
        max_samples = None
        if segment.max_patches is not None:
            max_samples = segment.max_patches * round(PATCH_SECONDS * self.info.sample_rate)
        stream = _SentenceStream(sentences, partial(self._speak, voice), max_samples)
        self._streams.add(stream)
        return stream

    def status(self) -> EngineStatus:
        streams = self._count_open_streams()
        active = min(streams, self.info.max_streams)
        details = {"device": "cpu", "execution": "onnxruntime"}
        idle_seconds = time.monotonic() - self._worked_at  # open streams too: their readers may have stopped
        return EngineStatus(active, streams - active, self._failure, details, self._voice is not None, idle_seconds)

    def unload(self) -> None:
        with self._loading:
            self._voice = None  # an open stream keeps it until its end
        trim_heap()

    async def wake(self) -> None:
        if not self._voice:
            await asyncio.to_thread(self._load_again)

    def close(self) -> None:
        self._failure = "The engine was closed."
        self._threads.shutdown()

    def _load_again(self) -> "PiperVoice":
        from piper import PiperVoice

        with self._loading:
            self._check_running()
            if self._voice:
                return self._voice
            try:
                if fingerprint(*self._files) != self.fingerprint:
                    raise LoadError("Its files have changed. Put them back, or start again to use the new ones.")
                voice = PiperVoice.load(*self._files)
            except Exception as error:
                raise UnavailableError(f"The voice can't be loaded again ({summarize(error)})") from error
            self._worked_at = time.monotonic()
            self._voice = voice
            return voice

    def _count_open_streams(self) -> int:
        streams = list(self._streams)  # a copy, since another thread may start one
        return len([stream for stream in streams if stream.is_open])

    def _check_running(self) -> None:
        if self._failure:
            raise UnavailableError(self._failure)

    def _phonemize(self, voice: "PiperVoice", text: str) -> list[Phonemes]:
        """Return the phonemes of each sentence, with overlong sentences cut between words."""
        self.check(text)
        text = unicodedata.normalize("NFKC", text)
        # espeak stops at a NUL, and Piper takes what is inside [[ ]] for phonemes.
        text = re.sub(r"[\s\x00-\x1f]+|(?<=\[)(?=\[)", " ", text)
        pieces: list[Phonemes] = []
        for sentence in voice.phonemize(text):
            pieces.extend(_cut(sentence))
        if not any(phoneme.isalpha() for phoneme in chain.from_iterable(pieces)):
            raise InvalidRequestError(f"input has nothing that {self.info.model} can pronounce.", "input")
        return pieces

    def check(self, text: str) -> None:
        """Refuse a script that the voice can't read. espeak would say "Chinese letter" once for each character."""
        for script, letters in groupby(unicodedata.normalize("NFKC", text), _script_of):
            word = "".join(letters)
            is_symbol = script == "GREEK" and len(word) == 1  # π and μ are read by name
            if script and script not in self._scripts and not is_symbol:
                raise InvalidRequestError(
                    f"{self.info.model} can't read {word[:20]!r}. Serve VoxCPM2, which speaks 30 languages, "
                    "with --model openbmb/VoxCPM2, or a Piper voice of that language with --model piper:NAME.",
                    "input",
                )

    async def _speak(self, voice: "PiperVoice", phonemes: Phonemes) -> Samples:
        self._check_running()
        self._worked_at = time.monotonic()
        ids = voice.phonemes_to_ids(phonemes)
        audio = await asyncio.wrap_future(self._threads.submit(voice.phoneme_ids_to_audio, ids))
        self._worked_at = time.monotonic()
        return np.asarray(audio, np.float32)


class _SentenceStream(AudioStream):
    """A segment's audio, with a chunk for each sentence. Each is made only when asked for, so streams take turns."""

    def __init__(
        self, sentences: list[Phonemes], speak: Callable[[Phonemes], Awaitable[Samples]], max_samples: int | None
    ) -> None:
        self._sentences = deque(sentences)
        self._speak: Callable[[Phonemes], Awaitable[Samples]] | None = speak
        self._samples_left = max_samples

    @property
    def is_open(self) -> bool:
        return self._speak is not None

    async def __anext__(self) -> Samples:
        if not self._speak or not self._sentences or self._samples_left == 0:
            self.close()
            raise StopAsyncIteration
        audio = await self._speak(self._sentences.popleft())
        if self._samples_left is not None:
            audio = audio[: self._samples_left]
            self._samples_left -= len(audio)
        return audio

    def close(self) -> None:
        self._speak = None  # which holds the voice


def _cut(sentence: Phonemes) -> Iterator[Phonemes]:
    """Yield the sentence in pieces that each fit one pass, cut at a space where there is one."""
    while len(sentence) > _MAX_PHONEMES:
        spaces = [index for index in range(1, _MAX_PHONEMES + 1) if sentence[index] == " "]
        end = max(spaces, default=_MAX_PHONEMES)
        yield sentence[:end]
        sentence = sentence[end:]
    if sentence:
        yield sentence


def _script_of(character: str) -> str:
    """Return the first word of a letter's Unicode name, or "" for a modifier letter and for any other character."""
    if not character.isalpha() or unicodedata.category(character) == "Lm":
        return ""
    return unicodedata.name(character, "UNNAMED").split()[0]


def find_voice(voice: str) -> tuple[Path, Path]:
    """Return the paths of a voice's model and its JSON config, after downloading them if need be."""
    if voice.endswith(".onnx"):
        model = Path(voice).expanduser()
        return model, model.with_suffix(".onnx.json")
    name = _VOICE_NAME.fullmatch(voice)
    if not name:
        raise LoadError(f"{voice!r} is neither a Piper voice's name, such as {DEFAULT_VOICE}, nor an .onnx file.")
    stem = f"{name['language']}/{name['locale']}/{name['speaker']}/{name['quality']}/{voice}"
    try:
        config = hub.download(_REPOSITORY, f"{stem}.onnx.json")
        model = hub.download(_REPOSITORY, f"{stem}.onnx")
    except LoadError as error:
        raise LoadError(
            f"{error}\nYou can set HF_ENDPOINT to a mirror of the hub, or name a voice on disk with "
            "--model piper:PATH.onnx."
        ) from error
    return model, config


def fingerprint(model: Path, config: Path) -> str:
    """Identify a voice by the content of its two files, whatever they are called."""
    digest = hashlib.sha256()
    for path in (model, config):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:12]
