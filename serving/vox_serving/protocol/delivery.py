"""From a stream of samples to the bytes that a request asked for, over HTTP or a WebSocket."""

from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from typing import Literal

from vox_serving.protocol.record import Record
from vox_serving.protocol.spool import ReplyFile, Spool
from vox_tts import SpeechStream, Word
from vox_tts.audio.encoding import Format, StreamEncoder, file_encoder
from vox_tts.audio.shaping import BRIEF_SAMPLES
from vox_tts.speech import models_of, next_chunk, timing_of
from vox_tts.utils.offloading import FIRST_AUDIO, LATER_AUDIO, offload

Mode = Literal["whole", "audio", "sse"]


@dataclass(frozen=True)
class Delivery:
    """How a request's speech is sent: in which format, and whole, as streamed bytes or as events."""

    format: Format
    mode: Mode
    warnings: tuple[str, ...]  # the body's fields that are not honoured


async def encode_stream(stream: SpeechStream, format: Format, record: Record) -> AsyncIterator[bytes]:
    """Yield the speech in `format` as it is made, and never empty bytes.

    Each call of a codec runs in a thread, one after another: in the pool for first audio, until there has been some.
    """
    record.models.update(models_of(stream))
    is_pcm = not format.codec
    pool = FIRST_AUDIO
    encoder = await offload(StreamEncoder, format, stream.sample_rate, unless=is_pcm, to=pool)
    while (chunk := await next_chunk(stream)) is not None:
        is_brief = is_pcm and len(chunk) <= BRIEF_SAMPLES
        data = await offload(encoder.push, chunk, unless=is_brief, to=pool)
        record.add_audio(len(chunk) / stream.sample_rate)
        if data:
            pool = LATER_AUDIO
            yield data
    data = await offload(encoder.flush, unless=is_pcm, to=pool)
    if data:
        yield data


async def encode_file(stream: SpeechStream, format: Format, record: Record, spool: Spool, file: ReplyFile) -> float:
    """Write the speech to one of the spool's files, and return its seconds. No samples are held: an hour is 700 MB."""
    record.models.update(models_of(stream))
    is_pcm = not format.codec
    samples = 0
    encoder = await offload(file_encoder, format, stream.sample_rate, file.content, unless=is_pcm, to=LATER_AUDIO)
    while (chunk := await next_chunk(stream)) is not None:
        is_brief = is_pcm and file.is_in_memory and len(chunk) <= BRIEF_SAMPLES
        await offload(encoder.write, chunk, unless=is_brief, to=LATER_AUDIO)
        await spool.settle(file)
        samples += len(chunk)
    await offload(encoder.finish, unless=is_pcm and file.is_in_memory, to=LATER_AUDIO)
    await spool.settle(file)
    seconds = samples / stream.sample_rate
    record.add_audio(seconds)
    return seconds


def what_spoke(stream: SpeechStream) -> str:
    """Return the name of the model or the LoRA that speaks a stream, or several with commas between them."""
    return ", ".join(models_of(stream))


async def all_words(stream: SpeechStream) -> list[dict[str, object]] | None:
    """Return the words of a stream that has been read out, once they are timed. None if they were not asked for."""
    timing = timing_of(stream)
    if not timing:
        return None
    await timing.finish()
    return as_json(stream.words)


def as_json(words: Iterable[Word]) -> list[dict[str, object]]:
    return [word._asdict() for word in words]
