"""The voices that a user has stored."""

import os
import time
from pathlib import Path

import platformdirs

from vox_tts.asr.extra import check_installed
from vox_tts.asr.recogniser import Recogniser
from vox_tts.audio.clips import accept, advice_on
from vox_tts.audio.decoding import AudioSource, Recording
from vox_tts.voices.folder import VoiceFolder
from vox_tts.voices.transcripts import is_auto, require_speech
from vox_tts.voices.voice import Voice, check_detail, check_name


class VoiceStore:
    """The voices in a folder, which any number of processes may share. It needs no speech model.

    `folder` is by default `$VOX_TTS_VOICES_DIR`, or else `vox-tts/voices` in the user's data directory.
    `recogniser` is internal.

    Raises:
        VoiceStoreError: From any method, if the folder can't be used or a newer release wrote it.
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None, *, recogniser: Recogniser | None = None) -> None:
        folder = folder or os.environ.get("VOX_TTS_VOICES_DIR") or _default_folder()
        self.folder = Path(os.path.expanduser(folder)).absolute()  # noqa: PTH111 (it never raises)
        self._recogniser = recogniser or Recogniser()
        self._stored = VoiceFolder(self.folder)
        self._stored.check_format()

    def list(self) -> list[Voice]:
        """Return the voices, in the order of their names. A damaged entry is logged and skipped."""
        return self._stored.voices()

    def add(
        self,
        name: str,
        audio_sample: AudioSource | Recording,
        *,
        ref_text: str | None = None,
        description: str | None = None,
        consent: str | None = None,
    ) -> Voice:
        """Store a recording of 1 to 60 s, given as a file's bytes or its path. The same name replaces.

        With `ref_text="auto"`, Whisper writes down what is said.
        """
        name = check_name(name)
        transcript = check_detail("ref_text", ref_text)
        description = check_detail("description", description)
        consent = check_detail("consent", consent)
        # The server passes one that it has accepted and transcribed already.
        recording = audio_sample if isinstance(audio_sample, Recording) else accept(audio_sample, "audio_sample")
        if is_auto(ref_text):
            transcript = self._transcribe(recording)
        voice = Voice(
            name=name,
            type="audio_sample",
            created_at=int(time.time()),
            seconds=recording.seconds,
            ref_text=transcript,
            description=description,
            consent=consent,
            warnings=advice_on(recording),
        )
        return self._stored.put(voice, recording)

    def remove(self, name: str) -> bool:
        """Remove a voice, and return whether there was one."""
        return self._stored.remove(name)

    def _transcribe(self, recording: Recording) -> str:
        check_installed("ref_text auto", "ref_text")
        (heard,) = self._recogniser.transcribe([recording])
        return require_speech(recording, heard)


def _default_folder() -> Path:
    return platformdirs.user_data_path("vox-tts", appauthor=False) / "voices"
