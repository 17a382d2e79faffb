"""When the engine and Whisper give their memory back: after a time without work, or when asked to.

Each loads again by itself when it is next needed. Only here is it known that a request is open between two segments.
"""

import asyncio
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Mapping
from contextlib import aclosing, asynccontextmanager
from contextvars import ContextVar
from typing import Any

from vox_tts.asr.recogniser import Recogniser
from vox_tts.engine import AudioStream, Engine, Samples
from vox_tts.narration.client import Client
from vox_tts.narration.fair_share import FairShare
from vox_tts.narration.job import NarrationJob
from vox_tts.narration.narrator import Narrator
from vox_tts.pipeline import Pipeline
from vox_tts.request import CloneMode, SpeechOptions, SpeechRequest
from vox_tts.speech import SpeechStream
from vox_tts.text.live import LiveText
from vox_tts.voices.store import VoiceStore

_POLL_SECONDS = 0.02  # while `sleep` waits

_request: ContextVar[object] = ContextVar("request", default=None)  # the latest that a task opened, or inherited


class Unloader:
    """Keeps count of the open requests, and unloads the engine and Whisper between them.

    Attributes:
        open: A token for each request, and each part of one, that is under way. Any thread may change it.
    """

    def __init__(self, engine: Engine, recogniser: Recogniser, after: float | None, patience: float = 30) -> None:
        """Each model is unloaded `after` so many seconds without work, if given.

        An open request that brings no work for `patience` seconds is waited for no longer: its reader or its writer
        may never go on. If it does, the models are loaded again.
        """
        self.open: set[object] = set()
        self.engine = engine
        self.recogniser = recogniser
        self._patience = patience
        self._sleeping: asyncio.Task[None] | None = None
        self._closed = threading.Event()
        if after is not None:
            threading.Thread(target=self._watch, args=(after,), name="unloader", daemon=True).start()

    @asynccontextmanager
    async def request(self) -> AsyncIterator[None]:
        """Count the block as an open request. During `sleep` it waits first, unless it is part of one that is open."""
        while self._sleeping and _request.get() not in self.open:
            await asyncio.wait([self._sleeping])
        token = object()
        if _request.get() not in self.open:
            _request.set(token)
        self.open.add(token)
        try:
            yield
        finally:
            self.open.remove(token)

    async def sleep(self) -> None:
        """Unload both models once the open requests have ended. It must be called on the event loop of those."""
        self._sleeping = self._sleeping or asyncio.create_task(self._sleep())
        await asyncio.shield(self._sleeping)

    def close(self) -> None:
        self._closed.set()

    async def _sleep(self) -> None:
        asked_at = time.monotonic()
        try:
            while self.open:
                waited = time.monotonic() - asked_at
                if min(waited, self.engine.status().idle_seconds, self.recogniser.idle_seconds) >= self._patience:
                    break
                await asyncio.sleep(_POLL_SECONDS)
            await asyncio.to_thread(self.recogniser.unload)
            await asyncio.to_thread(self.engine.unload)  # last, since it also frees what the two had in common
        finally:
            self._sleeping = None

    def _watch(self, after: float) -> None:
        while not self._closed.wait(min(max(after / 10, _POLL_SECONDS), 1)):
            limit = max(after, self._patience) if self.open else after
            is_whisper_due = self.recogniser.is_loaded and self.recogniser.idle_seconds >= limit
            if is_whisper_due:
                self.recogniser.unload()
            status = self.engine.status()
            if status.idle_seconds >= limit and (status.is_loaded or is_whisper_due):
                self.engine.unload()


class UnloadingPipeline(Pipeline):
    """A pipeline that tells an `Unloader` of its open requests, and wakes the engine before any of their audio."""

    def __init__(
        self,
        unloader: Unloader,
        store: VoiceStore,
        transcript_mode: CloneMode = "both",
        pronunciations: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(unloader.engine, store, unloader.recogniser, transcript_mode, pronunciations)
        self.unloader = unloader

    async def stream(self, request: SpeechRequest, client: Client, *, realtime: bool = True) -> SpeechStream:
        async with self.unloader.request():
            return await super().stream(request, client, realtime=realtime)

    async def sentences(
        self, text: LiveText, options: SpeechOptions, client: Client, *, realtime: bool
    ) -> AsyncGenerator[tuple[str, SpeechStream]]:
        sentences = super().sentences(text, options, client, realtime=realtime)
        async with self.unloader.request(), aclosing(sentences):
            async for sentence in sentences:
                yield sentence

    async def _narrator(self, job: NarrationJob, share: FairShare) -> Narrator | None:
        await self.engine.wake()  # a text that begins with a pause is heard before the engine is asked for anything
        return await super()._narrator(job, share)

    def _speech(
        self, job: NarrationJob, narrator: Narrator | None, audio: AudioStream, *rest: Any, **named: Any
    ) -> SpeechStream:
        return super()._speech(job, narrator, _OpenAudio(audio, self.unloader.open), *rest, **named)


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
