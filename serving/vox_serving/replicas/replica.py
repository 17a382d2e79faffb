"""One engine and the whole API, in a process that Ray starts, checks and replaces."""

import asyncio
import sys

from prometheus_client import Metric
from ray import serve
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from vox_serving.app import create_app
from vox_serving.process import freeze_start_up_objects, start_logging
from vox_serving.replicas.proxied import Proxied
from vox_serving.replicas.ray_internals import confine_replica, own_deployment
from vox_serving.service import Service
from vox_serving.settings import Settings
from vox_tts import UnavailableError
from vox_tts.loading import load_engine

_SCRAPE_SECONDS = 8  # Prometheus waits for 10


class Replica:
    def __init__(self, settings: Settings) -> None:
        start_logging(settings, sys.__stderr__)  # Serve may have sent `sys.stderr` to a file of its own
        confine_replica()
        self._name = serve.get_replica_context().replica_id.unique_id
        self._all = own_deployment()
        self._service = Service(settings)
        self._service.metrics.collect = self._collect_from_all

    async def __serve_build_asgi_app__(self) -> ASGIApp:
        """Ray sends no request until this has returned."""
        self._service.attach(await asyncio.to_thread(load_engine, self._service.settings.engine_config))
        app = create_app(self._service)
        freeze_start_up_objects()
        return Proxied(_with_way_to_demo(app) if self._service.settings.demo else app, self._name)

    async def check_health(self) -> None:
        if failure := self._service.engine.status().failure:
            raise UnavailableError(failure)

    async def model_name(self) -> str:
        return self._service.engine.info.model

    async def drain(self) -> None:
        """Ray waits for open requests, but tells them nothing, and a WebSocket would stay to the end."""
        self._service.draining.set()

    async def own_metrics(self) -> list[Metric]:
        """Labelled, not summed: a sum would fall whenever a replica was replaced."""
        families = list(self._service.metrics.registry.collect())
        for family in families:
            family.samples = [
                sample._replace(labels=sample.labels | {"replica": self._name}) for sample in family.samples
            ]
        return families

    async def _collect_from_all(self) -> list[Metric]:
        try:
            answers = await self._all.broadcast("own_metrics").results_async(
                timeout_s=_SCRAPE_SECONDS, return_exceptions=True
            )
        except TimeoutError:
            raise UnavailableError("A replica did not report its metrics in time.") from None
        merged: dict[str, Metric] = {}
        for families in answers:
            if isinstance(families, BaseException):  # it has just died
                continue
            for family in families:
                if merged.setdefault(family.name, family) is not family:
                    merged[family.name].samples += family.samples
        return list(merged.values())


def _with_way_to_demo(api: ASGIApp) -> ASGIApp:
    """Ray routes only /demo to the page, so its redirect from / is made here, outside the API's guards."""

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        is_root = scope["type"] == "http" and scope["path"] == "/"
        await (RedirectResponse("./demo/") if is_root else api)(scope, receive, send)

    return route
