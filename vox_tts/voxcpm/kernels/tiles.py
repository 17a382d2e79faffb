"""Tiles: how each kernel's work is cut into programs, which cuts its shape takes, and which of them suit a card."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Protocol

from vox_tts.voxcpm.config import ModelConfig, StackConfig
from vox_tts.voxcpm.kernels.cards import CARDS, Card
from vox_tts.voxcpm.kernels.cases import Case

_WIDEST_UNIT = 128  # channels of a residual unit that one program can still hold
_MOST_SHARED = 227 * 1024  # bytes, on any card. One with less refuses the launch
_MANY_ROWS = 256  # beyond which a product is bound by arithmetic, and cuBLAS is hard to beat
_BYTES_A_CLOCK = 24  # from the L2 cache to each multiprocessor, while they all read
_PARTS = (1, 2, 4, 8)  # into which a product's inner sum can be cut

# Rows, columns and depth, for 16 to 32 KiB of bf16 in each stage of the pipeline.
_PRODUCT_SIDES = (
    (16, 16, 256),
    (16, 32, 256),
    (16, 64, 128),
    (32, 32, 128),
    (32, 64, 128),
    (64, 64, 64),
    (128, 128, 64),
)


@dataclass(frozen=True)
class ProductTile:
    """One program's share of a matrix product."""

    rows: int
    columns: int  # rows of the weight
    depth: int  # of the inner sum, in each turn of its loop
    stages: int  # turns whose operands are in flight
    warps: int = 4
    swap: bool = False  # the weights take the tensor cores' long side
    parts: int = 1  # pieces of the inner sum


@dataclass(frozen=True)
class FullAttentionTile:
    """The query heads that one program takes, of one short sequence."""

    heads: int
    warps: int = 4


@dataclass(frozen=True)
class CachedAttentionTile:
    """The positions of the KV cache that one program reads in each turn of its loop."""

    positions: int
    stages: int
    warps: int = 4


@dataclass(frozen=True)
class UnitTile:
    """The frames that one program takes of a residual unit, and the channels in each turn of its loop."""

    frames: int
    channels: int
    warps: int


Tiles = dict[str, Any]  # a case's, by the names that `shapes` gives. A product without one is left to cuBLAS
Plan = dict[Case, Tiles]  # the cases that run fused


class Shape(Protocol):
    """The sizes of one kernel's work in one case."""

    tile_type: ClassVar[type]

    def choices(self, card: Card) -> list[Any]:
        """Return the default tiles: one for both layouts of `layouts`, or one for each."""

    def takes(self, tile: Any) -> bool:
        """Return whether the kernel is right with this tile, and worth compiling."""


@dataclass(frozen=True)
class ProductShape:
    """A matrix product, of an input [rows, depth] and a weight [columns, depth]."""

    tile_type: ClassVar[type] = ProductTile
    rows: int
    columns: int
    depth: int
    most_parts: int = 1
    gated: bool = False  # it ends in SwiGLU

    def choices(self, card: Card) -> list[ProductTile | None]:
        """Return the fastest tile of one part, and then the fastest of all, which at many rows is cuBLAS."""
        tiles = [_product_tile(card, *sides, parts) for sides in _PRODUCT_SIDES for parts in _PARTS]
        ranked = sorted(filter(self.takes, tiles), key=partial(self._clocks, card))
        whole = next(tile for tile in ranked if tile.parts == 1)
        if self.rows > _MANY_ROWS and not self.gated:
            return [whole, None]
        return [whole, ranked[0]]

    def _clocks(self, card: Card, tile: ProductTile) -> float:
        """Estimate the busiest multiprocessor's time, with the weights in the L2 cache."""
        programs = math.ceil(self.rows / tile.rows) * self.columns // tile.columns * tile.parts
        depth = self.depth // tile.parts
        results = tile.rows * tile.columns
        moved = 2 * (tile.rows + tile.columns) * depth + 8 * results  # bytes
        flop = 2 * results * depth
        waves = math.ceil(programs / card.multiprocessors)
        return waves * (moved / _BYTES_A_CLOCK + flop / card.flop_a_clock)

    def takes(self, tile: ProductTile | None) -> bool:
        if tile is None:
            return not self.gated
        return (
            {tile.rows, tile.columns, tile.depth} <= {16, 32, 64, 128, 256}
            and tile.warps in (2, 4, 8)
            and tile.stages in range(2, 9)
            and tile.parts in _PARTS
            and tile.parts <= self.most_parts
            and self.columns % tile.columns == 0
            and self.depth % (tile.depth * tile.parts) == 0
            and tile.rows < max(32, 2 * self.rows)
            and tile.rows * tile.columns <= 128 * 32 * tile.warps  # 128 registers of each thread
            and (tile.rows + tile.columns) * tile.depth * tile.stages * 2 <= _MOST_SHARED
        )


def _product_tile(card: Card, rows: int, columns: int, depth: int, parts: int) -> ProductTile:
    """Return the tile of these sides, with the stages and warps that suit the card."""
    stage_bytes = 2 * (rows + columns) * depth
    # Half of the shared memory, so that the next program or kernel can start beside this one.
    fitting = card.shared // 2 // stage_bytes
    stages = min(max(fitting, 3), 6)
    warps = 8 if rows > 64 else 4
    swap = rows < 64 <= columns
    return ProductTile(rows, columns, depth, stages, warps, swap, parts)


class DecoderProductShape(ProductShape):
    """A product in TF32, whose operands take twice the shared memory."""

    def choices(self, card: Card) -> list[ProductTile | None]:
        large_tiles = self.rows * self.columns / 64**2
        if self.rows <= 32 or large_tiles <= card.multiprocessors / 2 or self.columns % 64:
            return [ProductTile(16, math.gcd(32, self.columns), min(128, self.depth), stages=3)]
        return [ProductTile(64, 64, 32, stages=3)]

    def takes(self, tile: ProductTile | None) -> bool:
        return tile is not None and super().takes(tile)


@dataclass(frozen=True)
class FullAttention:
    """Attention within short sequences, whose heads share a KV head in groups."""

    tile_type: ClassVar[type] = FullAttentionTile
    sequences: int
    heads: int
    group: int

    def choices(self, card: Card) -> list[FullAttentionTile]:
        has_room = self.sequences * self.heads <= 2 * card.multiprocessors  # for each head to have a program
        return [FullAttentionTile(heads=1 if has_room else 4)]

    def takes(self, tile: FullAttentionTile | None) -> bool:
        return tile is not None and tile.heads in (1, 2, 4, 8) and tile.heads <= self.group and tile.warps in (2, 4, 8)


class CachedAttention:
    """Attention over the KV cache."""

    tile_type: ClassVar[type] = CachedAttentionTile

    def choices(self, card: Card) -> list[CachedAttentionTile]:
        return [CachedAttentionTile(positions=128, stages=2)]

    def takes(self, tile: CachedAttentionTile | None) -> bool:
        if tile is None:
            return False
        return tile.positions in (32, 64, 128, 256) and tile.stages in (1, 2, 3) and tile.warps in (2, 4, 8)


@dataclass(frozen=True)
class Unit:
    """A residual unit of the audio decoder that is narrow enough to be one kernel."""

    tile_type: ClassVar[type] = UnitTile
    channels: int

    def choices(self, card: Card) -> list[UnitTile]:
        return [UnitTile(frames=max(64, 2048 // self.channels), channels=min(32, self.channels), warps=8)]

    def takes(self, tile: UnitTile | None) -> bool:
        if tile is None or tile.channels > self.channels:
            return False
        return tile.frames in (16, 32, 64, 128) and tile.channels in (16, 32, 64) and tile.warps in (4, 8)


def shapes(config: ModelConfig, case: Case) -> dict[str, Shape]:
    """Return the shape of each of a case's kernels that has a tile, by name."""
    frames = config.patch_frames
    rows = case.rows
    match case.network:
        case "encoder":
            return _full_stack(config.encoder, rows, 1 + frames)
        case "lm" | "prefill":
            return _products(config.base_lm, rows) | {"attention": CachedAttention()}
        case "dit":
            velocity = ProductShape(2 * rows * frames, config.vae.latent_size, config.dit.width)
            return _full_stack(config.dit, 2 * rows, 3 + 2 * frames) | {"velocity": velocity}
        case "decoder":
            return _decoder(config, rows * frames)


def layouts(config: ModelConfig, case: Case, card: Card) -> list[Tiles]:
    """Return the tiles that the trial chooses between on a card that has not been tuned.

    With the first, norms are folded into the products. The second, if it differs, has a kernel for each norm, which
    lets the products be cut into parts or left to cuBLAS.
    """
    choices = {name: shape.choices(card) for name, shape in shapes(config, case).items()}
    folded = {name: tiles[0] for name, tiles in choices.items()}
    apart = {name: tiles[-1] for name, tiles in choices.items()}
    return [folded] if apart == folded else [folded, apart]


def first_layout(config: ModelConfig, case: Case, card: Card = CARDS["H100"]) -> Tiles:
    """Return a card's first layout."""
    return layouts(config, case, card)[0]


def for_interpreter(config: ModelConfig, case: Case) -> Tiles:
    """Return large tiles, for Triton's interpreter. Its time goes on the number of programs, whatever their size."""
    tiles = first_layout(config, case, replace(CARDS["H100"], multiprocessors=1))
    if case.network != "decoder":
        return tiles
    for name, tile in tiles.items():  # the decoder would still have thousands
        if isinstance(tile, UnitTile):
            tiles[name] = replace(tile, frames=1024)
        else:
            tiles[name] = replace(tile, rows=128)
    return tiles


def _products(stack: StackConfig, rows: int) -> dict[str, Shape]:
    return {
        "qkv": ProductShape(rows, (stack.heads + 2 * stack.kv_heads) * stack.head_size, stack.width),
        "out": ProductShape(rows, stack.width, stack.heads * stack.head_size, most_parts=8),
        "gate_up": ProductShape(rows, 2 * stack.ffn_width, stack.width, gated=True),
        "down": ProductShape(rows, stack.width, stack.ffn_width, most_parts=8),
    }


def _full_stack(stack: StackConfig, sequences: int, length: int) -> dict[str, Shape]:
    attention = FullAttention(sequences, stack.heads, stack.heads // stack.kv_heads)
    return _products(stack, sequences * length) | {"attention": attention}


def _decoder(config: ModelConfig, frames: int) -> dict[str, Shape]:
    """Return the decoder's shapes. Each layer is named after the channels that it reads."""
    channels = config.vae.decoder_width
    latent = config.vae.latent_size
    found: dict[str, Shape] = {"input": DecoderProductShape(frames, channels, latent)}
    for stride in config.vae.decoder_strides:
        found[f"upsample {channels}"] = DecoderProductShape(frames, stride * channels // 2, 2 * channels)
        frames = frames * stride
        channels = channels // 2
        if channels <= _WIDEST_UNIT:
            found[f"unit {channels}"] = Unit(channels)
        else:
            found[f"unit {channels}"] = DecoderProductShape(frames, channels, channels)
    return found
