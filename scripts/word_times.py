"""How far the word timestamps of Piper's speech are from a second opinion, and what finding them costs.

The reference is a forced alignment by wav2vec2, which shares nothing with Whisper. It knows only English letters, so
the text must have its numbers in words.

    python scripts/word_times.py --asr-model openai/whisper-base --text prose.txt
"""

import argparse
import asyncio
import re
import time
from pathlib import Path

import numpy as np
import torch
from transformers import Wav2Vec2CTCTokenizer, Wav2Vec2ForCTC

from vox_tts import Synthesizer
from vox_tts.asr.recogniser import Recogniser
from vox_tts.asr.windows import FRAME, RATE, Span
from vox_tts.audio.decoding import Recording
from vox_tts.text.segmenting import WholeText
from vox_tts.text.words import spoken_forms

REFERENCE = "facebook/wav2vec2-base-960h"


class Reference:
    def __init__(self) -> None:
        self._model = Wav2Vec2ForCTC.from_pretrained(REFERENCE)
        self._ids: dict[str, int] = Wav2Vec2CTCTokenizer.from_pretrained(REFERENCE).get_vocab()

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--text", type=Path, required=True, help="English prose")
    parser.add_argument("--model", default="piper")
    parser.add_argument("--asr-model", default="openai/whisper-base")
    options = parser.parse_args()

    reference, recogniser = Reference(), Recogniser(options.asr_model, "cpu")
    recogniser.knows("en")  # so that loading is not timed
    errors, spoken, spent = [], 0.0, 0.0
    with Synthesizer.load(options.model) as tts:
        for segment in WholeText(options.text.read_text(encoding="utf-8")).all:
            speech = tts.speak(segment.text)
            recording, began = Recording(speech.samples, speech.sample_rate), time.process_time()
            spans = asyncio.run(recogniser.aalign(recording, spoken_forms(segment.words, segment.text), "en"))
            spoken, spent = spoken + recording.seconds, spent + time.process_time() - began
            ours = [(word, span) for (word, letters), span in zip(segment.words, spans, strict=True) if letters]
            theirs = reference.spans(recording, [word for word, _ in ours])
            errors.append(1000 * (np.array([span for _, span in ours]) - np.array(theirs)))
    for name, each in zip(("starts", "ends"), np.concatenate(errors).T, strict=True):
        median, ninetieth = np.percentile(np.abs(each), [50, 90])
        print(f"{len(each)} {name}: median {median:.0f} ms, 90th percentile {ninetieth:.0f} ms")
    print(f"{spent:.1f} s of CPU time for {spoken:.0f} s of speech in {len(errors)} segments")


if __name__ == "__main__":
    main()
