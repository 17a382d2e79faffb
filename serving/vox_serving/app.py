"""The FastAPI application."""

from importlib.metadata import version
from typing import Any, NoReturn

from fastapi import FastAPI, Request
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware

from vox_serving.middleware.access import RequireKey
from vox_serving.middleware.log import LogRequests
from vox_serving.middleware.open_requests import CountOpen
from vox_serving.middleware.origins import RefuseOtherSites
from vox_serving.middleware.stalls import DropStalled
from vox_serving.protocol.errors import ErrorBody
from vox_serving.protocol.schema import BatchBody, SpeechBody
from vox_serving.routes import (
    alignments,
    batch,
    consents,
    health,
    live_speech,
    models,
    realtime,
    sleep,
    speech,
    transcriptions,
    voices,
)
from vox_serving.service import Service

# The reply's headers that a page of another origin may read.
_EXPOSED_HEADERS = (
    "retry-after",
    "x-audio-sample-rate",
    "x-model",
    "x-replica",
    "x-request-id",
    "x-seed",
    "x-should-retry",
    "x-warning",
    "x-word-timestamps",
    "x-word-timestamps-omitted",
)

# The bodies that routes read for themselves, which FastAPI knows nothing of.
_BODIES = (SpeechBody, BatchBody, voices.VoiceBody, transcriptions.TranscriptionBody, alignments.AlignmentBody)


class _App(FastAPI):
    """FastAPI, with the bodies and the API key added to its OpenAPI document."""

    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        _, schemas = models_json_schema(
            [(body, "validation") for body in _BODIES], ref_template="#/components/schemas/{model}"
        )
        document["components"]["schemas"].update(schemas["$defs"])
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{}, {"key": []}]  # needed only with --api-key
        return document


def create_app(service: Service) -> FastAPI:
    """Build the API: every route, behind the middleware."""
    app = _App(
        title="vox-tts",
        summary="Speech from VoxCPM2, over OpenAI's and vLLM-Omni's API.",
        version=version("vox-tts"),
        redoc_url=None,
        middleware=_middleware(service),
        exception_handlers={HTTPException: _leave_to_middleware},
    )
    app.state.service = service
    # These show the shape of an error in /docs, and the rest do not.
    for router in (speech.router, batch.router, voices.router, transcriptions.router, alignments.router, models.router):
        app.include_router(router, responses={"default": {"model": ErrorBody, "description": "An error."}})
    for router in (consents.router, live_speech.router, realtime.router, health.router, sleep.router):
        app.include_router(router)
    return app


def _middleware(service: Service) -> list[Middleware]:
    """List the middleware, outermost first.

    CORS leads, so that a preflight needs no key and a browser can read error replies.
    """
    settings = service.settings
    stack = []
    if settings.cors_origin:
        cors = Middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origin,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=_EXPOSED_HEADERS,
        )
        stack.append(cors)
    stack.append(Middleware(LogRequests, service.metrics))
    if settings.api_key:
        stack.append(Middleware(RequireKey, settings.api_key.get_secret_value()))
    stack.append(Middleware(RefuseOtherSites, settings))
    stack.append(Middleware(CountOpen, lambda: service.unloader))
    stack.append(Middleware(DropStalled, settings.stall_timeout))
    return stack


async def _leave_to_middleware(_: Request, error: Exception) -> NoReturn:
    """Raise the error again, so that `LogRequests` answers it like any other, and not FastAPI in its own shape."""
    raise error
