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
from urllib.parse import unquote

import numpy as np

from vox_demo.wording import DESIGN_LABELS, LABELS, explain
from vox_demo.words import Words
from vox_serving.client import ApiClient, ServerError
from vox_tts.audio.encoding import FORMATS, Format, file_encoder
from vox_tts.text.words import Word
from vox_tts.utils import files

RATE = 48_000  # always asked for, so that the player never resamples, which would leave seams between chunks
# A telephone's formats have no header, and their readers would take `RATE` for 8 kHz.
DOWNLOADS = {name: format for name, format in FORMATS.items() if format.usual_rate in (None, RATE)}

_BLOCK_BYTES = 2 * 10 * RATE


class Utterance:
    """Nothing is asked of the server until the player fetches the audio, and all stops when it hangs up.

    The browser's session owns it. Its files, and its unguessable token, go when the session lets go.
    """

    def __init__(self, client: ApiClient, body: dict[str, object], *, streamed: bool, is_design: bool) -> None:
        self.token = secrets.token_urlsafe()
        self.body = body
        self.streamed = streamed
        self.is_design = is_design
        self.labels = DESIGN_LABELS if is_design else LABELS
        self.started = self.complete = False
        self.ended = False  # no more audio will be added, whether or not it is complete
        self.error: str | None = None
        self.headers: dict[str, str] = {}
        self.audio_seconds = self.first_audio = self.elapsed = 0.0
        self.words: Words | None = None  # where the server can time them
        self._client = client
        self._start = 0.0
        self._timing: asyncio.Task[None] | None = None
        self._pcm = Path(tempfile.mkdtemp(prefix="vox-tts-demo-")) / "speech.pcm"
        weakref.finalize(self, shutil.rmtree, self._pcm.parent, ignore_errors=True)

    @property
    def is_kept(self) -> bool:
        """Whether there is a file to offer: all of the speech, or the part that was made."""
        return self.ended and self.audio_seconds > 0

    async def pcm(self) -> AsyncGenerator[bytes]:
        """A failure ends it early and is kept in `error`, for the page to show."""
        try:
            with self._pcm.open("wb", buffering=0) as file:
                async with AsyncExitStack() as request:
                    audio, rest = await self._ask(request)
                    async for data in audio:
                        if self.ended:
                            return
                        self.elapsed = time.perf_counter() - self._start
                        self.first_audio = self.first_audio or self.elapsed
                        self.audio_seconds += file.write(data) / 2 / RATE
                        yield data
                    if self.words:  # the request outlives the audio, which must not wait for Whisper
                        self._timing = asyncio.create_task(_read_out(request.pop_all(), rest, self.words))
        except ServerError as error:
            self.error = explain(error, self.labels)
        else:
            self.complete = True
        finally:
            self.ended = True
            if self.words and not self._timing:
                self.words.end()

    async def word_lines(self) -> AsyncGenerator[str]:
        """Nothing if the server can't time words. Hanging up on it spares Whisper those that are left."""
        if not self.words:
            return
        try:
            async for line in self.words.lines():
                yield line
        finally:
            self.words.end("The connection was lost before the last word was timed.")
            if self._timing:
                self._timing.cancel()

    def file(self, format: Format) -> Path:
        """Encoded at first need, with the server's own encoder."""
        path = self._pcm.with_suffix(f".{format.name}")
        if not path.exists():
            with self._pcm.open("rb") as source, files.writing(path) as target:
                encoder = file_encoder(format, RATE, target)
                while block := source.read(_BLOCK_BYTES):
                    samples = np.frombuffer(block, "<i2", len(block) // 2)  # a cut can fall inside a sample
                    encoder.write(np.divide(samples, 32768, dtype=np.float32))
                encoder.finish()
        return path

    async def _ask(self, request: AsyncExitStack) -> tuple[AsyncIterator[bytes], AsyncIterator[str]]:
        """The audio, and the reply's lines that reading it will leave."""
        if (await self._client.health()).get("can_transcribe"):
            self.words = await asyncio.to_thread(Words, str(self.body["input"]))
        # Events can say why a stream failed. They also bring the audio before the words, which a whole reply awaits.
        in_events = self.streamed or self.words
        delivery = {"stream_format": "sse", "word_timestamps": bool(self.words)} if in_events else {"stream": False}
        body = self.body | delivery | {"response_format": "pcm", "sample_rate": RATE}
        self._start = time.perf_counter()
        reply = await request.enter_async_context(self._client.speech(body))
        self.headers = {name: unquote(value) for name, value in reply.headers.items()}
        lines = reply.aiter_lines()
        if not in_events:
            return reply.aiter_bytes(), lines
        audio = _audio_of_events(lines, self.words)
        return audio if self.streamed else _all_at_once(audio), lines


async def _audio_of_events(lines: AsyncIterator[str], words: Words | None) -> AsyncIterator[bytes]:
    """Until the audio's end. What is said of the words meanwhile goes to `words`."""
    async for line in lines:
        match event := json.loads(line.removeprefix("data:") if line.startswith("data:") else "{}"):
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
    for data in [data async for data in audio]:
        yield data


async def _read_out(request: AsyncExitStack, lines: AsyncIterator[str], words: Words) -> None:
    """The words that follow the audio. A failure now costs only them."""
    try:
        async with request:
            if not words.ended:
                await anext(_audio_of_events(lines, words), None)
    except ServerError as error:
        words.end(str(error))
    finally:
        words.end()
