"""The interface between the benchmark and the things that it measures."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable

from bench.workload import Request

OnChunk = Callable[[float], bool]  # hears each chunk's seconds of audio, on any thread; false hangs up
Speech = Callable[[OnChunk], Awaitable[None]]  # sends a prepared request, and returns when it has ended


class BenchmarkError(Exception):
    """A failure whose message is one line, for the user."""


class UnsupportedError(BenchmarkError):
    """The subject can't do this kind of request, which is no failure."""


class Subject(ABC):
    """Something that speaks, and is measured."""

    batches = True  # false if it serves a wave in turn

    def __init__(self) -> None:
        self.notes: set[str] = set()  # what a reader of its figures should know

    @abstractmethod
    def prepare(self, request: Request) -> Speech:
        """Do the client's own work, such as making the clip, before the clock starts."""

    def check_cloning(self, request: Request) -> None:  # noqa: B027
        """Raise `UnsupportedError` if a request like this one, which has just worked, was not really cloned."""


def describe(error: BaseException) -> str:
    """Return the error as one line, with its type unless it is one of ours."""
    message = " ".join(str(error).split())
    if isinstance(error, BenchmarkError):
        return message
    return f"{type(error).__name__}: {message}"
