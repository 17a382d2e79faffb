"""From a batch of windows to their words, by greedy decoding; and from known words to their times."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from transformers import WhisperFeatureExtractor
from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

from vox_tts.asr.aligner import align
from vox_tts.asr.extra import RESERVE_BYTES
from vox_tts.asr.whisper_models import WhisperModel, open_whisper
from vox_tts.asr.windows import RATE, WINDOW, Span, Transcript, Window, audible_windows, for_whisper
from vox_tts.audio.decoding import Recording
from vox_tts.audio.shaping import Shaper
from vox_tts.engine import Samples
from vox_tts.text.words import Word, as_written, spoken_forms
from vox_tts.text.writing import join
from vox_tts.voxcpm.device import claim_gpu, is_out_of_memory

_CODES = TO_LANGUAGE_CODE | {"fil": "tl", "filipino": "tl", "jv": "jw", "nb": "no"}
_ENGLISH_ONLY_END = 50_256  # those models have GPT-2's vocabulary, and language tokens that they never learned

# Tokens a second. English takes about 4, and Burmese and Khmer, which are spelled byte by byte, several times that.
_BRISK, _IMPOSSIBLE = 6, 40
_ECHO = 48  # tokens
_ALIGNED = WINDOW - 2 * RATE  # samples: Whisper's attention loses its place at the very end of a window

# A window has no speech if the model says so and also doubts its own words. The "Thank you for watching!" that it
# hears in a click scores -0.9, and clear speech -0.1.
_NO_SPEECH, _DOUBT = 0.6, -0.7  # a probability, and a mean log probability

_CPU_BATCH = 4  # a larger one is little faster there, and keeps others waiting
_LARGEST_BATCH = 16


def language_name(code: str) -> str:
    return str(LANGUAGES[code])


def gpu_batch_size(whisper: WhisperModel, free: int) -> int:
    """Windows that fit beside the weights in what the engine has left for Whisper, or in a card's plenty.

    Not all that is `free` once Whisper is loaded is its own: the engine's caches have yet to fill.
    """
    room = max(RESERVE_BYTES - whisper.weight_bytes, free - RESERVE_BYTES)
    return max(1, min(_LARGEST_BATCH, room // (whisper.window_values * torch.float16.itemsize)))


@dataclass
class _Row:
    window: Window
    no_speech: bool
    tokens: list[int] = field(default_factory=list)
    log_probability: float = 0
    audio: Tensor = field(default_factory=Tensor)  # its encoding, [1, frames, width]

    @property
    def is_invented(self) -> bool:
        return self.no_speech and (self.log_probability / (len(self.tokens) + 1) < _DOUBT or self.is_runaway)

    @property
    def is_runaway(self) -> bool:
        """People repeat themselves too, so in speech an echo counts only once the words outrun the time to say them."""
        tokens = self.tokens
        pace = len(tokens) * RATE / len(self.window.samples)
        earlier = (tokens[start : start + _ECHO] for start in range(len(tokens) - _ECHO))
        return pace > _IMPOSSIBLE or ((pace > _BRISK or self.no_speech) and tokens[-_ECHO:] in earlier)


class Transcriber:
    """A loaded Whisper. It belongs to the thread that made it."""

    def __init__(self, model: str, device: torch.device) -> None:
        on_cuda = device.type == "cuda"
        if on_cuda:
            claim_gpu(device, priority=0)  # below the engine's, so that speech goes first
        self._device, self._dtype = device, torch.float16 if on_cuda else torch.float32
        self._whisper = whisper = open_whisper(model, device, self._dtype)
        self.batch_size = gpu_batch_size(whisper, torch.cuda.mem_get_info(device)[0]) if on_cuda else _CPU_BATCH
        self._mels = WhisperFeatureExtractor(whisper.mel_bins)

        controls = whisper.controls
        self._start, self._end = controls["<|startoftranscript|>"], controls["<|endoftext|>"]
        self._no_speech = [controls[name] for name in ("<|nospeech|>", "<|nocaptions|>") if name in controls]
        # Times are never asked for: most fine-tuned models have forgotten them, and answer with nothing.
        task = ["<|notimestamps|>"]
        self._languages: dict[str, int] = {}
        if self._end != _ENGLISH_ONLY_END:
            self._languages = {code: controls[f"<|{code}|>"] for code in _CODES.values() if f"<|{code}|>" in controls}
            task.insert(0, "<|transcribe|>")
        self._task = [controls[name] for name in task if name in controls]
        self._room = whisper.context - 2 - len(self._task)  # tokens
        unspoken = [token for token in whisper.unspoken if 0 <= token < self._end]
        self._unspoken = torch.tensor(unspoken, dtype=torch.long, device=device)

    def code_of(self, language: str) -> str | None:
        """The model's code for a lower-case code or name, if it has that language."""
        code = _CODES.get(language, language)
        return code if code in (self._languages or ["en"]) else None

    def hear(self, windows: Sequence[Window]) -> list[str]:
        try:
            return [self._words_of(row) for row in self._decode(windows)]
        except Exception as error:
            if len(windows) == 1 or not is_out_of_memory(error):
                raise
        self.batch_size = half = len(windows) // 2  # the engine has the rest of the device, for good
        return self.hear(windows[:half]) + self.hear(windows[half:])

    @torch.inference_mode()
    def align(self, recording: Recording, words: Sequence[str], heard: Transcript) -> list[Span]:
        """`words` is all that is said, cut into pieces. Long speech is sped up to fit one window."""
        samples = for_whisper(recording)
        speed = max(1, len(samples) / _ALIGNED)
        samples = Shaper(RATE, RATE, speed).push(samples, last=True)
        audio = self._encode([samples]) if heard.encoding is None or speed > 1 else heard.encoding.to(self._device)
        spans = self._align(audio, samples, words, heard.language)
        return [Span(start * speed, end * speed) for start, end in spans]

    @torch.inference_mode()
    def _align(self, audio: Tensor, samples: Samples, words: Sequence[str], language: str | None) -> list[Span]:
        if self._languages and not language:
            with self._whisper.listen(audio) as (step, _):
                language = self._likeliest_language(step(torch.tensor([[self._start]], device=self._device))[0].cpu())
        prompt = [self._start, *([self._languages[language]] if language in self._languages else []), *self._task]
        return align(self._whisper, audio, samples, prompt, words)

    def _words_of(self, row: _Row) -> str:
        samples, transcript, start = row.window
        if row.is_invented:
            return ""
        if len(row.tokens) == self._room and not row.is_runaway:  # more was said than the decoder can hold
            parts = audible_windows(Recording(samples, RATE), transcript, len(samples) * 2 // 3, start)
            text, transcript.encoding = join(words for part in parts for words in self.hear([part])), None
            return text
        text = self._whisper.text(row.tokens).replace("\ufffd", "").strip()  # a character that was cut short
        if transcript.keeps_encoding:
            transcript.encoding = row.audio.to("cpu", copy=True)
        if transcript.words is not None:
            words = as_written(text)
            spans = self._align(row.audio, samples, spoken_forms(words, text), transcript.language)
            transcript.words[start] = [
                Word(word, *(int(1000 * (start / RATE + time)) for time in span))
                for (word, _), span in zip(words, spans, strict=True)
            ]
        return text

    def _encode(self, windows: list[Samples]) -> Tensor:
        mels = self._mels(windows, sampling_rate=RATE, return_tensors="pt").input_features
        return self._whisper.encode(mels.to(self._device, self._dtype))

    @torch.inference_mode()
    def _decode(self, windows: Sequence[Window]) -> list[_Row]:
        audio = self._encode([window.samples for window in windows])
        with self._whisper.listen(audio) as (step, keep):

            def predict(tokens: list[list[int]]) -> Tensor:
                return step(torch.tensor(tokens, device=self._device)).float()

            opening = predict([[self._start]] * len(windows)).softmax(dim=-1).cpu()  # [rows, vocabulary]
            if opening.isnan().any():
                raise ValueError("its output is NaN")
            no_speech = (opening[:, self._no_speech].sum(dim=-1) > _NO_SPEECH).tolist()
            rows = running = [
                _Row(window, no_speech[row], audio=audio[row, None]) for row, window in enumerate(windows)
            ]
            inputs = list(map(self._prompt, rows, opening))
            while running:
                logits = predict(inputs)[:, : self._end + 1].index_fill(1, self._unspoken, -math.inf)
                best = logits.log_softmax(dim=-1).max(dim=-1)
                choices = zip(running, best.indices.tolist(), best.values.tolist(), strict=True)
                going_on = [index for index, choice in enumerate(choices) if self._extend(*choice)]
                if 0 < len(going_on) < len(running):
                    keep(going_on)
                running = [running[index] for index in going_on]
                inputs = [row.tokens[-1:] for row in running]
        return rows

    def _prompt(self, row: _Row, probabilities: Tensor) -> list[int]:
        """A clip's first window of speech settles its language."""
        if not self._languages:
            return self._task
        transcript = row.window.transcript
        language = transcript.language or self._likeliest_language(probabilities)
        if not row.no_speech:
            transcript.language = language
        return [self._languages[language], *self._task]

    def _likeliest_language(self, scores: Tensor) -> str:
        return max(self._languages, key=lambda code: scores[self._languages[code]].item())

    def _extend(self, row: _Row, token: int, log_probability: float) -> bool:
        """Whether the row goes on."""
        row.log_probability += log_probability
        if token == self._end:
            return False
        row.tokens.append(token)
        return len(row.tokens) < self._room and not row.is_runaway
