"""Text that is spoken while it is still being written."""

import asyncio
import copy
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import replace

import regex

from vox_tts.request import is_visible, leading_style
from vox_tts.text.dividing import joined_if_short
from vox_tts.text.marks import Marks
from vox_tts.text.segmenting import BRIEF_CHARACTERS, Segmenter, TextSegment
from vox_tts.text.writing import CLAUSE_MARKS, CLOSERS, SPEAKABLE, STOPS
from vox_tts.utils.offloading import offload

# A sentence is known to have ended only when the next one begins. A writer that stops for this long after what looks
# like an end, as a chat model does to call a tool, is not waited for.
PATIENCE_SECONDS = 0.4

_FLUSH = ""  # among the texts that are unread

_MAY_GO_ON = regex.compile(r"(?ri)\d[.,:．，：]|www\.|https?:")  # at the text's end: "3." may become "3.50"
_END_OF_SAID = regex.compile(rf"^[\p{{M}}{STOPS}{CLAUSE_MARKS}{CLOSERS}]*+ ?\(?")  # a bracket would open a style


class LiveText:
    """Written bit by bit, and read once, as segments. Writing never waits, so the writer must bound it."""

    is_live = True

    def __init__(self, *, by_clause: bool = False, knows_voice: Callable[[str], bool] = lambda _: False) -> None:
        self.marks = Marks(knows_voice, is_live=True)
        self.length = self._flushed = 0  # characters written so far, and by the last flush
        self._is_blank, self._has_words = True, False
        self.style = ""
        self.unverified: set[str] = set()  # languages in which `verify` could judge only the sound
        self._unread: deque[str] = deque()
        self._ended = False
        self._changed = asyncio.Event()
        self._segmenter = Segmenter(self.marks, by_sentence=True, by_clause=by_clause)
        self._said_early: deque[str] = deque()  # the letters of segments that the segmenter still holds

    @property
    def skipped_lines(self) -> int:
        return self._segmenter.skipped_lines

    @property
    def is_wordless(self) -> bool:
        """Whether it has had something visible, and yet given no segment."""
        return not (self._is_blank or self._has_words)

    def write(self, text: str) -> None:
        if text:
            self.length += len(text)
            self._is_blank = self._is_blank and not is_visible(text)
            self._unread.append(text)
            self._changed.set()

    def flush(self) -> None:
        """Have what has been written spoken, without waiting for the end of its sentence."""
        if self.length > self._flushed:
            self._flushed = self.length
            self._unread.append(_FLUSH)
            self._changed.set()

    def end(self) -> None:
        self._ended = True
        self._changed.set()

    async def parts(self) -> AsyncIterator[str]:
        """Instead of segments: all that is unread, as far as each flush and the end."""
        texts: list[str] = []
        while (text := await self._read()) is not None:
            texts.append(text)
            if text == _FLUSH:
                yield "".join(texts)
                texts.clear()
        yield "".join(texts)

    async def read_style(self, inline_style: bool | None) -> None:
        """Moves the leading `(description)`, if there is one, from the text to `style`."""
        text = ""
        while (style := leading_style(text, inline_style)) is None and (more := await self._read()) is not None:
            # An open bracket is waited for no longer.
            if more == _FLUSH and leading_style(text + "A", inline_style) is None:
                self._unread.appendleft(_FLUSH)
                break
            text += more
        self.style = style or ""
        if rest := text[len(self.style) :]:
            self._unread.appendleft(rest)

    async def segments(self, shortest: float = 0) -> AsyncIterator[TextSegment]:
        """A word or two of under `shortest` milliseconds joins a neighbour that is there, and waits for none."""
        batches, ready = self._batches(), deque[TextSegment]()

        async def take_in() -> None:
            """Waits only while nothing is ready."""
            while not ready or (shortest and len(ready) < 2 and (self._unread or self._ended)):
                if (batch := await anext(batches, None)) is None:
                    return
                ready.extend(batch)

        await take_in()
        while ready:
            segment = ready.popleft()
            if ready and (both := joined_if_short(segment, ready[0], shortest)):
                ready[0] = both
            else:
                yield segment
            await take_in()

    async def _batches(self) -> AsyncIterator[list[TextSegment]]:
        """The segments that each arrival of text, or pause in it, completes."""
        tail = ""
        while True:
            if tail and await self._has_paused() and not _MAY_GO_ON.match(tail):
                yield await asyncio.to_thread(self._guess)
            if (text := await self._read()) is None:
                break
            tail = text and (tail + text)[-len("https:") :]
            yield await offload(self._feed, text, unless=len(text) <= BRIEF_CHARACTERS)
        yield await asyncio.to_thread(lambda: self._unsaid(self._segmenter.finish()))

    async def _read(self) -> str | None:
        """All that has come since the last call, up to a flush; or that flush; or None at the end."""
        await self._arrival()
        if not self._unread:
            return None
        texts = [self._unread.popleft()]
        while self._unread and _FLUSH not in (texts[0], self._unread[0]):
            texts.append(self._unread.popleft())
        return "".join(texts)

    async def _arrival(self) -> None:
        while not (self._unread or self._ended):
            self._changed.clear()
            await self._changed.wait()

    async def _has_paused(self) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self._arrival()
        return not (self._unread or self._ended)

    def _feed(self, text: str) -> list[TextSegment]:
        return self._unsaid(self._segmenter.flush() if text == _FLUSH else self._segmenter.feed(text))

    def _guess(self) -> list[TextSegment]:
        """What a new sentence would complete. A copy is asked, so that the real text reads as if it never paused."""
        if not (completed := copy.deepcopy(self._segmenter).feed(" The A")):
            return []
        guessed = self._unsaid(completed)
        self._said_early = deque(_letters(segment.text) for segment in completed)
        return guessed

    def _unsaid(self, segments: list[TextSegment]) -> list[TextSegment]:
        """Where a segment is not what was guessed, it is better repeated than lost."""
        kept = []
        for segment in segments:
            letters, said = _letters(segment.text), self._said_early.popleft() if self._said_early else ""
            if letters and said.startswith(letters):
                continue
            if said and letters.startswith(said):  # the sentence went on after all
                last_said = list(SPEAKABLE.finditer(segment.text))[len(said) - 1]
                rest = _END_OF_SAID.sub("", segment.text[last_said.end() :], count=1)
                segment = replace(segment, text=rest, pause_before=None, opens_scene=False)
            kept.append(segment)
        self._has_words |= bool(kept)
        return kept


def _letters(text: str) -> str:
    return "".join(SPEAKABLE.findall(text))
