"""`vox-tts say`: a text of any length into one audio file.

The text is always split and joined here, over a local engine or a server's, so no limit on a request applies.
"""

import logging
import sys
from argparse import Namespace
from contextlib import closing
from dataclasses import fields, replace
from pathlib import Path
from typing import cast, get_args

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from vox_serving.commands.say.output import ChapterMark, Output, Tags
from vox_serving.commands.say.reading import Reading
from vox_serving.commands.say.remote import connect
from vox_serving.commands.say.script import read_book
from vox_serving.pronunciations import read_pronunciations
from vox_serving.settings import Settings
from vox_tts import InvalidRequestError, SpeechRequest, SynthesisError, subtitles
from vox_tts.loading import load_engine
from vox_tts.pipeline import NO_WORDS
from vox_tts.request import SpeechOptions
from vox_tts.subtitles import SubtitleFormat
from vox_tts.text.characters import visible
from vox_tts.text.segmenting import TextSegment, WholeText
from vox_tts.utils import files

logger = logging.getLogger(__name__)

_QUICKLY_SPLIT = 10_000  # characters
_TITLE_COLUMNS = 30


def say(settings: Settings, options: Namespace) -> None:
    _check_place("--output", path := options.output)
    subtitle_format = options.subtitles and _subtitle_format(options.subtitles)
    if options.redo and not options.keep:
        raise InvalidRequestError("--redo needs --keep.")
    book = read_book(options)
    tags = Tags(book.title or path.stem, book.author, book.cover)
    output = Output(path, sample_rate=options.sample_rate, loudness=options.loudness, tags=tags)
    request = _request("\n\n".join(chapter.text for chapter in book.chapters), settings, options)

    key = settings.api_key.get_secret_value() if settings.api_key else None
    engine, request = (
        connect(options.url, key, request) if options.url else (load_engine(settings.engine_config), request)
    )
    rate = output.rate_for(engine.info.sample_rate)
    reading = Reading(
        engine, settings, path.with_name(f"{path.name}.partial"), book, replace(request, sample_rate=rate), options.keep
    )
    with closing(engine), reading.journal, tqdm(unit="segment", disable=None) as bar, logging_redirect_tqdm():
        text, chapters = reading.prepare(options.redo), list[ChapterMark]()
        bar.reset(len(text.all))

        def on_segment(segment: TextSegment, start: float) -> None:
            if segment.chapter:
                chapters.append(ChapterMark(title := " ".join(visible(segment.chapter).split()), start))
                bar.set_description(title[:_TITLE_COLUMNS], refresh=False)
            bar.update(bar.n < len(text.all))  # pronunciations can make two of one

        with reading.speak(on_segment) as stream:
            for warning in (warnings := stream.warnings):
                logger.warning("%s", warning)
            seconds = output.write(reading.chunks(stream), rate, chapters, reading.journal.folder)
        if subtitle_format:
            if stream.warnings != warnings:
                raise SynthesisError(f"{path} is written, but not its subtitles: {stream.warnings[-1]}")
            with files.writing(options.subtitles) as file:
                file.write(subtitles.compose(stream.words, text.paragraphs, subtitle_format).encode())
    made, reused = reading.journal.made, reading.journal.reused
    if options.keep or reused:
        print(f"Made {made:,} of {made + reused:,} segments, and reused the rest.", file=sys.stderr)
    seed = "" if stream.seed is None or reading.journal.resumed else f", with seed {stream.seed}"
    print(f"Wrote {seconds:,.1f} s of speech from {engine.info.model} to {path}{seed}.", file=sys.stderr)


def _request(text: str, settings: Settings, options: Namespace) -> SpeechRequest:
    given = {field.name: getattr(options, field.name) for field in fields(SpeechOptions) if field.name in options}
    given["inline_style"] = settings.inline_style
    given["pronunciations"] = read_pronunciations(settings.pronunciations) if settings.pronunciations else None
    request = SpeechRequest(text, word_timestamps=bool(options.subtitles), **given)
    if len(text) <= _QUICKLY_SPLIT and WholeText(text, request.inline_style).is_wordless:  # before a model is loaded
        raise InvalidRequestError(f"{NO_WORDS}.")
    return request


def _check_place(flag: str, path: Path) -> None:
    if path.is_dir() or not path.parent.is_dir():
        raise InvalidRequestError(f"{flag} must name a file in a folder that exists: {path}")


def _subtitle_format(path: Path) -> SubtitleFormat:
    _check_place("--subtitles", path)
    if (format := path.suffix.lower().removeprefix(".")) not in get_args(SubtitleFormat):
        raise InvalidRequestError(f"--subtitles must end in .srt or .vtt: {path}")
    return cast(SubtitleFormat, format)
