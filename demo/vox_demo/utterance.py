"""One press of Speak: the request, the audio as it arrives, and the files made of it."""

import base64
import json
import secrets
import shutil
import tempfile
import time
import weakref
from collections.abc import AsyncGenerator, AsyncIterator
from pathlib import Path
from urllib.parse import unquote

import httpx
import numpy as np

from vox_demo.wording import DESIGN_LABELS, LABELS, explain
from vox_serving.client import ApiClient, ServerError
from vox_tts.audio.encoding import Format, file_encoder
from vox_tts.utils import files

RATE = 48_000  # always asked for, so that the player never resamples, which would leave seams between chunks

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
        self._client = client
        self._pcm = Path(tempfile.mkdtemp(prefix="vox-tts-demo-")) / "speech.pcm"
        weakref.finalize(self, shutil.rmtree, self._pcm.parent, ignore_errors=True)

    @property
    def is_kept(self) -> bool:
        """Whether there is a file to offer: all of the speech, or the part that was made."""
        return self.ended and self.audio_seconds > 0

    async def pcm(self) -> AsyncGenerator[bytes]:
        """A failure ends it early and is kept in `error`, for the page to show."""
        # Events, since they can say why a stream failed.
        delivery = {"stream_format": "sse"} if self.streamed else {"stream": False}
        body = self.body | delivery | {"response_format": "pcm", "sample_rate": RATE}
        start = time.perf_counter()
        try:
            with self._pcm.open("wb", buffering=0) as file:
                async with self._client.speech(body) as reply:
                    self.headers = {name: unquote(value) for name, value in reply.headers.items()}
                    async for data in _audio_of_events(reply) if self.streamed else reply.aiter_bytes():
                        if self.ended:
                            return
                        self.elapsed = time.perf_counter() - start
                        self.first_audio = self.first_audio or self.elapsed
                        self.audio_seconds += file.write(data) / 2 / RATE
                        yield data
        except ServerError as error:
            self.error = explain(error, self.labels)
        else:
            self.complete = True
        finally:
            self.ended = True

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


async def _audio_of_events(reply: httpx.Response) -> AsyncIterator[bytes]:
    async for line in reply.aiter_lines():
        match json.loads(line.removeprefix("data:")) if line.startswith("data:") else None:
            case {"type": "speech.audio.delta", "audio": audio}:
                yield base64.b64decode(audio)
            case {"type": "speech.audio.error", "error": {"message": message}}:
                raise ServerError(message)
            case {"type": "speech.audio.done"}:
                return
    raise ServerError("The server stopped sending it.")
