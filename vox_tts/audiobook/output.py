"""The files that a narration writes: the audio, and its subtitles."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, get_args

from vox_tts import subtitles
from vox_tts.audio.encoding import FORMATS, FileEncoder, file_encoder
from vox_tts.audio.loudness import Leveller
from vox_tts.audio.mp4 import HIGHEST_DEFAULT_RATE, MP4_FORMATS, ChapterMark, Mp4Encoder, Tags, read_cover
from vox_tts.audiobook.dubbing import DubbedCue
from vox_tts.engine import Samples
from vox_tts.errors import InvalidRequestError
from vox_tts.subtitles import SubtitleFormat
from vox_tts.text.words import Word
from vox_tts.utils import files

_FORMATS = FORMATS | MP4_FORMATS
_QUIETEST = -40  # LUFS
_LOUDEST = -14

# dBFS. Peaks must end up under -3, and coding raises them.
_CEILINGS = {"aac": -4.5, "mp3": -4.3, "opus": -4.7, "mulaw": -3.8, "alaw": -3.8}
_LOSSLESS_CEILING = -3.5
_CODEC_LOSSES = {"mp3": 0.45}  # dB: at a constant bit rate, LAME scales its input by 0.95
_CODEC_DELAYS = {"mp3": 1105, "aac": 1024}  # samples, which bare frames can't tell a player to skip


class AudioOutput:
    """The audio file, in the format that its name ends with. Making one checks the options, and writes nothing."""

    def __init__(self, path: Path, *, sample_rate: int | None, loudness: float | None, tags: Tags) -> None:
        _check_place("--output", path)
        extension = _extension(path)
        if extension not in _FORMATS:
            raise InvalidRequestError(f"The name must end in .{', .'.join(_FORMATS)}: {path}")
        if loudness is not None and not _QUIETEST <= loudness <= _LOUDEST:
            raise InvalidRequestError(f"--loudness must be from {_QUIETEST} to {_LOUDEST} LUFS, such as -19.")
        self.path = path
        self._loudness = loudness
        self._tags = tags
        self._format = _FORMATS[extension]
        self.is_mp4 = extension in MP4_FORMATS
        self.delay = 0 if self.is_mp4 else _CODEC_DELAYS.get(self._format.name, 0)  # samples
        self._rate = None if sample_rate is None else self._format.check_rate(sample_rate)
        self._cover = None
        if self.is_mp4 and tags.cover is not None:
            self._cover = read_cover(tags.cover)

    def rate_for(self, model_rate: int) -> int:
        """Return the rate at which `write` wants its samples."""
        if self._rate:
            return self._rate
        if self.is_mp4:
            model_rate = min(model_rate, HIGHEST_DEFAULT_RATE)
        return self._format.rate_for(model_rate)

    def write(self, chunks: Iterable[Samples], rate: int, chapters: Sequence[ChapterMark], scratch: Path) -> float:
        """Write the file by way of a draft in the folder `scratch`, and return its seconds.

        `chapters` may grow meanwhile, each mark no later than the audio that it starts.
        """
        if self._loudness is not None:
            ceiling = _CEILINGS.get(self._format.name, _LOSSLESS_CEILING)
            codec_loss = _CODEC_LOSSES.get(self._format.name, 0)
            chunks = Leveller(rate, self._loudness, ceiling, codec_loss).level(chunks, chapters, scratch)
        samples = 0
        with files.writing(self.path, scratch=scratch) as file:
            encoder = self._encoder(rate, file, chapters)
            for chunk in chunks:
                encoder.write(chunk)
                samples += len(chunk)
            encoder.finish()
        return samples / rate

    def _encoder(self, rate: int, file: BinaryIO, chapters: Sequence[ChapterMark]) -> FileEncoder:
        format = self._format
        if self.is_mp4:
            return Mp4Encoder(format, rate, file, chapters, self._tags, self._cover)
        if self._loudness is not None and format.name in ("aac", "opus"):
            # At their usual bit rates, AAC raises peaks by 1 dB and Opus by as much as 4.
            is_narrow_opus = format.name == "opus" and rate < 32_000
            format = replace(format, bit_rate=192_000 if is_narrow_opus else 128_000)
        return file_encoder(format, rate, file)


class SubtitleOutput:
    """The subtitle file. Making one checks its name, and writes nothing."""

    def __init__(self, path: Path) -> None:
        _check_place("--subtitles", path)
        formats: dict[str, SubtitleFormat] = {name: name for name in get_args(SubtitleFormat)}
        if _extension(path) not in formats:
            raise InvalidRequestError(f"--subtitles must end in .srt or .vtt: {path}")
        self.path = path
        self._format = formats[_extension(path)]

    def write(self, words: Sequence[Word], text: str) -> None:
        self._write(subtitles.compose(words, text, self._format))

    def write_dubbed(self, cues: Iterable[DubbedCue]) -> None:
        timed = [(cue.text, round(1000 * cue.start), round(1000 * cue.end)) for cue in cues]
        self._write(subtitles.compose_as_given(timed, self._format))

    def _write(self, content: str) -> None:
        with files.writing(self.path) as file:
            file.write(content.encode())


def refuse_overwriting(outputs: Mapping[str, Path | None], inputs: Mapping[str, Path | None]) -> None:
    """Refuse an output that is one of the inputs or another output, by any name. The keys are their flags."""
    taken = {flag: path for flag, path in inputs.items() if path}
    for flag, output in outputs.items():
        if output is None:
            continue
        for other_flag, other in taken.items():
            if _is_same_file(output, other):
                raise InvalidRequestError(f"{flag} would overwrite {other}, which is {other_flag}. Name another file.")
        taken[flag] = output


def _is_same_file(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)  # hard links, and a file system that ignores case
    return os.path.realpath(one) == os.path.realpath(other)


def _check_place(flag: str, path: Path) -> None:
    if path.is_dir() or not path.parent.is_dir():
        raise InvalidRequestError(f"{flag} must name a file in a folder that exists: {path}")


def _extension(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")
