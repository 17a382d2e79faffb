"""The warnings that come with speech: each part of the request that could not be honoured."""

from collections.abc import Iterator

from vox_tts.engine import EngineInfo, Reference
from vox_tts.errors import missing_extra
from vox_tts.narration.planning import warnings_on
from vox_tts.request import SpeechOptions, style_of, transcript_of
from vox_tts.text import normalizing
from vox_tts.text.live import LiveText
from vox_tts.text.segmenting import WholeText
from vox_tts.voices.design import BUILT_IN
from vox_tts.voices.loras import chosen_lora, find_lora
from vox_tts.voices.transcripts import is_auto
from vox_tts.voices.voice import key_of

NO_WORDS = "input has no words to speak, only markup, code, emoji or punctuation"


def request_warnings(
    text: WholeText | LiveText, options: SpeechOptions, reference: Reference | None, info: EngineInfo, can_align: bool
) -> Iterator[str]:
    """Yield the warnings for a text that is spoken with these options. `reference` is the one that they gave."""
    if text.is_wordless:
        yield NO_WORDS
    if text.skipped_lines:
        yield f"fenced code in input is not spoken: {text.skipped_lines} lines"

    if not info.follows_seed and options.seed is not None:
        yield "seed is ignored: this model has none"
    if not info.follows_seed and options.cfg_value is not None:
        yield "cfg_value is ignored: this model has no guidance"
    if not info.follows_style and style_of(options, text.style):
        yield "instructions and a leading (description) are ignored: this model has no styles"
    if not info.clip_sample_rate and key_of(options.voice) in BUILT_IN:
        yield "voice is ignored: this model has one voice"
    if not info.follows_style and text.marks.voices:
        yield "voice marks are ignored: this model has one voice"
    if find_lora(info, options.model) not in (None, chosen_lora(info, options)):
        yield "model is ignored for this voice: voice names another LoRA"
    if reference and reference.mode == "reference" and transcript_of(options):
        yield "ref_text is ignored: clone_mode reference uses the audio alone"

    uses_language = options.normalize or options.verify or options.word_timestamps or is_auto(options.ref_text)
    if options.language and not uses_language:
        yield "language is ignored: only normalize, verify and word_timestamps need the hint"
    if options.word_timestamps and not can_align:
        yield missing_extra("word_timestamps is ignored: it", "asr")
    if text.unverified:
        languages = ", ".join(sorted(text.unverified))
        yield f"verify judged only the sound, and not the words, in {languages}: this Whisper is too poor there"
    if options.normalize and options.language and not normalizing.covers(options.language):
        yield "normalize is ignored: it knows only Chinese and English"

    yield from text.marks.warnings
    if reference:
        yield from reference.clip.advice
        yield from warnings_on(reference, info)
