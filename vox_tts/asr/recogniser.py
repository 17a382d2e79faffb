"""Transcripts of clips of any length, for many callers at once, from one thread that owns the model."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib.resources import files
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from vox_tts.asr.extra import check_installed
from vox_tts.asr.windows import Span, Transcript, Window, audible_windows
from vox_tts.audio.decoding import Recording, decode
from vox_tts.errors import InvalidRequestError, RecogniserError, VoxError
from vox_tts.text.languages import hinted_language, is_traditional
from vox_tts.text.words import Word
from vox_tts.text.writing import join

if TYPE_CHECKING:
    import torch

    from vox_tts.asr.transcriber import Transcriber

CPU_MODEL, GPU_MODEL = "openai/whisper-small", "openai/whisper-large-v3-turbo"

# "The quick brown fox jumps over the lazy dog.", in Piper's voice en_US-ljspeech-medium.
_KNOWN_GOOD = files("vox_tts.asr") / "known_good.opus"

Result = TypeVar("Result")


class TimedTranscript(NamedTuple):
    text: str
    language: str | None  # its name, in lower case; None if nothing was heard
    words: list[Word]


class _Call:
    def __init__(self, recordings: Sequence[Recording], language: str | None, traditional: bool = False) -> None:
        self.language = language
        self.traditional = traditional or is_traditional(language)
        self.clips = [(recording, Transcript()) for recording in recordings]
        self.upcoming: Window | None = None  # cut ahead, so that the call can end with its last batch
        self._windows: Iterator[Window] | None = None
        self.outcome: Future[list[str]] = Future()  # never marked as running, so that it can always be cancelled

    def take_window(self, transcriber: "Transcriber") -> Window | None:
        if self._windows is None:
            self._windows = self._cut(transcriber)
            self.upcoming = next(self._windows, None)
        window, self.upcoming = self.upcoming, next(self._windows, None)
        return window

    def _cut(self, transcriber: "Transcriber") -> Iterator[Window]:
        hint = hinted_language(self.language)
        code = hint and transcriber.code_of(hint)
        if hint and not code:
            raise InvalidRequestError(f"The recogniser does not know the language {self.language!r:.40}.", "language")
        for recording, transcript in self.clips:
            transcript.language = code
            yield from audible_windows(recording, transcript)

    def in_script(self, text: str, language: str | None) -> str:
        """Whisper writes Mandarin in either script, as chance has it."""
        if language != "zh":
            return text
        from vox_tts.asr.normalizing import chinese_converter  # needs the extra

        return chinese_converter("s2t" if self.traditional else "t2s")(text)

    def finish(self, outcome: list[str] | VoxError) -> None:
        with suppress(InvalidStateError):  # it was cancelled, or has failed already
            if isinstance(outcome, VoxError):
                self.outcome.set_exception(outcome)
            else:
                self.outcome.set_result(outcome)


class Recogniser:
    """Whisper, loaded on first use. Any thread and any event loop may call it.

    `model` is a hub id, a folder, an openai-whisper model name or a `.pt` file. A `language` is a code or a name, such
    as `zh-CN` or `Chinese`; without one, each clip's own is detected.
    """

    def __init__(self, model: str | None = None, device: str = "auto") -> None:
        self._model, self._device = model, device
        self._transcriber: Transcriber | None = None
        self._calls: deque[_Call] = deque()  # in the order of their turns
        # Python waits for an executor's task at exit, and a task is one batch. A daemon inside torch would abort.
        self._thread = ThreadPoolExecutor(1, "recogniser")
        self._closed = threading.Event()
        self._heard: WeakKeyDictionary[Recording, Transcript] = WeakKeyDictionary()

    @property
    def name(self) -> str:
        if not self._model:
            with _blaming("The recogniser has no device"):
                self._model = CPU_MODEL if _pick_device(self._device).type == "cpu" else GPU_MODEL
        return self._model

    def transcribe(self, recordings: Sequence[Recording], language: str | None = None) -> list[str]:
        """One transcript for each recording, in order. It is empty where nothing is said.

        Raises:
            InvalidRequestError: the checkpoint lacks the language, or the extra is not installed.
            RecogniserError
        """
        outcome = self._submit(_Call(recordings, language))
        try:
            return outcome.result()
        finally:
            outcome.cancel()  # after Ctrl-C

    async def atranscribe(
        self,
        recordings: Sequence[Recording],
        language: str | None = None,
        *,
        traditional: bool = False,
        will_align: bool = False,
    ) -> list[str]:
        """As `transcribe`. Cancelling it drops the windows that are left.

        With `will_align`, the encoder's work is kept for `aalign`, for as long as each recording is.
        """
        call = _Call(recordings, language, traditional)
        for recording, transcript in call.clips if will_align else ():
            transcript.keeps_encoding = True
            self._heard[recording] = transcript
        return await asyncio.wrap_future(self._submit(call))

    async def atranscribe_timed(self, recording: Recording, language: str | None = None) -> TimedTranscript:
        call = _Call([recording], language)
        ((_, transcript),) = call.clips
        transcript.words = {}
        (text,) = await asyncio.wrap_future(self._submit(call))
        words = [word for window in transcript.words.values() for word in window]
        characters = iter("".join(text.split()))  # in the script that was asked for
        words = [word._replace(word="".join(islice(characters, len(word.word)))) for word in words]
        from vox_tts.asr.transcriber import language_name  # needs the extra

        return TimedTranscript(text, language_name(transcript.language or "en") if text else None, words)

    async def aalign(self, recording: Recording, words: Sequence[str], language: str | None = None) -> list[Span]:
        """When each of the `words` is said, which joined are all of the speech. An unknown language is detected."""

        def align() -> list[Span]:
            transcriber, hint = self._load(), hinted_language(language)
            heard = self._heard.pop(recording, None) or Transcript(hint and transcriber.code_of(hint))
            with _blaming(f"The recogniser {self.name!r} does not work"):
                return transcriber.align(recording, words, heard)

        return await asyncio.wrap_future(self._schedule(align))

    def knows(self, language: str) -> bool:
        """Whether `transcribe` accepts it. This loads the model."""
        transcriber = self._transcriber or self._schedule(self._load).result()
        hint = hinted_language(language)
        return hint is None or transcriber.code_of(hint) is not None

    def close(self) -> None:
        """Waits for the batch in progress, fails the calls that are left, and releases the model for good."""
        self._closed.set()
        self._thread.shutdown()
        self._transcriber = None

    def _submit(self, call: _Call) -> Future[list[str]]:
        self._calls.append(call)
        self._ask_for_turn()
        return call.outcome

    def _schedule(self, task: Callable[[], Result]) -> Future[Result]:
        try:
            return self._thread.submit(task)
        except RuntimeError:  # also when Python is exiting
            raise RecogniserError("The recogniser was closed.") from None

    def _ask_for_turn(self) -> None:
        try:
            self._schedule(self._take_turn)
        except RecogniserError as error:
            self._fail_waiting(error)

    def _waiting(self) -> Iterator[_Call]:
        """Takes each from the queue."""
        with suppress(IndexError):
            while True:
                if not (call := self._calls.popleft()).outcome.done():
                    yield call

    def _fail_waiting(self, error: VoxError) -> None:
        for call in self._waiting():
            call.finish(error)

    def _load(self) -> "Transcriber":
        if self._closed.is_set():
            raise RecogniserError("The recogniser was closed.")
        if not self._transcriber:
            check_installed("Speech recognition")
            with _blaming(f"The recogniser {self.name!r} could not be loaded"):
                from vox_tts.asr.transcriber import Transcriber

                self._transcriber = Transcriber(self.name, _pick_device(self._device))
        return self._transcriber

    def _take_turn(self) -> None:
        """Runs one batch, which takes a window from each call in rotation."""
        if not self._calls:
            return
        try:
            transcriber = self._load()
        except VoxError as error:
            self._fail_waiting(error)
            return
        batch: list[tuple[_Call, Window]] = []
        for call in self._waiting():
            with self._failing([call]):
                if window := call.take_window(transcriber):
                    batch.append((call, window))
                if call.upcoming:
                    self._calls.append(call)
                elif not window:
                    self._conclude(call, transcriber)
            if len(batch) == transcriber.batch_size:
                break
        if batch:
            self._run(batch, transcriber)
        if self._calls:
            self._ask_for_turn()

    def _run(self, batch: list[tuple[_Call, Window]], transcriber: "Transcriber") -> None:
        calls, windows = zip(*batch, strict=True)
        with self._failing(calls):
            for window, words in zip(windows, transcriber.hear(windows), strict=True):
                window.transcript.parts.append(words)
        for call in dict.fromkeys(calls):
            if not call.upcoming and not call.outcome.done():
                with self._failing([call]):
                    self._conclude(call, transcriber)

    def _conclude(self, call: _Call, transcriber: "Transcriber") -> None:
        heard = [transcript.parts for _, transcript in call.clips]
        if any(parts and not any(parts) for parts in heard):  # either the sound is not speech, or the model is deaf
            known_good = list(audible_windows(decode(_KNOWN_GOOD.read_bytes()), Transcript()))
            if not any(transcriber.hear(known_good)):
                raise ValueError("it hears no words in a clip of clear speech")
        call.finish([call.in_script(join(transcript.parts), transcript.language) for _, transcript in call.clips])

    @contextmanager
    def _failing(self, calls: Sequence[_Call]) -> Iterator[None]:
        """An error ends these calls, and no others."""
        try:
            with _blaming(f"The recogniser {self.name!r} does not work"):
                yield
        except VoxError as error:
            for call in calls:
                call.finish(error)


def _pick_device(name: str) -> "torch.device":
    """The engine's device, but never an Apple GPU: torch can abort the process when two threads use one."""
    from vox_tts.voxcpm.device import pick_device

    device = pick_device(name)
    return pick_device("cpu") if device.type == "mps" else device


@contextmanager
def _blaming(summary: str) -> Iterator[None]:
    try:
        yield
    except InvalidRequestError:
        raise
    except Exception as error:  # torch, transformers and the hub's client each raise their own
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".") or type(error).__name__
        raise RecogniserError(f"{summary} ({cause}). Choose another with --asr-model.") from error
