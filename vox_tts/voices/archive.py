"""The file that holds one voice: a zip of its details, `voice.json`, and its audio, `audio.wav`.

One file, so that one rename replaces both. A zip, for its checksums and so that anyone can open it. Whatever
a release has written, every later one must read: a change here needs a new FORMAT, and a reader for the old.
"""

import json
import struct
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZipFile

from vox_tts.audio.decoding import Recording, decode
from vox_tts.errors import VoiceStoreError
from vox_tts.voices.voice import Voice, check_name

FORMAT = 1

_DETAILS = "voice.json"
_AUDIO = "audio.wav"


class NewerFormatError(VoiceStoreError):
    """A later release wrote the store or the voice."""


def check_format(document: dict[str, Any], path: Path) -> None:
    """Refuse a `store.json` or a `voice.json` from a later release. `path` is for the error."""
    if document["format"] > FORMAT:
        raise NewerFormatError(
            f"{path} has format {document['format']}, from a newer vox-tts; this one reads up to {FORMAT}. "
            "It was left as it is. Upgrade, or use another --voices-dir."
        )


def write(file: BinaryIO, voice: Voice, recording: Recording) -> None:
    details = {"format": FORMAT} | asdict(voice)
    with ZipFile(file, "w") as archive:
        archive.writestr(_DETAILS, json.dumps(details, ensure_ascii=False, indent=2))
        archive.writestr(_AUDIO, _float_wav(recording))


def read_voice(archive: ZipFile, path: Path) -> Voice:
    """Return the voice's details, after checking all of the file."""
    details = json.loads(archive.read(_DETAILS))
    check_format(details, path)
    archive.read(_AUDIO)  # for its checksum
    if details["type"] not in ("audio_sample", "prompt"):
        raise ValueError("an unknown type")
    return Voice(
        name=check_name(details["name"]),
        type=details["type"],
        created_at=int(details["created_at"]),
        seconds=float(details["seconds"]),
        ref_text=_note(details["ref_text"]),
        description=_note(details["description"]),
        consent=_note(details["consent"]),
        warnings=tuple(map(str, details["warnings"])),
    )


def read_recording(archive: ZipFile) -> Recording:
    return decode(archive.read(_AUDIO))


def _note(value: object) -> str | None:
    return None if value is None else str(value)


def _float_wav(recording: Recording) -> bytes:
    """Return a wav file of 32-bit floats. They hold exactly what was decoded or generated, which no FLAC can."""
    data = recording.samples.astype("<f4").tobytes()
    rate = recording.rate
    return b"".join(
        [
            struct.pack("<4sI4s", b"RIFF", 38 + len(data), b"WAVE"),
            struct.pack("<4sIHHIIHHH", b"fmt ", 18, 3, 1, rate, 4 * rate, 4, 32, 0),  # IEEE float, mono
            struct.pack("<4sI", b"data", len(data)),
            data,
        ]
    )
