"""`narrate`: one run over a document, from the checks to the report."""

import logging
import os
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from vox_tts.audio.mp4 import Tags, check_cover
from vox_tts.audiobook.contents import Choice, Contents
from vox_tts.audiobook.dubbing import checked_max_speed
from vox_tts.audiobook.folder import SpeechFolder, locked
from vox_tts.audiobook.output import AudioOutput, SubtitleOutput, refuse_overwriting
from vox_tts.audiobook.reading import Reading
from vox_tts.audiobook.report import Progress, Report, UnverifiedError
from vox_tts.audiobook.source import Source, open_source, split
from vox_tts.documents import Document
from vox_tts.errors import InvalidRequestError
from vox_tts.pipeline import Pipeline
from vox_tts.request import SpeechOptions

logger = logging.getLogger(__name__)

StrPath = str | os.PathLike[str]


def narrate(
    load_pipeline: Callable[[], Pipeline],
    source: Source,
    output: StrPath,
    *,
    encoding: str | None = None,
    chapters: Choice = None,
    chapter_pattern: str | None = None,
    title: str | None = None,
    author: str | None = None,
    cover: StrPath | None = None,
    max_speed: float | None = None,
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
        source: The path of an EPUB or of an HTML, Markdown, text or subtitle file; or a `Document`.
        output: The audio file. Its extension chooses the format.
        encoding: That of the source's text, if it is not UTF-8 or UTF-16.
        chapters: Read only these: "1,3-5", or the numbers. "all" also reads what is left out by default.
        chapter_pattern: A regular expression. The lines that match it are headings too.
        title, author, cover: Replace the book's own. `cover` is the path of an image.
        max_speed: The highest speed at which a cue is spoken in order to fit.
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
            One that fails `verify` is written all the same, and the error comes once the output is complete.
    """
    output = Path(output)
    subtitles = None if subtitles is None else Path(subtitles)
    keep = keep or keep_in is not None
    phrases = [redo] if isinstance(redo, str) else list(redo)
    if phrases and not keep:
        raise InvalidRequestError("--redo needs --keep.")
    options = SpeechOptions(**speech_options)
    inputs = {"--file": source, "--ref-audio": options.ref_audio, "--cover": cover}
    refuse_overwriting(
        outputs={"--output": output, "--subtitles": subtitles},
        inputs={flag: _path_if_any(each) for flag, each in inputs.items()},
    )

    document = open_source(source, encoding, chapter_pattern)
    max_speed = checked_max_speed(max_speed, document.cues)
    options = replace(options, word_timestamps=subtitles is not None and not document.cues)
    if isinstance(chapters, Iterator):  # it is read twice
        chapters = list(chapters)
    is_partial = Contents(document, split(document, options, knows_voice=lambda name: False), chapters).is_partial
    if prune and is_partial:
        raise InvalidRequestError("--prune would delete the speech of the other chapters. Use it on the whole book.")

    tags = _tags(document, output, title, author, cover)
    audio_file = AudioOutput(output, sample_rate=options.sample_rate, loudness=loudness, tags=tags)
    if not audio_file.is_mp4 and (title or author or cover):
        logger.warning("--title, --author and --cover are ignored: only an .m4b or .m4a file gets them")
    subtitle_file = SubtitleOutput(subtitles) if subtitles else None

    scratch = output.with_name(f"{output.name}.partial")  # its lock is the output's, wherever the speech is kept
    folder_path = scratch if keep_in is None else Path(keep_in)
    with ExitStack() as locks:
        locks.enter_context(locked(scratch))
        if folder_path.resolve() != scratch.resolve():
            locks.enter_context(locked(folder_path))
        folder = SpeechFolder(folder_path)

        reading = Reading(load_pipeline(), document, chapters, options, folder, phrases)
        try:
            folder.begin(keep)
            report = reading.write(audio_file, subtitle_file, max_speed, scratch, progress)
        except BaseException as error:
            folder.abandon(error)
            raise
        failures = list(reading.unverified())
        if failures:  # the folder stays, so that mending them makes nothing else again
            raise UnverifiedError(failures, report)
        if prune:
            report = replace(report, pruned=folder.prune(reading.cache.used, reading.manifest_paths))
        if is_partial:  # the folder stays, as after a stopped run
            reuse = f"under the same --output, or with --keep-in {shlex.quote(str(folder_path))}"
            logger.info("The rest of the book gets this speech and its speaker %s.", reuse)
        else:
            folder.finish(reading.cache.used)
        return report


def _tags(document: Document, output: Path, title: str | None, author: str | None, cover: StrPath | None) -> Tags:
    """Return the book's tags, with those that the user gave in their place. A bad cover of the user's is refused."""
    image = document.cover
    if cover is not None:
        try:
            image = Path(cover).read_bytes()
        except OSError as error:
            raise InvalidRequestError(f"--cover {cover} can't be read: {error.strerror}.") from error
        check_cover(image)
    return Tags(title or document.title or output.stem, author or document.author, image)


def _path_if_any(source: object) -> Path | None:
    return Path(source) if isinstance(source, str | os.PathLike) else None
