"""`GET /health`."""

from fastapi import APIRouter
from fastapi.responses import JSONResponse

from vox_serving.service import CurrentService

router = APIRouter()


@router.get("/health")
async def health(service: CurrentService) -> JSONResponse:
    """200 once the model is warm; 503 while it loads, and after it has failed."""
    if not service.ready:
        return JSONResponse({"status": "loading"}, 503)
    info, status = service.engine.info, service.engine.status()
    if status.failure:
        return JSONResponse({"status": "failed", "model": info.model, "reason": status.failure}, 503)
    return JSONResponse(
        {
            "status": "ok",
            "model": info.model,
            "sample_rate": info.sample_rate,
            "active_streams": status.active_streams,
            "queued_requests": status.queued_requests,
            **status.details,
        }
    )
