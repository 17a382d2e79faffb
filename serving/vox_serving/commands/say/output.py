"""The file that `vox-tts say` writes."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from vox_serving.commands.say.tags import ChapterMark, Tags
from vox_tts.audio.encoding import file_encoder, format_of
from vox_tts.engine import Samples
from vox_tts.utils import files

__all__ = ["ChapterMark", "Output", "Tags"]


class Output:
    def __init__(self, path: Path, *, sample_rate: int | None, loudness: float | None, tags: Tags) -> None:
        self._path, self._format = path, format_of(path)
        self._rate = sample_rate and self._format.check_rate(sample_rate)

    def rate_for(self, model_rate: int) -> int:
        return self._rate or self._format.rate_for(model_rate)

    def write(self, chunks: Iterable[Samples], rate: int, chapters: Sequence[ChapterMark], scratch: Path) -> float:
        samples = 0
        with files.writing(self._path, scratch=scratch) as file:
            encoder = file_encoder(self._format, rate, file)
            for chunk in chunks:
                encoder.write(chunk)
                samples += len(chunk)
            encoder.finish()
        return samples / rate
