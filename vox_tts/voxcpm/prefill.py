"""Running the LMs over prompts, straight into their rows. Several prompts share a pass.

A prompt's last piece is what shares one. Before that, a voice that is new has its clips encoded and its prefix
computed, and a long prompt has its earlier pieces, each in a pass of its own, with the streams stepping in between.
Where a prompt is cut depends on the prompt alone, so the caches never change a seed's result.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from vox_tts.utils.lru import LruCache
from vox_tts.voxcpm.clips import EncodedClip, encode_clip
from vox_tts.voxcpm.device import upload
from vox_tts.voxcpm.graphs import PIECE_BUCKETS, Capture, PrefillGraphs
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.model.backbone import PATCH
from vox_tts.voxcpm.prompt import PaddedClip, Prompt
from vox_tts.voxcpm.state import BLOCK, PrefillBuffers, Slots

CLIP_CACHE_BYTES = 100 * 10**6  # in bf16, some 100 clips of 10 s
PREFIX_CACHE_BYTES = 200 * 10**6  # in bf16, some 55 voices of 10 s with their transcripts
PASS_POSITIONS = max(PIECE_BUCKETS)


@dataclass(frozen=True)
class Piece:
    """The positions `start` to `stop` of a prompt, with what they need."""

    prompt: Prompt
    clips: Sequence[EncodedClip]
    past: Tensor | None  # [layers, 2, kv_heads, start, head_size]
    stop: int

    @property
    def start(self) -> int:
        return 0 if self.past is None else self.past.shape[-2]

    def __len__(self) -> int:
        return self.stop - self.start


def in_blocks(positions: int) -> int:
    """The room that they take in a pass."""
    return positions + -positions % BLOCK


class Prefiller:
    def __init__(self, model: Model, slots: Slots, capture: Capture | None) -> None:
        self._model, self._slots = model, slots
        self._buffers = PrefillBuffers.allocate(model, PASS_POSITIONS, slots.kv)
        self.graphs = PrefillGraphs(model, self._buffers, capture)
        self._clips: LruCache[EncodedClip] = LruCache(CLIP_CACHE_BYTES, lambda clip: clip.nbytes)
        self._prefixes: LruCache[Tensor] = LruCache(PREFIX_CACHE_BYTES, lambda kv: kv.nbytes)

    def last_piece(self, prompt: Prompt) -> Piece | None:
        """If the caches hold all that precedes it."""
        clips = [encoded for clip in prompt.clips if (encoded := self._clips.find(clip.key))]
        prefix = self._prefixes.find(prompt.prefix_key) if prompt.prefix_length else None
        piece = Piece(prompt, clips, prefix, len(prompt.tokens) - 1)
        is_whole = len(clips) == len(prompt.clips) and piece.start == prompt.prefix_length
        return piece if is_whole and len(piece) <= PASS_POSITIONS else None

    def prepare(self, prompt: Prompt) -> Generator[int, None, Piece]:
        """Work up to its last piece. Pauses before each part of the work and before returning, and yields the cost.

        A row must be free whenever it is resumed. It leaves nothing there, so it can be dropped at any pause.
        """
        clips = []
        for clip in prompt.clips:
            clips.append(self._clips.find(clip.key) or (yield from self._encode(clip)))
        prefix = self._prefixes.find(prompt.prefix_key) if prompt.prefix_length else None
        if prompt.prefix_length and prefix is None:
            piece = yield from self._advance(Piece(prompt, clips, None, prompt.prefix_length))
            prefix = self._prefixes.put(prompt.prefix_key, self._run_apart(piece))
        return (yield from self._advance(Piece(prompt, clips, prefix, len(prompt.tokens) - 1)))

    def start_streams(self, pieces: Sequence[Piece], first_row: int) -> None:
        """From last pieces that fit one pass together, in consecutive rows."""
        slots, rows = self._slots, slice(first_row, first_row + len(pieces))
        slots.patch[rows].zero_()
        slots.history[rows].zero_()
        for row, piece in enumerate(pieces, first_row):
            if piece.prompt.tokens[-1] == PATCH:  # the speech continues the clip
                slots.patch[row : row + 1] = piece.clips[-1].last_patch
                slots.history[row : row + 1] = piece.clips[-1].history
        self._run(pieces, first_row)

    def _encode(self, clip: PaddedClip) -> Generator[int, None, EncodedClip]:
        return self._clips.put(clip.key, (yield from encode_clip(self._model, clip)))

    def _advance(self, piece: Piece) -> Generator[int, None, Piece]:
        """Run its first positions until the rest fits one pass."""
        while len(piece) > PASS_POSITIONS:
            yield PASS_POSITIONS
            piece = replace(piece, past=self._run_apart(replace(piece, stop=piece.start + PASS_POSITIONS)))
        yield max(len(piece), min(PIECE_BUCKETS))  # however short, it reads all the weights
        return piece

    def _run_apart(self, piece: Piece) -> Tensor:
        """Its keys and values, with those before it. They are computed in the last row, which fills last."""
        row = len(self._slots) - 1
        try:
            self._run([piece], row)
            return self._slots.kv[:, :, row, :, : piece.stop].clone()
        finally:
            self._slots.vacate(row, piece.stop + 1)

    def _run(self, pieces: Sequence[Piece], first_row: int) -> None:
        """Padding follows each piece, which never looks ahead, and piles up in the position after it."""
        tokens, positions, rows = indices = np.zeros((3, PASS_POSITIONS), np.int64)
        at = 0
        for row, piece in enumerate(pieces, first_row):
            if piece.past is not None:
                self._slots.kv[:, :, row, :, : piece.start] = piece.past
            tokens[at : at + len(piece)] = piece.prompt.tokens[piece.start : piece.stop]
            positions[at:] = np.minimum(piece.start + np.arange(PASS_POSITIONS - at), piece.stop)
            rows[at // BLOCK :] = row
            self._place_clips(piece, at)
            at += in_blocks(len(piece))
        upload(indices, self._buffers.indices)
        span = 1 + max(piece.stop for piece in pieces)
        if len(pieces) == 1:
            self.graphs.run_one(len(pieces[0]), span)
        else:
            self.graphs(at, span)

    def _place_clips(self, piece: Piece, at: int) -> None:
        """The embeddings of the piece's patches, given where in the pass it begins."""
        shift, end = at - piece.start, 0
        for clip in piece.clips:
            begin = piece.prompt.tokens.index(PATCH, end)
            end = begin + len(clip.embeddings)
            if (first := max(begin, piece.start)) < (stop := min(end, piece.stop)):
                self._buffers.audio[first + shift : stop + shift] = clip.embeddings[first - begin : stop - begin]
