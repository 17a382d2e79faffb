"""What the routes share."""

import asyncio
import time
from typing import Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection

from vox_serving.middleware.access import MAX_SOCKETS
from vox_serving.middleware.metrics import Metrics
from vox_serving.protocol.body import BodyReader
from vox_serving.settings import Settings
from vox_tts import Synthesizer, UnavailableError
from vox_tts.asr.recogniser import Recogniser
from vox_tts.engine import Engine, EngineStatus
from vox_tts.request import CloneMode

MAX_TRANSCRIPTIONS = 8  # under way or waiting; each holds its samples


class Service:
    """The server listens while the model loads, so that a health check can tell loading from dead."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.bodies = BodyReader()
        self.voices = settings.open_voices()
        self.upload_turn = asyncio.Lock()  # so that decoding uploads never takes all the threads that streams need
        self.transcription_places = asyncio.Semaphore(MAX_TRANSCRIPTIONS)
        self.socket_places = asyncio.Semaphore(MAX_SOCKETS)
        self.started_at = int(time.time())
        self.metrics = Metrics(lambda: self.engine.status() if self.ready else EngineStatus(0, 0))
        self._loaded: tuple[Engine, Synthesizer] | None = None

    def attach(self, engine: Engine) -> None:
        transcript_mode: CloneMode = "continuation" if self.settings.compat == "vllm-omni" else "both"
        self._loaded = engine, Synthesizer(engine, self.voices, self.settings.recogniser, transcript_mode)

    @property
    def ready(self) -> bool:
        return self._loaded is not None

    @property
    def engine(self) -> Engine:
        return self._require()[0]

    @property
    def synthesizer(self) -> Synthesizer:
        return self._require()[1]

    @property
    def recogniser(self) -> Recogniser:
        self._require()  # other work on the GPU would spoil the capture of the engine's graphs
        return self.settings.recogniser

    def _require(self) -> tuple[Engine, Synthesizer]:
        if self._loaded is None:
            raise UnavailableError("The model is still loading.")
        return self._loaded


async def _service(connection: HTTPConnection) -> Service:
    service: Service = connection.app.state.service
    return service


CurrentService = Annotated[Service, Depends(_service)]
