"""The page at `/demo`, and the routes from which its player takes audio and words."""

import asyncio
import os
from collections.abc import Mapping
from typing import cast
from weakref import WeakValueDictionary

import gradio as gr
from fastapi import FastAPI, HTTPException, Response
from fastapi.responses import FileResponse, RedirectResponse, StreamingResponse
from gradio.routes import App
from starlette.routing import Mount
from starlette.types import Receive, Scope, Send

from vox_demo import assets, uploads
from vox_demo.actions import Actions
from vox_demo.gate import Gate
from vox_demo.page import build_page
from vox_demo.utterance import DOWNLOADS, Utterance
from vox_demo.words import SUBTITLE_TYPES
from vox_tts.audio.decoding import MAX_BYTES

PATH = "/demo"

_UNBUFFERED = {"x-accel-buffering": "no"}


class _Relay(StreamingResponse):
    """A streaming response that also notices a hang-up before its first bytes, which Starlette's own need not."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        sending = asyncio.ensure_future(self.stream_response(send))
        listening = asyncio.ensure_future(self.listen_for_disconnect(receive))
        try:
            done, _ = await asyncio.wait([sending, listening], return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            sending.cancel()
            listening.cancel()


def create_app(url: str) -> FastAPI:
    """Return the demo of the server at `url`. It must be served with its lifespan, which clears out old files."""
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"  # some of Gradio's reports heed nothing else
    uploads.claim_folder()
    os.environ["GRADIO_TEMP_DIR"] = str(uploads.FOLDER)
    app = FastAPI(openapi_url=None, lifespan=uploads.clearing_old_clips)
    app.add_middleware(Gate, url)
    utterances: WeakValueDictionary[str, Utterance] = WeakValueDictionary()  # by token; each page's `Visit` owns them
    actions = Actions(url, utterances)

    @app.get("/")
    async def to_the_page() -> Response:
        return RedirectResponse(f".{PATH}/")

    @app.get(PATH + "/ready")
    async def ready() -> bool:
        """Whether the server can speak. A page asks while it shows that the server is away."""
        health = await actions.health()
        return bool(health["status"] == "ok")

    _add_player_routes(app, utterances)
    gr.mount_gradio_app(
        app,
        build_page(actions),
        PATH,
        theme=assets.theme(),
        css=assets.read("style.css"),
        head=assets.head(),
        max_file_size=MAX_BYTES,
        footer_links=[],
        run_history=False,  # it would keep each call's inputs, the key among them
        enable_monitoring=False,
        show_error=False,
        ssr_mode=False,
        mcp_server=False,
    )
    gradio_mount = cast(Mount, app.routes[-1])
    gradio_app = cast(App, gradio_mount.app)
    # An open page holds a connection for good, which a server that is draining would wait for.
    app.state.dismiss_browsers = gradio_app.stop_event.set
    return app


def _add_player_routes(app: FastAPI, utterances: Mapping[str, Utterance]) -> None:
    def find(token: str) -> Utterance:
        utterance = utterances.get(token)
        if utterance is None:
            raise HTTPException(404)
        return utterance

    @app.post(PATH + "/speech/{token}")
    async def play(token: str) -> Response:
        """Stream the pcm. It is given only once, so that nothing is ever heard twice."""
        utterance = find(token)
        if utterance.started:
            raise HTTPException(404)
        utterance.started = True
        return _Relay(utterance.pcm(), media_type="audio/pcm", headers=_UNBUFFERED)

    @app.post(PATH + "/speech/{token}/words")
    async def words(token: str) -> Response:
        return _Relay(find(token).word_lines(), media_type="application/x-ndjson", headers=_UNBUFFERED)

    @app.post(PATH + "/speech/{token}/end")
    async def end(token: str) -> bool:
        """End the utterance, and return whether it is complete. The player calls this: a hang-up may be seen late."""
        utterance = utterances.get(token)
        if utterance is None:
            return False
        utterance.started = True
        utterance.ended = True
        return utterance.complete

    @app.get(PATH + "/speech/{token}/speech.{extension}")
    async def download(token: str, extension: str) -> Response:
        """Send the audio or its subtitles as a file."""
        utterance = find(token)
        if not utterance.is_kept:
            raise HTTPException(404)
        if extension in DOWNLOADS:
            format = DOWNLOADS[extension]
            file = await asyncio.to_thread(utterance.file, format)
            return FileResponse(file, media_type=format.media_type)
        if extension in SUBTITLE_TYPES and utterance.words and utterance.words.are_timed:
            text = await asyncio.to_thread(utterance.words.subtitles, extension)
            return Response(text, media_type=SUBTITLE_TYPES[extension])
        raise HTTPException(404)
