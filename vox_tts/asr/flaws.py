"""What is wrong with speech that its transcript would not show."""

from itertools import groupby

import numpy as np
import regex

from vox_tts.audio.clips import is_clipped, is_silent
from vox_tts.audio.decoding import Recording
from vox_tts.engine import Samples
from vox_tts.text.writing import DIRECTIVE, STOPS, milliseconds

# Against the estimate, which is for an unhurried reader.
_SHORTEST, _LONGEST, _TWICE = 0.3, 2.5, 1.4
_SPARE_SECONDS = 2  # for the silence around the speech, and again for each laugh or sigh

_FRAME_SECONDS = 0.05
_LONGEST_LULL = 3  # seconds, of silence or of steady noise
_STEADY = 6  # dB, where speech swings by tens within a second
_QUIET, _SPEAKING = -40, -20  # dB, against the loudest frame

_RATE = 16_000
_PROBE = _RATE // 20  # 50 ms, so that most probes lie within one chunk of a stream
_PROBES = 24
_COPY = 0.99  # a correlation that a copy keeps through mp3, and that a word said again does not reach
_COPIED_SHARE = 0.2

_SENTENCE_END = regex.compile(rf"[{STOPS}\n]")


def flaws(text: str, recording: Recording, speed: float = 1) -> list[str]:
    if is_silent(recording.samples):
        return ["silent"]
    seconds = recording.seconds
    expected = milliseconds(DIRECTIVE.sub(" ", text)) / 1000 / speed
    spare = _SPARE_SECONDS * (1 + len(DIRECTIVE.findall(text))) / min(speed, 1)
    # A model with a fixed seed may say the same sentence with the same samples.
    may_repeat = _repeats_a_sentence(text) and seconds < _TWICE * expected
    levels = _levels(recording)
    pause, lull = _longest_pause(levels), _LONGEST_LULL / min(speed, 1)
    checks = {
        "clipped": is_clipped(recording.samples),
        "the audio repeats itself": not may_repeat and copied_share(recording) >= _COPIED_SHARE,
        f"too short for the text ({seconds:.1f} s)": seconds < _SHORTEST * expected,
        f"too long for the text ({seconds:.1f} s)": seconds > _LONGEST * expected + spare,
        f"a silence of {pause:.1f} s within the speech": pause > lull,
        "a steady noise beside the speech": _drones(levels, lull),
    }
    return [flaw for flaw, applies in checks.items() if applies]


def ends_abruptly(recording: Recording) -> bool:
    return bool(np.any(_levels(recording)[-1:] > _SPEAKING))


def sounding_seconds(recording: Recording) -> float:
    """Without the pauses, and the quiet at its ends."""
    return _FRAME_SECONDS * int(np.count_nonzero(_levels(recording) > _SPEAKING))


def _longest_pause(levels: Samples) -> float:
    sounding = np.trim_zeros(levels > _QUIET)
    return _FRAME_SECONDS * max((len(list(run)) for sounds, run in groupby(sounding) if not sounds), default=0)


def _drones(levels: Samples, seconds: float) -> bool:
    """Whether a part of it is loud and level for that long. Where all of it is, the transcript tells."""
    if len(levels) < (frames := round(seconds / _FRAME_SECONDS)):
        return False
    stretches = np.lib.stride_tricks.sliding_window_view(levels, frames)
    steady = (np.ptp(stretches, axis=1) < _STEADY) & (stretches.min(axis=1) > _SPEAKING)
    return bool(steady.any() and not steady.all())


def _levels(recording: Recording) -> Samples:
    """Of each frame, in dB against the loudest. The last frame ends with the recording."""
    size = max(round(_FRAME_SECONDS * recording.rate), 1)
    frames = recording.samples[len(recording.samples) % size :].reshape(-1, size)
    levels: Samples = 10 * np.log10(np.square(frames).mean(axis=1) + 1e-12)
    levels -= levels.max(initial=-120)
    return levels


def copied_share(recording: Recording) -> float:
    """The share of short probes, spread over the loud parts, that have a copy elsewhere in the recording."""
    samples = recording.resampled(_RATE)
    if len(samples) < 4 * _PROBE:
        return 0
    sums = np.concatenate([[0], np.cumsum(np.square(samples), dtype=np.float64)])
    norms = np.sqrt(sums[_PROBE:] - sums[:-_PROBE]).astype(np.float32)  # of the stretch that starts at each sample
    floor = norms.max() / 10
    if not len(loud := np.flatnonzero(norms > floor)):
        return 0
    norms = np.maximum(norms, floor / 2)
    size = 1 << len(samples).bit_length()
    spectrum = np.fft.rfft(samples, size)
    copies = 0
    for start in loud[np.linspace(0, len(loud) - 1, _PROBES, dtype=int)]:
        probe = samples[start : start + _PROBE] / norms[start]
        products = np.fft.irfft(spectrum * np.fft.rfft(probe, size).conj(), size)
        copies += _has_copy(products[: len(norms)] / norms, start)
    return copies / _PROBES


def _has_copy(likeness: Samples, start: int) -> bool:
    """`likeness` is the correlation of the probe at `start` with the stretch at each sample."""
    peaks = np.flatnonzero((likeness[1:-1] > 0.8) & (np.diff(likeness[:-1]) > 0) & (np.diff(likeness[1:]) <= 0)) + 1
    before, at, after = likeness[peaks - 1], likeness[peaks], likeness[peaks + 1]
    # After resampling, a copy can lie between two samples. A parabola through three finds its true height.
    heights = at + (after - before) ** 2 / (8 * (2 * at - before - after))
    distances = np.abs(peaks[heights > _COPY] - start)
    is_steady = np.any((distances > 0) & (distances < _PROBE // 2))  # a held note is its own copy, a period later
    return bool(distances.any() and not is_steady)


def _repeats_a_sentence(text: str) -> bool:
    sentences = list(filter(None, map(str.strip, _SENTENCE_END.split(text))))
    return len(set(sentences)) < len(sentences)
