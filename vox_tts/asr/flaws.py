"""Checks on the sound of speech, for flaws that its transcript would not show."""

from collections.abc import Iterable
from itertools import groupby

import numpy as np
import regex

from vox_tts.audio.clips import is_clipped, is_silent
from vox_tts.audio.decoding import Recording
from vox_tts.engine import Samples
from vox_tts.text.segment import TextSegment
from vox_tts.text.writing_systems import DIRECTIVE, STOPS, milliseconds

# The speech's length, as a multiple of the estimate for its text, which is for an unhurried reader.
_SHORTEST = 0.3
_LONGEST = 2.5
_DOUBLED = 1.4  # from here on, it may have been said twice
_SPARE_SECONDS = 2  # for the silence around the speech, and again for each laugh or sigh

_FRAME_SECONDS = 0.05
_LONGEST_LULL_SECONDS = 3  # of silence or of steady noise
_STEADY_DB = 6  # speech swings by tens within a second
_QUIET_DB = -40  # against the loudest frame
_SPEAKING_DB = -20  # likewise
_BREATH_FRAMES = 5  # what is left at each end of a pause that the text asked for

# Repeats are found with probes: short stretches of the audio, which are looked for in the rest of it.
_PROBE_RATE = 16_000
_PROBE_SAMPLES = _PROBE_RATE // 20  # 50 ms, so that most probes lie within one chunk of a stream
_PROBES = 24
_PEAK_CORRELATION = 0.8  # a lower peak is not looked at
_COPY_CORRELATION = 0.99  # a copy keeps this through mp3, and a word that is said again does not reach it
_COPIED_SHARE = 0.2  # of the probes

_SENTENCE_END = regex.compile(rf"[{STOPS}\n]")


def flaws(text: str, recording: Recording, speed: float = 1) -> list[str]:
    """Describe each thing that is wrong with the sound of `recording`, which should say `text` at `speed`."""
    if is_silent(recording.samples):
        return ["silent"]
    seconds = recording.seconds
    expected_seconds = milliseconds(DIRECTIVE.sub(" ", text)) / 1000 / speed
    spare_seconds = _SPARE_SECONDS * (1 + len(DIRECTIVE.findall(text))) / min(speed, 1)
    lull_seconds = _LONGEST_LULL_SECONDS / min(speed, 1)
    levels = _levels(recording)
    pause_seconds = _longest_pause(levels)
    # A model with a fixed seed may say the same sentence with the same samples.
    may_repeat = _repeats_a_sentence(text) and seconds < _DOUBLED * expected_seconds

    found = []
    if is_clipped(recording.samples):
        found.append("clipped")
    if not may_repeat and _copied_share(recording) >= _COPIED_SHARE:
        found.append("the audio repeats itself")
    if seconds < _SHORTEST * expected_seconds:
        found.append(f"too short for the text ({seconds:.1f} s)")
    if seconds > _LONGEST * expected_seconds + spare_seconds:
        found.append(f"too long for the text ({seconds:.1f} s)")
    if pause_seconds > lull_seconds:
        found.append(f"a silence of {pause_seconds:.1f} s within the speech")
    if _has_steady_noise(levels, lull_seconds):
        found.append("a steady noise beside the speech")
    return found


def ends_abruptly(recording: Recording) -> bool:
    """Whether the last frame is as loud as speech."""
    last_level = _levels(recording)[-1:]  # empty if there is no whole frame
    return bool(np.any(last_level > _SPEAKING_DB))


def sounding_seconds(recording: Recording) -> float:
    """Return the recording's length without its pauses and the quiet at its ends."""
    return _FRAME_SECONDS * int(np.count_nonzero(_levels(recording) > _SPEAKING_DB))


def without_pauses(recording: Recording, segments: Iterable[TextSegment]) -> Recording:
    """Shorten the pauses that the text asks for, which would count as flaws, and in which Whisper makes up words.

    Each is taken to be the silence nearest to it in length, which loses no more than its seconds. Any other stays.
    """
    pauses = [round(segment.pause_before / _FRAME_SECONDS) for segment in segments if segment.pause_before]
    if not pauses:
        return recording
    is_quiet = _levels(recording) <= _QUIET_DB
    silences = [list(run) for quiet, run in groupby(range(len(is_quiet)), is_quiet.__getitem__) if quiet]

    cut: list[int] = []  # frames
    for pause in sorted(pauses, reverse=True)[: len(silences)]:
        nearest = np.argmin([abs(len(silence) - pause) for silence in silences])
        cut += silences.pop(nearest)[:pause][_BREATH_FRAMES:-_BREATH_FRAMES]
    frames = _frames(recording)
    left_over = recording.samples[: len(recording.samples) - frames.size]
    kept = np.delete(frames, cut, axis=0)
    return Recording(np.append(left_over, kept), recording.rate)


def _frames(recording: Recording) -> Samples:
    """Return the samples as [frames, size]. The last frame ends with the recording."""
    size = max(round(_FRAME_SECONDS * recording.rate), 1)
    left_over = len(recording.samples) % size
    return recording.samples[left_over:].reshape(-1, size)


def _levels(recording: Recording) -> Samples:
    """Return each frame's level, in dB against the loudest."""
    levels: Samples = 10 * np.log10(np.square(_frames(recording)).mean(axis=1) + 1e-12)
    levels -= levels.max(initial=-120)
    return levels


def _longest_pause(levels: Samples) -> float:
    """Return the seconds of the longest quiet between two sounds."""
    sounding = np.trim_zeros(levels > _QUIET_DB)
    pauses = [len(list(frames)) for is_sound, frames in groupby(sounding) if not is_sound]
    return _FRAME_SECONDS * max(pauses, default=0)


def _has_steady_noise(levels: Samples, seconds: float) -> bool:
    """Whether a part of the audio is loud and level for that long. Where all of it is, the transcript tells."""
    frames = round(seconds / _FRAME_SECONDS)
    if len(levels) < frames:
        return False
    stretches = np.lib.stride_tricks.sliding_window_view(levels, frames)
    is_level = np.ptp(stretches, axis=1) < _STEADY_DB
    is_loud = stretches.min(axis=1) > _SPEAKING_DB
    is_steady = is_level & is_loud
    return bool(is_steady.any() and not is_steady.all())


def _copied_share(recording: Recording) -> float:
    """Return the share of probes, spread over the loud parts, that have a copy elsewhere in the recording."""
    samples = recording.resampled(_PROBE_RATE)
    if len(samples) < 4 * _PROBE_SAMPLES:
        return 0
    energy = np.concatenate([[0], np.cumsum(np.square(samples), dtype=np.float64)])  # before each sample
    # The norm of the stretch that starts at each sample.
    norms = np.sqrt(energy[_PROBE_SAMPLES:] - energy[:-_PROBE_SAMPLES]).astype(np.float32)
    floor = norms.max() / 10
    loud_starts = np.flatnonzero(norms > floor)
    if not len(loud_starts):
        return 0
    norms = np.maximum(norms, floor / 2)

    fft_size = 1 << len(samples).bit_length()
    spectrum = np.fft.rfft(samples, fft_size)
    copies = 0
    for start in loud_starts[np.linspace(0, len(loud_starts) - 1, _PROBES, dtype=int)]:
        probe = samples[start : start + _PROBE_SAMPLES] / norms[start]
        products = np.fft.irfft(spectrum * np.fft.rfft(probe, fft_size).conj(), fft_size)
        if _has_copy(products[: len(norms)] / norms, start):
            copies += 1
    return copies / _PROBES


def _has_copy(correlation: Samples, start: int) -> bool:
    """Whether the probe at `start` has a copy, given its `correlation` with the stretch at each sample."""
    is_high = correlation[1:-1] > _PEAK_CORRELATION
    slope = np.diff(correlation)
    peaks = np.flatnonzero(is_high & (slope[:-1] > 0) & (slope[1:] <= 0)) + 1

    # After resampling, a copy can lie between two samples. A parabola through three finds its true height.
    before = correlation[peaks - 1]
    top = correlation[peaks]
    after = correlation[peaks + 1]
    heights = top + (after - before) ** 2 / (8 * (2 * top - before - after))

    distances = np.abs(peaks[heights > _COPY_CORRELATION] - start)
    distances = distances[distances > 0]  # not the probe itself
    is_held_note = np.any(distances < _PROBE_SAMPLES // 2)  # which is its own copy, a period later
    return len(distances) > 0 and not is_held_note


def _repeats_a_sentence(text: str) -> bool:
    sentences = [sentence.strip() for sentence in _SENTENCE_END.split(text) if sentence.strip()]
    return len(set(sentences)) < len(sentences)
