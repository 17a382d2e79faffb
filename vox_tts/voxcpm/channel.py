"""Carrying audio from the worker's thread to the event loops of its readers."""

import asyncio
from collections import defaultdict, deque
from contextlib import suppress

from vox_tts.engine import AudioStream, Samples
from vox_tts.errors import VoxError

Item = Samples | VoxError | None  # audio, the error that ends a stream, or its proper end


class Channel(AudioStream):
    """The audio stream of one job. It belongs to the event loop that made it, and is filled through an `Outbox`."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.closed = False
        self._items: deque[Item] = deque()  # bounded by the runaway cap
        self._arrival: asyncio.Future[None] | None = None  # what a reader awaits while there is no item

    def deliver(self, item: Item) -> None:
        """Add an item, and wake the reader. Call it on the channel's loop."""
        if not self.closed:
            self._items.append(item)
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)

    async def __anext__(self) -> Samples:
        if not self._items and not self.closed:
            self._arrival = self.loop.create_future()
            await self._arrival
        if self.closed:
            raise StopAsyncIteration
        item = self._items.popleft()
        if item is None:
            self.closed = True
            raise StopAsyncIteration
        if isinstance(item, VoxError):
            self.closed = True
            raise item
        return item

    def close(self) -> None:
        """End the stream, which cancels its job. Any thread may call it."""
        if not self.closed:
            self.closed = True
            with suppress(RuntimeError):  # the loop is gone, and the reader with it
                self.loop.call_soon_threadsafe(self._drop_unread)

    def _drop_unread(self) -> None:
        self._items.clear()  # now, and not when the channel is collected
        self.deliver(None)  # wakes a reader that is waiting


class Outbox:
    """The worker's items that are not sent yet. They are gathered by event loop, so that a step wakes each once."""

    def __init__(self) -> None:
        self._items: dict[asyncio.AbstractEventLoop, list[tuple[Channel, Item]]] = defaultdict(list)

    def put(self, channel: Channel, item: Item) -> None:
        self._items[channel.loop].append((channel, item))

    def send(self) -> None:
        while self._items:
            loop, items = self._items.popitem()
            try:
                loop.call_soon_threadsafe(_deliver, items)
            except RuntimeError:  # the loop is gone, and its readers with it
                for channel, _ in items:
                    channel.closed = True


def _deliver(items: list[tuple[Channel, Item]]) -> None:
    for channel, item in items:
        channel.deliver(item)
