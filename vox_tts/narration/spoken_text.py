"""From segments as they were written to segments as they are spoken: respelled, checked and normalized."""

import asyncio
from collections.abc import AsyncIterator

from vox_tts.engine import Engine
from vox_tts.errors import InvalidRequestError
from vox_tts.narration.job import NarrationJob
from vox_tts.narration.pauses import charged_seconds
from vox_tts.text.normalizing import Normalizer
from vox_tts.text.pronouncing import Pronouncer
from vox_tts.text.segment import TextSegment
from vox_tts.text.segmenting import WholeText
from vox_tts.utils.offloading import offload


def respelled(text: WholeText, pronouncer: Pronouncer, engine: Engine | None) -> WholeText:
    """Return a copy of a whole text with its pronunciations, or refuse it for a bad mark or what `engine` can't say."""
    if text.marks.refusal:
        raise InvalidRequestError(text.marks.refusal, "input")
    return text.only(part for segment in text.all for part in _respelled_segment(segment, pronouncer, engine))


async def spoken_segments(job: NarrationJob, engine: Engine) -> AsyncIterator[TextSegment]:
    """Yield a job's segments, normalized one at a time so that the first audio doesn't wait for the last sentence.

    A whole text is `respelled` already. Live text is respelled here, and its pauses are charged, as it comes.
    """
    options = job.options
    normalize = Normalizer(options.language)
    limits = engine.info.limits
    shortest = 1000 * limits.shortest_seconds if limits else 0
    previous = None
    async for written in job.text.segments(shortest):
        parts = [written]
        if job.text.is_live:
            job.client.allowance.spend(silence=charged_seconds(previous, written))
            previous = written
            parts = await offload(_respelled_segment, written, job.pronouncer, engine, unless=not job.pronouncer)
        for part in parts:
            if options.normalize:
                part = await asyncio.to_thread(normalize, part)
            yield part.for_speed(float(options.speed))


def _respelled_segment(segment: TextSegment, pronouncer: Pronouncer, engine: Engine | None) -> list[TextSegment]:
    parts = pronouncer.segments(segment) if pronouncer else [segment]
    for part in parts:
        if engine and part.text:
            engine.check(part.text)
    return parts
