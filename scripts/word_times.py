"""Measure how far the word timestamps of Piper's speech are from two references, and what finding them costs.

One is the durations that Piper gave its phonemes. The other is a forced alignment by wav2vec2, which knows only English
letters, so the text must have its numbers in words.

    python scripts/word_times.py --asr-model openai/whisper-base --text prose.txt
"""

import argparse
import asyncio
import re
import time
from pathlib import Path

import numpy as np
import torch
from piper import AudioChunk, PiperVoice
from transformers import Wav2Vec2CTCTokenizer, Wav2Vec2ForCTC

from vox_tts.asr.recogniser import Recogniser
from vox_tts.asr.windows import FRAME, RATE, TimeSpan
from vox_tts.audio.decoding import Recording
from vox_tts.piper import DEFAULT_VOICE, find_voice
from vox_tts.text.segmenting import Segmenter, WholeText
from vox_tts.text.words import count_letters, spoken_forms

WAV2VEC2 = "facebook/wav2vec2-base-960h"

_SILENT_PHONEMES = ' ^$,.:;!?()"'
_NO_WORD = -1


class Wav2Vec2:
    """A forced aligner, which spells words out with wav2vec2's CTC labels."""

    def __init__(self) -> None:
        self._model = Wav2Vec2ForCTC.from_pretrained(WAV2VEC2)
        self._label_of: dict[str, int] = Wav2Vec2CTCTokenizer.from_pretrained(WAV2VEC2).get_vocab()

    @torch.inference_mode()
    def spans(self, recording: Recording, words: list[str]) -> list[TimeSpan]:
        """Return each word's span, from its first letter to its last, on the likeliest path that spells them all."""
        samples = torch.from_numpy(recording.resampled(RATE))
        samples = (samples - samples.mean()) / samples.std()
        scores = self._model(samples[None]).logits[0].log_softmax(-1).numpy()  # [frames, labels]

        labels, word_of_state = self._states(words)
        path = _viterbi(scores[:, labels], may_skip=labels != np.roll(labels, 2))
        word_of_frame = word_of_state[path]
        spans = []
        for index in range(len(words)):
            frames = np.flatnonzero(word_of_frame == index)
            spans.append(TimeSpan(frames[0] * FRAME / RATE, (frames[-1] + 1) * FRAME / RATE))
        return spans

    def _states(self, words: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return each CTC state's label and word. A `|` follows each word, and blanks lie around each label."""
        blank = (self._label_of["<pad>"], _NO_WORD)
        word_break = (self._label_of["|"], _NO_WORD)
        states = [blank]
        for index, word in enumerate(words):
            for letter in re.findall("[A-Z']", word.upper()):
                states += [(self._label_of[letter], index), blank]
            states += [word_break, blank]
        labels, word_of_state = np.array(states).T
        return labels, word_of_state


def _viterbi(scores: np.ndarray, may_skip: np.ndarray) -> list[int]:
    """Return the state at each frame, on the best path through `scores`, which is [frames, states].

    Each frame stays, moves on by one, or skips the blank between two unlike letters.
    The path starts in one of the first two states, and ends in one of the last two.
    """
    states = scores.shape[1]
    best = np.where(np.arange(states) < 2, scores[0], -np.inf)
    moves = []  # for each later frame, how far the best path to each state has just moved
    for frame in scores[1:]:
        padded = np.pad(best, (2, 0), constant_values=-np.inf)
        moving_on = padded[1:-1]
        skipping = np.where(may_skip, padded[:-2], -np.inf)
        choices = np.stack([best, moving_on, skipping])
        moves.append(choices.argmax(axis=0))
        best = choices.max(axis=0) + frame

    state = states - 2 + int(best[-2:].argmax())
    path = [state]
    for move in reversed(moves):
        state -= int(move[state])
        path.append(state)
    return path[::-1]


def piper_spans(chunks: list[AudioChunk], start: float) -> list[TimeSpan]:
    """Return a span for each run of phonemes, counted from `start`. Piper runs some words together, as in "of the"."""
    spans: list[TimeSpan] = []
    is_in_word = False
    for chunk in chunks:
        for alignment in chunk.phoneme_alignments or ():
            end = start + alignment.num_samples / chunk.sample_rate
            is_sound = alignment.phoneme not in _SILENT_PHONEMES
            if is_sound and is_in_word:
                spans[-1] = TimeSpan(spans[-1].start, end)
            elif is_sound:
                spans.append(TimeSpan(start, end))
            is_in_word = is_sound
            start = end
    return spans


def speak(voice: PiperVoice, text: str) -> tuple[Recording, list[TimeSpan]]:
    """Return Piper's speech and its own span for each word: NaN in a sentence whose words can't be told apart."""
    rate = voice.config.sample_rate
    audio = np.zeros(0, np.float32)
    spans = []
    segmenter = Segmenter(by_sentence=True)
    for sentence in segmenter.feed(text) + segmenter.finish():
        chunks = list(voice.synthesize(sentence.text, include_alignments=True))
        found = piper_spans(chunks, start=len(audio) / rate)
        words = [word for word in sentence.words if word.letters > 0]
        if len(found) == len(words):
            spans += found
        else:
            spans += [TimeSpan(np.nan, np.nan)] * len(words)
        audio = np.concatenate([audio, *(chunk.audio_float_array for chunk in chunks)])
    return Recording(audio, rate), spans


def print_errors(reference: str, errors: np.ndarray) -> None:
    """Print the median and p90 of `errors`, which is [words, start and end], in seconds."""
    starts_ms, ends_ms = 1000 * np.abs(errors).T
    for edge, values in (("starts", starts_ms), ("ends", ends_ms)):
        median, p90 = np.nanpercentile(values, [50, 90])
        print(f"{reference}, {np.isfinite(values).sum()} {edge}: median {median:.0f} ms, p90 {p90:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--text", type=Path, required=True, help="English prose")
    parser.add_argument("--asr-model", default="openai/whisper-base")
    options = parser.parse_args()

    voice = PiperVoice.load(*find_voice(DEFAULT_VOICE), include_alignments=True)
    wav2vec2 = Wav2Vec2()
    recogniser = Recogniser(options.asr_model, "cpu")
    recogniser.knows("en")  # so that loading is not timed
    segments = WholeText(options.text.read_text(encoding="utf-8")).all

    ours: list[TimeSpan] = []
    from_piper: list[TimeSpan] = []
    from_wav2vec2: list[TimeSpan] = []
    audio_seconds = 0.0
    cpu_seconds = 0.0
    for segment in segments:
        recording, durations = speak(voice, segment.text)
        forms = spoken_forms(segment.words, segment.text)
        began = time.process_time()
        spans = asyncio.run(recogniser.aalign(recording, forms, "en"))
        cpu_seconds += time.process_time() - began
        audio_seconds += recording.seconds

        ours += [span for form, span in zip(forms, spans, strict=True) if count_letters(form)]
        from_piper += durations
        from_wav2vec2 += wav2vec2.spans(recording, [form for form in forms if count_letters(form)])

    print_errors("Piper's durations", np.array(ours) - np.array(from_piper))
    print_errors("wav2vec2", np.array(ours) - np.array(from_wav2vec2))
    print(f"{cpu_seconds:.1f} s of CPU time for {audio_seconds:.0f} s of speech in {len(segments)} segments")


if __name__ == "__main__":
    main()
