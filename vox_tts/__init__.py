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
    from vox_tts.audiobook import DubbedCue, Progress, Report
    from vox_tts.speech import BlockingSpeechStream, Speech, SpeechStream
    from vox_tts.synthesizer import Synthesizer
    from vox_tts.text.words import Word
    from vox_tts.voices.store import VoiceStore
    from vox_tts.voices.voice import Voice
else:
    # These are imported on first use: they bring in the audio libraries, which `vox_tts.voxcpm` must run without.
    _LAZY_MODULES = {
        "BlockingSpeechStream": "vox_tts.speech",
        "DubbedCue": "vox_tts.audiobook",
        "Progress": "vox_tts.audiobook",
        "Report": "vox_tts.audiobook",
        "Speech": "vox_tts.speech",
        "SpeechStream": "vox_tts.speech",
        "Synthesizer": "vox_tts.synthesizer",
        "Voice": "vox_tts.voices.voice",
        "VoiceStore": "vox_tts.voices.store",
        "Word": "vox_tts.text.words",
    }

    def __getattr__(name: str) -> object:
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module 'vox_tts' has no attribute {name!r}")
        return getattr(import_module(_LAZY_MODULES[name]), name)


__all__ = [
    "BlockingSpeechStream",
    "BusyError",
    "DubbedCue",
    "InvalidRequestError",
    "LoadError",
    "Progress",
    "RecogniserError",
    "Report",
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
