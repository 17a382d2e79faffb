"""An engine that plays a known tone, or the fault that its text names, and a real server around any engine."""

import asyncio
import socket
import threading
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import numpy as np
import uvicorn

from helpers.support import PATCH_SAMPLES, tone, wait_until
from vox_serving.app import create_app
from vox_serving.server import DrainingServer
from vox_serving.service import Service
from vox_serving.settings import Settings
from vox_tts import SynthesisError
from vox_tts.engine import AudioStream, Engine, EngineInfo, EngineStatus

HOURS = "Drone on. " * 1_900  # far more speech than sockets hold


class ScriptedEngine(Engine):
    info = EngineInfo("scripted", 48_000, None, True, True, None, max_streams=4)

    def __init__(self):
        self.open = set()
        self.chunks_made = 0

    async def start(self, segment, *, admitted=False):
        return ScriptedStream(self, script(segment.text.lower().strip(" .")))

    def status(self):
        return EngineStatus(len(self.open), 0)

    def close(self):
        self.open.clear()


def script(text):
    """A number is that many seconds of tone."""
    match text:
        case "loud":
            yield tone(1, peak=1.3)
        case "nan":
            yield np.full(PATCH_SAMPLES, np.nan, np.float32)
        case "hang":
            yield tone(1)
            yield asyncio.Event().wait()
        case _ if text.startswith("paced"):  # a second at once, and the rest while that plays
            first, rest = np.split(tone(float(text.split()[1])), [48_000])
            yield first
            for chunk in np.split(rest, range(PATCH_SAMPLES, len(rest), PATCH_SAMPLES)):
                yield asyncio.sleep(0.05, chunk)
        case _ if text.startswith("drone on"):
            yield from [tone(1)] * 20
        case "cut off" | "bug":
            yield from script("2")
            raise SynthesisError("The test's fault.") if text == "cut off" else KeyError("internal detail")
        case seconds:
            samples = tone(float(seconds))
            yield from np.split(samples, range(PATCH_SAMPLES, len(samples), PATCH_SAMPLES))


class ScriptedStream(AudioStream):
    def __init__(self, engine, chunks):
        self.engine = engine
        self.chunks = chunks
        engine.open.add(self)

    async def __anext__(self):
        chunk = next(self.chunks, None)
        if chunk is None:
            raise StopAsyncIteration
        self.engine.chunks_made += 1
        return await chunk if asyncio.iscoroutine(chunk) else chunk

    def close(self):
        self.engine.open.discard(self)


@contextmanager
def serving(engine, **settings):
    """In a thread of this process, so that a test can see into the engine."""
    service = Service(Settings(**settings))
    service.attach(engine)
    config = uvicorn.Config(create_app(service), log_config=None, timeout_graceful_shutdown=1)
    server = DrainingServer(config, None, service.settings.stall_timeout, service.draining)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        wait_until(lambda: server.started)
        try:
            yield SimpleNamespace(
                url=url, engine=engine, service=service, stop=partial(setattr, server, "should_exit", True)
            )
        finally:
            server.should_exit = True
            thread.join()
            service.unloader.close()
            engine.close()
