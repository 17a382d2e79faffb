"""What is noted of a request as it goes, for its log line and its metrics."""

import logging
import time
import uuid
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request

from vox_serving.protocol.errors import Failure, classify

logger = logging.getLogger(__name__)


@dataclass
class Record:
    """The facts of one request, or of one utterance on a WebSocket. It has no place for the user's text."""

    request_id: str = field(default_factory=lambda: f"req_{uuid.uuid4().hex}")
    arrival: float = field(default_factory=time.perf_counter)
    status: int = 0  # until the headers are sent
    delivery: str = ""  # whole, audio, sse, batch, live or realtime; empty where nothing is spoken
    models: set[str] = field(default_factory=set)  # the model and the LoRAs that spoke
    characters: int = 0
    audio_seconds: float = 0
    first_audio: float = 0  # seconds after arrival
    last_audio: float = 0  # likewise
    causes: list[str] = field(default_factory=list)  # of failure; a batch can have several

    @property
    def model(self) -> str:
        """All that spoke, with commas between the names."""
        return ", ".join(sorted(self.models))

    def add_audio(self, seconds: float) -> None:
        """Note that this much audio has just been encoded."""
        self.last_audio = time.perf_counter() - self.arrival
        if not self.first_audio:
            self.first_audio = self.last_audio
        self.audio_seconds += seconds

    def fail(self, error: BaseException) -> Failure:
        """Note an error, and return what to tell the client. An unexpected one is logged with its traceback."""
        failure = classify(error)
        self.causes.append(failure.cause)
        if failure.code == "internal_error":
            logger.error("%s failed", self.request_id, exc_info=error)
        return failure


async def _record(request: Request) -> Record:
    record: Record = request.scope["vox_record"]
    return record


CurrentRecord = Annotated[Record, Depends(_record)]
