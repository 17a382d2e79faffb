"""A segment's prompt, in one of four layouts.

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
    """A clip, with the silence that fills it up to whole patches."""

    clip: Clip
    left: int  # samples of silence
    right: int

    def samples(self) -> Samples:
        return np.pad(self.clip.samples, (self.left, self.right))


@dataclass(frozen=True)
class Prompt:
    """The positions that the language models read before a segment's speech begins."""

    tokens: tuple[int, ...]  # an id at each position, or PATCH
    clips: tuple[PaddedClip, ...]  # their patches fill the PATCH positions, in order
    text_tokens: int  # of the text and its style alone
    prefix_length: int = 0  # the leading positions that depend on the voice alone
    lora: int = 0  # the number of the named LoRA that reads it, or 0

    def clip_key(self, clip: PaddedClip) -> Hashable:
        """Return what a clip's encoding is cached under. A LoRA may adapt the layers that embed it."""
        return clip.clip.digest, clip.left, self.lora

    @property
    def prefix_key(self) -> Hashable:
        """What the prefix's keys and values are cached under."""
        return self.clip_key(self.clips[0]), self.tokens[: self.prefix_length]

    @property
    def upstream_cap(self) -> int:
        """The most patches that OpenBMB's package makes for this text."""
        return 6 * self.text_tokens + 10

    @property
    def runaway_patches(self) -> int:
        """The length at which speech has lost its place in the text, or has filled the stream."""
        return min(self.upstream_cap, LONGEST_SEGMENT, MAX_POSITIONS - len(self.tokens))


def build_prompt(segment: Segment, tokenizer: Tokenizer, samples_per_patch: int) -> Prompt:
    """Lay out the segment's text and its reference, as the reference's mode asks."""
    text = _styled_text(segment)
    text_ids = tokenizer.encode(text)
    tokens = [*text_ids, AUDIO_START]
    reference = segment.reference
    if reference is None:
        return Prompt(tuple(tokens), clips=(), text_tokens=len(text_ids))

    samples = len(reference.clip.samples)
    padding = -samples % samples_per_patch
    patches = [PATCH] * ((samples + padding) // samples_per_patch)
    clips = []
    prefix_length = 0
    if reference.mode in ("continuation", "both"):
        tokens = [*tokenizer.encode(reference.transcript + text), AUDIO_START, *patches]
        clips = [PaddedClip(reference.clip, left=padding, right=0)]
        # Less its last token, which may merge with the text. A count that is off costs time and nothing else.
        transcript_ids = tokenizer.encode(reference.transcript)[:-1]
        prefix_length = min(len(transcript_ids), tokens.index(AUDIO_START))
    if reference.mode in ("reference", "both"):
        reference_tokens = [REFERENCE_START, *patches, REFERENCE_END]
        tokens = reference_tokens + tokens
        clips = [PaddedClip(reference.clip, left=0, right=padding), *clips]
        prefix_length += len(reference_tokens)
    return Prompt(tuple(tokens), tuple(clips), len(text_ids), prefix_length)


def _styled_text(segment: Segment) -> str:
    """Return the text as the model reads it: on one line, after its style in parentheses."""
    text = segment.text
    style = re.sub("[()（）]", "", segment.style).strip()
    if style:
        text = f"({style}){text}"
    return re.sub(r"\s+", " ", text)
