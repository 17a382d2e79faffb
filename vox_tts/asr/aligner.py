"""When each word of a known text is said: one forced pass of Whisper's decoder, and a path through its attention."""

from collections.abc import Sequence
from heapq import nlargest
from itertools import accumulate, pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vox_tts.asr.whisper_models import WhisperModel
from vox_tts.asr.windows import FRAME, RATE, Span, frame_power
from vox_tts.engine import Samples

_HEADS = 10  # the sharpest, which matters where a checkpoint names none
_QUIET = 10**-3.5  # of the loudest frame's power
_PAUSE = 7  # frames: longer than the closure of a consonant, which is as quiet
_SILENCE = 50  # frames from any sound. Attention there is noise, which would draw words away from their sound


def align(
    whisper: WhisperModel, audio: Tensor, samples: Samples, prompt: list[int], words: Sequence[str]
) -> list[Span]:
    """`audio` is the encoding of `samples`, [1, frames, width]. Each of the `words` brings its own spaces.

    They are fed a character at a time, since a token of several letters attends to only one of them.
    """
    spellings = _spell(whisper, words, room=whisper.context - len(prompt))
    tokens = [token for spelling in spellings for token in spelling]
    power = frame_power(samples)
    if not (tokens and len(power)):
        return [Span(0, 0)] * len(words)
    # A position attends to the token that it predicts.
    attention = _attention(whisper, audio, prompt + tokens[:-1], len(power))[len(prompt) - 1 :]
    is_loud = power > _QUIET * power.max()
    is_near_sound = np.convolve(is_loud, np.ones(2 * _SILENCE + 1))[_SILENCE:-_SILENCE] > 0
    starts = [*best_path(attention * is_near_sound), len(power)]
    # The space before a word covers the passage from the last one, and each has half of it.
    edges = [
        (starts[first] + starts[min(first + word.startswith(" "), last)]) // 2
        for word, (first, last) in zip(words, pairwise(accumulate(map(len, spellings), initial=0)), strict=True)
    ]
    return [_without_pauses(start, end, is_loud) for start, end in pairwise([*edges, len(power)])]


def best_path(scores: NDArray[np.float32]) -> list[int]:
    """Dynamic time warping over [tokens, frames]: each token's first frame. Every frame has one token, in order."""
    totals = np.cumsum(np.pad(scores.astype(np.float64), ((0, 0), (1, 0))), axis=1)  # of the frames before each
    best = np.full(totals.shape[1], -np.inf)  # of the tokens so far, if they end before that frame
    best[0] = 0
    gains = []
    for total in totals:
        gains.append(best - total)
        best = total + np.maximum.accumulate(gains[-1])
    starts = [scores.shape[1]]
    for gain in reversed(gains):
        starts.append(int(gain[: starts[-1] + 1].argmax()))
    return starts[:0:-1]


def _spell(whisper: WhisperModel, words: Sequence[str], room: int) -> list[list[int]]:
    """Each word's tokens. Where the decoder has no room for all, every word loses a share of its last characters."""
    tokens = {character: whisper.tokens(character) for character in set("".join(words))}
    length = sum(len(tokens[character]) for word in words for character in word)
    share = min(1, room / max(length, 1))
    spellings: list[list[int]] = []
    allowance = 0.0
    for word in words:
        spelling = [token for character in word for token in tokens[character]]
        allowance += share * len(spelling)
        spellings.append(spelling[: int(allowance)])
        allowance -= len(spellings[-1])
    return spellings


def _attention(whisper: WhisperModel, audio: Tensor, tokens: list[int], frames: int) -> NDArray[np.float32]:
    """[tokens, frames], averaged over the heads that follow the speech."""
    all_heads = [(layer, head) for layer in range(whisper.decoder_layers) for head in range(whisper.heads)]
    weights = whisper.cross_attention(tokens, audio, whisper.alignment_heads or all_heads, frames)
    sharpest = nlargest(_HEADS, weights, key=lambda head: float(head.norm(dim=0).sum() + head.norm(dim=1).sum()))
    mean = torch.stack(sharpest).mean(dim=0)
    if mean.isnan().any():
        raise ValueError("its output is NaN")
    return np.asarray((mean / mean.norm(dim=0).clamp(min=1e-9)).cpu())


def _without_pauses(start: int, end: int, is_loud: NDArray[np.bool_]) -> Span:
    """The path gives every frame to some word. Leave out the quiet at its ends, and any scrap beyond a pause."""
    loud = start + np.flatnonzero(is_loud[start:end])
    if len(loud):
        sounds = np.split(loud, np.flatnonzero(np.diff(loud) > _PAUSE) + 1)
        sounds = [sound for sound in sounds if len(sound) > _PAUSE] or [max(sounds, key=len)]
        start, end = int(sounds[0][0]), int(sounds[-1][-1]) + 1
    return Span(start * FRAME / RATE, end * FRAME / RATE)
