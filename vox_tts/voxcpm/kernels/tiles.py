"""How each kernel's work is cut into programs: which tiles its shape takes, and one of them by rule."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol

from vox_tts.voxcpm.config import ModelConfig, StackConfig
from vox_tts.voxcpm.kernels.cases import Case

_WIDEST_UNIT = 128  # channels of a residual unit that one program can still hold
_PROGRAMS = 160  # what a product of few rows aims for: a little over one for each of an H100's multiprocessors
_MOST_SHARED = 227 * 1024  # bytes, on any card. One with less refuses the launch


@dataclass(frozen=True)
class ProductTile:
    rows: int
    columns: int  # rows of the weight
    depth: int
    stages: int
    warps: int = 4
    swap: bool = False  # the weights take the tensor cores' long side
    parts: int = 1  # pieces of the inner sum


@dataclass(frozen=True)
class FullAttentionTile:
    heads: int
    warps: int = 4


@dataclass(frozen=True)
class CachedAttentionTile:
    positions: int
    stages: int
    warps: int = 4


@dataclass(frozen=True)
class UnitTile:
    frames: int
    channels: int
    warps: int


Tiles = dict[str, Any]  # a case's, by the names that `shapes` gives. A product without one is left to cuBLAS
Plan = dict[Case, Tiles]  # the cases that run fused


class Shape(Protocol):
    tile_type: ClassVar[type]

    def choices(self) -> list[Any]:
        """Tiles from which a search can start. The first is used until the card has been tuned."""

    def takes(self, tile: Any) -> bool: ...


@dataclass(frozen=True)
class Product:
    tile_type: ClassVar[type] = ProductTile
    rows: int
    columns: int
    depth: int
    most_parts: int = 8
    gated: bool = False

    def choices(self) -> list[ProductTile | None]:
        if self.rows > 256:  # bound by arithmetic, where cuBLAS is hard to beat unless it needs a second kernel
            large = ProductTile(128, min(128, self.columns & -self.columns), 64, stages=3, warps=8)
            return [large] if self.gated else [None, large]
        height = 16 if self.rows <= 16 else 32 if self.rows <= 32 else 64
        programs, parts = -(-self.rows // height) * self.columns // 64, 1
        while 2 * parts <= self.most_parts and 2 * parts * programs <= _PROGRAMS and self.depth % (256 * parts) == 0:
            parts *= 2
        small = ProductTile(height, 64, 128, stages=4 if height < 64 else 3, swap=height < 64, parts=parts)
        return [small] if self.gated else [small, None]

    def takes(self, tile: ProductTile | None) -> bool:
        if tile is None:
            return not self.gated
        sides = {tile.rows, tile.columns, tile.depth} <= {16, 32, 64, 128, 256}
        if not (sides and tile.warps in (2, 4, 8) and tile.stages in range(2, 9) and tile.parts in (1, 2, 4, 8)):
            return False
        return (
            tile.parts <= self.most_parts
            and self.columns % tile.columns == self.depth % (tile.depth * tile.parts) == 0
            and tile.rows < max(32, 2 * self.rows)
            and tile.rows * tile.columns <= 128 * 32 * tile.warps  # 128 registers of each thread
            and (tile.rows + tile.columns) * tile.depth * tile.stages * 2 <= _MOST_SHARED
        )


class DecoderProduct(Product):
    """In TF32. Its weights are rounded as they are read, so they take the side that can come from registers."""

    def choices(self) -> list[ProductTile | None]:
        if self.rows <= 32 or self.rows * self.columns <= 2**18 or self.columns % 64:
            return [ProductTile(16, min(32, self.columns & -self.columns), min(128, self.depth), stages=3)]
        return [ProductTile(64, 64, 32, stages=3, swap=True)]

    def takes(self, tile: ProductTile | None) -> bool:
        return tile is not None and super().takes(tile)


@dataclass(frozen=True)
class FullAttention:
    tile_type: ClassVar[type] = FullAttentionTile
    sequences: int
    group: int

    def choices(self) -> list[FullAttentionTile]:
        return [FullAttentionTile(heads=1 if self.sequences <= 16 else 4)]

    def takes(self, tile: FullAttentionTile | None) -> bool:
        return tile is not None and tile.heads in (1, 2, 4, 8) and tile.heads <= self.group and tile.warps in (2, 4, 8)


class CachedAttention:
    tile_type: ClassVar[type] = CachedAttentionTile

    def choices(self) -> list[CachedAttentionTile]:
        return [CachedAttentionTile(positions=128, stages=2)]

    def takes(self, tile: CachedAttentionTile | None) -> bool:
        if tile is None:
            return False
        return tile.positions in (32, 64, 128, 256) and tile.stages in (1, 2, 3) and tile.warps in (2, 4, 8)


@dataclass(frozen=True)
class Unit:
    tile_type: ClassVar[type] = UnitTile
    channels: int

    def choices(self) -> list[UnitTile]:
        return [UnitTile(frames=max(64, 2048 // self.channels), channels=min(32, self.channels), warps=8)]

    def takes(self, tile: UnitTile | None) -> bool:
        if tile is None or tile.channels > self.channels:
            return False
        return tile.frames in (16, 32, 64, 128) and tile.channels in (16, 32, 64) and tile.warps in (4, 8)


def shapes(config: ModelConfig, case: Case) -> dict[str, Shape]:
    frames, rows = config.patch_frames, case.rows
    match case.network:
        case "encoder":
            return _full_stack(config.encoder, rows, 1 + frames)
        case "lm" | "prefill":
            return _products(config.base_lm, rows) | {"attention": CachedAttention()}
        case "dit":
            velocity = Product(2 * rows * frames, config.vae.latent_size, config.dit.width, most_parts=4)
            return _full_stack(config.dit, 2 * rows, 3 + 2 * frames) | {"velocity": velocity}
        case "decoder":
            return _decoder(config, rows * frames)


def by_rule(config: ModelConfig, case: Case) -> Tiles:
    return {name: shape.choices()[0] for name, shape in shapes(config, case).items()}


def for_interpreter(config: ModelConfig, case: Case) -> Tiles:
    """Its time goes on the number of programs, whatever their size, and the decoder has thousands."""
    tiles = by_rule(config, case)
    if case.network != "decoder":
        return tiles
    return {
        name: replace(tile, frames=1024) if isinstance(tile, UnitTile) else replace(tile, rows=128)
        for name, tile in tiles.items()
    }


def _products(stack: StackConfig, rows: int) -> dict[str, Shape]:
    return {
        # More parts would cost the attention, which adds them, too many registers.
        "qkv": Product(rows, (stack.heads + 2 * stack.kv_heads) * stack.head_size, stack.width, most_parts=4),
        "out": Product(rows, stack.width, stack.heads * stack.head_size),
        "gate_up": Product(rows, 2 * stack.ffn_width, stack.width, most_parts=1, gated=True),
        "down": Product(rows, stack.width, stack.ffn_width),
    }


def _full_stack(stack: StackConfig, sequences: int, length: int) -> dict[str, Shape]:
    return _products(stack, sequences * length) | {"attention": FullAttention(sequences, stack.heads // stack.kv_heads)}


def _decoder(config: ModelConfig, frames: int) -> dict[str, Shape]:
    """Each layer is named after the channels that it reads."""
    channels, latent = config.vae.decoder_width, config.vae.latent_size
    found: dict[str, Shape] = {"input": DecoderProduct(frames, channels, latent, most_parts=1)}
    for stride in config.vae.decoder_strides:
        found[f"upsample {channels}"] = DecoderProduct(frames, stride * channels // 2, 2 * channels, most_parts=1)
        frames, channels = frames * stride, channels // 2
        wide = DecoderProduct(frames, channels, channels, most_parts=1)
        found[f"unit {channels}"] = wide if channels > _WIDEST_UNIT else Unit(channels)
    return found
