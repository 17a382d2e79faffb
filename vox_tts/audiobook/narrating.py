"""`narrate`: one run over a document, from the checks to the report."""

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from vox_tts.audio.mp4 import Tags
from vox_tts.audiobook.folder import SpeechFolder, locked
from vox_tts.audiobook.output import AudioOutput, SubtitleOutput, refuse_overwriting
from vox_tts.audiobook.reading import Progress, Reading, Report
from vox_tts.audiobook.source import Source, open_source
from vox_tts.errors import InvalidRequestError
from vox_tts.pipeline import Pipeline
from vox_tts.request import SpeechOptions

StrPath = str | os.PathLike[str]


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
        reading = Reading(pipeline, document, options, folder, phrases)
        try:
            folder.begin(keep)
            report = reading.write(audio_file, subtitle_file, scratch, progress)
        except BaseException:
            folder.abandon()
            raise
        if prune:
            report = replace(report, pruned=folder.prune(reading.cache.used, reading.manifest_paths))
        folder.finish(reading.cache.used)
        return report


def _path_if_any(source: object) -> Path | None:
    return Path(source) if isinstance(source, str | os.PathLike) else None
