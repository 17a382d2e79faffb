"""Counting requests as open from their first byte to their last, so that no model is unloaded in the midst of one."""

from collections.abc import Callable

from starlette.types import ASGIApp, Receive, Scope, Send

from vox_tts.unloading import Unloader


class CountOpen:
    """Middleware that has the `unloader`, once there is one, count each HTTP request that may need a model.

    A WebSocket is not counted, since it may be idle. Its route counts each utterance.
    """

    def __init__(self, app: ASGIApp, unloader: Callable[[], Unloader | None]) -> None:
        self._app = app
        self._unloader = unloader

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        unloader = self._unloader()
        if unloader and scope.get("method") == "POST" and "/v1/audio/" in scope["path"]:
            async with unloader.request():
                await self._app(scope, receive, send)
        else:
            await self._app(scope, receive, send)
