"""The prefill, which runs the LMs over prompts and writes the keys and values straight into their rows.

Several prompts' last pieces share one pass. Before that, a voice that is new has its clips encoded and its prefix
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
from vox_tts.voxcpm.prompt import Prompt
from vox_tts.voxcpm.state import BLOCK, PrefillBuffers, Slots

CLIP_CACHE_BYTES = 100 * 10**6  # in bf16, some 100 clips of 10 s
PREFIX_CACHE_BYTES = 200 * 10**6  # in bf16, some 55 voices of 10 s with their transcripts
PASS_POSITIONS = max(PIECE_BUCKETS)  # the most that one pass of the LMs takes


@dataclass(frozen=True)
class Piece:
    """The positions `start` to `stop` of a prompt, with what they need."""

    prompt: Prompt
    clips: Sequence[EncodedClip]
    past: Tensor | None  # [layers, 2, kv_heads, start, head_size]: the keys and values before it
    stop: int

    @property
    def start(self) -> int:
        return 0 if self.past is None else self.past.shape[-2]

    def __len__(self) -> int:
        return self.stop - self.start


def in_blocks(positions: int) -> int:
    """Round a number of positions up to whole blocks, which is the room that they take in a pass."""
    return positions + -positions % BLOCK


class Prefiller:
    """Prefills prompts into the rows of `slots`, and caches each voice's encoded clips and its prefix."""

    def __init__(self, model: Model, slots: Slots, capture: Capture | None) -> None:
        self._model = model
        self._slots = slots
        self._buffers = PrefillBuffers.allocate(model, PASS_POSITIONS, slots.kv)
        self.graphs = PrefillGraphs(model, self._buffers, capture)
        self._clips: LruCache[EncodedClip] = LruCache(CLIP_CACHE_BYTES, lambda clip: clip.nbytes)
        self._prefixes: LruCache[Tensor] = LruCache(PREFIX_CACHE_BYTES, lambda kv: kv.nbytes)

    def last_piece(self, prompt: Prompt) -> Piece | None:
        """Return the prompt's last piece if the caches hold all that precedes it, and else None."""
        found = [self._clips.find(prompt.clip_key(clip)) for clip in prompt.clips]
        clips = [clip for clip in found if clip is not None]
        piece = Piece(prompt, clips, self._cached_prefix(prompt), stop=len(prompt.tokens) - 1)
        is_cached = len(clips) == len(prompt.clips) and piece.start == prompt.prefix_length
        if is_cached and len(piece) <= PASS_POSITIONS:
            return piece
        return None

    def prepare(self, prompt: Prompt) -> Generator[int, None, Piece]:
        """Do all the work before the prompt's last piece, and return that piece.

        It pauses before each part of the work and before returning, and yields the next part's cost in positions.
        A row must be free whenever it is resumed. It leaves nothing there, so it can be dropped at any pause.
        """
        clips = []
        for clip in prompt.clips:
            encoded = self._clips.find(prompt.clip_key(clip))
            if encoded is None:
                encoded = yield from encode_clip(self._model, clip, prompt.lora)
                self._clips.put(prompt.clip_key(clip), encoded)
            clips.append(encoded)

        prefix = self._cached_prefix(prompt)
        if prompt.prefix_length and prefix is None:
            piece = yield from self._run_until_last(Piece(prompt, clips, past=None, stop=prompt.prefix_length))
            prefix = self._run_apart(piece)
            self._prefixes.put(prompt.prefix_key, prefix)

        return (yield from self._run_until_last(Piece(prompt, clips, prefix, stop=len(prompt.tokens) - 1)))

    def start_streams(self, pieces: Sequence[Piece], first_row: int) -> None:
        """Start a stream from each of these last pieces, in consecutive rows. Together they must fit one pass."""
        slots = self._slots
        rows = slice(first_row, first_row + len(pieces))
        slots.patch[rows].zero_()
        slots.history[rows].zero_()
        for row, piece in enumerate(pieces, first_row):
            if piece.prompt.tokens[-1] == PATCH:  # the speech continues the clip
                slots.patch[row : row + 1] = piece.clips[-1].last_patch
                slots.history[row : row + 1] = piece.clips[-1].history
        self._run(pieces, first_row)

    def _cached_prefix(self, prompt: Prompt) -> Tensor | None:
        if not prompt.prefix_length:
            return None
        return self._prefixes.find(prompt.prefix_key)

    def _run_until_last(self, piece: Piece) -> Generator[int, None, Piece]:
        """Run the piece's first positions, a pass at a time, and return the rest once that fits one pass."""
        while len(piece) > PASS_POSITIONS:
            yield PASS_POSITIONS
            stop = piece.start + PASS_POSITIONS
            past = self._run_apart(replace(piece, stop=stop))
            piece = replace(piece, past=past)
        yield max(len(piece), min(PIECE_BUCKETS))  # however short, a pass reads all the weights
        return piece

    def _run_apart(self, piece: Piece) -> Tensor:
        """Run the piece in a borrowed row, and return its keys and values together with those before it."""
        row = len(self._slots) - 1  # the last to be given to a stream
        try:
            self._run([piece], row)
            return self._slots.kv[:, :, row, :, : piece.stop].clone()
        finally:
            self._slots.vacate(row, piece.stop + 1)

    def _run(self, pieces: Sequence[Piece], first_row: int) -> None:
        """Lay the pieces out one after another, and run them in one pass, into consecutive rows.

        Padding follows each piece, which never looks ahead. Its keys and values pile up in the next position.
        """
        indices = np.zeros((4, PASS_POSITIONS), np.int64)
        tokens, positions, rows, loras = indices
        offset = 0  # in the pass
        for row, piece in enumerate(pieces, first_row):
            if piece.past is not None:
                self._slots.kv[:, :, row, :, : piece.start] = piece.past
            tokens[offset : offset + len(piece)] = piece.prompt.tokens[piece.start : piece.stop]
            # These three are filled to the end of the pass, and the next piece overwrites its part.
            positions[offset:] = np.minimum(piece.start + np.arange(PASS_POSITIONS - offset), piece.stop)
            rows[offset // BLOCK :] = row
            loras[offset // BLOCK :] = piece.prompt.lora
            self._place_clips(piece, offset)
            offset += in_blocks(len(piece))
        upload(indices, self._buffers.indices)

        span = 1 + max(piece.stop for piece in pieces)
        if len(pieces) == 1:
            self.graphs.run_one(len(pieces[0]), span)
        else:
            self.graphs(offset, span)

    def _place_clips(self, piece: Piece, offset: int) -> None:
        """Copy the embeddings of the piece's patches into the pass, in which the piece begins at `offset`."""
        shift = offset - piece.start  # from a position in the prompt to one in the pass
        clip_stop = 0
        for clip in piece.clips:
            clip_start = piece.prompt.tokens.index(PATCH, clip_stop)
            clip_stop = clip_start + len(clip.embeddings)
            start = max(clip_start, piece.start)
            stop = min(clip_stop, piece.stop)
            if start < stop:
                embeddings = clip.embeddings[start - clip_start : stop - clip_start]
                self._buffers.audio[start + shift : stop + shift] = embeddings
