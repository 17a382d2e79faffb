"""Cases: one network over one range of rows, which is the unit that is tuned, tried and chosen."""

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
    """A network and a range of rows. Its kernels are the same throughout, so one run compiles all that it needs."""

    network: Network
    rows: int  # the most; a network's last case also takes any more

    @classmethod
    def covering(cls, network: Network, rows: int) -> Self:
        """Return the network's case whose range holds so many rows."""
        ends = _RANGES[network]
        for end in ends:
            if rows <= end:
                return cls(network, end)
        return cls(network, ends[-1])

    @classmethod
    def of_lm(cls, streams: int, length: int) -> Self:
        """Return the case of an LM's call on `length` positions of each stream."""
        if length == 1:
            return cls.covering("lm", streams)
        return cls.covering("prefill", streams * length)

    @property
    def fewest_rows(self) -> int:
        earlier_ends = [end for end in _RANGES[self.network] if end < self.rows]
        if earlier_ends:
            return earlier_ends[-1] + 1
        return 2 if self.network == "prefill" else 1  # one position is the LMs' step

    def __str__(self) -> str:
        return f"{self.network} {self.rows}"


class Variant(NamedTuple):
    """What a model's dense layers hold beside a plain matrix. Each changes the kernels, and so has its own trial."""

    has_loras: bool = False
    is_quantized: bool = False


BASE = Variant()
CASES = tuple(Case(network, rows) for network, ends in _RANGES.items() for rows in ends)


def cases_for(streams: int) -> list[Case]:
    """Return the cases that an engine with so many streams can meet."""
    most_rows = dict.fromkeys(_RANGES, streams)
    most_rows["prefill"] = _RANGES["prefill"][-1]
    most_rows["encoder"] = max(streams, PIECE_PATCHES)  # it also encodes clips
    return [case for case in CASES if case.fewest_rows <= most_rows[case.network]]


def describe(cases: Collection[Case]) -> str:
    """Return the cases in words, as in "dit at 1-4 and 65 or more rows, decoder"."""
    parts: list[str] = []
    for network, ends in _RANGES.items():
        own = [Case(network, end) for end in ends]
        runs = [list(run) for is_chosen, run in groupby(own, lambda case: case in cases) if is_chosen]
        if runs == [own]:
            parts.append(network)
        elif runs:
            ranges = " and ".join(_describe_rows(run[0], run[-1]) for run in runs)
            parts.append(f"{network} at {ranges} rows")
    return ", ".join(parts)


def _describe_rows(first: Case, last: Case) -> str:
    if last.rows == _STREAMS[-1] and last.network != "prefill":
        return f"{first.fewest_rows} or more"
    if first.fewest_rows == last.rows:
        return str(last.rows)
    return f"{first.fewest_rows}-{last.rows}"


def takes_widths(config: ModelConfig, network: Network) -> bool:
    """Return whether the kernels fit the network. Their blocks are powers of two, and only rows are masked."""
    takes_latent = _is_block(config.vae.latent_size, 64)
    match network:
        case "encoder":
            return _takes_stack(config.encoder) and 1 + config.patch_frames <= 16
        case "lm" | "prefill":
            return _takes_stack(config.base_lm)
        case "dit":
            return _takes_stack(config.dit) and takes_latent and 3 + 2 * config.patch_frames <= 16
        case "decoder":
            last_width = config.vae.decoder_width / 2 ** len(config.vae.decoder_strides)
            return takes_latent and last_width in (16, 32, 64)


def _takes_stack(stack: StackConfig) -> bool:
    takes_heads = stack.head_size in (64, 128) and stack.heads // stack.kv_heads in (4, 8, 16)
    return takes_heads and _is_block(stack.width, 128) and stack.ffn_width % 128 == 0


def _is_block(size: int, least: int) -> bool:
    """Return whether the size is a power of two, and no less than `least`."""
    return size >= least and size.bit_count() == 1
