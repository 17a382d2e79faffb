"""`ref_text: "auto"`, which has the recogniser say what is spoken in a clip."""

from vox_tts.asr.flaws import sounding_seconds
from vox_tts.audio.decoding import Recording
from vox_tts.errors import InvalidRequestError
from vox_tts.text.writing_systems import milliseconds

_SPOKEN_SHARE = 0.3  # of the sound, that its words must account for at an unhurried pace


def is_auto(ref_text: str | None) -> bool:
    return (ref_text or "").strip() == "auto"


def require_speech(recording: Recording, heard: str) -> str:
    """Return what Whisper heard, if it accounts for enough of the recording to be its transcript.

    In a sound that is not speech, Whisper still hears a word or two, such as "Music" or "Thank you".
    """
    if not any(map(str.isalnum, heard)):
        problem = "no words were heard in the clip"
    elif milliseconds(heard) / 1000 < _SPOKEN_SHARE * sounding_seconds(recording):
        problem = f"only {heard[:80]!r} was heard in the clip, which seems to be music or noise"
    else:
        return heard
    raise InvalidRequestError(
        f"ref_text is auto, but {problem}. Write its words in ref_text, or leave it out.", "ref_text"
    )
