"""The `Service` that every route is given."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection

from vox_serving.middleware.metrics import Metrics
from vox_serving.pronunciations import read_pronunciations
from vox_serving.protocol.body import BodyReader
from vox_serving.protocol.spool import Spool
from vox_serving.settings import Settings
from vox_tts import BusyError, UnavailableError, VoiceStore
from vox_tts.asr.recogniser import Recogniser
from vox_tts.asr.windows import RATE
from vox_tts.audio.decoding import BadAudioError, Recording, decode, read_source
from vox_tts.engine import Engine, EngineStatus
from vox_tts.pipeline import Pipeline
from vox_tts.request import CloneMode
from vox_tts.unloading import Unloader

MAX_SOCKETS = 512
MAX_TRANSCRIPTIONS = 8  # under way or waiting; each holds its samples


class Service:
    """What the routes share: the pipeline, the voice store, the recogniser, the metrics and the server's limits.

    It begins without an engine. The server listens while the model loads, so that a health check can tell loading
    from dead.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.bodies = BodyReader()
        self.spool = Spool()
        self._recogniser = Recogniser(settings.asr_model, settings.device, settings.asr_device)  # it loads on first use
        self.voices = VoiceStore(settings.voices_dir, recogniser=self._recogniser)
        self.upload_turn = asyncio.Lock()  # so that decoding uploads never takes all the threads that streams need
        self.transcription_places = asyncio.Semaphore(MAX_TRANSCRIPTIONS)
        self.socket_places = asyncio.Semaphore(MAX_SOCKETS)
        self.draining = asyncio.Event()  # set once the server is to stop
        self.started_at = int(time.time())
        self.metrics = Metrics(self._engine_status)
        self._pronunciations = read_pronunciations(settings.pronunciations) if settings.pronunciations else None
        self._pipeline: Pipeline | None = None
        self.unloader: Unloader | None = None
        # A replica replaces this, so as to unload all the replicas.
        self.sleep: Callable[[], Awaitable[None]] = self.sleep_alone

    def attach(self, engine: Engine) -> None:
        """Take the loaded engine, which makes the service ready."""
        transcript_mode: CloneMode = "continuation" if self.settings.compat == "vllm-omni" else "both"
        self.unloader = Unloader(engine, self._recogniser, self.settings.unload_after, self.settings.drain_timeout)
        self._pipeline = Pipeline(
            engine, self.voices, self._recogniser, transcript_mode, self._pronunciations, self.unloader
        )

    async def sleep_alone(self) -> None:
        """Unload this process's models, once its open requests have ended."""
        await self.pipeline.unloader.sleep()

    @property
    def ready(self) -> bool:
        return self._pipeline is not None

    @property
    def pipeline(self) -> Pipeline:
        if self._pipeline is None:
            raise UnavailableError("The model is still loading.")
        return self._pipeline

    @property
    def engine(self) -> Engine:
        return self.pipeline.engine

    @property
    def recogniser(self) -> Recogniser:
        """Whisper, refused until the model has loaded: its device depends on the memory that the model leaves."""
        return self.pipeline.recogniser

    @asynccontextmanager
    async def upload_for_whisper(self, file: bytes, param: str, max_seconds: float) -> AsyncIterator[Recording]:
        """Decode an uploaded file, and hold one of the transcription places until the block ends.

        It is decoded at Whisper's rate, so that half an hour is 115 MB of samples, whatever the file's own rate.
        """
        if self.transcription_places.locked():
            raise BusyError
        async with self.transcription_places:
            try:
                async with self.upload_turn:
                    source = read_source(file, param)
                    recording = await asyncio.to_thread(decode, source, max_seconds, RATE)
            except BadAudioError as error:
                raise error.about(param) from error
            yield recording

    def _engine_status(self) -> EngineStatus:
        if not self.ready:
            return EngineStatus(active_streams=0, queued_requests=0)
        return self.engine.status()


async def _service(connection: HTTPConnection) -> Service:
    service: Service = connection.app.state.service
    return service


CurrentService = Annotated[Service, Depends(_service)]
