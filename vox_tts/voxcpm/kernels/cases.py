"""The unit that is tuned, tried and chosen: one network over one range of rows."""

import math
from collections.abc import Collection
from itertools import groupby
from typing import Literal, NamedTuple, Self

from vox_tts.voxcpm.clips import PIECE_PATCHES
from vox_tts.voxcpm.config import ModelConfig, StackConfig

Network = Literal["encoder", "lm", "prefill", "dit", "decoder"]

_STREAMS = (1, 2, 4, 8, 16, 32, 64, 128)
# Where each range ends. A row is a patch, a stream, or in a prefill a position.
_RANGES: dict[Network, tuple[int, ...]] = {
    "encoder": _STREAMS,
    "lm": _STREAMS,
    "prefill": (32, 64, 128, 256),
    "dit": _STREAMS,
    "decoder": _STREAMS,
}


class Case(NamedTuple):
    """Within a case the kernels are the same, so running it once compiles all that it will ever need."""

    network: Network
    rows: int  # the most; a network's last case also takes any more

    @classmethod
    def covering(cls, network: Network, rows: int) -> Self:
        ends = _RANGES[network]
        return cls(network, next((end for end in ends if end >= rows), ends[-1]))

    @classmethod
    def of_lm(cls, streams: int, length: int) -> Self:
        return cls.covering("lm" if length == 1 else "prefill", streams * length)

    @property
    def fewest_rows(self) -> int:
        single = int(self.network == "prefill")  # one position is the LMs' step
        return 1 + max((end for end in _RANGES[self.network] if end < self.rows), default=single)

    def __str__(self) -> str:
        return f"{self.network} {self.rows}"


CASES = tuple(Case(network, rows) for network, ends in _RANGES.items() for rows in ends)


def cases_for(streams: int) -> list[Case]:
    """Those that an engine with so many streams can meet."""
    most = {"prefill": math.inf, "encoder": max(streams, PIECE_PATCHES)}
    return [case for case in CASES if case.fewest_rows <= most.get(case.network, streams)]


def describe(cases: Collection[Case]) -> str:
    """As in "dit at 1-4 and 65 or more rows, decoder"."""
    parts: list[str] = []
    for network, ends in _RANGES.items():
        groups = groupby((Case(network, end) for end in ends), lambda case: case in cases)
        runs = [list(run) for chosen, run in groups if chosen]
        if runs and len(runs[0]) == len(ends):
            parts.append(network)
        elif runs:
            parts.append(f"{network} at {' and '.join(_rows(run[0], run[-1]) for run in runs)} rows")
    return ", ".join(parts)


def _rows(first: Case, last: Case) -> str:
    if last.rows == _STREAMS[-1] and last.network != "prefill":
        return f"{first.fewest_rows} or more"
    return str(last.rows) if first.fewest_rows == last.rows else f"{first.fewest_rows}-{last.rows}"


def takes_widths(config: ModelConfig, network: Network) -> bool:
    """The kernels' blocks are powers of two, and only their rows are masked."""
    latent, vae = _is_block(config.vae.latent_size, 64), config.vae
    match network:
        case "encoder":
            return _takes_stack(config.encoder) and 1 + config.patch_frames <= 16
        case "lm" | "prefill":
            return _takes_stack(config.base_lm)
        case "dit":
            return _takes_stack(config.dit) and latent and 3 + 2 * config.patch_frames <= 16
        case "decoder":
            last = vae.decoder_width / 2 ** len(vae.decoder_strides)
            return latent and last in (16, 32, 64)


def _takes_stack(stack: StackConfig) -> bool:
    heads = stack.head_size in (64, 128) and stack.heads // stack.kv_heads in (4, 8, 16)
    return heads and _is_block(stack.width, 128) and stack.ffn_width % 128 == 0


def _is_block(size: int, least: int) -> bool:
    return size >= least and size.bit_count() == 1
