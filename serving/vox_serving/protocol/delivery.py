"""From a stream of samples to the bytes that a request asked for, over HTTP or a WebSocket."""

import io
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from typing import Literal

from vox_serving.protocol.record import Record
from vox_tts import SpeechStream, Word
from vox_tts.audio.encoding import Format, StreamEncoder, file_encoder
from vox_tts.audio.shaping import BRIEF_SAMPLES
from vox_tts.speech import next_chunk, timing_of
from vox_tts.utils.offloading import FIRST_AUDIO, LATER_AUDIO, offload

Mode = Literal["whole", "audio", "sse"]


@dataclass(frozen=True)
class Delivery:
    format: Format
    mode: Mode
    warnings: tuple[str, ...]  # the body's fields that are not honoured


async def encode_stream(stream: SpeechStream, format: Format, record: Record) -> AsyncIterator[bytes]:
    """Never empty bytes. Each call of a codec runs in a thread, one after another."""
    is_pcm, threads = not format.codec, FIRST_AUDIO
    encoder = await offload(StreamEncoder, format, stream.sample_rate, unless=is_pcm, to=threads)
    while (chunk := await next_chunk(stream)) is not None:
        data = await offload(encoder.push, chunk, unless=is_pcm and len(chunk) <= BRIEF_SAMPLES, to=threads)
        record.add_audio(len(chunk) / stream.sample_rate)
        if data:
            threads = LATER_AUDIO
            yield data
    if data := await offload(encoder.flush, unless=is_pcm, to=threads):
        yield data


async def encode_file(stream: SpeechStream, format: Format, record: Record) -> tuple[bytes, float]:
    """The file and its seconds. Only the file is held: an hour of samples is 700 MB."""
    file, samples, is_pcm = io.BytesIO(), 0, not format.codec
    encoder = await offload(file_encoder, format, stream.sample_rate, file, unless=is_pcm, to=LATER_AUDIO)
    while (chunk := await next_chunk(stream)) is not None:
        await offload(encoder.write, chunk, unless=is_pcm and len(chunk) <= BRIEF_SAMPLES, to=LATER_AUDIO)
        samples += len(chunk)
    await offload(encoder.finish, unless=is_pcm, to=LATER_AUDIO)
    record.add_audio(seconds := samples / stream.sample_rate)
    return file.getvalue(), seconds


async def all_words(stream: SpeechStream) -> list[dict[str, object]] | None:
    """Of a stream that has been read out, once they are timed. None if they were not asked for."""
    if not (timing := timing_of(stream)):
        return None
    await timing.finish()
    return as_json(stream.words)


def as_json(words: Iterable[Word]) -> list[dict[str, object]]:
    return [word._asdict() for word in words]
