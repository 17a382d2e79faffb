"""One reading of a book: its segments, its speakers, and what earlier runs have left for it."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np

from vox_serving.commands.say.adopting import Replay, adopt
from vox_serving.commands.say.books import Book
from vox_serving.commands.say.journal import Journal
from vox_serving.commands.say.keeping import KeptJournal, Recipe
from vox_serving.commands.say.remote import RemoteEngine
from vox_serving.commands.say.script import split_book
from vox_serving.settings import Settings
from vox_tts import BlockingSpeechStream, InvalidRequestError, VoiceStore
from vox_tts.asr.recogniser import Recogniser
from vox_tts.asr.windows import RATE
from vox_tts.audio.decoding import Recording
from vox_tts.engine import Engine, Reference, Samples
from vox_tts.narration.cast import Cast
from vox_tts.narration.client import Client
from vox_tts.narration.opening import with_short_opening
from vox_tts.narration.speaker import Speaker
from vox_tts.narration.timing import Align
from vox_tts.pipeline import NO_WORDS, Pipeline
from vox_tts.request import SpeechOptions, leading_style, style_of
from vox_tts.speech import run_blocking
from vox_tts.text.marks import Marks
from vox_tts.text.segmenting import Layout, TextSegment, WholeText


class Reading:
    """Inside its `journal`, call `prepare`, then `speak`, and read the stream through `chunks`."""

    _text: WholeText
    _cast: Cast

    def __init__(
        self, engine: Engine, settings: Settings, folder: Path, book: Book, options: SpeechOptions, keep: bool
    ) -> None:
        self._book, self._options, self._keep = book, options, keep
        self._remote = remote = engine if isinstance(engine, RemoteEngine) else None
        context, seeded = remote.context() if remote else "", options.seed is not None
        self._replay = Replay(engine, folder, context=context, seeded=seeded)
        self.journal = Journal(engine, folder, context=context, seeded=seeded)
        if keep:
            context, respell = (remote.context(without="pronunciations"), remote.respell) if remote else ("", str)
            self.journal = KeptJournal(engine, folder, context=context, respell=respell)
        self._services = VoiceStore(settings.voices_dir), Recogniser(settings.asr_model, settings.device)
        self._pipeline = Pipeline(self.journal, *self._services, is_shared=False)
        self._recipe: Recipe | None = None

    def prepare(self, redo: Iterable[str]) -> WholeText:
        if self._keep and self._was_kept_with_a_style():
            self._options = replace(self._options, inline_style=True)
        options = self._options
        self._text = text = self._split("paragraphs" if self._keep else "sections")
        if text.is_wordless:
            raise InvalidRequestError(f"{NO_WORDS}.")
        cast = run_blocking(self._pipeline.casting.cast(options, Client(), text.style))
        own = cast.own
        self._cast = Cast(own, self._remote.speaker) if self._remote else cast
        for voice in text.marks.voices:
            run_blocking(self._cast.speaker(voice))
        self.journal.made = self.journal.reused = 0  # a built-in voice's sample is no part of the book
        seed = own.seed
        opening, is_short = self._adopt(may_shorten=not own.is_settled and len(text.all) > 1)
        if self._keep:
            self._recipe = recipe = self._recipe_for(text.style, seed)
            if opening and recipe.opening and opening.clip.digest != recipe.opening.clip.digest:
                self.journal.adopted.clear()  # they are another speaker's
            if not recipe.opening and not own.is_settled:
                recipe.has_short_opening = is_short
            if recipe.has_short_opening and not own.is_settled:
                self._shorten_opening(text)
            recipe.redo(redo, text)
            recipe.set_seeds(text)
            seed, opening = recipe.seed, recipe.opening or opening
            recipe.save()
        elif is_short:
            self._shorten_opening(text)
        self._cast = self._cast.led_by(Speaker(self.journal.info, seed, own.given if own.is_settled else opening))
        return text

    def speak(self, on_segment: Callable[[TextSegment, float], None]) -> BlockingSpeechStream:
        align = self._working_aligner() if self._options.word_timestamps else None
        client = Client(joins_chunks=False)
        return BlockingSpeechStream(
            run_blocking(self._pipeline.read(self._text, self._options, self._cast, client, align, on_segment))
        )

    def chunks(self, stream: BlockingSpeechStream) -> Iterator[Samples]:
        for chunk in stream:
            if self._cast.own.is_settled:
                self._keep_opening()
            yield chunk
        self._keep_opening()  # of a text that ended before it was complete

    def _split(self, layout: Layout) -> WholeText:
        marks = Marks((self._remote or self._pipeline.voices).knows)
        return split_book(self._book, self._options.inline_style, marks, layout)

    def _recipe_for(self, style: str, seed: int) -> Recipe:
        info, options = self.journal.info, replace(self._options, clone_mode=None)
        return Recipe(self.journal.folder, (info.model, info.fingerprint, style_of(options, style), options.seed), seed)

    def _was_kept_with_a_style(self) -> bool:
        """Whether a leading bracket was taken for one. Speaking it now would make all of the book again."""
        bracket = leading_style(self._book.chapters[0].text, inline_style=True)
        if not bracket or self._options.inline_style is not None:
            return False
        return not self._recipe_for(bracket, seed=0).is_new

    def _shorten_opening(self, text: WholeText) -> WholeText:
        if limits := self.journal.info.limits:
            text.all = with_short_opening(text.all, limits)
        return text

    def _adopt(self, may_shorten: bool) -> tuple[Reference | None, bool]:
        """The opening of the run whose segments were adopted, if there was one; and whether to cut for a short one."""
        if not self._replay.files():
            return None, may_shorten
        own = self._shorten_opening(copy(self._text)) if may_shorten else self._text
        ways: list[tuple[Layout, bool]] = [("sections", may_shorten), ("sections", False), ("plain", False)]
        for layout, is_short in dict.fromkeys(ways):
            text = self._shorten_opening(self._split(layout)) if is_short else self._split(layout)
            if self._keep or [each.text for each in text.all] != [each.text for each in own.all]:
                pipeline = Pipeline(self._replay, *self._services, is_shared=False)
                found, reference = run_blocking(adopt(self._replay, pipeline, text, self._options, self._cast))
                if found:
                    self.journal.adopted = found
                    return reference if reference and reference.is_opening else None, is_short
        return None, may_shorten

    def _keep_opening(self) -> None:
        if self._recipe and not self._recipe.opening:
            reference = run_blocking(self._cast.own.next_reference(""))
            if reference and reference.is_opening:
                self._recipe.opening = reference
                self._recipe.save()

    def _working_aligner(self) -> Align:
        """It is tried at once, so that a missing Whisper is not found out after hours of speech."""
        align = self._remote.align if self._remote else self._pipeline.aligner(self._options)
        run_blocking(align(TextSegment("A", "word"), Recording(np.zeros(RATE, np.float32), RATE)))
        return align
