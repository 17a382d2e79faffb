"""Speech from any OpenAI-compatible server, and whose fault it is when none comes."""

import base64
import re
import time
from contextlib import suppress
from functools import cached_property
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
_MAX_QUOTE = 400
_WAITS_WHEN_BUSY = (1, 2, 4, 8, 16)  # seconds
_NOT_CONNECTED = httpx.ConnectError, httpx.ConnectTimeout, httpx.UnsupportedProtocol, httpx.ProxyError
_ABOUT_A_CLIP = re.compile(r"audio|clip|decod|format|wav", re.IGNORECASE)


class _BusyError(CannotJudgeError):
    pass


class SpeechSource:
    def __init__(self, client: ApiClient, *, model: str | None, voice: str, seed: int) -> None:
        self.url = f"{httpx.URL(client.url).copy_with(userinfo=b'', query=None)}/v1"  # fit to publish
        self.speakers: set[str] = set()  # the models that spoke
        self._client, self._given_model, self._voice, self._seed = client, model, voice, seed
        self._references: dict[tuple[str, str | None], bytes] = {}
        self._probed = False
        self._no_cloning: str | None = None  # why its clones can't be believed

    def speak(self, case: Case) -> bytes:
        """An audio file. It is asked for as wav, which carries its own sample rate."""
        fields: dict[str, Any] = {"input": case.text, "voice": case.voice or self._voice, "stream": case.stream}
        if case.stream:
            fields["stream_format"] = "audio"
        if not (clip := self._clip(case)):
            return self._post(fields)
        if self._no_cloning:
            raise RefusedError(self._no_cloning)
        fields |= {"ref_audio": _data_url(clip), "ref_text": case.ref_text}
        try:
            speech = self._post(fields)
        except RefusedError:
            if case.voice or self._voice == "default":
                raise
            fields["voice"] = "default"  # some servers take a voice or a clip, but not both
            speech = self._post(fields)
        if not self._probed:
            self._probed, self._no_cloning = True, self._probe(fields)
        if self._no_cloning:
            raise RefusedError(self._no_cloning)
        return speech

    def _clip(self, case: Case) -> bytes | None:
        if case.ref_audio:
            try:
                decode(clip := read_source(case.ref_audio, "ref_audio"), 600)  # a case file can upload nothing else
            except (BadAudioError, InvalidRequestError) as error:
                raise CannotJudgeError(f"The clip {case.ref_audio} can't be used: {error}") from error
            return clip
        if not case.ref_text:
            return None
        if (key := (case.ref_text, case.voice)) not in self._references:
            self._references = {key: self.speak(Case("reference", case.ref_text, voice=case.voice))}
        return self._references[key]

    def _probe(self, accepted: dict[str, Any]) -> str | None:
        """Spoils only the clip of a request that worked. Else a server that drops unknown fields would pass."""
        try:
            self._post(accepted | {"ref_audio": _data_url(b"not audio")})
        except RefusedError:
            return None
        except BrokenReplyError as error:
            doubt = (
                f"The server may ignore ref_audio: it did not say why it failed on one that was not audio ({error})."
            )
            return None if _ABOUT_A_CLIP.search(str(error)) else doubt
        return "The server ignores ref_audio: it spoke when sent one that was not audio."

    @cached_property
    def _model(self) -> str:
        """Some servers insist on their own model's name."""
        if self._given_model:
            return self._given_model
        with suppress(ServerError, ValueError, LookupError, TypeError):
            (only,) = run_blocking(self._client.models())["data"]
            return str(only["id"])
        return "tts-1"

    def _post(self, fields: dict[str, Any]) -> bytes:
        body = {"model": self._model, "response_format": "wav", "seed": self._seed, **fields}
        for seconds in _WAITS_WHEN_BUSY:
            with suppress(_BusyError):
                return run_blocking(self._post_once(body))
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
            raise self._blame(error) from None
        except NoAnswerError as error:
            if isinstance(cause := error.__cause__, _NOT_CONNECTED):
                raise NoServerError(f"No server answers at {self.url}: {cause}") from error
            if isinstance(cause, httpx.TimeoutException):
                raise BrokenReplyError("the server sent nothing for longer than --timeout") from error
            raise BrokenReplyError(f"the reply was cut off after {len(data):,} bytes") from error
        self.speakers.add(unquote(reply.headers.get("x-model", "")) or f"unnamed (asked for {self._model})")
        if reply.headers.get("content-type", "").startswith("text/event-stream"):
            raise RefusedError("The server sends events, though it was asked for plain audio.")
        if body.get("stream") and "content-length" in reply.headers:
            raise RefusedError("The server sent the speech whole, though it was asked to stream.")
        if len(data) < (declared := _declared_size(data)):
            raise BrokenReplyError(f"the wav was cut off after {len(data):,} of its {declared:,} bytes")
        return bytes(data)

    def _blame(self, error: StatusError) -> Exception:
        status, key = error.status, self._client.key.strip()
        words = " ".join((error.words.replace(key, "[key]") if key else error.words).split())[:_MAX_QUOTE]
        answer = f"HTTP {status}: {words}"
        if status == 503 and "loading" in words.lower() and not self.speakers:
            return _BusyError(f"The server is not ready. {answer}")
        if status >= 500:
            return BrokenReplyError(answer)
        if status in (400, 413, 422) or (status == 404 and "voice" in words.lower()):
            return RefusedError(answer)
        if status == 429:
            return _BusyError(f"The server stays busy. {answer}")
        option = "--api-key" if status in (401, 403) else "--url and --model"
        return CannotJudgeError(f"Check {option}: {self.url}/audio/speech answered {answer}")


def _declared_size(wav: bytearray) -> int:
    """Where its header says that the samples end; 0 for another format, or for a stream's huge placeholder."""
    end = 12
    while wav.startswith(b"RIFF") and end + 8 <= len(wav):
        name, size = wav[end : end + 4], int.from_bytes(wav[end + 4 : end + 8], "little")
        end += 8 + size
        if name == b"data":
            return end if size < _MAX_REPLY_BYTES else 0
        end += size % 2
    return 0


def _data_url(clip: bytes) -> str:
    return f"data:audio/wav;base64,{base64.b64encode(clip).decode()}"
