"""Text that is spoken while it is still being written."""

import asyncio
import copy
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace

import regex

from vox_tts.offloading import offload
from vox_tts.request import leading_style
from vox_tts.text.segmenting import BRIEF_CHARACTERS, Passage, Segmenter
from vox_tts.text.writing import CLAUSE_MARKS, CLOSERS, SPEAKABLE, STOPS

# A sentence is known to have ended only when the next one begins. A writer that stops for this long after what looks
# like an end, as a chat model does to call a tool, is not waited for.
PATIENCE_SECONDS = 0.4

_OPEN_NUMBER = regex.compile(r"\d[.,:．]")  # "3." may become "3.50"
_END_OF_SAID = regex.compile(rf"^[\p{{M}}{STOPS}{CLAUSE_MARKS}{CLOSERS}]*+ ?\(?")  # a bracket would open a style


class LiveText:
    """Written in any pieces, and read once, as passages. Writing never waits, so the writer must bound it."""

    def __init__(self, *, by_clause: bool = False) -> None:
        self.length = 0  # characters written so far
        self._unread: deque[str] = deque()
        self._ended = False
        self._changed = asyncio.Event()
        self._segmenter = Segmenter(by_sentence=True, by_clause=by_clause)
        self._said_early = 0  # letters and digits that the segmenter still holds

    @property
    def skipped_lines(self) -> int:
        return self._segmenter.skipped_lines

    def write(self, text: str) -> None:
        if text:
            self.length += len(text)
            self._unread.append(text)
            self._changed.set()

    def end(self) -> None:
        self._ended = True
        self._changed.set()

    async def whole(self) -> str:
        """All that is unread, once it has ended."""
        parts = []
        while text := await self._read():
            parts.append(text)
        return "".join(parts)

    async def take_style(self) -> str:
        """Removes and returns the leading `(description)`, if there is one."""
        text = ""
        while (style := leading_style(text)) is None and (more := await self._read()):
            text += more
        if rest := text[len(style or "") :]:
            self._unread.appendleft(rest)
        return style or ""

    async def passages(self) -> AsyncIterator[Passage]:
        tail = ""
        while True:
            if tail and await self._has_paused() and not _OPEN_NUMBER.fullmatch(tail):
                for passage in await asyncio.to_thread(self._guess):
                    yield passage
            if not (text := await self._read()):
                break
            tail = (tail + text)[-2:]
            for passage in await offload(self._feed, text, unless=len(text) <= BRIEF_CHARACTERS):
                yield passage
        for passage in await asyncio.to_thread(lambda: self._unsaid(self._segmenter.finish())):
            yield passage

    async def _read(self) -> str:
        """All that has come since the last call; empty only at the end."""
        await self._arrival()
        text = "".join(self._unread)
        self._unread.clear()
        return text

    async def _arrival(self) -> None:
        while not (self._unread or self._ended):
            self._changed.clear()
            await self._changed.wait()

    async def _has_paused(self) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self._arrival()
        return not (self._unread or self._ended)

    def _feed(self, text: str) -> list[Passage]:
        return self._unsaid(self._segmenter.feed(text))

    def _guess(self) -> list[Passage]:
        """What a new sentence would complete. A copy is asked, so that the real text reads as if it never paused."""
        said = self._said_early
        guessed = self._unsaid(completed := copy.deepcopy(self._segmenter).feed(" A"))
        self._said_early = max(said, sum(len(SPEAKABLE.findall(passage.text)) for passage in completed))
        return guessed

    def _unsaid(self, passages: list[Passage]) -> list[Passage]:
        kept = []
        for passage in passages:
            letters = [found.start() for found in SPEAKABLE.finditer(passage.text)]
            said = min(self._said_early, len(letters))
            self._said_early -= said
            if not said:
                kept.append(passage)
            elif said < len(letters):  # the guess was wrong, and the sentence goes on
                rest = passage.text[letters[said - 1] + 1 :]
                kept.append(replace(passage, text=_END_OF_SAID.sub("", rest, count=1)))
        return kept
