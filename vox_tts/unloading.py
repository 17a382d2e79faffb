"""When the engine and Whisper give their memory back: after a time without work, or when asked to.

Each loads again by itself when it is next needed. Only here is it known that a request is open between two segments.
"""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import asynccontextmanager, contextmanager

from vox_tts.asr.recogniser import Recogniser
from vox_tts.engine import AudioStream, Engine, Samples

_POLL_SECONDS = 0.02  # while `sleep` waits


class Unloader:
    """Keeps count of the open requests, and unloads the engine and Whisper between them."""

    def __init__(
        self, engine: Engine, recogniser: Recogniser, after: float | None = None, patience: float = 30
    ) -> None:
        """Each model is unloaded `after` so many seconds without work, if given.

        An open request that brings no work for `patience` seconds is waited for no longer: its reader or its writer
        may never go on. If it does, the models are loaded again.
        """
        self._open: set[object] = set()  # a token for each request, and each part of one. Any thread may change it
        self._engine = engine
        self._recogniser = recogniser
        self._patience = patience
        self._sleeping: asyncio.Task[None] | None = None
        self._closed = threading.Event()
        if after is not None:
            threading.Thread(target=self._watch, args=(after,), name="unloader", daemon=True).start()

    @asynccontextmanager
    async def request(self) -> AsyncIterator[None]:
        """Count the block as an open request, once any `sleep` has ended.

        It is for where a request enters a server, on the event loop of `sleep`. Nested, it would wait for itself.
        """
        while self._sleeping:
            await asyncio.wait([self._sleeping])
        with self.working():
            yield

    @contextmanager
    def working(self) -> Iterator[None]:
        """Count the block as a part of an open request. It never waits, and any thread may use it."""
        token = object()
        self._open.add(token)
        try:
            yield
        finally:
            self._open.remove(token)

    def while_open(self, audio: AudioStream) -> AudioStream:
        """Return the same audio, which counts as an open request until it is closed."""
        return _OpenAudio(audio, self._open)

    async def sleep(self) -> None:
        """Unload both models once the open requests have ended."""
        self._sleeping = self._sleeping or asyncio.create_task(self._sleep())
        await asyncio.shield(self._sleeping)

    def close(self) -> None:
        self._closed.set()

    async def _sleep(self) -> None:
        asked_at = time.monotonic()
        try:
            while self._open:
                waited = time.monotonic() - asked_at
                if min(waited, self._engine.status().idle_seconds, self._recogniser.idle_seconds) >= self._patience:
                    break
                await asyncio.sleep(_POLL_SECONDS)
            await asyncio.to_thread(self._recogniser.unload)
            await asyncio.to_thread(self._engine.unload)  # last, since it also frees what the two had in common
        finally:
            self._sleeping = None

    def _watch(self, after: float) -> None:
        while not self._closed.wait(min(max(after / 10, _POLL_SECONDS), 1)):
            limit = max(after, self._patience) if self._open else after
            is_whisper_due = self._recogniser.is_loaded and self._recogniser.idle_seconds >= limit
            if is_whisper_due:
                self._recogniser.unload()
            status = self._engine.status()
            if status.idle_seconds >= limit and (status.is_loaded or is_whisper_due):
                self._engine.unload()


class _OpenAudio(AudioStream):
    """Audio that counts among the open requests until it is closed."""

    def __init__(self, audio: AudioStream, open_requests: set[object]) -> None:
        self._audio = audio
        self._open_requests = open_requests
        open_requests.add(self)

    def __anext__(self) -> Awaitable[Samples]:
        return self._audio.__anext__()

    def close(self) -> None:
        self._audio.close()
        self._open_requests.discard(self)
