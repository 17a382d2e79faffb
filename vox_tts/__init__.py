"""Speech from VoxCPM2, in a few lines. The names below are the whole public interface.

from vox_tts import Synthesizer

with Synthesizer.load("auto") as tts:
    tts.speak("Good evening.").save("evening.wav")
"""

from vox_tts.errors import (
    BusyError,
    InvalidRequestError,
    LoadError,
    RunawayError,
    SynthesisError,
    UnavailableError,
    VoxError,
)
from vox_tts.request import SpeechRequest
from vox_tts.speech import BlockingSpeechStream, Speech, SpeechStream
from vox_tts.synthesizer import Synthesizer

__all__ = [
    "BlockingSpeechStream",
    "BusyError",
    "InvalidRequestError",
    "LoadError",
    "RunawayError",
    "Speech",
    "SpeechRequest",
    "SpeechStream",
    "SynthesisError",
    "Synthesizer",
    "UnavailableError",
    "VoxError",
]
