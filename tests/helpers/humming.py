"""A quick engine that clones, for texts of any length. It hums each segment, between two stretches of quiet."""

import asyncio

import numpy as np

from vox_tts import SynthesisError
from vox_tts.engine import AudioStream, Engine, EngineInfo, EngineStatus

RATE = 8_000
QUIET_SECONDS = 0.3


class Humming(Engine):
    """The pitch follows from the seed, and a segment with "fail" in it fails."""

    def __init__(self, max_streams=8, rate=RATE, limits=None, quiet_seconds=QUIET_SECONDS):
        self.quiet_seconds = quiet_seconds
        self.info = EngineInfo("humming", rate, rate, True, True, None, max_streams, "f00d", limits=limits)
        self.segments = []
        self.open = set()
        self.most_open = 0

    @property
    def texts(self):
        return [segment.text for segment in self.segments]

    async def start(self, segment, *, admitted=False):
        if "fail" in segment.text:
            raise SynthesisError("The test's fault.")
        self.segments.append(segment)
        return Hum(self, segment)

    async def before_audio(self):
        await asyncio.sleep(0)

    def status(self):
        return EngineStatus(len(self.open), 0)

    def close(self):
        self.open.clear()


class Hum(AudioStream):
    def __init__(self, engine, segment):
        self.engine = engine
        rate = engine.info.sample_rate
        periods = np.arange(len(segment.text) * rate // 16) // (4 + segment.seed % 13)
        samples = np.pad(np.where(periods % 2, 0.25, -0.25).astype(np.float32), round(engine.quiet_seconds * rate))
        patch = rate * 16 // 100
        self.chunks = np.split(samples, range(patch, len(samples), patch))[::-1]
        engine.open.add(self)
        engine.most_open = max(engine.most_open, len(engine.open))

    async def __anext__(self):
        await self.engine.before_audio()
        if not self.chunks:
            raise StopAsyncIteration
        return self.chunks.pop()

    def close(self):
        self.engine.open.discard(self)


def quiets(samples, rate=RATE):
    """The seconds of each stretch of quiet that is longer than a ramp, those at the ends too."""
    gaps = np.diff(np.flatnonzero(np.abs(samples) > 0.05), prepend=-1, append=len(samples)) / rate
    return gaps[gaps > 0.02].tolist()
