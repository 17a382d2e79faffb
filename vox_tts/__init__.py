"""Speech from VoxCPM2, in a few lines. The names below are the whole public interface.

from vox_tts import Synthesizer

with Synthesizer.load("auto") as tts:
    tts.speak("Good evening.").save("evening.wav")
"""

from importlib import import_module
from typing import TYPE_CHECKING

from vox_tts.errors import (
    BusyError,
    InvalidRequestError,
    LoadError,
    RecogniserError,
    RunawayError,
    SynthesisError,
    UnavailableError,
    VerificationError,
    VoiceStoreError,
    VoxError,
)
from vox_tts.request import SpeechRequest

if TYPE_CHECKING:
    from vox_tts.speech import BlockingSpeechStream, Speech, SpeechStream
    from vox_tts.synthesizer import Synthesizer
    from vox_tts.text.words import Word
    from vox_tts.voices.store import VoiceStore
    from vox_tts.voices.voice import Voice
else:
    _HOMES = {"Synthesizer": "synthesizer", "Voice": "voices.voice", "VoiceStore": "voices.store", "Word": "text.words"}

    def __getattr__(name: str) -> object:
        # These bring in the audio libraries, which `vox_tts.voxcpm` must be able to run without.
        if name not in __all__:
            raise AttributeError(f"module 'vox_tts' has no attribute {name!r}")
        return getattr(import_module(f"vox_tts.{_HOMES.get(name, 'speech')}"), name)


__all__ = [
    "BlockingSpeechStream",
    "BusyError",
    "InvalidRequestError",
    "LoadError",
    "RecogniserError",
    "RunawayError",
    "Speech",
    "SpeechRequest",
    "SpeechStream",
    "SynthesisError",
    "Synthesizer",
    "UnavailableError",
    "VerificationError",
    "Voice",
    "VoiceStore",
    "VoiceStoreError",
    "VoxError",
    "Word",
]
