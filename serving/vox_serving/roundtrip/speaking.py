"""Speech from any OpenAI-compatible server, and whose fault it is when none comes."""

import base64
import re
import struct
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import httpx

from vox_serving.client import ApiClient, NoAnswerError, ServerError, StatusError
from vox_serving.roundtrip.cases import Case
from vox_serving.roundtrip.errors import BrokenReplyError, CannotJudgeError, NoServerError, RefusedError
from vox_tts.audio.decoding import BadAudioError, decode, read_source
from vox_tts.errors import InvalidRequestError
from vox_tts.speech import run_blocking

_MAX_REPLY_BYTES = 2**28  # 46 minutes at 48 kHz
_MAX_CLIP_SECONDS = 600
_MAX_QUOTE = 400  # characters
_WAITS_WHEN_BUSY = (1, 2, 4, 8, 16)  # seconds
_NOT_CONNECTED = (httpx.ConnectError, httpx.ConnectTimeout, httpx.UnsupportedProtocol, httpx.ProxyError)
_ABOUT_A_CLIP = re.compile(r"audio|clip|decod|format|wav", re.IGNORECASE)


class _BusyError(CannotJudgeError):
    """The server is full or still loading, and worth asking again."""


class SpeechSource:
    """The server under test. Each of its failures is raised as one of those in `errors.py`."""

    def __init__(self, client: ApiClient, *, model: str | None, voice: str, seed: int) -> None:
        public_url = httpx.URL(client.url).copy_with(userinfo=b"", query=None)
        self.url = f"{public_url}/v1"
        self.models_heard: set[str] = set()
        self._client = client
        self._given_model = model
        self._voice = voice
        self._seed = seed
        self._last_reference: dict[tuple[str, str | None], bytes] = {}  # at most one, by its text and voice
        self._cloning_was_probed = False
        self._cloning_doubt: str | None = None  # why its clones can't be believed

    def speak(self, case: Case) -> bytes:
        """Return the case's speech as a file. It is asked for as wav, which carries its own sample rate."""
        fields: dict[str, Any] = {"input": case.text, "voice": case.voice or self._voice, "stream": case.stream}
        if case.stream:
            fields["stream_format"] = "audio"
        clip = self._clip_for(case)
        if not clip:
            return self._post(fields)
        fields["ref_audio"] = _data_url(clip)
        fields["ref_text"] = case.ref_text
        return self._clone(case, fields)

    def _clip_for(self, case: Case) -> bytes | None:
        """Return the clip to clone, if any: the case's file, or else the server's own speech of its `ref_text`."""
        if case.ref_audio:
            return _read_clip(case.ref_audio)
        if not case.ref_text:
            return None
        key = (case.ref_text, case.voice)
        if key not in self._last_reference:
            speech = self.speak(Case("reference", case.ref_text, voice=case.voice))
            self._last_reference = {key: speech}
        return self._last_reference[key]

    def _clone(self, case: Case, fields: dict[str, Any]) -> bytes:
        """Post a request with a clip. After the first that works, check that the server really reads clips."""
        if self._cloning_doubt:
            raise RefusedError(self._cloning_doubt)
        try:
            speech = self._post(fields)
        except RefusedError:
            if case.voice or self._voice == "default":
                raise
            fields["voice"] = "default"  # some servers take a voice or a clip, but not both
            speech = self._post(fields)

        if not self._cloning_was_probed:
            self._cloning_doubt = self._probe_cloning(fields)
            self._cloning_was_probed = True
        if self._cloning_doubt:
            raise RefusedError(self._cloning_doubt)
        return speech

    def _probe_cloning(self, accepted: dict[str, Any]) -> str | None:
        """Repeat a request that worked with a clip that is not audio, and return any doubt that the answer leaves.

        A server that drops unknown fields would otherwise pass.
        """
        try:
            self._post(accepted | {"ref_audio": _data_url(b"not audio")})
        except RefusedError:
            return None
        except BrokenReplyError as error:
            if _ABOUT_A_CLIP.search(str(error)):
                return None
            return f"The server may ignore ref_audio: it did not say why it failed on one that was not audio ({error})."
        return "The server ignores ref_audio: it spoke when sent one that was not audio."

    @cached_property
    def _model(self) -> str:
        """The model to ask for: `--model`, or the only one that the server lists. Some insist on their own name."""
        if self._given_model:
            return self._given_model
        with suppress(ServerError, ValueError, LookupError, TypeError):
            (only,) = run_blocking(self._client.models())["data"]
            return str(only["id"])
        return "tts-1"

    def _post(self, fields: dict[str, Any]) -> bytes:
        """Ask for speech, and ask again after each wait while the server is busy."""
        body = {"model": self._model, "response_format": "wav", "seed": self._seed, **fields}
        for seconds in _WAITS_WHEN_BUSY:
            try:
                return run_blocking(self._post_once(body))
            except _BusyError:
                time.sleep(seconds)
        return run_blocking(self._post_once(body))

    async def _post_once(self, body: dict[str, Any]) -> bytes:
        data = bytearray()
        try:
            async with self._client.speech(body) as reply:
                async for chunk in reply.aiter_bytes():
                    data += chunk
                    if len(data) > _MAX_REPLY_BYTES:
                        raise BrokenReplyError("the reply does not end")
        except StatusError as error:
            raise self._blame_status(error) from None
        except NoAnswerError as error:
            raise self._blame_silence(error, len(data)) from error

        model = unquote(reply.headers.get("x-model", ""))
        self.models_heard.add(model or f"unnamed (asked for {self._model})")
        if reply.headers.get("content-type", "").startswith("text/event-stream"):
            raise RefusedError("The server sends events, though it was asked for plain audio.")
        if body.get("stream") and "content-length" in reply.headers:
            raise RefusedError("The server sent the speech whole, though it was asked to stream.")
        declared = _declared_size(data)
        if len(data) < declared:
            raise BrokenReplyError(f"the wav was cut off after {len(data):,} of its {declared:,} bytes")
        return bytes(data)

    def _blame_status(self, error: StatusError) -> Exception:
        """Return the error to raise for a reply that was not a 200."""
        status = error.status
        message = self._quote(error.raw_text)
        answer = f"HTTP {status}: {message}"
        if status == 503 and "loading" in message.lower() and not self.models_heard:
            return _BusyError(f"The server is not ready. {answer}")
        if status >= 500:
            return BrokenReplyError(answer)
        if status in (400, 413, 422) or (status == 404 and "voice" in message.lower()):
            return RefusedError(answer)
        if status == 429:
            return _BusyError(f"The server stays busy. {answer}")
        option = "--api-key" if status in (401, 403) else "--url and --model"
        return CannotJudgeError(f"Check {option}: {self.url}/audio/speech answered {answer}")

    def _blame_silence(self, error: NoAnswerError, received: int) -> Exception:
        """Return the error to raise for a connection that failed after `received` bytes."""
        cause = error.__cause__
        if isinstance(cause, _NOT_CONNECTED):
            return NoServerError(f"No server answers at {self.url}: {cause}")
        if isinstance(cause, httpx.TimeoutException):
            return BrokenReplyError("the server sent nothing for longer than --timeout")
        return BrokenReplyError(f"the reply was cut off after {received:,} bytes")

    def _quote(self, message: str) -> str:
        """Make the server's message fit to publish: one short line, without the key."""
        key = self._client.key.strip()
        if key:
            message = message.replace(key, "[key]")
        return " ".join(message.split())[:_MAX_QUOTE]


def _read_clip(path: Path) -> bytes:
    """Read a file, and check that it is audio, so that a case file can upload nothing else."""
    try:
        clip = read_source(path, "ref_audio")
        decode(clip, _MAX_CLIP_SECONDS)
    except (BadAudioError, InvalidRequestError) as error:
        raise CannotJudgeError(f"The clip {path} can't be used: {error}") from error
    return clip


def _declared_size(wav: bytearray) -> int:
    """Return where a wav's header says that its samples end; 0 for another format, or a stream's huge placeholder."""
    if not wav.startswith(b"RIFF"):
        return 0
    start = 12  # of the first chunk, after "RIFF", a size and "WAVE"
    while start + 8 <= len(wav):
        name, size = struct.unpack_from("<4sI", wav, start)
        end: int = start + 8 + size
        if name == b"data":
            return end if size < _MAX_REPLY_BYTES else 0
        start = end + size % 2  # chunks start at even offsets
    return 0


def _data_url(clip: bytes) -> str:
    return f"data:audio/wav;base64,{base64.b64encode(clip).decode()}"
