"""One reading of a document: its segments and speakers, and their way from the pipeline into the files."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from vox_tts.asr.windows import RATE
from vox_tts.audio.decoding import Recording
from vox_tts.audio.mp4 import ChapterMark
from vox_tts.audiobook.contents import Choice, Contents, chapter_title
from vox_tts.audiobook.dubbing import Track
from vox_tts.audiobook.folder import SpeechFolder
from vox_tts.audiobook.manifest import Manifest
from vox_tts.audiobook.old_releases import OldNames
from vox_tts.audiobook.output import AudioOutput, SubtitleOutput
from vox_tts.audiobook.report import Progress, Report
from vox_tts.audiobook.source import leading_bracket, split, warnings_on_pronunciations
from vox_tts.documents import Document
from vox_tts.engine import Reference, Samples
from vox_tts.errors import SynthesisError
from vox_tts.narration.cache import SegmentCache
from vox_tts.narration.opening import with_short_opening
from vox_tts.narration.speaker import Speaker
from vox_tts.pipeline import Pipeline
from vox_tts.request import SpeechOptions, style_of
from vox_tts.speech import BlockingSpeechStream, models_of, read_all, run_blocking
from vox_tts.text.segment import TextSegment
from vox_tts.text.segmenting import Layout, WholeText

logger = logging.getLogger(__name__)


class Reading:
    """A document's segments and speakers, as the folder's earlier runs had them. Making one writes nothing.

    The whole text is cut and cast first, and the chapters are chosen last, so that each is the same in any choice.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        document: Document,
        chapters: Choice,
        options: SpeechOptions,
        folder: SpeechFolder,
        redo: Sequence[str],
    ) -> None:
        self._pipeline = pipeline
        self._document = document
        self._folder = folder
        self._has_choice = chapters is not None
        self._marks: list[ChapterMark] = []
        self._reached: deque[TextSegment] = deque()  # by the narrator, and not yet reported as progress
        self._options = run_blocking(pipeline.own_options(options))
        if self._was_kept_with_a_style():
            self._options = replace(self._options, inline_style=True)

        text = self._split("paragraphs")  # for its style and voices, which choose the manifest; that may cut it anew
        self._cast = run_blocking(pipeline.cast(self._options, text.style))
        new_speakers = self._without_openings(text)
        self.manifest = self._open_manifest(text)
        self._whole = self._cut_as_before(text, new_speakers.values())
        self._cast.own.seed = self.manifest.seed
        self._manifests = {speaker: self._resume(speaker, text.style) for speaker in new_speakers}

        self._contents = Contents(document, self._whole, chapters)
        self._written = self._part(self._contents.segments)
        self.manifest.redo(redo, self._written.all)
        self._spoken = run_blocking(pipeline.respell(self._written, self._options))
        self._warnings = tuple(warnings_on_pronunciations(options, [*self._whole.all, *self._written.all]))
        old_names = OldNames(pipeline.engine, options)  # all the options, with those that are left to a server
        first_text = self._whole.all[0].text if self._whole.all else ""
        self.cache = SegmentCache(folder.path, pipeline.engine, self.manifest.redos, old_names, first_text)
        if options.word_timestamps:
            self._try_aligner()

    @property
    def manifest_paths(self) -> set[Path]:
        return {manifest.path for manifest in [self.manifest, *self._manifests.values()]}

    def write(
        self,
        audio_file: AudioOutput,
        subtitle_file: SubtitleOutput | None,
        max_speed: float,
        scratch: Path,
        progress: Callable[[Progress], object] | None,
    ) -> Report:
        """Speak the text into the files."""
        self.manifest.save()  # first, since its seed is in the name of every take
        left_out = tuple(self._contents.left_out())
        for note in left_out:
            logger.info("%s", note)
        if self._has_choice:
            self._make_openings()

        model_rate = self._pipeline.engine.info.sample_rate
        rate = audio_file.rate_for(model_rate)
        options = replace(self._options, sample_rate=rate)
        track = None
        if self._document.cues:  # it gives each cue its speed and rate
            cues = self._document.cues
            track = Track(cues, self._written.all, model_rate, rate, options.speed, max_speed, audio_file.delay)
            options = replace(options, sample_rate=model_rate, speed=1)

        speech = run_blocking(self._pipeline.read(self._spoken, options, self._cast, self.cache, self._on_segment))
        with BlockingSpeechStream(speech) as stream:
            stream_warnings = stream.warnings
            warnings = stream_warnings + self._warnings
            for warning in warnings:
                logger.warning("%s", warning)
            spoken = self._chunks(stream, progress or (lambda _: None))
            chunks = track.place(spoken) if track else (chunk for _, chunk in spoken)
            seconds = audio_file.write(chunks, rate, self._marks, scratch)
        if subtitle_file and track:
            subtitle_file.write_dubbed(track.placed)
        elif subtitle_file:
            if stream.warnings != stream_warnings:
                raise SynthesisError(f"{audio_file.path} is written, but not its subtitles: {stream.warnings[-1]}")
            subtitle_file.write(stream.words, self._written.paragraphs)
        self.manifest.finish_redos()

        total = sum(bool(segment.text) for segment in self._spoken.all)
        made = min(self.cache.made, total)  # an opening may be of a chapter that was not chosen
        return Report(
            seconds,
            model=", ".join(models_of(speech)),
            made=made,
            reused=total - made,
            pruned=0,
            seed=None if self._folder.was_resumed(self.cache.used) else stream.seed,
            warnings=warnings,
            left_out=left_out,
            cues=tuple(track.placed) if track else (),
        )

    def unverified(self) -> Iterator[str]:
        """Yield a line for each segment that was written although it failed its check."""
        for chapter in self._contents.chosen:
            for segment in chapter.segments:
                problem = self.cache.unverified.get(segment.text)
                if problem:
                    place = f"Cue {segment.cue}" if segment.cue else f"Chapter {chapter}"
                    yield f'{place}: "{segment.text}" {problem}'

    def _part(self, segments: Iterable[TextSegment]) -> WholeText:
        """Return the text with only these segments, each with its own text as its `written_text`."""
        return self._whole.only(replace(segment, written_text=segment.text) for segment in segments)

    def _make_openings(self) -> None:
        """Give each new speaker the opening that it has in the whole book, which need not be in the chosen chapters."""
        options = replace(self._options, word_timestamps=False)
        for segment in self._whole.all:
            if all(speaker.is_settled for speaker in self._manifests):
                return
            speaker = run_blocking(self._cast.speaker(segment.voice))
            if not speaker.is_settled:
                text = run_blocking(self._pipeline.respell(self._part([segment]), options))
                speech = run_blocking(self._pipeline.read(text, options, self._cast, self.cache, on_segment=None))
                run_blocking(read_all(speech))
                run_blocking(speaker.next_reference(style=""))

    def _split(self, layout: Layout) -> WholeText:
        return split(self._document, self._options, self._pipeline.knows_voice, layout)

    def _without_openings(self, text: WholeText) -> dict[Speaker, set[str | None]]:
        """Return the speakers that were given no voice, each with the values of a segment's `voice` that mean it.

        Every speaker is found now, so that a wrong name leaves nothing behind.
        """
        speakers: dict[Speaker, set[str | None]] = {}
        for voice in [None, *text.marks.voices]:
            speaker = run_blocking(self._cast.speaker(voice))
            # The base model's opening is cut as in earlier releases, without regard to [voice:default].
            if not speaker.is_settled and (voice is None or speaker.lora):
                speakers.setdefault(speaker, set()).add(voice)
        return speakers

    def _resume(self, speaker: Speaker, leading_style: str) -> Manifest:
        """Give a speaker the opening that earlier runs had, and return the manifest which keeps that."""
        manifest = self.manifest
        if speaker.lora:  # under the seed that its takes have, whether that was given or drawn
            name = Manifest.name_for(
                self._pipeline.engine.info, self._style(leading_style), manifest.seed, speaker.lora
            )
            path = self._folder.path / name
            manifest = Manifest.read(path) if path.exists() else Manifest(path, manifest.seed)
        if manifest.opening:
            speaker.resume(manifest.opening)
        speaker.on_opening = partial(_record_opening, manifest)
        return manifest

    def _cut_as_before(self, text: WholeText, new_speakers: Iterable[set[str | None]]) -> WholeText:
        """Return the text in the segments that the manifest asks for."""
        if self.manifest.layout != "paragraphs":
            text = self._split(self.manifest.layout)
        limits = self._pipeline.engine.info.limits
        if limits and self.manifest.has_short_opening:
            for voices in new_speakers:
                text.all = with_short_opening(text.all, limits, voices)
        return text

    def _style(self, leading_style: str) -> str:
        return style_of(replace(self._options, clone_mode=None), leading_style)

    def _manifest_path(self, leading_style: str) -> Path:
        name = Manifest.name_for(self._pipeline.engine.info, self._style(leading_style), self._options.seed)
        return self._folder.path / name

    def _open_manifest(self, text: WholeText) -> Manifest:
        """Return an earlier run's manifest, or a new one."""
        path = self._manifest_path(text.style)
        if path.exists():
            return Manifest.read(path)
        if self._folder.has_old_stopped_run:  # its segments ran over paragraphs, and would not recur otherwise
            return Manifest(path, self._cast.own.seed, layout="sections")
        # Cues are short already, and the cut would move with their order.
        return Manifest(path, self._cast.own.seed, has_short_opening=len(text.all) > 1 and not self._document.cues)

    def _was_kept_with_a_style(self) -> bool:
        """Whether an earlier run took a leading bracket for a style. Speaking it now would make all the book again."""
        if self._options.inline_style is not None:
            return False
        bracket = leading_bracket(self._document)
        return bool(bracket) and self._manifest_path(bracket).exists()

    def _try_aligner(self) -> None:
        """Time one word, so that a missing Whisper is not found out after hours of speech."""
        align = self._pipeline.aligner(self._options)
        silence = Recording(np.zeros(RATE, np.float32), RATE)
        run_blocking(align(TextSegment("A", "word"), silence))

    def _on_segment(self, segment: TextSegment, start: float) -> None:
        if segment.chapter:
            self._marks.append(ChapterMark(chapter_title(segment), start))
        self._reached.append(segment)

    def _chunks(
        self, stream: BlockingSpeechStream, progress: Callable[[Progress], object]
    ) -> Iterator[tuple[TextSegment, Samples]]:
        """Yield the stream's audio, each chunk with the latest segment that has begun, while reporting progress."""
        state = Progress(done=0, total=len(self._spoken.all), chapter=None)
        segment = TextSegment("", "paragraph")  # for a pause at the very start

        def report() -> None:
            nonlocal state, segment
            while self._reached:
                segment = self._reached.popleft()
                state = replace(state, done=state.done + 1, chapter=chapter_title(segment) or state.chapter)
                progress(state)

        progress(state)
        for chunk in stream:
            report()
            yield segment, chunk
        self._record_last_openings()
        report()

    def _record_last_openings(self) -> None:
        """Record what there is of each opening, if the text ended before a segment needed all of it."""
        for speaker, manifest in self._manifests.items():
            if speaker.is_settled:
                continue
            opening = run_blocking(speaker.next_reference(style=""))
            if opening and not manifest.opening:
                _record_opening(manifest, opening)


def _record_opening(manifest: Manifest, opening: Reference) -> None:
    """Put a speaker in its manifest. A take's name doesn't tell its opening, so only this keeps them alike."""
    manifest.opening = opening
    manifest.save()
