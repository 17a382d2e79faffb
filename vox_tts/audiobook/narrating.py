"""`narrate`: one run over a document, from the checks to the report."""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from vox_tts.asr.windows import RATE
from vox_tts.audio.decoding import Recording
from vox_tts.audio.mp4 import ChapterMark, Tags
from vox_tts.audiobook.folder import SpeechFolder, locked
from vox_tts.audiobook.manifest import Manifest
from vox_tts.audiobook.old_releases import OldNames
from vox_tts.audiobook.output import AudioOutput, SubtitleOutput, refuse_overwriting
from vox_tts.audiobook.source import Source, chapter_title, leading_bracket, open_source, split
from vox_tts.documents import Document
from vox_tts.engine import Samples
from vox_tts.errors import InvalidRequestError, SynthesisError
from vox_tts.narration.cache import SegmentCache
from vox_tts.narration.opening import with_short_opening
from vox_tts.pipeline import Pipeline
from vox_tts.request import SpeechOptions, style_of
from vox_tts.speech import BlockingSpeechStream, run_blocking
from vox_tts.text.segmenting import Layout, TextSegment, WholeText

logger = logging.getLogger(__name__)

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Progress:
    """How far a narration is.

    Attributes:
        done: The segments that are finished, whether they were made or reused.
        total: All of the text's segments.
        chapter: The title of the one that is being written, if there is one.
    """

    done: int
    total: int
    chapter: str | None


@dataclass(frozen=True)
class Report:
    """What a narration did.

    Attributes:
        seconds: The length of the audio.
        model: What spoke.
        made, reused: How many segments were made, and how many were found on disk.
        pruned: How many `prune` deleted.
        seed: Repeats the speech. None if the model has no seed, or if an earlier run made some of the speech.
        warnings: The options that could not be honoured. They are logged too, before any speech is made.
    """

    seconds: float
    model: str
    made: int
    reused: int
    pruned: int
    seed: int | None
    warnings: tuple[str, ...]


def narrate(
    load_pipeline: Callable[[], Pipeline],
    source: Source,
    output: StrPath,
    *,
    encoding: str | None = None,
    subtitles: StrPath | None = None,
    loudness: float | None = None,
    keep: bool = False,
    keep_in: StrPath | None = None,
    prune: bool = False,
    redo: str | Iterable[str] = (),
    progress: Callable[[Progress], object] | None = None,
    **speech_options: Any,
) -> Report:
    """Read a document of any length into one audio file. This is `vox-tts say`, and the keywords are its flags.

    Finished segments wait in the folder `OUTPUT.partial`, so the same call resumes a run that was stopped.

    Args:
        load_pipeline: Called once the arguments have passed their checks and the folder is locked.
        source: The path of an EPUB or of an HTML, Markdown or text file; or a `Document`.
        output: The audio file. Its extension chooses the format.
        encoding: That of the source's text, if it is not UTF-8 or UTF-16.
        subtitles: Also write cues, to this .srt or .vtt file.
        loudness: Bring every chapter to this level, in LUFS.
        keep: Leave the segments and the speaker in the folder, so that later runs make only what has changed.
        keep_in: `keep`, in this folder.
        prune: At the end, delete the speech that this run did not use.
        redo: Words from a kept segment, which is made again with another seed; or several such quotations.
        progress: Called at the start and for each segment, on the caller's thread. What it raises stops the run.
        speech_options: The fields of `SpeechRequest`, such as `voice`, `seed` and `speed`.

    Raises:
        InvalidRequestError: An argument is wrong, or another run is using the output or the folder.
        SynthesisError, UnavailableError: A segment failed. Those that were finished are kept for the next call.
    """
    output = Path(output)
    subtitles = None if subtitles is None else Path(subtitles)
    keep = keep or keep_in is not None
    phrases = [redo] if isinstance(redo, str) else list(redo)
    if phrases and not keep:
        raise InvalidRequestError("--redo needs --keep.")
    options = replace(SpeechOptions(**speech_options), word_timestamps=subtitles is not None)
    refuse_overwriting(
        outputs={"--output": output, "--subtitles": subtitles},
        inputs={"--file": _path_if_any(source), "--ref-audio": _path_if_any(options.ref_audio)},
    )

    document = open_source(source, encoding, options)
    tags = Tags(document.title or output.stem, document.author, document.cover)
    audio_file = AudioOutput(output, sample_rate=options.sample_rate, loudness=loudness, tags=tags)
    subtitle_file = SubtitleOutput(subtitles) if subtitles else None

    scratch = output.with_name(f"{output.name}.partial")  # its lock is the output's, wherever the speech is kept
    folder_path = scratch if keep_in is None else Path(keep_in)
    with ExitStack() as locks:
        locks.enter_context(locked(scratch))
        if folder_path.resolve() != scratch.resolve():
            locks.enter_context(locked(folder_path))
        folder = SpeechFolder(folder_path)

        pipeline = load_pipeline()
        options = replace(options, sample_rate=audio_file.rate_for(pipeline.engine.info.sample_rate))
        reading = _Reading(pipeline, document, options, folder, phrases)
        try:
            folder.begin(keep)
            report = reading.write(audio_file, subtitle_file, scratch, progress)
        except BaseException:
            folder.abandon()
            raise
        if prune:
            report = replace(report, pruned=folder.prune(reading.cache.used, reading.manifest.path))
        folder.finish(reading.cache.used)
        return report


class _Reading:
    """A document's segments and speakers, as the folder's earlier runs had them. Making one writes nothing."""

    def __init__(
        self, pipeline: Pipeline, document: Document, options: SpeechOptions, folder: SpeechFolder, redo: Sequence[str]
    ) -> None:
        self._pipeline = pipeline
        self._document = document
        self._folder = folder
        self._options = run_blocking(pipeline.own_options(options))
        if self._was_kept_with_a_style():
            self._options = replace(self._options, inline_style=True)

        text = self._split("paragraphs")
        self._cast = run_blocking(pipeline.cast(self._options, text.style))
        self.manifest = self._open_manifest(text)
        if self.manifest.layout != "paragraphs":
            text = self._split(self.manifest.layout)
        limits = pipeline.engine.info.limits
        if limits and self.manifest.has_short_opening and not self._cast.own.is_settled:
            text.all = with_short_opening(text.all, limits)
        self._cast.own.resume(self.manifest.seed, self.manifest.opening)
        self.manifest.redo(redo, text.all)

        self._written = text
        text.all = [replace(segment, seed_key=segment.text) for segment in text.all]
        self._spoken = run_blocking(pipeline.respell(text, self._options))
        for voice in text.marks.voices:
            run_blocking(self._cast.speaker(voice))
        if options.word_timestamps:
            self._try_aligner()

        self.cache = SegmentCache(folder.path, pipeline.engine, self.manifest.takes, OldNames(pipeline.engine, options))
        self._chapters: list[ChapterMark] = []
        self._reached: deque[TextSegment] = deque()  # by the narrator, and not yet told to `progress`

    def write(
        self,
        audio_file: AudioOutput,
        subtitle_file: SubtitleOutput | None,
        scratch: Path,
        progress: Callable[[Progress], object] | None,
    ) -> Report:
        """Speak the text into the files."""
        self.manifest.save()  # first, since its seed is in the name of every take
        starting = self._pipeline.read(self._spoken, self._options, self._cast, self.cache, self._on_segment)
        with BlockingSpeechStream(run_blocking(starting)) as stream:
            warnings = stream.warnings
            for warning in warnings:
                logger.warning("%s", warning)
            chunks = self._chunks(stream, progress or (lambda _: None))
            seconds = audio_file.write(chunks, stream.sample_rate, self._chapters, scratch)
        if subtitle_file:
            if stream.warnings != warnings:
                raise SynthesisError(f"{audio_file.path} is written, but not its subtitles: {stream.warnings[-1]}")
            subtitle_file.write(stream.words, self._written.paragraphs)
        self.manifest.finish_redos()

        seed = None if self._folder.was_resumed(self.cache.used) else stream.seed
        model = self._pipeline.engine.info.model
        return Report(seconds, model, self.cache.made, self.cache.reused, pruned=0, seed=seed, warnings=warnings)

    def _split(self, layout: Layout) -> WholeText:
        return split(self._document, self._options, self._pipeline.knows_voice, layout)

    def _manifest_path(self, leading_style: str) -> Path:
        style = style_of(replace(self._options, clone_mode=None), leading_style)
        return self._folder.path / Manifest.name_for(self._pipeline.engine.info, style, self._options.seed)

    def _open_manifest(self, text: WholeText) -> Manifest:
        path = self._manifest_path(text.style)
        if path.exists():
            return Manifest.read(path)
        if self._folder.has_old_stopped_run:  # or few of its segments would recur
            return Manifest(path, self._cast.own.seed, layout="sections")
        return Manifest(path, self._cast.own.seed, has_short_opening=len(text.all) > 1)

    def _was_kept_with_a_style(self) -> bool:
        """Whether an earlier run took a leading bracket for a style. Speaking it now would make all the book again."""
        if self._options.inline_style is not None:
            return False
        bracket = leading_bracket(self._document)
        return bool(bracket) and self._manifest_path(bracket).exists()

    def _try_aligner(self) -> None:
        """Time one word, so that a missing Whisper is not found out after hours of speech."""
        align = self._pipeline.aligner(self._options)
        silence = Recording(np.zeros(RATE, np.float32), RATE)
        run_blocking(align(TextSegment("A", "word"), silence))

    def _on_segment(self, segment: TextSegment, start: float) -> None:
        if segment.chapter:
            self._chapters.append(ChapterMark(chapter_title(segment), start))
        self._reached.append(segment)

    def _chunks(self, stream: BlockingSpeechStream, progress: Callable[[Progress], object]) -> Iterator[Samples]:
        """Yield the stream's audio, while reporting progress and recording the speaker as soon as it is settled."""
        state = Progress(done=0, total=len(self._spoken.all), chapter=None)

        def report() -> None:
            nonlocal state
            while self._reached:
                chapter = chapter_title(self._reached.popleft()) or state.chapter
                state = replace(state, done=state.done + 1, chapter=chapter)
                progress(state)

        progress(state)
        for chunk in stream:
            if self._cast.own.is_settled:
                self._record_opening()
            report()
            yield chunk
        self._record_opening()  # of a text that ended before its opening was complete
        report()

    def _record_opening(self) -> None:
        if self.manifest.opening or self._cast.own.given:
            return
        self.manifest.opening = run_blocking(self._cast.own.next_reference(style=""))
        if self.manifest.opening:
            self.manifest.save()


def _path_if_any(source: object) -> Path | None:
    return Path(source) if isinstance(source, str | os.PathLike) else None
