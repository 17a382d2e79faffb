"""A checkpoint's `config.json`, read strictly: what we don't implement is refused by name."""

import json
import logging
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from vox_tts.errors import LoadError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RopeConfig:
    """The frequencies of the rotary position embedding."""

    theta: float
    factors: tuple[float, ...]  # one for each pair of a head's elements


@dataclass(frozen=True)
class StackConfig:
    """The sizes of one transformer."""

    layers: int
    width: int
    ffn_width: int
    heads: int
    kv_heads: int
    head_size: int
    norm_eps: float
    rope: RopeConfig | None


@dataclass(frozen=True)
class VaeConfig:
    """The sizes and sample rates of the audio VAE."""

    latent_size: int
    encoder_width: int
    encoder_strides: tuple[int, ...]
    decoder_width: int
    decoder_strides: tuple[int, ...]
    input_rate: int  # Hz
    output_rate: int  # Hz
    rate_boundaries: tuple[int, ...]  # Hz; the decoder is conditioned on the bin of its output rate


@dataclass(frozen=True)
class ModelConfig:
    """The sizes of all of VoxCPM2's networks."""

    base_lm: StackConfig
    residual_lm: StackConfig
    encoder: StackConfig
    dit: StackConfig
    vae: VaeConfig
    vocab_size: int
    patch_frames: int
    quantizer_size: int
    quantizer_scale: int

    @property
    def patch_shape(self) -> tuple[int, int]:
        return self.patch_frames, self.vae.latent_size

    @property
    def input_samples_per_patch(self) -> int:
        return self.patch_frames * math.prod(self.vae.encoder_strides)

    @property
    def output_samples_per_patch(self) -> int:
        return self.patch_frames * math.prod(self.vae.decoder_strides)


class _SizeKeys(NamedTuple):
    """What a section of config.json calls a transformer's sizes."""

    width: str
    ffn_width: str
    heads: str


_LM_KEYS = _SizeKeys("hidden_size", "intermediate_size", "num_attention_heads")
_LOCAL_KEYS = _SizeKeys("hidden_dim", "ffn_dim", "num_heads")  # of the patch encoder and the DiT


def read_config(path: Path) -> ModelConfig:
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise LoadError(f"{path} is not readable JSON: {error}") from error
    return parse_config(document)


def parse_config(document: object) -> ModelConfig:
    """Check the parsed JSON of a config.json, and warn of the keys that nothing reads."""
    root = _Section(document, "")
    root.require("architecture", "voxcpm2", default="voxcpm")
    root.ignore("max_length", "device", "dtype")

    lm = root.section("lm_config")
    lm.require("use_mup", False, default=True)
    lm.require("no_rope", False, default=False)
    lm.ignore("bos_token_id", "eos_token_id", "scale_emb", "dim_model_base", "scale_depth")
    rope = _parse_rope(lm)

    def stack(section: _Section, keys: _SizeKeys, layers: int, rotary: bool = True) -> StackConfig:
        """Read one transformer's sizes. Every one has the base LM's KV heads, its epsilon and its RoPE."""
        width = section.count(keys.width)
        ffn_width = section.count(keys.ffn_width)
        heads = section.count(keys.heads)
        kv_heads = lm.count("num_key_value_heads")
        head_size = section.count("kv_channels", default=width // heads)
        if heads % kv_heads or head_size != 2 * len(rope.factors):
            raise LoadError(
                f"config.json: {section.prefix}{keys.heads} must be a multiple of num_key_value_heads, and "
                f"{section.prefix}kv_channels twice the length of short_factor."
            )
        eps = lm.number("rms_norm_eps")
        return StackConfig(layers, width, ffn_width, heads, kv_heads, head_size, eps, rope if rotary else None)

    encoder = root.section("encoder_config")
    dit = root.section("dit_config")
    dit.require("dit_mean_mode", False, default=False)
    dit.ignore("mean_mode", "cfm_config")  # OpenBMB's package reads neither when it generates
    residual_rotary = not root.value("residual_lm_no_rope", default=False)

    config = ModelConfig(
        base_lm=stack(lm, _LM_KEYS, lm.count("num_hidden_layers")),
        residual_lm=stack(lm, _LM_KEYS, root.count("residual_lm_num_layers"), residual_rotary),
        encoder=stack(encoder, _LOCAL_KEYS, encoder.count("num_layers")),
        dit=stack(dit, _LOCAL_KEYS, dit.count("num_layers")),
        vae=_parse_vae(root.section("audio_vae_config")),
        vocab_size=lm.count("vocab_size"),
        patch_frames=root.count("patch_size"),
        quantizer_size=root.count("scalar_quantization_latent_dim"),
        quantizer_scale=root.count("scalar_quantization_scale"),
    )
    root.require("feat_dim", config.vae.latent_size)
    unknown = root.unread()
    if unknown:
        logger.warning("config.json has keys that vox-tts does not use: %s", ", ".join(unknown))
    return config


def _parse_rope(lm: "_Section") -> RopeConfig:
    scaling = lm.section("rope_scaling")
    # A longer window than the original would switch to the long factors and scale the amplitude.
    lm.require("max_position_embeddings", scaling.count("original_max_position_embeddings"))
    scaling.ignore("type", "long_factor")
    return RopeConfig(lm.number("rope_theta"), scaling.series("short_factor", float))


def _parse_vae(vae: "_Section") -> VaeConfig:
    vae.require("depthwise", True, default=True)
    vae.require("use_noise_block", False, default=False)
    vae.require("cond_type", "scale_bias", default="scale_bias")
    vae.require("cond_out_layer", False, default=False)
    vae.ignore("cond_dim")
    return VaeConfig(
        latent_size=vae.count("latent_dim"),
        encoder_width=vae.count("encoder_dim"),
        encoder_strides=vae.series("encoder_rates", int),
        decoder_width=vae.count("decoder_dim"),
        decoder_strides=vae.series("decoder_rates", int),
        input_rate=vae.count("sample_rate"),
        output_rate=vae.count("out_sample_rate"),
        rate_boundaries=vae.series("sr_bin_boundaries", int),
    )


class _Section:
    """One JSON object of the config, which remembers the keys that were read."""

    def __init__(self, values: object, prefix: str) -> None:
        if not isinstance(values, dict):
            raise LoadError(f"config.json: {prefix.rstrip('.') or 'the top level'} must be an object.")
        self.prefix = prefix
        self._values = values
        self._read: set[str] = set()
        self._children: list[_Section] = []

    def value(self, key: str, default: object = None) -> Any:
        """Read a value of any type. A null counts as absent, and without a default the key is required."""
        self._read.add(key)
        value = self._values.get(key)
        if value is None:
            value = default
        if value is None:
            raise LoadError(f"config.json has no {self.prefix}{key}.")
        return value

    def section(self, key: str) -> "_Section":
        child = _Section(self.value(key), f"{self.prefix}{key}.")
        self._children.append(child)
        return child

    def count(self, key: str, default: int | None = None) -> int:
        """Read a positive whole number."""
        return int(self._positive(key, self.value(key, default), int))

    def number(self, key: str) -> float:
        """Read a positive number."""
        return float(self._positive(key, self.value(key), float))

    def series(self, key: str, kind: type) -> tuple[Any, ...]:
        """Read a list of positive numbers, whose `kind` is int or float."""
        values = self.value(key)
        if not isinstance(values, list) or not values:
            raise LoadError(f"config.json: {self.prefix}{key} must be a list of numbers.")
        return tuple(self._positive(key, value, kind) for value in values)

    def require(self, key: str, supported: object, default: object = None) -> None:
        """Refuse any value but the `supported` one. `default` is what an absent key means."""
        value = self.value(key, default)
        if value != supported:
            origin = "" if key in self._values else " by default"
            raise LoadError(
                f"config.json: {self.prefix}{key} is {json.dumps(value)}{origin}, "
                f"and vox-tts implements only {json.dumps(supported)}."
            )

    def ignore(self, *keys: str) -> None:
        """Count these keys as read."""
        self._read.update(keys)

    def unread(self) -> list[str]:
        """Return the full names of the keys that were not read, here and in the sections below."""
        keys = [self.prefix + key for key in self._values if key not in self._read]
        for child in self._children:
            keys += child.unread()
        return keys

    def _positive(self, key: str, value: Any, kind: type) -> Any:
        if type(value) not in (int, kind) or not value > 0:
            noun = "whole number" if kind is int else "number"
            raise LoadError(f"config.json: {self.prefix}{key} holds {value!r}, not a positive {noun}.")
        return value
