"""`POST /sleep`, under vLLM's name."""

from fastapi import APIRouter, Response

from vox_serving.service import CurrentService

router = APIRouter()


@router.post("/sleep", response_class=Response)
async def sleep(service: CurrentService) -> Response:
    """Unload the models once the open requests have ended, and then answer. The next request loads them again."""
    await service.sleep()
    return Response()
