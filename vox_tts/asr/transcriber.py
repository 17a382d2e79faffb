"""A loaded Whisper at work: it transcribes a batch of windows by greedy decoding, and times known words."""

import math
import zlib
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import torch
from torch import Tensor
from transformers import WhisperFeatureExtractor
from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

from vox_tts.asr.aligner import align
from vox_tts.asr.extra import RESERVE_BYTES
from vox_tts.asr.whisper_models import Step, WhisperModel, open_whisper
from vox_tts.asr.windows import RATE, WINDOW, Decoding, TimeSpan, Transcript, Window, audible_windows, for_whisper
from vox_tts.audio.decoding import Recording
from vox_tts.audio.shaping import Shaper
from vox_tts.engine import Samples
from vox_tts.text.words import Word, as_written, split_words, spoken_forms
from vox_tts.text.writing_systems import join
from vox_tts.voxcpm.device import is_out_of_memory

# Whisper's code for each language's name, and for the codes that it spells in its own way.
_CODES = TO_LANGUAGE_CODE | {"fil": "tl", "filipino": "tl", "jv": "jw", "nb": "no"}
# The end token of English-only models, which have GPT-2's vocabulary, and language tokens that they never learned.
_ENGLISH_ONLY_END = 50_256

# Tokens a second. English takes about 4, and Burmese and Khmer, which are spelled byte by byte, several times that.
_BRISK_PACE = 6
_IMPOSSIBLE_PACE = 40
_ECHO_TOKENS = 48  # so many, decoded for the second time, may be a loop
_LONGEST_ALIGNED = WINDOW - 2 * RATE  # samples: Whisper's attention loses its place at the very end of a window

# A window has no speech if the model says so and also doubts its own words. The "Thank you for watching!" that it
# hears in a click scores -0.9, and clear speech -0.1.
_NO_SPEECH_PROBABILITY = 0.6
_DOUBTFUL_LOG_PROBABILITY = -0.7  # the mean over the tokens

_CPU_BATCH = 4  # a larger one is little faster there, and keeps others waiting
_LARGEST_BATCH = 16


def language_name(code: str) -> str:
    return str(LANGUAGES[code])


def gpu_batch_size(whisper: WhisperModel, free: int) -> int:
    """Return how many windows fit in the memory that the engine has left for Whisper, or in more if there is plenty.

    Not all that is `free` once Whisper is loaded is its own: the engine's caches have yet to fill.
    """
    room = max(RESERVE_BYTES - whisper.weight_bytes, free - RESERVE_BYTES)
    window_bytes = whisper.window_values * torch.float16.itemsize
    return max(1, min(_LARGEST_BATCH, room // window_bytes))


@dataclass
class Hypothesis:
    """What has been decoded of one window so far. It is one row of a batch."""

    window: Window
    no_speech_probability: float  # by the model's own guess, before any word
    tokens: list[int] = field(default_factory=list)
    log_probability: float = 0  # of the tokens, and of the end token once that has come
    audio: Tensor = field(default_factory=Tensor)  # the window's encoding, [1, frames, width]

    @property
    def no_speech(self) -> bool:
        return self.no_speech_probability > _NO_SPEECH_PROBABILITY

    @property
    def mean_log_probability(self) -> float:
        return self.log_probability / (len(self.tokens) + 1)

    @property
    def is_invented(self) -> bool:
        """Whether the model made up words for a sound that is not speech."""
        if not self.no_speech:
            return False
        return self.mean_log_probability < _DOUBTFUL_LOG_PROBABILITY or self.is_runaway

    @property
    def is_runaway(self) -> bool:
        """Whether the decoder is looping or rambling.

        People repeat themselves too, so in speech an echo counts only once the words outrun the time to say them.
        """
        pace = len(self.tokens) * RATE / len(self.window.samples)
        if pace > _IMPOSSIBLE_PACE:
            return True
        return (pace > _BRISK_PACE or self.no_speech) and self._ends_in_an_echo()

    def _ends_in_an_echo(self) -> bool:
        ending = self.tokens[-_ECHO_TOKENS:]
        starts = range(len(self.tokens) - _ECHO_TOKENS)
        return any(self.tokens[start : start + _ECHO_TOKENS] == ending for start in starts)


class Transcriber:
    """A loaded Whisper. It belongs to the thread that made it."""

    def __init__(self, model: str, device: torch.device, may_spread: bool = True) -> None:
        """With `may_spread`, its batches may take more of a GPU than its reserve, if plenty is free."""
        on_cuda = device.type == "cuda"
        self._device = device
        self._dtype = torch.float16 if on_cuda else torch.float32
        self._whisper = open_whisper(model, device, self._dtype)
        self._mels = WhisperFeatureExtractor(self._whisper.mel_bins)
        self.batch_size = _CPU_BATCH
        if on_cuda:
            free, _ = torch.cuda.mem_get_info(device)
            self.batch_size = gpu_batch_size(self._whisper, free if may_spread else 0)

        special = self._whisper.special_tokens
        self._start_token = special["<|startoftranscript|>"]
        self._end_token = special["<|endoftext|>"]
        self._no_speech_tokens = [special[name] for name in ("<|nospeech|>", "<|nocaptions|>") if name in special]
        # Times are never asked for: most fine-tuned models have forgotten them, and answer with nothing.
        task = ["<|notimestamps|>"]
        self._language_tokens: dict[str, int] = {}  # empty for an English-only model
        if self._end_token != _ENGLISH_ONLY_END:
            task.insert(0, "<|transcribe|>")
            self._language_tokens = {
                code: special[f"<|{code}|>"] for code in _CODES.values() if f"<|{code}|>" in special
            }
        self._task_tokens = [special[name] for name in task if name in special]
        self._max_tokens = self._whisper.context - 2 - len(self._task_tokens)  # after the start and the language
        suppressed = [token for token in self._whisper.non_speech_tokens if 0 <= token < self._end_token]
        self._suppressed_tokens = torch.tensor(suppressed, dtype=torch.long, device=device)

    def code_of(self, language: str) -> str | None:
        """Return the model's code for a language's lower-case code or name, if it has that language."""
        code = _CODES.get(language, language)
        known = self._language_tokens or ["en"]
        return code if code in known else None

    def hear(self, windows: Sequence[Window]) -> list[str]:
        """Return the text of each window. A batch that runs out of memory is done again in halves."""
        try:
            return [self._text_of(hypothesis) for hypothesis in self._decode(windows)]
        except Exception as error:
            if len(windows) == 1 or not is_out_of_memory(error):
                raise
        half = len(windows) // 2
        self.batch_size = half  # the engine has the rest of the device, for good
        return self.hear(windows[:half]) + self.hear(windows[half:])

    @torch.inference_mode()
    def align(self, recording: Recording, words: Sequence[str], transcript: Transcript) -> list[TimeSpan]:
        """Return when each word is said. `words` is all that is said, cut into pieces.

        Long speech is sped up to fit one window. `transcript` may have its language and its encoding already.
        """
        samples = for_whisper(recording)
        speed = max(1, len(samples) / _LONGEST_ALIGNED)
        samples = Shaper(RATE, RATE, speed).push(samples, last=True)
        audio = transcript.encoding
        if audio is None or speed > 1:
            audio = self._encode([samples])
        spans = self._align(audio.to(self._device), samples, words, transcript.language)
        return [TimeSpan(start * speed, end * speed) for start, end in spans]

    @torch.inference_mode()
    def _align(self, audio: Tensor, samples: Samples, words: Sequence[str], language: str | None) -> list[TimeSpan]:
        prompt = [self._start_token]
        if self._language_tokens:
            language = language or self._detect_language(audio)
            if language in self._language_tokens:
                prompt.append(self._language_tokens[language])
        return align(self._whisper, audio, samples, prompt + self._task_tokens, words)

    def _text_of(self, hypothesis: Hypothesis) -> str:
        """Return a decoded window's text, and give its transcript the encoding and word times, if it wants them."""
        window = hypothesis.window
        transcript = window.transcript
        if hypothesis.is_invented:
            return ""
        if len(hypothesis.tokens) == self._max_tokens and not hypothesis.is_runaway:
            return self._hear_in_parts(window)
        text = self._spelling(hypothesis.tokens)
        if transcript.keeps_encoding:
            transcript.encoding = hypothesis.audio.to("cpu", copy=True)
        if transcript.words is not None:
            transcript.words[window.start] = self._timed_words(text, hypothesis)
            transcript.decodings[window.start] = self._decodings(text, hypothesis)
        return text

    def _spelling(self, tokens: list[int]) -> str:
        return self._whisper.text(tokens).replace("\ufffd", "").strip()  # less any character that was cut short

    def _hear_in_parts(self, window: Window) -> str:
        """Return the text of a window in which more is said than the decoder can hold."""
        limit = len(window.samples) * 2 // 3
        texts = []
        for part in audible_windows(Recording(window.samples, RATE), window.transcript, limit, window.start):
            texts += self.hear([part])
        window.transcript.encoding = None  # it is only the last part's
        return join(texts)

    def _timed_words(self, text: str, hypothesis: Hypothesis) -> list[Word]:
        """Return the words of a window's text, timed from the start of its clip."""
        window = hypothesis.window
        words = as_written(text)
        spans = self._align(hypothesis.audio, window.samples, spoken_forms(words, text), window.transcript.language)
        offset = window.start / RATE
        return [
            Word(written.word, int(1000 * (offset + span.start)), int(1000 * (offset + span.end)))
            for written, span in zip(words, spans, strict=True)
        ]

    def _decodings(self, text: str, hypothesis: Hypothesis) -> list[Decoding]:
        """Return how each word of a window's text was decoded. A token goes to the word in which it begins."""
        words = split_words(text)
        if not words:
            return []
        ends = list(accumulate(map(len, words[:-1])))  # in characters, without spaces
        shares: list[list[int]] = [[] for _ in words]
        for index, token in enumerate(hypothesis.tokens):
            before = "".join(self._spelling(hypothesis.tokens[:index]).split())
            shares[bisect_right(ends, len(before))].append(token)

        seek = 100 * hypothesis.window.start // RATE
        ratio = len(text.encode()) / len(zlib.compress(text.encode()))
        return [
            Decoding(tokens, seek, hypothesis.mean_log_probability, ratio, hypothesis.no_speech_probability)
            for tokens in shares
        ]

    def _encode(self, windows: list[Samples]) -> Tensor:
        mels = self._mels(windows, sampling_rate=RATE, return_tensors="pt").input_features
        return self._whisper.encode(mels.to(self._device, self._dtype))

    @torch.inference_mode()
    def _decode(self, windows: Sequence[Window]) -> list[Hypothesis]:
        """Decode the windows together. Each leaves the batch as it ends."""
        audio = self._encode([window.samples for window in windows])
        with self._whisper.decoding(audio) as (step, keep):
            # What follows the start token tells the language, and whether there is speech: [rows, vocabulary].
            first = self._predict(step, [[self._start_token]] * len(windows)).softmax(dim=-1).cpu()
            if first.isnan().any():
                raise ValueError("its output is NaN")
            no_speech = first[:, self._no_speech_tokens].sum(dim=-1).tolist()
            hypotheses = [
                Hypothesis(window, no_speech[row], audio=audio[row, None]) for row, window in enumerate(windows)
            ]

            running = hypotheses
            inputs = [self._prompt(hypothesis, first[row]) for row, hypothesis in enumerate(hypotheses)]
            while running:
                unfinished = self._extend(running, self._predict(step, inputs))
                if 0 < len(unfinished) < len(running):
                    keep(unfinished)
                running = [running[row] for row in unfinished]
                inputs = [hypothesis.tokens[-1:] for hypothesis in running]
        return hypotheses

    def _predict(self, step: Step, tokens: list[list[int]]) -> Tensor:
        return step(torch.tensor(tokens, device=self._device)).float()

    def _extend(self, hypotheses: list[Hypothesis], logits: Tensor) -> list[int]:
        """Give each hypothesis its likeliest token, and return the rows of those that go on."""
        logits = logits[:, : self._end_token + 1]  # the other special tokens come after it
        logits = logits.index_fill(1, self._suppressed_tokens, -math.inf)
        best = logits.log_softmax(dim=-1).max(dim=-1)
        tokens = best.indices.tolist()
        log_probabilities = best.values.tolist()

        unfinished = []
        for row, hypothesis in enumerate(hypotheses):
            hypothesis.log_probability += log_probabilities[row]
            if tokens[row] == self._end_token:
                continue
            hypothesis.tokens.append(tokens[row])
            if len(hypothesis.tokens) < self._max_tokens and not hypothesis.is_runaway:
                unfinished.append(row)
        return unfinished

    def _prompt(self, hypothesis: Hypothesis, probabilities: Tensor) -> list[int]:
        """Return the tokens that follow the start token. A clip's first window of speech settles its language."""
        if not self._language_tokens:
            return self._task_tokens
        transcript = hypothesis.window.transcript
        language = transcript.language or self._likeliest_language(probabilities)
        if not hypothesis.no_speech:
            transcript.language = language
        return [self._language_tokens[language], *self._task_tokens]

    def _detect_language(self, audio: Tensor) -> str:
        with self._whisper.decoding(audio) as (step, _):
            logits = self._predict(step, [[self._start_token]])
        return self._likeliest_language(logits[0].cpu())

    def _likeliest_language(self, scores: Tensor) -> str:
        return max(self._language_tokens, key=lambda code: scores[self._language_tokens[code]].item())
