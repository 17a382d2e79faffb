"""`GET /health` and `GET /metrics`."""

from dataclasses import asdict, replace

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from vox_serving.middleware.access import has_key
from vox_serving.service import CurrentService
from vox_tts.asr.extra import is_installed

router = APIRouter()


@router.get("/health")
async def health(request: Request, service: CurrentService) -> JSONResponse:
    """200 once the model is warm, and while it is unloaded; 503 while it first loads, and after it has failed."""
    if not service.ready:
        return JSONResponse({"status": "loading"}, 503)
    info = service.engine.info
    status = service.engine.status()
    if status.failure:
        return JSONResponse({"status": "failed", "model": info.model, "reason": status.failure}, 503)
    speech_fingerprint: str | None = service.pipeline.fingerprint
    if not has_key(request.scope):
        speech_fingerprint = None  # a hash of --pronunciations, against which a stranger could test guesses at it
        info = replace(info, loras=())  # their names are as private as stored voices'
    return JSONResponse(
        {
            "status": "ok",
            "loaded": status.is_loaded,
            **asdict(info),
            "speech_fingerprint": speech_fingerprint,
            "can_transcribe": is_installed(),
            "needs_key": service.settings.api_key is not None,
            "active_streams": status.active_streams,
            "queued_requests": status.queued_requests,
            **status.details,
        }
    )


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(service: CurrentService) -> Response:
    """The server's metrics, in Prometheus's text format."""
    return Response(await service.metrics.report(), media_type=CONTENT_TYPE_LATEST)
