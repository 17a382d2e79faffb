"""The file that `vox-tts say` writes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from vox_serving.commands.say.cover import read_cover
from vox_serving.commands.say.loudness import Leveller
from vox_serving.commands.say.mp4 import HIGHEST_DEFAULT_RATE, MP4_FORMATS, Mp4Encoder
from vox_serving.commands.say.tags import ChapterMark, Tags
from vox_tts.audio.encoding import FORMATS, FileEncoder, file_encoder
from vox_tts.engine import Samples
from vox_tts.errors import InvalidRequestError
from vox_tts.utils import files

__all__ = ["ChapterMark", "Output", "Tags"]

_FORMATS = FORMATS | MP4_FORMATS
_QUIETEST, _LOUDEST = -40, -14  # LUFS

# dBFS. Peaks must end up under -3, and coding raises them.
_CEILINGS = {"aac": -4.5, "mp3": -4.3, "opus": -4.7, "mulaw": -3.8, "alaw": -3.8}
_LOSSLESS_CEILING = -3.5
_MP3_LOSS = 0.45  # dB: at a constant bit rate, LAME scales its input by 0.95


class Output:
    def __init__(self, path: Path, *, sample_rate: int | None, loudness: float | None, tags: Tags) -> None:
        extension = path.suffix.lower().removeprefix(".")
        if extension not in _FORMATS:
            raise InvalidRequestError(f"The name must end in .{', .'.join(_FORMATS)}: {path}")
        if loudness is not None and not _QUIETEST <= loudness <= _LOUDEST:
            raise InvalidRequestError(f"--loudness must be from {_QUIETEST} to {_LOUDEST} LUFS, such as -19.")
        self._path, self._loudness, self._tags = path, loudness, tags
        self._format, self._is_mp4 = _FORMATS[extension], extension in MP4_FORMATS
        self._rate = None if sample_rate is None else self._format.check_rate(sample_rate)
        self._cover = read_cover(tags.cover) if self._is_mp4 and tags.cover is not None else None

    def rate_for(self, model_rate: int) -> int:
        """The rate at which `write` wants its samples."""
        source_rate = min(model_rate, HIGHEST_DEFAULT_RATE) if self._is_mp4 else model_rate
        return self._rate or self._format.rate_for(source_rate)

    def write(self, chunks: Iterable[Samples], rate: int, chapters: Sequence[ChapterMark], scratch: Path) -> float:
        """Returns the seconds written. `chapters` may grow meanwhile, each mark no later than the audio it starts."""
        if self._loudness is not None:
            name = self._format.name
            ceiling, loss = _CEILINGS.get(name, _LOSSLESS_CEILING), _MP3_LOSS if name == "mp3" else 0
            chunks = Leveller(rate, self._loudness, ceiling, loss).level(chunks, chapters, scratch)
        samples = 0
        with files.writing(self._path, scratch=scratch) as file:
            encoder = self._encoder(rate, file, chapters)
            for chunk in chunks:
                encoder.write(chunk)
                samples += len(chunk)
            encoder.finish()
        return samples / rate

    def _encoder(self, rate: int, file: BinaryIO, chapters: Sequence[ChapterMark]) -> FileEncoder:
        format = self._format
        if self._is_mp4:
            return Mp4Encoder(format, rate, file, chapters, self._tags, self._cover)
        if self._loudness is not None and format.name in ("aac", "opus"):
            # At their usual bit rates, AAC raises peaks by 1 dB and Opus by as much as 4.
            format = replace(format, bit_rate=192_000 if format.name == "opus" and rate < 32_000 else 128_000)
        return file_encoder(format, rate, file)
