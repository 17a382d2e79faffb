"""An utterance's words, and their times as the server sends them."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterable

from vox_tts import subtitles
from vox_tts.text.segmenting import WholeText
from vox_tts.text.words import Word

SUBTITLE_TYPES: dict[subtitles.SubtitleFormat, str] = {
    "srt": "application/x-subrip; charset=utf-8",
    "vtt": "text/vtt; charset=utf-8",
}


class Words:
    """The text is split here as the server splits it, so that it can be shown before any of it is timed."""

    def __init__(self, text: str) -> None:
        whole = WholeText(text)
        self._text = whole.paragraphs
        untimed = [Word(written.word, 0, 0) for segment in whole.all for written in segment.words]
        self._placed = [word for sentence in subtitles.sentences(untimed, self._text) for word in sentence]
        self._timed: list[Word] = []
        self._news = asyncio.Event()
        self.ended = False  # no more will be timed
        self.problem = ""

    @property
    def are_timed(self) -> bool:
        return len(self._timed) == len(self._placed) > 0

    def add(self, words: Iterable[Word]) -> None:
        for word in words:
            place = len(self._timed)
            if [word.word] != [own.text for own in self._placed[place : place + 1]]:
                self.end("The server splits the text in another way. It may be of another version than the demo.")
            if self.ended:
                return
            self._timed.append(word)
        self._news.set()

    def end(self, problem: str = "") -> None:
        if not self.ended:
            self.ended, self.problem = True, problem
            self._news.set()

    async def lines(self) -> AsyncIterator[str]:
        """JSON for `words.js`: every word with the space before it, and then their times as those come."""
        yield json.dumps({"words": [(word.space, word.text) for word in self._placed]}) + "\n"
        given = 0
        while given < len(self._timed) or not self.ended:
            if batch := self._timed[given:]:
                given += len(batch)
                yield json.dumps({"times": [(word.start_ms, word.end_ms) for word in batch]}) + "\n"
            else:
                self._news.clear()
                await self._news.wait()

    def subtitles(self, format: subtitles.SubtitleFormat) -> str:
        return subtitles.compose(self._timed, self._text, format)
