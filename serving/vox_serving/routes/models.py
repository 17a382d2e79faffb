"""The lists of models, which front ends fetch to fill their menus."""

from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

from vox_serving.service import CurrentService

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
async def list_models(service: CurrentService) -> OpenAIModelList:
    """The one model that this server speaks with, in OpenAI's shape."""
    return OpenAIModelList(data=[OpenAIModel(id=service.engine.info.model, created=service.started_at)])


@router.get("/v1/models/{id:path}")
async def retrieve_model(id: str, service: CurrentService) -> OpenAIModel:
    """A model by its id. Any id will do, as it does for a request's `model`."""
    return OpenAIModel(id=id, created=service.started_at)


@router.get("/v1/audio/models")
async def list_audio_models(service: CurrentService) -> AudioModelList:
    """The one model, in Open WebUI's shape."""
    model = service.engine.info.model
    return AudioModelList(models=[Named(id=model, name=model)])
