"""Forced alignment: when each word of a known text is said.

Whisper's decoder reads the text once, and dynamic time warping finds a path through its attention over the audio.
"""

from collections.abc import Sequence
from heapq import nlargest
from itertools import pairwise, product

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vox_tts.asr.whisper_models import WhisperModel
from vox_tts.asr.windows import FRAME, RATE, TimeSpan, frame_power
from vox_tts.engine import Samples

_HEADS = 10  # only the sharpest are used, which matters where a checkpoint names no alignment heads
_QUIET_POWER = 10**-3.5  # of the loudest frame's
_PAUSE_FRAMES = 7  # longer than the closure of a consonant, which is as quiet
_NEAR_FRAMES = 50  # further than this from any sound, attention is noise, which would draw words away from their sound


def align(
    whisper: WhisperModel, audio: Tensor, samples: Samples, prompt: list[int], words: Sequence[str]
) -> list[TimeSpan]:
    """Return when each word is said.

    `audio` is the encoding of `samples`, [1, frames, width]. Each of the `words` brings its own spaces.
    """
    spellings = _spell(whisper, words, room=whisper.context - len(prompt))
    tokens = [token for spelling in spellings for token in spelling]
    power = frame_power(samples)
    frames = len(power)
    if not tokens or not frames:
        return [TimeSpan(0, 0)] * len(words)

    attention = _attention(whisper, audio, prompt + tokens[:-1], frames)
    attention = attention[len(prompt) - 1 :]  # a position attends to the token that it predicts
    is_loud = power > _QUIET_POWER * power.max()
    loud_neighbours = np.convolve(is_loud, np.ones(2 * _NEAR_FRAMES + 1))[_NEAR_FRAMES:-_NEAR_FRAMES]
    token_starts = best_path(attention * (loud_neighbours > 0))

    word_starts = _word_starts(words, spellings, [*token_starts, frames])
    return [_without_pauses(start, end, is_loud) for start, end in pairwise([*word_starts, frames])]


def best_path(scores: NDArray[np.float32]) -> list[int]:
    """Return each token's first frame, by dynamic time warping over [tokens, frames].

    Every frame has one token, in order.
    """
    frames = scores.shape[1]
    padded = np.pad(scores.astype(np.float64), ((0, 0), (1, 0)))
    totals = np.cumsum(padded, axis=1)  # each token's score over the frames before each frame

    best = np.full(frames + 1, -np.inf)  # the score of the tokens so far, if they end before that frame
    best[0] = 0
    gains = []
    for total in totals:
        gain = best - total  # of starting this token at each frame
        gains.append(gain)
        best = total + np.maximum.accumulate(gain)

    starts = []
    start = frames
    for gain in reversed(gains):
        start = int(gain[: start + 1].argmax())
        starts.append(start)
    return starts[::-1]


def _spell(whisper: WhisperModel, words: Sequence[str], room: int) -> list[list[int]]:
    """Return each word's tokens, a character at a time: a token of several letters attends to only one of them.

    Where the decoder has no `room` for all, every word loses a share of its last characters.
    """
    text = "".join(words)
    tokens_of = {character: whisper.tokens(character) for character in set(text)}
    length = sum(len(tokens_of[character]) for character in text)
    share = min(1, room / max(length, 1))

    spellings = []
    allowance = 0.0  # tokens
    for word in words:
        spelling = [token for character in word for token in tokens_of[character]]
        allowance += share * len(spelling)
        kept = spelling[: int(allowance)]
        allowance -= len(kept)
        spellings.append(kept)
    return spellings


def _attention(whisper: WhisperModel, audio: Tensor, tokens: list[int], frames: int) -> NDArray[np.float32]:
    """Return the cross-attention, [tokens, frames], averaged over the heads that follow the speech."""
    all_heads = list(product(range(whisper.decoder_layers), range(whisper.heads)))
    weights = whisper.cross_attention(tokens, audio, whisper.alignment_heads or all_heads, frames)
    sharpest = nlargest(_HEADS, weights, key=_sharpness)
    mean = torch.stack(sharpest).mean(dim=0)
    if mean.isnan().any():
        raise ValueError("its output is NaN")
    frame_norms = mean.norm(dim=0).clamp(min=1e-9)
    return np.asarray((mean / frame_norms).cpu())


def _sharpness(weights: Tensor) -> float:
    """Measure how much of a head's attention, [tokens, frames], lies in a few places."""
    return float(weights.norm(dim=0).sum() + weights.norm(dim=1).sum())


def _word_starts(words: Sequence[str], spellings: list[list[int]], token_starts: list[int]) -> list[int]:
    """Return each word's first frame. `token_starts` has each token's, and then the number of frames."""
    starts = []
    token = 0
    for word, spelling in zip(words, spellings, strict=True):
        start = token_starts[token]
        if spelling and word.startswith(" "):
            # The space covers the passage from the last word to this one, and each gets half of it.
            start = (start + token_starts[token + 1]) // 2
        starts.append(start)
        token += len(spelling)
    return starts


def _without_pauses(start: int, end: int, is_loud: NDArray[np.bool_]) -> TimeSpan:
    """Return a word's frames as seconds, without the quiet at its ends or any scrap beyond a pause.

    The path gives every frame to some word, even those of a pause.
    """
    loud_frames = start + np.flatnonzero(is_loud[start:end])
    if len(loud_frames):
        after_pauses = np.flatnonzero(np.diff(loud_frames) > _PAUSE_FRAMES) + 1
        sounds = np.split(loud_frames, after_pauses)
        kept = [sound for sound in sounds if len(sound) > _PAUSE_FRAMES]
        if not kept:
            kept = [max(sounds, key=len)]
        start = int(kept[0][0])
        end = int(kept[-1][-1]) + 1
    return TimeSpan(start * FRAME / RATE, end * FRAME / RATE)
