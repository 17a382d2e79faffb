"""The recogniser, which transcribes clips of any length for many callers at once. One thread owns the model."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib.resources import files
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from vox_tts.asr.loading import WhisperLoader, as_recogniser_error
from vox_tts.asr.normalizing import chinese_converter
from vox_tts.asr.windows import Decoding, TimeSpan, Transcript, Window, audible_windows
from vox_tts.audio.decoding import Recording, decode
from vox_tts.engine import Engine
from vox_tts.errors import InvalidRequestError, RecogniserError, VoxError
from vox_tts.text.language_hints import hinted_language, is_traditional
from vox_tts.text.words import Word
from vox_tts.text.writing_systems import join

if TYPE_CHECKING:
    from vox_tts.asr.transcriber import Transcriber

# "The quick brown fox jumps over the lazy dog.", in Piper's voice en_US-ljspeech-medium.
_KNOWN_GOOD = files("vox_tts.asr") / "known_good.opus"

Result = TypeVar("Result")


class TimedTranscript(NamedTuple):
    """A recording's text, and when each of its words is said."""

    text: str
    language: str | None  # its name, in lower case; None if nothing was heard
    words: list[Word]
    decodings: list[Decoding]  # one for each word


class _Job:
    """One call's recordings, which are transcribed a window at a time, between those of other calls."""

    def __init__(self, recordings: Sequence[Recording], language: str | None, traditional: bool = False) -> None:
        self.transcripts = [Transcript() for _ in recordings]
        self.next_window: Window | None = None  # cut ahead, so that the job can end with its last batch
        self.future: Future[list[str]] = Future()  # never marked as running, so that it can always be cancelled
        self._recordings = list(recordings)
        self._language = language
        self._traditional = traditional or is_traditional(language)
        self._windows: Iterator[Window] | None = None

    def take_window(self, transcriber: "Transcriber") -> Window | None:
        """Return the next window to transcribe, or None if there is no audible one."""
        if self._windows is None:
            self._windows = self._cut(transcriber)
            self.next_window = next(self._windows, None)
        window = self.next_window
        self.next_window = next(self._windows, None)
        return window

    def finish(self) -> None:
        texts = [self._text_of(transcript) for transcript in self.transcripts]
        with suppress(InvalidStateError):  # it was cancelled, or has failed already
            self.future.set_result(texts)

    def fail(self, error: VoxError) -> None:
        with suppress(InvalidStateError):
            self.future.set_exception(error)

    def _cut(self, transcriber: "Transcriber") -> Iterator[Window]:
        hint = hinted_language(self._language)
        code = transcriber.code_of(hint) if hint else None
        if hint and not code:
            raise InvalidRequestError(f"The recogniser does not know the language {self._language!r:.40}.", "language")
        for recording, transcript in zip(self._recordings, self.transcripts, strict=True):
            transcript.language = code
            yield from audible_windows(recording, transcript)

    def _text_of(self, transcript: Transcript) -> str:
        """Return the text, in the Chinese script that was asked for. Whisper writes either, as chance has it."""
        text = join(transcript.parts)
        if transcript.language != "zh":
            return text
        convert = chinese_converter("s2t" if self._traditional else "t2s")
        return convert(text)


class Recogniser:
    """Whisper, loaded on first use, and again after `unload`. Any thread and any event loop may call it.

    `model` is a hub id, a folder, an openai-whisper model name or a `.pt` file. A `language` is a code or a name, such
    as `zh-CN` or `Chinese`; without one, each clip's own is detected.

    It runs on `asr_device`. By default that is `device`, the engine's, if a Whisper fits there, and else the CPU.
    """

    def __init__(self, model: str | None = None, device: str = "auto", asr_device: str = "auto") -> None:
        self._loader = WhisperLoader(model, device, asr_device)
        self._worked_at: float | None = time.monotonic()  # None while it works
        self._jobs: deque[_Job] = deque()  # in the order of their turns
        # Python waits for an executor's task at exit, and a task is one batch. A daemon inside torch would abort.
        self._thread = ThreadPoolExecutor(1, "recogniser")
        self._closed = threading.Event()
        self._to_align: WeakKeyDictionary[Recording, Transcript] = WeakKeyDictionary()  # see `will_align`

    @property
    def name(self) -> str:
        """The model that was asked for, or else the default for the device."""
        return self._loader.name

    @property
    def is_loaded(self) -> bool:
        return self._loader.transcriber is not None

    @property
    def idle_seconds(self) -> float:
        """The time since it last had work."""
        worked_at = self._worked_at
        if worked_at is None or self._jobs:
            return 0
        return time.monotonic() - worked_at

    def share_with(self, engine: Engine) -> None:
        """Run where this engine has planned, and within the memory that it has left. Call it before the first use."""
        self._loader.share_with(engine)

    def transcribe(self, recordings: Sequence[Recording], language: str | None = None) -> list[str]:
        """Return a transcript for each recording, in order. It is empty where nothing is said.

        Raises:
            InvalidRequestError: The checkpoint lacks the language, or the extra is not installed.
            RecogniserError: Whisper can't be loaded, or does not work.
        """
        future = self._submit(_Job(recordings, language))
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C

    async def atranscribe(
        self,
        recordings: Sequence[Recording],
        language: str | None = None,
        *,
        traditional: bool = False,
        will_align: bool = False,
    ) -> list[str]:
        """`transcribe`, for asyncio. Cancelling it drops the windows that are left.

        With `will_align`, the encoder's work is kept for `aalign`, for as long as each recording is.
        """
        job = _Job(recordings, language, traditional)
        if will_align:
            for recording, transcript in zip(recordings, job.transcripts, strict=True):
                transcript.keeps_encoding = True
                self._to_align[recording] = transcript
        return await asyncio.wrap_future(self._submit(job))

    async def atranscribe_timed(self, recording: Recording, language: str | None = None) -> TimedTranscript:
        """Transcribe one recording, and time its words."""
        job = _Job([recording], language)
        (transcript,) = job.transcripts
        transcript.words = {}
        (text,) = await asyncio.wrap_future(self._submit(job))
        from vox_tts.asr.transcriber import language_name  # needs the extra

        # The words are spelled again from the text, which is in the script that was asked for.
        characters = iter("".join(text.split()))
        words = []
        for word in chain.from_iterable(transcript.words.values()):
            spelling = "".join(islice(characters, len(word.word)))
            words.append(word._replace(word=spelling))
        name = language_name(transcript.language or "en") if text else None
        decodings = list(chain.from_iterable(transcript.decodings.values()))
        return TimedTranscript(text, name, words, decodings)

    async def aalign(self, recording: Recording, words: Sequence[str], language: str | None = None) -> list[TimeSpan]:
        """Return when each word is said. Joined, the `words` are all of the speech. An unknown language is detected."""

        def align() -> list[TimeSpan]:
            transcriber = self._load()
            transcript = self._to_align.pop(recording, None)
            if transcript is None:
                hint = hinted_language(language)
                transcript = Transcript(transcriber.code_of(hint) if hint else None)
            with as_recogniser_error(f"The recogniser {self.name!r} does not work"):
                return transcriber.align(recording, words, transcript)

        return await asyncio.wrap_future(self._run_in_thread(align))

    def knows(self, language: str) -> bool:
        """Whether `transcribe` accepts the language. This loads the model."""
        transcriber = self._loader.transcriber or self._run_in_thread(self._load).result()
        hint = hinted_language(language)
        return hint is None or transcriber.code_of(hint) is not None

    def unload(self) -> None:
        """Give the model's memory back, after the batch in progress. The next call loads it again."""
        with suppress(RuntimeError):  # it was closed
            self._thread.submit(self._loader.unload).result()

    def close(self) -> None:
        """Wait for the batch in progress, fail the calls that are left, and release the model for good."""
        self._closed.set()
        self._thread.shutdown()
        self._loader.transcriber = None

    def _submit(self, job: _Job) -> Future[list[str]]:
        self._jobs.append(job)
        self._schedule_batch()
        return job.future

    def _run_in_thread(self, task: Callable[[], Result]) -> Future[Result]:
        try:
            return self._thread.submit(self._work, task)
        except RuntimeError:  # also when Python is exiting
            raise RecogniserError("The recogniser was closed.") from None

    def _work(self, task: Callable[[], Result]) -> Result:
        self._worked_at = None
        try:
            with self._loader.turn():
                return task()
        finally:
            self._worked_at = time.monotonic()

    def _schedule_batch(self) -> None:
        try:
            self._run_in_thread(self._run_batch)
        except RecogniserError as error:
            self._fail_all(error)

    def _pop_jobs(self) -> Iterator[_Job]:
        """Take jobs from the queue until it is empty, and yield those that are still wanted."""
        while True:
            try:
                job = self._jobs.popleft()
            except IndexError:  # not tested for first, since another thread may take the last one
                return
            if not job.future.done():
                yield job

    def _fail_all(self, error: VoxError) -> None:
        for job in self._pop_jobs():
            job.fail(error)

    def _load(self) -> "Transcriber":
        """Return the model, after loading it if need be. Only the recogniser's thread calls this."""
        if self._closed.is_set():
            raise RecogniserError("The recogniser was closed.")
        return self._loader.load()

    def _run_batch(self) -> None:
        """Transcribe one batch, and schedule the next if jobs are left."""
        if not self._jobs:
            return
        try:
            transcriber = self._load()
        except VoxError as error:
            self._fail_all(error)
            return
        batch = self._fill_batch(transcriber)
        if batch:
            self._transcribe_batch(batch, transcriber)
        if self._jobs:
            self._schedule_batch()

    def _fill_batch(self, transcriber: "Transcriber") -> list[tuple[_Job, Window]]:
        """Take a window from each job in rotation, so that a short clip need not wait for a long one."""
        batch = []
        for job in self._pop_jobs():
            with self._failing_only([job]):
                window = job.take_window(transcriber)
                if window is None:
                    self._finish(job, transcriber)
                else:
                    batch.append((job, window))
                if job.next_window:
                    self._jobs.append(job)
            if len(batch) == transcriber.batch_size:
                break
        return batch

    def _transcribe_batch(self, batch: list[tuple[_Job, Window]], transcriber: "Transcriber") -> None:
        jobs = [job for job, _ in batch]
        windows = [window for _, window in batch]
        with self._failing_only(jobs):
            for window, text in zip(windows, transcriber.hear(windows), strict=True):
                window.transcript.parts.append(text)
        for job in jobs:
            if not job.next_window and not job.future.done():
                with self._failing_only([job]):
                    self._finish(job, transcriber)

    def _finish(self, job: _Job, transcriber: "Transcriber") -> None:
        # Where audible sound gave no words, either it is not speech, or the model is deaf.
        if any(transcript.parts and not any(transcript.parts) for transcript in job.transcripts):
            _check_hearing(transcriber)
        job.finish()

    @contextmanager
    def _failing_only(self, jobs: Sequence[_Job]) -> Iterator[None]:
        """Let an error in the block end these jobs, and no others."""
        try:
            with as_recogniser_error(f"The recogniser {self.name!r} does not work"):
                yield
        except VoxError as error:
            for job in jobs:
                job.fail(error)


def _check_hearing(transcriber: "Transcriber") -> None:
    """Raise if the model hears nothing in a clip that is known to be good."""
    recording = decode(_KNOWN_GOOD.read_bytes())
    windows = list(audible_windows(recording, Transcript()))
    if not any(transcriber.hear(windows)):
        raise ValueError("it hears no words in a clip of clear speech")
