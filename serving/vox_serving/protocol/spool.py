"""Where whole replies are kept, from their first byte until they have been sent or dropped."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, cast

from vox_tts import BusyError
from vox_tts.utils.offloading import offload

# In bytes. The three shares of memory add up to well under the promised 500 MB, since buffers grow in steps and a
# message is copied as it is sent.
MAX_FILE_MEMORY = 200_000_000
MAX_MESSAGE_MEMORY = 150_000_000
_SMALL_MESSAGES_MEMORY = 50_000_000
MAX_DISK = 4_000_000_000

_SMALL_MESSAGE = 2_000_000  # bytes: 20 s of wav
_PIECE_BYTES = 3 * 2**16  # a fraction of a millisecond to send, and whole groups of base64


class ReplyFile:
    """One reply's audio file. An encoder writes to `content`, and `Spool.settle` then counts it."""

    def __init__(self, content: SpooledTemporaryFile[bytes]) -> None:
        self.content = cast(BinaryIO, content)
        self.size = 0
        self.is_in_memory = True
        self._spooled = content

    async def move_to_disk(self) -> None:
        await asyncio.to_thread(self._spooled.rollover)
        self.is_in_memory = False

    async def read(self) -> bytes:
        self.content.seek(0)
        return await offload(self.content.read, unless=self.is_in_memory)

    async def pieces(self) -> AsyncIterator[bytes]:
        """Yield the file from its start, in pieces that are quick to send."""
        self.content.seek(0)
        while piece := await offload(self.content.read, _PIECE_BYTES, unless=self.is_in_memory):
            yield piece
            await asyncio.sleep(0)  # sending never waits for a client that keeps up, and other streams need turns


class Spool:
    """The memory and disk that whole replies share.

    A reply's size isn't known until it is made, and a started one is never cut. So one that outgrows the memory moves
    to a temporary file, and only new ones are refused.
    """

    def __init__(self) -> None:
        self.memory_bytes = 0
        self.disk_bytes = 0
        self._messages: dict[object, int] = {}  # bytes, by connection
        self._message_left = asyncio.Event()

    def check_room(self) -> None:
        """Raise `BusyError` if no new whole reply may begin."""
        if self.disk_bytes > MAX_DISK:
            raise BusyError

    @contextmanager
    def file(self) -> Iterator[ReplyFile]:
        """Yield an empty file, whose room is given back when the block ends."""
        with SpooledTemporaryFile(dir=_disk_folder()) as content:
            file = ReplyFile(content)
            try:
                yield file
            finally:
                self._count(file, -file.size)

    async def settle(self, file: ReplyFile) -> None:
        """Count what has been written to the file, and move it to disk if the memory is then too full."""
        growth = file.content.seek(0, os.SEEK_END) - file.size
        file.size += growth
        self._count(file, growth)
        if file.is_in_memory and self.memory_bytes > MAX_FILE_MEMORY:
            await file.move_to_disk()
            self.memory_bytes -= file.size
            self.disk_bytes += file.size

    async def reserve_message(self, connection: object, size: int) -> None:
        """Wait for the memory to send a file as one WebSocket message, which can't be sent from disk.

        Small ones have room of their own, so that a large one that nobody reads holds up no ordinary sentence.
        A message that is larger than the limit goes when no other large one is held.
        """
        while not self._has_room_for_message(size):
            self._message_left.clear()
            await self._message_left.wait()
        self._messages[connection] = size

    def release_message(self, connection: object) -> None:
        """Give back the memory of this connection's message, if it has one."""
        self._messages.pop(connection, None)
        self._message_left.set()

    def _has_room_for_message(self, size: int) -> bool:
        sizes = self._messages.values()
        if size <= _SMALL_MESSAGE:
            held = sum(other for other in sizes if other <= _SMALL_MESSAGE)
            room = _SMALL_MESSAGES_MEMORY
        else:
            held = sum(other for other in sizes if other > _SMALL_MESSAGE)
            room = MAX_MESSAGE_MEMORY
        return held == 0 or held + size <= room

    def _count(self, file: ReplyFile, change: int) -> None:
        if file.is_in_memory:
            self.memory_bytes += change
        else:
            self.disk_bytes += change


def _disk_folder() -> str | None:
    """The folder for large temporary files, or None for Python's choice. Many systems keep /tmp in memory."""
    if "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK):
        return "/var/tmp"
    return None
