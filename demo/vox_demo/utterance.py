"""One press of Speak: the request, the audio and words as they arrive, and the files made of it."""

import asyncio
import base64
import json
import secrets
import shutil
import tempfile
import time
import weakref
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from vox_demo.wording import DESIGN_LABELS, LABELS
from vox_demo.words import Words
from vox_serving.client import ApiClient, ServerError, StatusError
from vox_tts.audio.encoding import FORMATS, Format, file_encoder
from vox_tts.text.words import Word
from vox_tts.utils import files

RATE = 48_000  # always asked for, so that the player never resamples, which would leave seams between chunks
# A telephone's formats have no header, and their readers would take `RATE` for 8 kHz.
DOWNLOADS = {name: format for name, format in FORMATS.items() if format.usual_rate in (None, RATE)}

_SAMPLE_BYTES = 2
_BLOCK_BYTES = 10 * RATE * _SAMPLE_BYTES  # encoded at a time


class Utterance:
    """One speech request and its audio, which is kept on disk.

    Nothing is asked of the server until the player fetches the audio, and all stops when it hangs up.
    The browser's session owns it. Its files, and its unguessable token, go when the session lets go.
    """

    def __init__(self, client: ApiClient, body: dict[str, Any], *, streamed: bool, is_design: bool) -> None:
        self.token = secrets.token_urlsafe()
        self.body = body
        self.text: str = body["input"]
        self.streamed = streamed
        self.is_design = is_design
        self.labels = DESIGN_LABELS if is_design else LABELS
        self.started = False  # the player has fetched it, and can't again
        self.complete = False  # all of the audio has come
        self.ended = False  # no more audio will be added, whether or not it is complete
        self.error: ServerError | None = None
        self.is_error_shown = False
        self.headers: dict[str, str] = {}
        self.audio_seconds = 0.0
        self.first_audio = 0.0  # seconds from the request to the first audio
        self.elapsed = 0.0  # seconds from the request to the latest audio
        self.words: Words | None = None  # where the server can time them
        self._client = client
        self._asked_at = 0.0
        self._late_words: asyncio.Task[None] | None = None  # reads those that follow the audio
        self._pcm_file = Path(tempfile.mkdtemp(prefix="vox-tts-demo-")) / "speech.pcm"
        weakref.finalize(self, shutil.rmtree, self._pcm_file.parent, ignore_errors=True)

    @property
    def is_kept(self) -> bool:
        """Whether there is a file to offer: all of the speech, or the part that was made."""
        return self.ended and self.audio_seconds > 0

    @property
    def is_voice_refused(self) -> bool:
        return isinstance(self.error, StatusError) and self.error.param == "voice"

    @property
    def rtf(self) -> float:
        """The real-time factor: the time taken over the audio made."""
        return self.elapsed / self.audio_seconds

    async def pcm(self) -> AsyncGenerator[bytes]:
        """Ask for the speech, and yield its audio. A failure ends it early, and is kept in `error` for the page."""
        try:
            with self._pcm_file.open("wb", buffering=0) as file:
                async with AsyncExitStack() as request:
                    audio, lines = await self._ask(request)
                    async for data in audio:
                        if self.ended:
                            return
                        self.elapsed = time.perf_counter() - self._asked_at
                        self.first_audio = self.first_audio or self.elapsed
                        written = file.write(data)
                        self.audio_seconds += written / _SAMPLE_BYTES / RATE
                        yield data
                    if self.words:  # the request outlives the audio, which must not wait for Whisper
                        open_request = request.pop_all()
                        self._late_words = asyncio.create_task(_read_late_words(open_request, lines, self.words))
        except ServerError as error:
            self.error = error
        else:
            self.complete = True
        finally:
            self.ended = True
            if self.words and not self._late_words:
                self.words.end()

    async def word_lines(self) -> AsyncGenerator[str]:
        """Yield the words and their times, if the server can time them. A hang-up spares Whisper the rest."""
        if not self.words:
            return
        try:
            async for line in self.words.lines():
                yield line
        finally:
            self.words.end("The connection was lost before the last word was timed.")
            if self._late_words:
                self._late_words.cancel()

    def file(self, format: Format) -> Path:
        """Return the audio as a file, which is encoded at first need, with the server's own encoder."""
        path = self._pcm_file.with_suffix(f".{format.name}")
        if path.exists():
            return path
        with self._pcm_file.open("rb") as source, files.writing(path) as target:
            encoder = file_encoder(format, RATE, target)
            while block := source.read(_BLOCK_BYTES):
                whole_samples = len(block) // _SAMPLE_BYTES  # a cut can fall inside a sample
                samples = np.frombuffer(block, "<i2", whole_samples)
                encoder.write(np.divide(samples, 32768, dtype=np.float32))
            encoder.finish()
        return path

    async def _ask(self, request: AsyncExitStack) -> tuple[AsyncIterator[bytes], AsyncIterator[str]]:
        """Send the request, which stays open in `request`. Return the audio, and the reply's lines that it leaves."""
        health = await self._client.health()
        if health.get("can_transcribe"):
            self.words = await asyncio.to_thread(Words, self.text)
        # Events can say why a stream failed. They also bring the audio before the words, which a whole reply awaits.
        in_events = self.streamed or self.words is not None
        body = self.body | {"response_format": "pcm", "sample_rate": RATE}
        if in_events:
            body |= {"stream_format": "sse", "word_timestamps": self.words is not None}
        else:
            body["stream"] = False

        self._asked_at = time.perf_counter()
        reply = await request.enter_async_context(self._client.speech(body))
        self.headers = {name: unquote(value) for name, value in reply.headers.items()}
        lines = reply.aiter_lines()
        if not in_events:
            return reply.aiter_bytes(), lines
        audio = _audio_of_events(lines, self.words)
        if not self.streamed:
            audio = _all_at_once(audio)
        return audio, lines


async def _audio_of_events(lines: AsyncIterator[str], words: Words | None) -> AsyncIterator[bytes]:
    """Yield the audio in server-sent events, until it ends. What they say of the words meanwhile goes to `words`."""
    async for line in lines:
        if not line.startswith("data:"):
            continue
        event = json.loads(line.removeprefix("data:"))
        match event:
            case {"type": "speech.audio.delta", "audio": audio}:
                yield base64.b64decode(audio)
            case {"type": "speech.audio.words", "words": timed} if words:
                words.add(Word(word["word"], word["start_ms"], word["end_ms"]) for word in timed)
            case {"type": "speech.audio.error", "error": {"message": message}}:
                raise ServerError(message)
            case {"type": "speech.audio.end"}:  # only words follow
                return
            case {"type": "speech.audio.done"}:
                if words:
                    words.end("; ".join(event.get("warnings", ())))
                return
    raise ServerError("The server stopped sending it.")


async def _all_at_once(audio: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Hold the chunks back until the last has come."""
    chunks = [chunk async for chunk in audio]
    for chunk in chunks:
        yield chunk


async def _read_late_words(request: AsyncExitStack, lines: AsyncIterator[str], words: Words) -> None:
    """Read the words that follow the audio, and close the request. A failure now costs only them."""
    try:
        async with request:
            if not words.ended:
                await anext(_audio_of_events(lines, words), None)  # no audio is left, so this reads to the end
    except ServerError as error:
        words.end(str(error))
    finally:
        words.end()
