"""The lists of models, which front ends fetch to fill their menus."""

from typing import Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel

from vox_serving.middleware.access import has_key
from vox_serving.service import CurrentService, Service

router = APIRouter()


class OpenAIModel(BaseModel):
    id: str
    object: Literal["model"] = "model"
    created: int
    owned_by: str = "vox-tts"


class OpenAIModelList(BaseModel):
    object: Literal["list"] = "list"
    data: list[OpenAIModel]


class Named(BaseModel):
    """A model or a voice, as Open WebUI lists it."""

    id: str
    name: str


class AudioModelList(BaseModel):
    models: list[Named]


@router.get("/v1/models")
async def list_models(request: Request, service: CurrentService) -> OpenAIModelList:
    """The model and then its named LoRAs, in OpenAI's shape. A client without the server's key gets no LoRAs."""
    models = [OpenAIModel(id=name, created=service.started_at) for name in _model_names(request, service)]
    return OpenAIModelList(data=models)


@router.get("/v1/models/{id:path}")
async def retrieve_model(id: str, service: CurrentService) -> OpenAIModel:
    """A model by its id. Any id will do, as it does for a request's `model`."""
    return OpenAIModel(id=id, created=service.started_at)


@router.get("/v1/audio/models")
async def list_audio_models(request: Request, service: CurrentService) -> AudioModelList:
    """The same list, in Open WebUI's shape."""
    return AudioModelList(models=[Named(id=name, name=name) for name in _model_names(request, service)])


def _model_names(request: Request, service: Service) -> list[str]:
    """Return the names that this client may see. A LoRA's is often a person's, like a stored voice's."""
    info = service.engine.info
    loras = info.loras if has_key(request.scope) else ()
    return [info.model, *(lora.name for lora in loras)]
