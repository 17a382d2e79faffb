"""Reading a caller's iterable of strings as live text, without blocking, and only a little ahead of its speech."""

import asyncio
import contextvars
import threading
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import aclosing
from queue import SimpleQueue

from vox_tts.errors import InvalidRequestError
from vox_tts.request import Pieces, check_text
from vox_tts.text.live import LiveText
from vox_tts.text.segment import TextSegment

READ_AHEAD = 2_000  # characters that may wait to be split: about two minutes of speech

_END = object()


class LiveInput(LiveText):
    """A live text that is written from an iterable."""

    def __init__(self, knows_voice: Callable[[str], bool]) -> None:
        super().__init__(knows_voice=knows_voice)
        self._sentences: dict[int | None, str] = {}  # by their serials
        self._is_split = False  # to its end

    @property
    def sentences(self) -> list[str]:
        """The clean text of each segment so far, before `normalize` and `pronunciations`."""
        return list(self._sentences.values())

    @property
    def is_wordless(self) -> bool:
        """Whether it has ended without a segment. A blank text counts too, since its caller could not know."""
        return self._is_split and not self._sentences

    async def write_from(self, pieces: Pieces) -> None:
        """Write each piece as it comes, and end the text after the last one, or at an error."""
        try:
            if isinstance(pieces, list | tuple):
                # All at once, so that timing can't decide which sentences are joined, and a seed repeats the speech.
                self.write("".join(_checked(piece) for piece in pieces))
            elif isinstance(pieces, AsyncIterable):
                await self._write_paced(pieces)
            else:
                async with aclosing(_read_in_thread(pieces)) as from_thread:
                    await self._write_paced(from_thread)
        finally:
            self.end()

    async def segments(self, shortest: float = 0) -> AsyncIterator[TextSegment]:
        async for segment in super().segments(shortest):
            self._sentences[segment.serial] = segment.text
            yield segment
        self._is_split = True

    def drop_if_retracted(self, segment: TextSegment) -> bool:
        is_dropped = super().drop_if_retracted(segment)
        if is_dropped:
            self._sentences.pop(segment.serial, None)
        return is_dropped

    async def _write_paced(self, pieces: AsyncIterable[object]) -> None:
        async for piece in pieces:
            self.write(_checked(piece))
            await asyncio.sleep(0)  # an iterator that never waits must not hold the loop
            await self.drain(READ_AHEAD)


def _checked(piece: object) -> str:
    if not isinstance(piece, str):
        raise InvalidRequestError(f"Each piece of input must be a string, not {type(piece).__name__}.", "input")
    check_text("input", piece)
    return piece


async def _read_in_thread(items: Iterable[object]) -> AsyncGenerator[object]:
    """Yield the items of an iterable that may block, asking for each only when it is wanted.

    The thread is a daemon, and no pool's: nothing can interrupt a `next` that never returns, and that must neither
    keep Python from exiting nor use up a shared thread. After closing, it ends as soon as it is out of `next`.
    """
    wanted: SimpleQueue[Future[object] | None] = SimpleQueue()  # None stops the thread

    def iterate() -> Iterator[object]:
        for item in items:  # noqa: UP028 - `yield from` would close the caller's iterator
            yield item

    def serve() -> None:
        iterator = iterate()  # which calls `iter` with the first `next`, since that too may block or raise
        while (future := wanted.get()) and future.set_running_or_notify_cancel():
            try:
                future.set_result(next(iterator, _END))
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[serve], name="vox-tts-input", daemon=True).start()
    try:
        while True:
            future: Future[object] = Future()
            wanted.put(future)
            item = await asyncio.wrap_future(future)
            if item is _END:
                return
            yield item
    finally:
        wanted.put(None)
