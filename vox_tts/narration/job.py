"""The record that a request is, between the pipeline's stages."""

from collections.abc import Callable
from dataclasses import dataclass

from vox_tts.narration.cache import SegmentCache
from vox_tts.narration.cast import Cast
from vox_tts.narration.client import Client
from vox_tts.narration.timing import Align
from vox_tts.request import SpeechOptions
from vox_tts.text.live import LiveText
from vox_tts.text.pronouncing import Pronouncer
from vox_tts.text.segment import TextSegment
from vox_tts.text.segmenting import WholeText

OnSegment = Callable[[TextSegment, float], None]


@dataclass(frozen=True)
class NarrationJob:
    """A checked text, with who speaks it, how, and for whom.

    Attributes:
        realtime: Whether the reader plays the audio as it comes, and so needs each chunk by a certain time.
        align: Times a segment's words, if that was asked for and can be done.
        cache: Where segments are looked for before they are made, and stored afterwards.
        on_segment: Called as each segment begins to be read, with the seconds of audio before it.
    """

    text: WholeText | LiveText
    options: SpeechOptions
    pronouncer: Pronouncer
    cast: Cast
    client: Client
    realtime: bool
    align: Align | None
    cache: SegmentCache | None = None
    on_segment: OnSegment | None = None
