"""What the benchmark needs of something that speaks."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable

from bench.workload import Request

OnChunk = Callable[[float], bool]  # hears each chunk's seconds of audio, on any thread; false hangs up
Speech = Callable[[OnChunk], Awaitable[None]]


class BenchmarkError(Exception):
    """Its message is one line, for the user."""


class UnsupportedError(BenchmarkError):
    """The subject can't do this kind of request, which is no failure."""


class Subject(ABC):
    batches = True  # false if it serves a wave in turn

    def __init__(self) -> None:
        self.notes: set[str] = set()  # what a reader of its figures should know

    @abstractmethod
    def prepare(self, request: Request) -> Speech:
        """Do the client's own work, such as making the clip, before the clock starts."""

    def check_cloning(self, request: Request) -> None:  # noqa: B027
        """Raise `UnsupportedError` if a request like this one, which has just worked, was not really cloned."""


def describe(error: BaseException) -> str:
    words = " ".join(str(error).split())
    return words if isinstance(error, BenchmarkError) else f"{type(error).__name__}: {words}"
