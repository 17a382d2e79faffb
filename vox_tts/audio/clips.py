"""Reading the clips that people send to be cloned: their limits, advice on them, and their cache."""

import asyncio
import hashlib
import threading
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from cachetools import LRUCache, cachedmethod

from vox_tts.audio.decoding import (
    CODEC_PADDING_SECONDS,
    AudioSource,
    BadAudioError,
    Recording,
    TooLongError,
    decode,
    read_source,
)
from vox_tts.engine import Clip, Samples
from vox_tts.errors import BusyError

# A clip is measured without the long quiet at its ends.
MIN_SECONDS = 1
MAX_SECONDS = 60
_MAX_FILE_SECONDS = 120  # with that quiet
MIN_GOOD_SECONDS = 5  # these two are OpenBMB's advice
MAX_GOOD_SECONDS = 30

CACHE_BYTES = 120 * 10**6  # half an hour of clips at 16 kHz
MAX_BACKLOG = 64  # clips being decoded, or waiting to be

_SILENCE = 1e-3  # peak, -60 dBFS: a muted microphone still has its hiss
_LIMITS = f"a clip must be {MIN_SECONDS} to {MAX_SECONDS} s of speech"


class HashedFile(bytes):
    """A file's bytes with their digest, so that the requests that share them need not hash them again."""

    def __init__(self, data: bytes) -> None:
        self.digest = hashlib.sha256(data).digest()


def clip_cache() -> LRUCache[Hashable, Clip]:
    """Return a cache that is bounded by its clips' bytes. Threads that share it need a lock."""
    return LRUCache(CACHE_BYTES, getsizeof=lambda clip: clip.samples.nbytes)


class ClipReader:
    """Turns `ref_audio` into clips, and caches them by their content.

    All decoding is done on one thread of the reader's own, so that a burst of new clips holds up no stream.
    """

    def __init__(self, sample_rate: int) -> None:
        self._sample_rate = sample_rate
        self._clips = clip_cache()
        self._clips_lock = threading.Lock()
        self._decoder = ThreadPoolExecutor(1, "clips")
        self._backlog = threading.Semaphore(MAX_BACKLOG)

    async def read(self, source: AudioSource) -> Clip:
        """Return the clip. One that is not cached is refused with a `BusyError` if too many are waiting."""
        data, digest = await asyncio.to_thread(_read_and_hash, source)
        with self._clips_lock:
            clip = self._clips.get(digest)
        if clip is not None:
            return clip
        if not self._backlog.acquire(blocking=False):
            raise BusyError
        decoding = self._decoder.submit(self._decode, data, digest)
        decoding.add_done_callback(lambda _: self._backlog.release())
        return await asyncio.wrap_future(decoding)

    @cachedmethod(lambda self: self._clips, key=lambda self, data, digest: digest, lock=lambda self: self._clips_lock)
    def _decode(self, data: bytes, digest: bytes) -> Clip:
        """Decode a clip, unless a request ahead in the backlog had the same one."""
        return decode_clip(data, self._sample_rate)


def _read_and_hash(source: AudioSource) -> tuple[bytes, bytes]:
    data = read_source(source, "ref_audio")
    if isinstance(data, HashedFile):
        return data, data.digest
    return data, hashlib.sha256(data).digest()


def decode_clip(data: bytes, sample_rate: int) -> Clip:
    recording = accept(data, "ref_audio")
    return Clip(recording.resampled(sample_rate), advice_on(recording))


def accept(source: AudioSource, param: str) -> Recording:
    """Decode a recording, and refuse it unless it is fit to clone. `param` names it in an error."""
    try:
        recording = decode(read_source(source, param), _MAX_FILE_SECONDS)
        _check_speech(recording)
    except TooLongError as error:
        raise BadAudioError(f"is too long; {_LIMITS}").about(param) from error
    except BadAudioError as error:
        raise error.about(param) from error
    return recording


def _check_speech(recording: Recording) -> None:
    seconds = speech_seconds(recording)
    if seconds < MIN_SECONDS:
        trimmed = " without the quiet at its ends" if seconds < recording.seconds else ""
        raise BadAudioError(f"is {seconds:.2f} s long{trimmed}; {_LIMITS}")
    if is_silent(recording.samples):
        raise BadAudioError(f"is silent; {_LIMITS}")
    if seconds > MAX_SECONDS + CODEC_PADDING_SECONDS:
        raise TooLongError


def speech_seconds(recording: Recording) -> float:
    """Return a recording's length without the long quiet at its ends."""
    return (recording.speech.stop - recording.speech.start) / recording.rate


def advice_on(recording: Recording) -> tuple[str, ...]:
    """Return what would make the recording a better clip to clone."""
    advice = []
    seconds = speech_seconds(recording)
    if not MIN_GOOD_SECONDS <= round(seconds, 1) <= MAX_GOOD_SECONDS:
        advice.append(f"the clip is {seconds:.1f} s long: {MIN_GOOD_SECONDS} to {MAX_GOOD_SECONDS} s clones best")
    if is_clipped(recording.samples):
        advice.append("the clip has clipping, which a clone will copy: record it at a lower level")
    if recording.speech.ends_abruptly:
        advice.append("the clip ends abruptly, which can leak into the speech: end it after a whole word")
    return tuple(advice)


def is_silent(samples: Samples) -> bool:
    return bool(np.abs(samples).max(initial=0) < _SILENCE)


def is_clipped(samples: Samples) -> bool:
    """Whether over one sample in a thousand is at full scale. A recording that was only normalized has a handful."""
    return bool(np.count_nonzero(np.abs(samples) >= 0.99) > len(samples) / 1000)
