"""Every failure, in OpenAI's error shape. The status follows from the error's class, never from its words."""

import errno
from collections.abc import Mapping
from dataclasses import dataclass, field
from http import HTTPStatus

from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from vox_tts.errors import (
    BusyError,
    InvalidRequestError,
    OutOfMemoryError,
    RecogniserError,
    RunawayError,
    SynthesisError,
    TooLargeError,
    UnavailableError,
    VerificationError,
    VoiceStoreError,
)

_NO_RETRY = {"x-should-retry": "false"}  # OpenAI's SDKs would otherwise repeat the request after a 500


class WrongKeyError(Exception):
    """The request lacks the server's API key."""


class StalledError(Exception):
    """The client stopped sending its request, or reading its reply."""


class ErrorDetail(BaseModel):
    message: str
    type: str = Field(examples=["invalid_request_error"])
    param: str | None = Field(description="The field to change.")
    code: str | None


class ErrorBody(BaseModel):
    error: ErrorDetail


@dataclass(frozen=True)
class Failure:
    """An error as the client is told of it: over HTTP, in an event, or on a WebSocket."""

    status: int
    code: str | None
    message: str
    param: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def cause(self) -> str:
        """The failure's label in logs and metrics: one of a fixed few, and never the user's text."""
        return self.code or "invalid_request"

    @property
    def detail(self) -> ErrorDetail:
        if self.status == 429:
            kind = "rate_limit_error"
        elif self.status < 500:
            kind = "invalid_request_error"
        else:
            kind = "server_error"
        return ErrorDetail(message=self.message, type=kind, param=self.param, code=self.code)

    def response(self) -> JSONResponse:
        return JSONResponse(ErrorBody(error=self.detail).model_dump(), self.status, self.headers)


def classify(error: BaseException) -> Failure:
    """Return the failure that an error stands for. One of an unknown class shows the client none of its words."""
    message = str(error)
    match error:
        case TooLargeError():
            return Failure(413, "too_large", message, error.param)
        case InvalidRequestError():
            return Failure(400, None, message, error.param)
        case WrongKeyError():
            return Failure(401, "invalid_api_key", message, headers={"www-authenticate": "Bearer"})
        case StalledError():
            return Failure(408, "client_stalled", message, headers={"connection": "close"})
        case ClientDisconnect():
            return Failure(499, "client_disconnected", "The client hung up.")  # nginx's status; only logs show it
        case BusyError():
            return Failure(429, "queue_full", message, headers={"retry-after": "1"})
        case UnavailableError():
            return Failure(503, "engine_unavailable", message, headers={"retry-after": "5"})
        case RunawayError():  # it has been tried three times already
            return Failure(500, "runaway", message, headers=_NO_RETRY)
        case VerificationError():  # and so has this
            return Failure(500, "verification_failed", message, headers=_NO_RETRY)
        case RecogniserError():
            return Failure(500, "recogniser_failed", message, headers=_NO_RETRY)
        case VoiceStoreError():
            return Failure(500, "voice_store", message, headers=_NO_RETRY)
        case OutOfMemoryError():
            return Failure(500, "out_of_memory", message)
        case SynthesisError():
            return Failure(500, "synthesis_failed", message)
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return Failure(507, "disk_full", f"The server's disk is full: {error.strerror}.")
        case OSError(errno=errno.EMFILE | errno.ENFILE):
            return Failure(503, "too_many_files", f"{error.strerror} on the server.", headers={"retry-after": "5"})
        case HTTPException():
            code = HTTPStatus(error.status_code).name.lower()
            return Failure(error.status_code, code, error.detail, headers=error.headers or {})
    return Failure(500, "internal_error", "The server hit an internal error; its log has the details.")
