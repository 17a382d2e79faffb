"""Whisper's two formats behind one interface: transformers' folders, and openai-whisper's `.pt` files."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from vox_tts.utils import hub

# Feeds the decoder the next tokens of each row, [rows, tokens], and returns the logits after them, [rows, vocabulary].
Step = Callable[[Tensor], Tensor]
# Drops all rows but these from the decoder's cache.
Keep = Callable[[list[int]], None]

_ENCODER_FRAMES = 1500  # of a 30 s window


class WhisperModel(ABC):
    """A Whisper's encoder, decoder and tokenizer."""

    mel_bins: int
    width: int
    decoder_layers: int
    heads: int  # in each decoder layer
    alignment_heads: list[tuple[int, int]]  # (layer, head) of those that are known to follow the speech; or none
    weight_bytes: int
    context: int  # the tokens that the decoder holds, with the prompt
    special_tokens: dict[str, int]  # "<|endoftext|>" and its like
    non_speech_tokens: list[int]  # brackets, notes and such, with which subtitles describe a sound

    @property
    def window_values(self) -> int:
        """A bound on the numbers that one window holds: the decoder's caches, and the encoder's activations.

        The encoder's MLP is four times as wide as its signal, before and after the activation, beside a few signals.
        """
        caches = 2 * self.decoder_layers * (_ENCODER_FRAMES + self.context)
        activations = 12 * _ENCODER_FRAMES
        return self.width * (caches + activations)

    @abstractmethod
    def encode(self, mels: Tensor) -> Tensor:
        """Run the encoder, from [rows, mel bins, frames] to [rows, frames, width]."""

    @abstractmethod
    def decoding(self, audio: Tensor) -> AbstractContextManager[tuple[Step, Keep]]:
        """Hold a decoder's cache for `audio`, which `encode` gave."""

    @abstractmethod
    def text(self, tokens: list[int]) -> str: ...

    @abstractmethod
    def tokens(self, text: str) -> list[int]: ...

    def cross_attention(
        self, tokens: list[int], audio: Tensor, heads: list[tuple[int, int]], frames: int
    ) -> Iterator[Tensor]:
        """Yield each head's weights over the first `frames`, [tokens, frames].

        The fused attention never makes them, so they are computed here from its queries and keys.
        """
        outputs: dict[Module, Tensor] = {}  # [1, positions, width]

        def remember(projection: Module, _inputs: object, output: Tensor) -> None:
            outputs[projection] = output

        def output_of(projection: Module, head: int) -> Tensor:
            by_head: Tensor = outputs[projection][0].unflatten(1, (self.heads, -1))
            return by_head[:, head].float()

        projections = self._queries_and_keys()
        with ExitStack() as hooks:
            for layer in {layer for layer, _ in heads}:
                for projection in projections[layer]:
                    hooks.enter_context(projection.register_forward_hook(remember))
            self._run_decoder(torch.tensor([tokens], device=audio.device), audio)

        for layer, head in heads:
            query_projection, key_projection = projections[layer]
            query = output_of(query_projection, head)
            key = output_of(key_projection, head)[:frames]
            scores = query @ key.T * query.shape[1] ** -0.5
            yield scores.softmax(dim=1)

    @abstractmethod
    def _queries_and_keys(self) -> list[tuple[Module, Module]]:
        """Return the query and key projections of each layer's cross-attention."""

    @abstractmethod
    def _run_decoder(self, tokens: Tensor, audio: Tensor) -> None:
        """Run the decoder once, over all of the tokens."""


def open_whisper(model: str, device: torch.device, dtype: torch.dtype) -> WhisperModel:
    """Load a Whisper from a folder, a `.pt` file, an openai-whisper model name or a hub id."""
    path = Path(model).expanduser()
    if path.is_dir():
        return _Transformers(str(path), device, dtype)
    if path.is_file():
        return _OpenAi(str(path), device, dtype)
    if path.suffix == ".pt" or path.is_absolute() or model.startswith("."):
        raise FileNotFoundError("there is no such file or folder")
    if "/" not in model:
        return _OpenAi(model, device, dtype)
    # transformers fetches this file last, and would load without it, so only its absence goes unnoticed below.
    if hub.was_fetched(model, "generation_config.json"):
        with suppress(OSError, ValueError):  # the cache lacks something, which the hub may have
            return _Transformers(str(hub.cached_snapshot(model)), device, dtype)
    return _Transformers(model, device, dtype)


class _Transformers(WhisperModel):
    """A Whisper that transformers runs.

    It never calls `generate`, which obeys generation configs that fine-tuning has left stale.
    """

    def __init__(self, source: str, device: torch.device, dtype: torch.dtype) -> None:
        from transformers import WhisperConfig, WhisperForConditionalGeneration, WhisperTokenizer

        # These classes, unlike the Auto ones, have no way to run a repository's code.
        config, _ = WhisperConfig.get_config_dict(source)
        if config.get("model_type") != "whisper":
            raise ValueError("it has no config.json of a Whisper model")
        self._tokenizer = WhisperTokenizer.from_pretrained(source)
        if self._tokenizer.vocab_size < 256:  # without its files it is built all the same, with not even the bytes
            raise ValueError("it has no tokenizer files")
        # Any other dtype would be made torch's default during the load, on the engine's thread too.
        loaded: Any = WhisperForConditionalGeneration.from_pretrained(
            source, dtype=torch.float32, output_loading_info=True
        )
        model, report = loaded
        if report["missing_keys"]:
            raise ValueError(f"its weights lack {min(report['missing_keys'])}")
        self._model = model.to(device, dtype)

        self.mel_bins = model.config.num_mel_bins
        self.width = model.config.d_model
        self.decoder_layers = model.config.decoder_layers
        self.heads = model.config.decoder_attention_heads
        self.context = model.config.max_target_positions
        self.weight_bytes = sum(weight.nbytes for weight in model.parameters())
        self.special_tokens = {
            name: token
            for name, token in self._tokenizer.get_vocab().items()
            if name.startswith("<|") and token < model.config.vocab_size
        }
        self.non_speech_tokens = model.generation_config.suppress_tokens or []
        self.alignment_heads = []
        named = getattr(model.generation_config, "alignment_heads", None) or []
        # A distilled model may keep its teacher's list, which names heads that it lacks.
        if all(layer < self.decoder_layers and head < self.heads for layer, head in named):
            self.alignment_heads = [(layer, head) for layer, head in named]

    def encode(self, mels: Tensor) -> Tensor:
        audio: Tensor = self._model.model.encoder(mels).last_hidden_state
        return audio

    @contextmanager
    def decoding(self, audio: Tensor) -> Iterator[tuple[Step, Keep]]:
        from transformers import DynamicCache, EncoderDecoderCache

        cache = EncoderDecoderCache(DynamicCache(), DynamicCache())

        def step(tokens: Tensor) -> Tensor:
            # By position, since the cache's keyword differs between releases.
            output = self._model.model.decoder(tokens, None, audio, cache, use_cache=True)
            logits: Tensor = self._model.proj_out(output.last_hidden_state[:, -1])
            return logits

        def keep(rows: list[int]) -> None:
            nonlocal audio
            audio = audio[rows]
            cache.batch_select_indices(torch.tensor(rows, device=audio.device))

        yield step, keep

    def text(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False))

    def tokens(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def _queries_and_keys(self) -> list[tuple[Module, Module]]:
        return [(layer.encoder_attn.q_proj, layer.encoder_attn.k_proj) for layer in self._model.model.decoder.layers]

    def _run_decoder(self, tokens: Tensor, audio: Tensor) -> None:
        self._model.model.decoder(tokens, None, audio, use_cache=False)


class _OpenAi(WhisperModel):
    """A Whisper that the openai-whisper package runs."""

    def __init__(self, source: str, device: torch.device, dtype: torch.dtype) -> None:
        if not find_spec("whisper"):
            raise ImportError("a model name or a .pt file needs `pip install openai-whisper`")
        import whisper

        model = whisper.load_model(source, "cpu").to(device)
        for layer in model.modules():  # its norms compute in fp32, whatever they are given
            if isinstance(layer, torch.nn.Linear | torch.nn.Conv1d | torch.nn.Embedding):
                layer.to(dtype)
        self._model = model
        self._tokenizer = whisper.tokenizer.get_tokenizer(model.is_multilingual, num_languages=model.num_languages)

        self.mel_bins = model.dims.n_mels
        self.width = model.dims.n_text_state
        self.decoder_layers = model.dims.n_text_layer
        self.heads = model.dims.n_text_head
        self.context = model.dims.n_text_ctx
        self.weight_bytes = sum(weight.nbytes for weight in model.parameters())
        self.special_tokens = self._tokenizer.special_tokens
        self.non_speech_tokens = list(self._tokenizer.non_speech_tokens)
        self.alignment_heads = []
        if source in whisper.available_models():  # for a file, the package's list is only a guess
            self.alignment_heads = [(layer, head) for layer, head in model.alignment_heads.indices().T.tolist()]

    def encode(self, mels: Tensor) -> Tensor:
        audio: Tensor = self._model.encoder(mels)
        return audio

    @contextmanager
    def decoding(self, audio: Tensor) -> Iterator[tuple[Step, Keep]]:
        cache, hooks = self._model.install_kv_cache_hooks()

        def step(tokens: Tensor) -> Tensor:
            for token in tokens.split(1, dim=1):  # its causal mask takes no account of the cache
                logits: Tensor = self._model.decoder(token, audio, kv_cache=cache)
            return logits[:, -1]

        def keep(rows: list[int]) -> None:
            cache.update({layer: cached[rows] for layer, cached in cache.items()})

        try:
            yield step, keep
        finally:
            for hook in hooks:
                hook.remove()

    def text(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens))

    def tokens(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text))

    def _queries_and_keys(self) -> list[tuple[Module, Module]]:
        return [(block.cross_attn.query, block.cross_attn.key) for block in self._model.decoder.blocks]

    def _run_decoder(self, tokens: Tensor, audio: Tensor) -> None:
        self._model.decoder(tokens, audio)
