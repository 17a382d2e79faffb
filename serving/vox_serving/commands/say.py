"""`vox-tts say`: the flags, the progress bar and the messages around `vox_tts.audiobook`."""

import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import fields
from datetime import timedelta
from pathlib import Path
from typing import Any

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from vox_serving.commands.remote_engine import RemotePipeline
from vox_serving.pronunciations import read_pronunciations
from vox_serving.settings import Settings
from vox_tts import InvalidRequestError, VoiceStore
from vox_tts.asr.recogniser import Recogniser
from vox_tts.audiobook import DubbedCue, Outline, Progress, Report, UnverifiedError, narrate, outline
from vox_tts.audiobook.output import refuse_overwriting
from vox_tts.documents import Document, parse_document
from vox_tts.loading import load_engine
from vox_tts.pipeline import Pipeline
from vox_tts.request import SpeechOptions

_TEXT_FLAGS = ("encoding", "chapters", "chapter_pattern")  # a dry run takes these too
_OUTPUT_FLAGS = ("title", "author", "cover", "max_speed", "subtitles", "loudness", "keep", "keep_in", "prune", "redo")
_SPEECH_SHAPING_FLAGS = ("lora", "quantization", "timesteps")  # of a model that is loaded here
_FILE_ENDINGS = (".txt", ".md", ".epub", ".html", ".htm", ".xhtml", ".srt", ".vtt", ".pdf", ".docx")
_LONGEST_FILE_NAME = 255  # bytes
_TITLE_COLUMNS = 30


def say(settings: Settings, flags: Namespace) -> None:
    if not (flags.output or flags.dry_run):
        flags.parser.error("the following arguments are required: -o/--output")
    speech_options = _speech_options(settings, flags)
    store = VoiceStore(settings.voices_dir)
    text_options = {name: getattr(flags, name) for name in _TEXT_FLAGS}
    if flags.dry_run:
        loras = list(settings.engine_config.named_loras)
        _print_outline(outline(_source(flags), store, loras=loras, **text_options, **speech_options))
        return

    for name in _SPEECH_SHAPING_FLAGS:
        if flags.url and name in flags:  # and not as a variable, which may be set for the server
            flags.parser.error(f"--{name} has no effect with --url. Give it to that server's `vox-tts serve`.")
    if settings.pronunciations:  # `narrate` gets its entries, and knows nothing of the file
        outputs = {"--output": flags.output, "--subtitles": flags.subtitles}
        refuse_overwriting(outputs, {"--pronunciations": Path(settings.pronunciations)})
    source = _source(flags)
    book_options = text_options | {name: getattr(flags, name) for name in _OUTPUT_FLAGS}
    with ExitStack() as stack:

        def load_pipeline() -> Pipeline:
            if flags.url:
                key = settings.api_key.get_secret_value() if settings.api_key else ""
                return RemotePipeline(flags.url, key, SpeechOptions(**speech_options), store)
            engine = stack.enter_context(closing(load_engine(settings.engine_config)))
            return Pipeline(engine, store, Recogniser(settings.asr_model, settings.device, settings.asr_device))

        bar = stack.enter_context(closing(_ProgressBar()))
        stack.enter_context(logging_redirect_tqdm())
        try:
            report = narrate(load_pipeline, source, flags.output, progress=bar.show, **book_options, **speech_options)
        except UnverifiedError as error:
            bar.close()
            _print_report(error.report, flags)
            raise
    _print_report(report, flags)


def _speech_options(settings: Settings, flags: Namespace) -> dict[str, Any]:
    options = {field.name: getattr(flags, field.name) for field in fields(SpeechOptions) if field.name in flags}
    if not flags.url:  # then --model is the checkpoint to load, and not the name of a server's LoRA
        options["model"] = None
    options["inline_style"] = settings.inline_style
    options["pronunciations"] = read_pronunciations(settings.pronunciations) if settings.pronunciations else None
    return options


def _source(flags: Namespace) -> Path | Document:
    """Return the file that `--file` names, or else the text from the command line or standard input."""
    if flags.text not in (None, "-"):
        _refuse_file_name(flags.text)
        return Document.from_text(flags.text)
    if flags.file not in (None, Path("-")):
        return Path(flags.file)
    if sys.stdin.isatty():
        print("Type the text, and end it with Ctrl-D.", file=sys.stderr)
    return parse_document(sys.stdin.buffer.read(), "Standard input", flags.encoding)


def _refuse_file_name(text: str) -> None:
    """Refuse a text that is a file's name. Without the file it must be one word, since "Open notes.txt" is speech."""
    if len(text.encode(errors="replace")) > _LONGEST_FILE_NAME or not Path(text).suffix.strip("."):
        return
    if Path(text).is_file():
        raise InvalidRequestError(f"{text} would be spoken as a name. To read it: --file {shlex.quote(text)}")
    if text.lower().endswith(_FILE_ENDINGS) and (len(text.split()) == 1 or os.sep in text):
        raise InvalidRequestError(
            f"There is no file {text}. Name a file with --file, or to have this spoken, end it with a full stop."
        )


class _ProgressBar:
    """A bar on a terminal, from the first segment on, so that loading the model counts for nothing in its estimate."""

    def __init__(self) -> None:
        self._bar: tqdm[Any] | None = None

    def show(self, progress: Progress) -> None:
        if self._bar is None:
            self._bar = tqdm(total=progress.total, unit="segment", disable=None)
        if progress.chapter:
            self._bar.set_description(progress.chapter[:_TITLE_COLUMNS], refresh=False)
        self._bar.update(progress.done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _print_report(report: Report, flags: Namespace) -> None:
    made = f"Made {report.made:,} of {report.made + report.reused:,} segments"
    if report.reused:
        print(f"{made}, and reused the rest.", file=sys.stderr)
    elif flags.keep or flags.keep_in:
        print(f"{made}.", file=sys.stderr)
    if flags.prune:
        print(f"Unused segments deleted: {report.pruned:,}.", file=sys.stderr)
    seed = "" if report.seed is None else f", with seed {report.seed}"
    print(f"Wrote {report.seconds:,.1f} s of speech from {report.model} to {flags.output}{seed}.", file=sys.stderr)
    if report.cues:
        _print_cues(report.cues)


def _print_cues(cues: Sequence[DubbedCue]) -> None:
    """List those that didn't fit as they were."""
    sped_up = sum(round(cue.sped_up, 2) > 1 for cue in cues)
    ran_over = sum(cue.over > 0 for cue in cues)
    print(f"Cues: {len(cues):,} placed, {sped_up:,} sped up, {ran_over:,} ran over.", file=sys.stderr)
    for cue in cues:
        changes = []
        if cue.late:
            changes.append(f"began {cue.late:.2f} s late")
        if round(cue.sped_up, 2) > 1:
            changes.append(f"sped up {cue.sped_up:.2f} times")
        if cue.over:
            changes.append(f"ran over by {cue.over:.2f} s")
        if changes:
            print(f"{_clock(cue.start)}  cue {cue.number} {', '.join(changes)}: {cue.text}", file=sys.stderr)


def _print_outline(book: Outline) -> None:
    try:
        for chapter in book.chapters:
            lines = [f"# {chapter.name}", *chapter.texts, ""]
            sys.stdout.buffer.write("\n".join(lines).encode())  # as UTF-8, since a code page may lack a book's letters
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`; Python would complain again when it flushes at its exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    for chapter in book.chapters:
        print(f"{_clock(chapter.seconds)}  {chapter.name}", file=sys.stderr)
    print(f"{_clock(sum(chapter.seconds for chapter in book.chapters))}  in total, by estimate", file=sys.stderr)
    for note in book.notes:
        print(f"Note: {note}", file=sys.stderr)


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))).rjust(8)
