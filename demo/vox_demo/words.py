"""An utterance's words, and their times as the server sends them."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterable
from itertools import chain

from vox_tts import subtitles
from vox_tts.text.segmenting import WholeText
from vox_tts.text.words import Word

SUBTITLE_TYPES: dict[subtitles.SubtitleFormat, str] = {
    "srt": "application/x-subrip; charset=utf-8",
    "vtt": "text/vtt; charset=utf-8",
}


class Words:
    """A text's words, and the times of the first so many.

    The text is split here as the server splits it, so that it can be shown before any of it is timed.
    """

    def __init__(self, text: str) -> None:
        whole = WholeText(text)
        self._text = whole.paragraphs
        untimed: list[Word] = []
        for segment in whole.all:
            untimed.extend(Word(written.word, 0, 0) for written in segment.words)
        sentences = subtitles.sentences(untimed, self._text)
        self._placed = list(chain.from_iterable(sentences))  # every word, with the space before it
        self._timed: list[Word] = []
        self._changed = asyncio.Event()
        self.ended = False  # no more will be timed
        self.problem = ""  # why not

    @property
    def are_timed(self) -> bool:
        """Whether there are words, and all have their times."""
        return bool(self._placed) and len(self._timed) == len(self._placed)

    def add(self, words: Iterable[Word]) -> None:
        """Take the next words' times. A word that is not the next in the text ends the timing."""
        for word in words:
            if not self._is_next(word):
                self.end("The server splits the text in another way. It may be of another version than the demo.")
            if self.ended:
                return
            self._timed.append(word)
        self._changed.set()

    def _is_next(self, word: Word) -> bool:
        index = len(self._timed)
        return index < len(self._placed) and self._placed[index].text == word.word

    def end(self, problem: str = "") -> None:
        """Note that no more will be timed. Only the first call counts."""
        if not self.ended:
            self.ended = True
            self.problem = problem
            self._changed.set()

    async def lines(self) -> AsyncIterator[str]:
        """Yield JSON lines for `words.js`: every word with the space before it, and then their times as those come."""
        yield json.dumps({"words": [(word.space, word.text) for word in self._placed]}) + "\n"
        sent = 0
        while sent < len(self._timed) or not self.ended:
            batch = self._timed[sent:]
            if batch:
                sent += len(batch)
                yield json.dumps({"times": [(word.start_ms, word.end_ms) for word in batch]}) + "\n"
            else:
                self._changed.clear()
                await self._changed.wait()

    def subtitles(self, format: subtitles.SubtitleFormat) -> str:
        return subtitles.compose(self._timed, self._text, format)
