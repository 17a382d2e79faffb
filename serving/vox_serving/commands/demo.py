"""`vox-tts demo`: the page, for a server that runs elsewhere."""

from argparse import Namespace

import uvicorn

from vox_serving.client import base_url
from vox_serving.demo import create_demo
from vox_serving.server import DrainingServer, listen, url_of
from vox_serving.settings import Settings


def demo(settings: Settings, options: Namespace) -> None:
    """Serve the page until a signal arrives."""
    bound = listen(options.host, options.port, settings.stall_timeout)
    url = base_url(options.url)
    # The page has no key of its own, so it is guarded against DNS rebinding as a keyless server on its host is.
    page_settings = settings.model_copy(update={"host": options.host, "api_key": None})
    page = create_demo(url, page_settings)
    print(f"The demo of {url} is at {url_of(bound)}/demo/", flush=True)
    config = uvicorn.Config(page, log_config=None, access_log=False, timeout_graceful_shutdown=settings.drain_timeout)
    DrainingServer(config, page, settings.stall_timeout).run([bound])
