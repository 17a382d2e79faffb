"""The Prometheus metrics. Every label has a fixed, small set of values."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector, generate_latest

from vox_tts.engine import EngineStatus


class Metrics:
    """One server's metrics. `status` is asked for the engine's load at each scrape."""

    def __init__(self, status: Callable[[], EngineStatus]) -> None:
        registry = CollectorRegistry()
        self.registry = registry
        # A replica replaces this, so as to report all the replicas.
        self.collect: Callable[[], Awaitable[list[Metric]]] = self._collect_own
        ProcessCollector(registry=registry)
        active = Gauge("vox_tts_active_streams", "Requests being spoken.", registry=registry)
        active.set_function(lambda: status().active_streams)
        queued = Gauge("vox_tts_queued_requests", "Requests waiting for a stream.", registry=registry)
        queued.set_function(lambda: status().queued_requests)
        self.requests = Counter("vox_tts_requests", "Requests answered.", ["route", "status"], registry=registry)
        self.errors = Counter("vox_tts_errors", "Failures, also after a 200.", ["cause"], registry=registry)
        self.audio_seconds = Counter("vox_tts_audio_seconds", "Audio made.", registry=registry)
        self.first_audio = Histogram(
            "vox_tts_first_audio_seconds",
            "From a request's arrival until its first audio is encoded.",
            ["delivery"],
            buckets=(0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 10, 30),
            registry=registry,
        )
        self.real_time_factor = Histogram(
            "vox_tts_real_time_factor",
            "Time from a request's arrival to its last audio, over the audio's length.",
            buckets=(0.02, 0.03, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1, 2, 5, 10),
            registry=registry,
        )

    async def report(self) -> bytes:
        """Return the metrics in Prometheus's text format."""
        families = await self.collect()
        return generate_latest(_Collected(families))

    async def _collect_own(self) -> list[Metric]:
        return list(self.registry.collect())


@dataclass(frozen=True)
class _Collected:
    """Metrics that are collected already, as the collector that `generate_latest` takes."""

    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families
