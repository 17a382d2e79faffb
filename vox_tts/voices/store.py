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
        default = os.environ.get("VOX_TTS_VOICES_DIR") or platformdirs.user_data_path("vox-tts", False) / "voices"
        self.folder = Path(os.path.expanduser(folder or default)).absolute()  # noqa: PTH111 (it never raises)
        self._recogniser = recogniser or Recogniser()
        self._stored = VoiceFolder(self.folder)
        self._stored.check_format()

    def list(self) -> list[Voice]:
        """By name. A damaged entry is logged and skipped."""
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
        given = {"ref_text": ref_text, "description": description, "consent": consent}
        notes = {param: check_detail(param, text) for param, text in given.items()}
        # The server passes one that it has accepted and transcribed already.
        recording = audio_sample if isinstance(audio_sample, Recording) else accept(audio_sample, "audio_sample")
        if is_auto(ref_text):
            check_installed("ref_text auto", "ref_text")
            notes["ref_text"] = require_speech(recording, *self._recogniser.transcribe([recording]))
        voice = Voice(name, "audio_sample", int(time.time()), recording.seconds, warnings=advice_on(recording), **notes)
        self._stored.put(voice, recording)
        return voice

    def remove(self, name: str) -> bool:
        """Whether there was such a voice."""
        return self._stored.remove(name)
