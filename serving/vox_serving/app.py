"""The FastAPI application."""

from importlib.metadata import version

from fastapi import FastAPI

from vox_serving import health, speech
from vox_serving.errors import install_error_handlers
from vox_serving.service import Service


def create_app(service: Service) -> FastAPI:
    app = FastAPI(title="vox-tts", version=version("vox-tts"))
    app.state.service = service
    app.include_router(speech.router)
    app.include_router(health.router)
    install_error_handlers(app)
    return app
