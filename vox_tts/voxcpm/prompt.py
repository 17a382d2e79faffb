"""The four prompt layouts.

    plain, designed   text, AUDIO_START
    reference         REFERENCE_START, R…, REFERENCE_END, text, AUDIO_START
    continuation      transcript + text, AUDIO_START, C…
    both              REFERENCE_START, R…, REFERENCE_END, transcript + text, AUDIO_START, C…

R is the clip padded to whole patches on the right. C is the clip padded on the left, so that the new
speech follows its last sample. All that precedes the text is the voice's prefix, whose KV can be cached.
"""

import re
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from vox_tts.engine import LONGEST_SEGMENT, Clip, Samples, Segment
from vox_tts.voxcpm.model.backbone import MAX_POSITIONS, PATCH
from vox_tts.voxcpm.tokenizer import AUDIO_START, REFERENCE_END, REFERENCE_START, Tokenizer


@dataclass(frozen=True)
class PaddedClip:
    clip: Clip
    left: int  # samples of silence
    right: int

    @property
    def key(self) -> tuple[bytes, int]:
        return self.clip.digest, self.left

    def samples(self) -> Samples:
        return np.pad(self.clip.samples, (self.left, self.right))


@dataclass(frozen=True)
class Prompt:
    tokens: tuple[int, ...]  # an id at each position, or PATCH
    clips: tuple[PaddedClip, ...]  # their patches fill the PATCH positions, in order
    text_tokens: int  # of the text and its style alone
    prefix_length: int = 0  # the leading positions that depend on the voice alone

    @property
    def prefix_key(self) -> Hashable:
        return self.clips[0].key, self.tokens[: self.prefix_length]

    @property
    def upstream_cap(self) -> int:
        return 6 * self.text_tokens + 10

    @property
    def runaway_patches(self) -> int:
        """Speech this long has lost its place in the text, or has filled the stream."""
        return min(self.upstream_cap, LONGEST_SEGMENT, MAX_POSITIONS - len(self.tokens))


def build_prompt(segment: Segment, tokenizer: Tokenizer, samples_per_patch: int) -> Prompt:
    style = re.sub("[()（）]", "", segment.style).strip()
    text = re.sub(r"\s+", " ", f"({style}){segment.text}" if style else segment.text)
    text_ids = tokenizer.encode(text)
    tokens = [*text_ids, AUDIO_START]
    clips: list[PaddedClip] = []
    prefix_length = 0

    if reference := segment.reference:
        padding = -len(reference.clip.samples) % samples_per_patch
        patches = [PATCH] * ((len(reference.clip.samples) + padding) // samples_per_patch)
        if reference.mode in ("continuation", "both"):
            tokens = [*tokenizer.encode(reference.transcript + text), AUDIO_START, *patches]
            clips = [PaddedClip(reference.clip, left=padding, right=0)]
            # Less its last token, which may merge with the text. A count that is off costs time and nothing else.
            prefix_length = min(len(tokenizer.encode(reference.transcript)[:-1]), tokens.index(AUDIO_START))
        if reference.mode in ("reference", "both"):
            tokens = [REFERENCE_START, *patches, REFERENCE_END, *tokens]
            clips = [PaddedClip(reference.clip, left=0, right=padding), *clips]
            prefix_length += len(patches) + 2

    return Prompt(tuple(tokens), tuple(clips), len(text_ids), prefix_length)
