"""What a file says about its audio."""

from dataclasses import dataclass
from typing import NamedTuple


class ChapterMark(NamedTuple):
    title: str
    start: float  # seconds in the audio


@dataclass(frozen=True)
class Tags:
    title: str | None = None
    author: str | None = None
    cover: bytes | None = None  # an image file, of any kind and perhaps damaged
