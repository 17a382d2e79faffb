"""How far the word timestamps of Piper's speech are from two references, and what finding them costs.

One is the durations that Piper gave its phonemes. The other is a forced alignment by wav2vec2, which knows only English
letters, so the text must have its numbers in words.

    python scripts/word_times.py --asr-model openai/whisper-base --text prose.txt
"""

import argparse
import asyncio
import re
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from piper import AudioChunk, PiperVoice
from transformers import Wav2Vec2CTCTokenizer, Wav2Vec2ForCTC

from vox_tts.asr.recogniser import Recogniser
from vox_tts.asr.windows import FRAME, RATE, Span
from vox_tts.audio.decoding import Recording
from vox_tts.piper import DEFAULT_VOICE, _find_voice
from vox_tts.text.segmenting import Segmenter, WholeText
from vox_tts.text.words import count_letters, spoken_forms

WAV2VEC2 = "facebook/wav2vec2-base-960h"


class Wav2Vec2:
    def __init__(self) -> None:
        self._model = Wav2Vec2ForCTC.from_pretrained(WAV2VEC2)
        self._ids: dict[str, int] = Wav2Vec2CTCTokenizer.from_pretrained(WAV2VEC2).get_vocab()

    @torch.inference_mode()
    def spans(self, recording: Recording, words: list[str]) -> list[Span]:
        """From each word's first letter to its last, on the likeliest path that spells them all."""
        samples = torch.from_numpy(recording.resampled(RATE))
        scores = self._model(((samples - samples.mean()) / samples.std())[None]).logits[0].log_softmax(-1).numpy()
        letters = [
            (self._ids[letter], -1 if letter == "|" else index)
            for index, word in enumerate(words)
            for letter in re.sub("[^A-Z']", "", word.upper()) + "|"
        ]
        blank = (self._ids["<pad>"], -1)
        labels, owners = np.array([blank, *(state for letter in letters for state in (letter, blank))]).T
        owner_at = owners[_viterbi(scores[:, labels], may_skip=labels != np.roll(labels, 2))]
        frames = (np.flatnonzero(owner_at == index) for index in range(len(words)))
        return [Span(own[0] * FRAME / RATE, (own[-1] + 1) * FRAME / RATE) for own in frames]


def _viterbi(scores: np.ndarray, may_skip: np.ndarray) -> list[int]:
    """The state at each frame. Each frame stays, moves on by one, or skips the blank between two unlike letters."""
    best, moves = np.where(np.arange(scores.shape[1]) < 2, scores[0], -np.inf), []
    for frame in scores[1:]:
        padded = np.pad(best, (2, 0), constant_values=-np.inf)
        choices = np.stack([best, padded[1:-1], np.where(may_skip, padded[:-2], -np.inf)])
        moves.append(choices.argmax(axis=0))
        best = choices.max(axis=0) + frame
    path = [len(best) - 2 + int(best[-2:].argmax())]
    for move in reversed(moves):
        path.append(path[-1] - int(move[path[-1]]))
    return path[::-1]


def piper_spans(chunks: list[AudioChunk], start: float) -> list[Span]:
    """A span for each run of phonemes. Piper runs some words together, as in "of the"."""
    spans: list[Span] = []
    is_in_word = False
    for chunk in chunks:
        for each in chunk.phoneme_alignments or ():
            end = start + each.num_samples / chunk.sample_rate
            if is_sound := each.phoneme not in ' ^$,.:;!?()"':
                spans.append(Span(spans.pop().start if is_in_word else start, end))
            start, is_in_word = end, is_sound
    return spans


def speak(voice: PiperVoice, text: str) -> tuple[Recording, list[Span]]:
    """The spans are NaN in a sentence whose words can't be told apart."""
    rate, audio, spans = voice.config.sample_rate, np.zeros(0, np.float32), []
    segmenter = Segmenter(by_sentence=True)
    for sentence in segmenter.feed(text) + segmenter.finish():
        chunks = list(voice.synthesize(sentence.text, include_alignments=True))
        found, count = piper_spans(chunks, len(audio) / rate), sum(word.letters > 0 for word in sentence.words)
        spans += found if len(found) == count else [Span(np.nan, np.nan)] * count
        audio = np.concatenate([audio, *(chunk.audio_float_array for chunk in chunks)])
    return Recording(audio, rate), spans


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--text", type=Path, required=True, help="English prose")
    parser.add_argument("--asr-model", default="openai/whisper-base")
    options = parser.parse_args()

    voice = PiperVoice.load(*_find_voice(DEFAULT_VOICE), include_alignments=True)
    wav2vec2, recogniser = Wav2Vec2(), Recogniser(options.asr_model, "cpu")
    recogniser.knows("en")  # so that loading is not timed
    segments = WholeText(options.text.read_text(encoding="utf-8")).all
    errors: defaultdict[str, list[np.ndarray]] = defaultdict(list)
    spoken = spent = 0.0
    for segment in segments:
        recording, durations = speak(voice, segment.text)
        forms, began = spoken_forms(segment.words, segment.text), time.process_time()
        spans = asyncio.run(recogniser.aalign(recording, forms, "en"))
        spoken, spent = spoken + recording.seconds, spent + time.process_time() - began
        ours = np.array([span for form, span in zip(forms, spans, strict=True) if count_letters(form)])
        errors["Piper's durations"].append(ours - np.array(durations))
        errors["wav2vec2"].append(ours - np.array(wav2vec2.spans(recording, list(filter(count_letters, forms)))))
    for reference, parts in errors.items():
        for edge, each in zip(("starts", "ends"), 1000 * np.abs(np.concatenate(parts)).T, strict=True):
            median, p90 = np.nanpercentile(each, [50, 90])
            print(f"{reference}, {np.isfinite(each).sum()} {edge}: median {median:.0f} ms, p90 {p90:.0f} ms")
    print(f"{spent:.1f} s of CPU time for {spoken:.0f} s of speech in {len(segments)} segments")


if __name__ == "__main__":
    main()
