"""Every failure, in OpenAI's error shape. The status follows from the error's class, never from its words."""

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from vox_tts import BusyError, InvalidRequestError, RunawayError, SynthesisError, UnavailableError, VoxError


def install_error_handlers(app: FastAPI) -> None:
    async def handle(_: Request, error: Exception) -> JSONResponse:
        return error_response(error)

    for kind in (VoxError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, handle)


def error_response(error: Exception) -> JSONResponse:
    message, param, code = str(error), None, None
    headers: dict[str, str] = {}
    match error:
        case InvalidRequestError():
            status, param = 400, error.param
        case BusyError():
            status, code, headers = 429, "queue_full", {"retry-after": "1"}
        case UnavailableError():
            status, code, headers = 503, "engine_unavailable", {"retry-after": "5"}
        case RunawayError():  # it has been tried three times already
            status, code, headers = 500, "runaway", {"x-should-retry": "false"}
        case SynthesisError():
            status, code = 500, "synthesis_failed"
        case HTTPException():
            status, message, headers = error.status_code, error.detail, dict(error.headers or {})
        case ClientDisconnect():
            status, message = 400, "The connection closed before the whole body had arrived."
        case _:
            status, message = 500, "The server hit an internal error; its log has the details."
    kind = "rate_limit_error" if status == 429 else "invalid_request_error" if status < 500 else "server_error"
    return JSONResponse({"error": {"message": message, "type": kind, "param": param, "code": code}}, status, headers)
