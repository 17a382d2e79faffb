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
    """One replica of the API. Ray calls `check_health`; the driver and the other replicas call the rest."""

    def __init__(self, settings: Settings) -> None:
        start_logging(settings, sys.__stderr__)  # Serve may have sent `sys.stderr` to a file of its own
        confine_replica()
        self._name = serve.get_replica_context().replica_id.unique_id
        self._replicas = own_deployment()
        self._service = Service(settings)
        self._service.metrics.collect = self._collect_from_all
        self._service.sleep = self._sleep_all

    async def __serve_build_asgi_app__(self) -> ASGIApp:
        """Load the engine, and return the app. Ray sends no request until this has returned."""
        settings = self._service.settings
        engine = await asyncio.to_thread(load_engine, settings.engine_config)
        self._service.attach(engine)
        app: ASGIApp = create_app(self._service)
        if settings.demo:
            app = _with_redirect_to_demo(app)
        freeze_start_up_objects()
        return Proxied(app, self._name)

    async def check_health(self) -> None:
        """Raise if the engine has failed, so that Ray replaces this replica."""
        failure = self._service.engine.status().failure
        if failure:
            raise UnavailableError(failure)

    async def model_name(self) -> str:
        return self._service.engine.info.model

    async def drain(self) -> None:
        """Have the WebSockets finish. Ray waits for open requests but tells them nothing, so they would stay."""
        self._service.draining.set()

    async def sleep(self) -> None:
        await self._service.sleep_alone()

    async def _sleep_all(self) -> None:
        """Unload every replica's models. One that dies meanwhile holds no memory either."""
        await self._replicas.broadcast("sleep").results_async(return_exceptions=True)

    async def own_metrics(self) -> list[Metric]:
        """Return this replica's metrics, labelled with its name. A sum would fall whenever a replica was replaced."""
        families = list(self._service.metrics.registry.collect())
        for family in families:
            family.samples = [
                sample._replace(labels=sample.labels | {"replica": self._name}) for sample in family.samples
            ]
        return families

    async def _collect_from_all(self) -> list[Metric]:
        """Return every replica's metrics, with one family for each name."""
        try:
            calls = self._replicas.broadcast("own_metrics")
            answers = await calls.results_async(timeout_s=_SCRAPE_SECONDS, return_exceptions=True)
        except TimeoutError:
            raise UnavailableError("A replica did not report its metrics in time.") from None
        merged: dict[str, Metric] = {}
        for families in answers:
            if isinstance(families, BaseException):  # that replica has just died
                continue
            for family in families:
                if family.name in merged:
                    merged[family.name].samples += family.samples
                else:
                    merged[family.name] = family
        return list(merged.values())


def _with_redirect_to_demo(api: ASGIApp) -> ASGIApp:
    """Redirect / to the demo, outside the API's guards. The page can't do that itself: Ray routes only /demo to it."""

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] == "/":
            await RedirectResponse("./demo/")(scope, receive, send)
        else:
            await api(scope, receive, send)

    return route
