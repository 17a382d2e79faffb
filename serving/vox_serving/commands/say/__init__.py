"""`vox-tts say`: a text of any length into one audio file.

The text is always split and joined here, over a local engine or a server's, so no limit on a request applies.
"""

import json
import logging
import sys
from argparse import Namespace
from contextlib import closing
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import cast, get_args

import numpy as np
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from vox_serving.commands.say.journal import Journal
from vox_serving.commands.say.remote import RemoteEngine
from vox_serving.pronunciations import read_pronunciations
from vox_serving.settings import Settings
from vox_tts import BlockingSpeechStream, InvalidRequestError, SpeechRequest, SynthesisError, VoiceStore, subtitles
from vox_tts.asr.recogniser import Recogniser
from vox_tts.asr.windows import RATE
from vox_tts.audio.clips import accept
from vox_tts.audio.decoding import Recording, read_source
from vox_tts.audio.encoding import file_encoder, format_of
from vox_tts.engine import Engine
from vox_tts.loading import load_engine
from vox_tts.narration.client import Client
from vox_tts.narration.timing import Align
from vox_tts.pipeline import NO_WORDS, Pipeline
from vox_tts.request import SpeechOptions
from vox_tts.speech import run_blocking
from vox_tts.subtitles import SubtitleFormat
from vox_tts.text.segmenting import TextSegment, WholeText
from vox_tts.utils import files
from vox_tts.utils.textfile import decode_text
from vox_tts.voices.transcripts import is_auto, require_speech

logger = logging.getLogger(__name__)


def say(settings: Settings, options: Namespace) -> None:
    output: Path = options.output
    format = format_of(output)
    _check_place("--output", output)
    subtitle_format = options.subtitles and _subtitle_format(options.subtitles)
    given = {field.name: getattr(options, field.name) for field in fields(SpeechOptions) if field.name in options}
    given["inline_style"] = settings.inline_style
    given["pronunciations"] = read_pronunciations(settings.pronunciations) if settings.pronunciations else None
    request = SpeechRequest(_read_text(options), word_timestamps=bool(subtitle_format), **given)
    text = WholeText(request.input, request.inline_style)
    if not (segments := len(text.all)):
        raise InvalidRequestError(f"{NO_WORDS}.")
    if request.sample_rate:
        format.check_rate(request.sample_rate)

    store, recogniser = VoiceStore(settings.voices_dir), Recogniser(settings.asr_model, settings.device)
    engine, request, unseen = _connect(settings, options.url, request)
    with closing(engine), tqdm(total=segments, unit="segment", disable=None) as bar, logging_redirect_tqdm():
        rate = request.sample_rate or format.rate_for(engine.info.sample_rate)
        request = replace(request, sample_rate=rate)
        journal = Journal(
            engine,
            output.with_name(f"{output.name}.partial"),
            context=unseen,
            seeded=request.seed is not None,
            on_segment=lambda: bar.update(bar.n < segments),  # making a built-in voice is one more
        )
        pipeline = Pipeline(journal, store, recogniser)
        align = _working_aligner(engine, pipeline, request) if subtitle_format else None
        speaking = partial(pipeline.stream, request, Client(joins_chunks=False), realtime=False, align=align)
        with journal, BlockingSpeechStream(run_blocking(speaking())) as stream:
            for warning in (warnings := stream.warnings):
                logger.warning("%s", warning)
            samples = 0
            with files.writing(output, scratch=journal.folder) as file:
                encoder = file_encoder(format, rate, file)
                for chunk in stream:
                    encoder.write(chunk)
                    samples += len(chunk)
                encoder.finish()
            if subtitle_format:
                if stream.warnings != warnings:
                    raise SynthesisError(f"{output} is written, but not its subtitles: {stream.warnings[-1]}")
                with files.writing(options.subtitles) as file:
                    file.write(subtitles.compose(stream.words, text.paragraphs, subtitle_format).encode())
    seed = "" if stream.seed is None or journal.resumed else f", with seed {stream.seed}"
    print(f"Wrote {samples / rate:,.1f} s of speech from {engine.info.model} to {output}{seed}.", file=sys.stderr)


def _check_place(flag: str, path: Path) -> None:
    if path.is_dir() or not path.parent.is_dir():
        raise InvalidRequestError(f"{flag} must name a file in a folder that exists: {path}")


def _subtitle_format(path: Path) -> SubtitleFormat:
    _check_place("--subtitles", path)
    if (format := path.suffix.lower().removeprefix(".")) not in get_args(SubtitleFormat):
        raise InvalidRequestError(f"--subtitles must end in .srt or .vtt: {path}")
    return cast(SubtitleFormat, format)


def _working_aligner(engine: Engine, pipeline: Pipeline, request: SpeechRequest) -> Align:
    """It is tried at once, so that a missing Whisper is not found out after hours of speech."""
    align = engine.align if isinstance(engine, RemoteEngine) else pipeline.aligner(request)
    run_blocking(align(TextSegment("A", "word"), Recording(np.zeros(RATE, np.float32), RATE)))
    return align


def _read_text(options: Namespace) -> str:
    if options.text not in (None, "-"):
        if len(options.text) < 200 and options.text.endswith((".txt", ".md")) and Path(options.text).is_file():
            raise InvalidRequestError(f"{options.text} would be spoken as a name. To read it: --file {options.text}")
        return str(options.text)
    if options.file and options.file != Path("-"):
        return decode_text(options.file.read_bytes(), str(options.file), options.encoding)
    if sys.stdin.isatty():
        print("Type the text, and end it with Ctrl-D.", file=sys.stderr)
    return decode_text(sys.stdin.buffer.read(), "Standard input", options.encoding)


def _connect(settings: Settings, url: str | None, request: SpeechRequest) -> tuple[Engine, SpeechRequest, str]:
    """The engine; the request, less what only a server can honour; and that part, which no segment shows."""
    if url is None:
        return load_engine(settings.engine_config), request, ""
    remote: dict[str, object] = {name: getattr(request, name) for name in ("normalize", "verify", "language")}
    local = replace(request, normalize=False, verify=False, language=None, pronunciations=None)
    if request.pronunciations:  # so that they win over the server's own, and its `verify` knows them
        remote["pronunciations"] = request.pronunciations
    if request.ref_audio is None:
        remote |= {"voice": request.voice, "clone_mode": request.clone_mode}
        local = replace(local, voice="default", clone_mode=None)
    key = settings.api_key.get_secret_value() if settings.api_key else None
    engine = RemoteEngine(url, key, remote)
    if request.ref_audio is not None and is_auto(request.ref_text):
        clip = read_source(request.ref_audio, "ref_audio")
        local = replace(local, ref_text=require_speech(accept(clip, "ref_audio"), engine.transcribe(clip)))
    return engine, local, json.dumps([remote, engine.voice_details(request.voice)])
