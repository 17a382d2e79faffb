"""What is wrong with speech that its transcript would not show."""

import numpy as np
import regex

from vox_tts.audio.clips import is_clipped, is_silent
from vox_tts.audio.decoding import Recording
from vox_tts.engine import Samples
from vox_tts.text.writing import DIRECTIVE, STOPS, milliseconds

# Against the estimate, which is for an unhurried reader.
_SHORTEST, _LONGEST, _TWICE = 0.3, 2.5, 1.4
_SPARE_SECONDS = 2  # for the silence around the speech, and again for each laugh or sigh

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
    checks = {
        "clipped": is_clipped(recording.samples),
        "the audio repeats itself": not may_repeat and copied_share(recording) >= _COPIED_SHARE,
        f"too short for the text ({seconds:.1f} s)": seconds < _SHORTEST * expected,
        f"too long for the text ({seconds:.1f} s)": seconds > _LONGEST * expected + spare,
    }
    return [flaw for flaw, applies in checks.items() if applies]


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
