"""The row in which a prompt is prefilled, a piece at a time, while the streams go on stepping and changing rows."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from vox_tts.lru import LruCache
from vox_tts.voxcpm.clips import EncodedClip
from vox_tts.voxcpm.device import upload
from vox_tts.voxcpm.graphs import PIECE_BUCKETS, Capture, PrefillGraphs
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.model.backbone import PATCH
from vox_tts.voxcpm.prompt import Prompt
from vox_tts.voxcpm.state import Piece, Slots

PREFIX_CACHE_BYTES = 200 * 10**6  # in bf16, some 55 voices of 10 s with their transcripts


class Staging:
    """Where a prompt is cut depends on the prompt alone, so neither load nor the cache changes a seed's result."""

    def __init__(self, model: Model, capture: Capture | None) -> None:
        self.slot = Slots.allocate(model, 1)
        self._piece = Piece.allocate(model, max(PIECE_BUCKETS), self.slot.kv)
        self.graphs = PrefillGraphs(model, self._piece, capture)
        self._prefixes: LruCache[Tensor] = LruCache(PREFIX_CACHE_BYTES, lambda kv: kv.nbytes)

    def fill(self, prompt: Prompt, clips: Sequence[EncodedClip]) -> Iterator[int]:
        """Leave in `slot` all of the prompt but its last position. Pauses before each piece, and yields its cost."""
        self._piece.clear()  # attention masks out what an earlier prompt left, but one NaN would still spread
        continues_clip = prompt.tokens[-1] == PATCH
        if continues_clip:
            self.slot.patch.copy_(clips[-1].last_patch)
            self.slot.history.copy_(clips[-1].history)
        else:
            self.slot.patch.zero_()
            self.slot.history.zero_()

        audio = self._lay_out(prompt, clips)
        if prompt.prefix_length:
            prefix = self.slot.row(0, prompt.prefix_length).kv
            if (cached := self._prefixes.find(prompt.prefix_key)) is not None:
                prefix.copy_(cached)
            else:
                yield from self._prefill(prompt, audio, 0, prompt.prefix_length)
                self._prefixes.put(prompt.prefix_key, prefix.clone())
        yield from self._prefill(prompt, audio, prompt.prefix_length, len(prompt.tokens) - 1)

    def _lay_out(self, prompt: Prompt, clips: Sequence[EncodedClip]) -> Tensor:
        """[positions, C], with each clip's embeddings in their places."""
        audio, end = self._piece.audio.new_zeros(len(prompt.tokens), self._piece.audio.shape[1]), 0
        for clip in clips:
            start = prompt.tokens.index(PATCH, end)
            audio[start : (end := start + len(clip.embeddings))] = clip.embeddings
        return audio

    def _prefill(self, prompt: Prompt, audio: Tensor, first: int, stop: int) -> Iterator[int]:
        piece = self._piece
        for start in range(first, stop, len(piece)):
            length = min(len(piece), stop - start)
            yield max(length, min(PIECE_BUCKETS))  # however short, it reads all the weights
            upload(torch.tensor(prompt.tokens[start : start + length]), piece.tokens[:length])
            piece.audio[:length] = audio[start : start + length]
            piece.start.fill_(start)
            self.graphs(length, start + length + 1)
