"""A small CPU engine, so that a machine without a GPU speaks in real time. Its voices are Piper's, not VoxCPM2's."""

import asyncio
import hashlib
import json
import re
import unicodedata
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from weakref import WeakSet

import numpy as np

from vox_tts.engine import PATCH_SECONDS, AudioStream, Engine, EngineConfig, EngineInfo, EngineStatus, Samples, Segment
from vox_tts.errors import BusyError, InvalidRequestError, LoadError, UnavailableError, missing_extra
from vox_tts.utils import hub

Phonemes = list[str]

DEFAULT_VOICE = "en_US-ljspeech-medium"

_VOICE_NAME = re.compile(r"(?P<locale>(?P<language>[a-z]+)_[A-Z]+)-(?P<speaker>\w+)-(?P<quality>\w+)")
_MAX_PHONEMES = 400  # in one pass, about 25 s; the model's memory grows with the square of this

# The scripts, as Unicode names begin, that a language's voices read besides Latin.
_SCRIPTS = {
    language: set(scripts.split())
    for scripts, languages in {
        "ARABIC": "ar fa ku ur",
        "ARMENIAN": "hy",
        "BENGALI": "bn",
        "CJK IDEOGRAPHIC": "zh",
        "CJK IDEOGRAPHIC HIRAGANA KATAKANA": "ja",
        "CYRILLIC": "bg kk ru sr uk",
        "DEVANAGARI": "hi mr ne",
        "GEORGIAN": "ka",
        "GREEK": "el",
        "HANGUL": "ko",
        "HEBREW": "he",
        "MALAYALAM": "ml",
        "TELUGU": "te",
        "THAI": "th",
    }.items()
    for language in languages.split()
}


class PiperEngine(Engine):
    def __init__(self, config: EngineConfig) -> None:
        """What follows `piper:` in the model is a name in the hub's rhasspy/piper-voices, or an `.onnx` file."""
        try:
            from piper import PiperVoice
        except ImportError as error:
            raise LoadError(missing_extra("The piper model, which is GPL-3.0,", "piper")) from error
        model, details = _find_voice(config.model.partition(":")[2] or DEFAULT_VOICE)
        try:
            self._voice = PiperVoice.load(model, details)
            language = json.loads(details.read_bytes()).get("language", {}).get("family")
            self._voice.phoneme_ids_to_audio(self._voice.phonemes_to_ids(self._voice.phonemize("1")[0]))
        except Exception as error:  # onnxruntime's errors share no base class
            raise LoadError(f"{model} and {details.name} are not a working Piper voice: {error}") from error
        language = language or self._voice.config.espeak_voice.partition("-")[0]
        self._scripts = {"LATIN", *_SCRIPTS.get(language, ())}
        self.info = EngineInfo(
            model=f"piper:{model.stem}",
            sample_rate=self._voice.config.sample_rate,
            clip_sample_rate=None,
            follows_style=False,
            follows_seed=False,
            timesteps=None,
            max_streams=config.max_streams or 2,  # one pass already uses every core
            language=language,
        )
        # Not in `info`: kept speech is filed under a hash of Piper's empty `info.fingerprint`.
        self.fingerprint = fingerprint(model, details)
        self._max_queue = config.max_queue
        self._threads = ThreadPoolExecutor(self.info.max_streams, "piper")
        self._streams: WeakSet[_SentenceStream] = WeakSet()
        self._failure: str | None = None

    async def start(self, segment: Segment, *, admitted: bool = False) -> AudioStream:
        sentences = await asyncio.to_thread(self._phonemize, segment.text)
        self._check_running()
        if not admitted and self._streams_in_line() >= self.info.max_streams + self._max_queue:
            raise BusyError
        limit = segment.max_patches and segment.max_patches * round(PATCH_SECONDS * self.info.sample_rate)
        stream = _SentenceStream(sentences, self._speak, limit)
        self._streams.add(stream)
        return stream

    def status(self) -> EngineStatus:
        streams = self._streams_in_line()
        active = min(streams, self.info.max_streams)
        details = {"device": "cpu", "execution": "onnxruntime"}
        return EngineStatus(active, streams - active, self._failure, details)

    def close(self) -> None:
        self._failure = "The engine was closed."
        self._threads.shutdown()

    def _streams_in_line(self) -> int:
        return sum(stream.is_open for stream in list(self._streams))

    def _check_running(self) -> None:
        if self._failure:
            raise UnavailableError(self._failure)

    def _phonemize(self, text: str) -> list[Phonemes]:
        """The phonemes of each sentence, with overlong sentences cut between words."""
        self.check(text)
        text = unicodedata.normalize("NFKC", text)
        # espeak stops at a NUL, and Piper takes what is inside [[ ]] for phonemes.
        text = re.sub(r"[\s\x00-\x1f]+|(?<=\[)(?=\[)", " ", text)
        pieces = [piece for sentence in self._voice.phonemize(text) for piece in _cut(sentence)]
        if not any(phoneme.isalpha() for piece in pieces for phoneme in piece):
            raise InvalidRequestError(f"input has nothing that {self.info.model} can pronounce.", "input")
        return pieces

    def check(self, text: str) -> None:
        """Given another script, espeak says "Chinese letter" once for each character."""
        for script, letters in groupby(unicodedata.normalize("NFKC", text), _script_of):
            word = "".join(letters)
            symbol = script == "GREEK" and len(word) == 1  # π and μ are read by name
            if script and script not in self._scripts and not symbol:
                raise InvalidRequestError(
                    f"{self.info.model} can't read {word[:20]!r}. Serve VoxCPM2, which speaks 30 languages, "
                    "with --model openbmb/VoxCPM2, or a Piper voice of that language with --model piper:NAME.",
                    "input",
                )

    async def _speak(self, phonemes: Phonemes) -> Samples:
        self._check_running()
        ids = self._voice.phonemes_to_ids(phonemes)
        audio = await asyncio.wrap_future(self._threads.submit(self._voice.phoneme_ids_to_audio, ids))
        return np.asarray(audio, np.float32)


class _SentenceStream(AudioStream):
    """Speaks a sentence only when it is asked for, so that streams take turns."""

    def __init__(
        self, sentences: list[Phonemes], speak: Callable[[Phonemes], Awaitable[Samples]], limit: int | None
    ) -> None:
        self._sentences = deque(sentences)
        self._speak = speak
        self._samples_left = limit
        self.is_open = True

    async def __anext__(self) -> Samples:
        if not self._sentences or self._samples_left == 0:
            self.close()
            raise StopAsyncIteration
        audio = (await self._speak(self._sentences.popleft()))[: self._samples_left]
        if self._samples_left is not None:
            self._samples_left -= len(audio)
        return audio

    def close(self) -> None:
        self._sentences.clear()
        self.is_open = False


def _cut(sentence: Phonemes) -> Iterator[Phonemes]:
    while len(sentence) > _MAX_PHONEMES:
        end = next((index for index in range(_MAX_PHONEMES, 0, -1) if sentence[index] == " "), _MAX_PHONEMES)
        yield sentence[:end]
        sentence = sentence[end:]
    if sentence:
        yield sentence


def _script_of(character: str) -> str:
    is_letter = character.isalpha() and unicodedata.category(character) != "Lm"
    return unicodedata.name(character, "UNNAMED").split()[0] if is_letter else ""


def _find_voice(voice: str) -> tuple[Path, Path]:
    """The model and its JSON config."""
    if voice.endswith(".onnx"):
        model = Path(voice).expanduser()
        return model, model.with_suffix(".onnx.json")
    if not (name := _VOICE_NAME.fullmatch(voice)):
        raise LoadError(f"{voice!r} is neither a Piper voice's name, such as {DEFAULT_VOICE}, nor an .onnx file.")
    stem = name.expand(rf"\g<language>/\g<locale>/\g<speaker>/\g<quality>/{voice}")
    try:
        config, model = (hub.download("rhasspy/piper-voices", stem + end) for end in (".onnx.json", ".onnx"))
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
