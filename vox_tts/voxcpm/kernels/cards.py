"""What the choice of tiles needs to know about a GPU."""

from dataclasses import dataclass
from typing import Self

import torch

# Dense bf16 with fp32 sums, for one multiprocessor, by compute capability.
_FLOP_A_CLOCK = {80: 2048, 90: 4096, 100: 8192, 103: 8192}
_GEFORCE_FLOP_A_CLOCK = 512


@dataclass(frozen=True)
class Card:
    """A GPU's name and sizes."""

    name: str
    capability: int  # 89 for sm_89
    multiprocessors: int  # a slice of a card can have the name of the whole
    shared: int  # bytes of shared memory that one program can have

    @classmethod
    def of(cls, device: torch.device) -> Self:
        gpu = torch.cuda.get_device_properties(device)
        shared = gpu.shared_memory_per_multiprocessor - 1024  # CUDA keeps that much of each program's for itself
        capability = 10 * gpu.major + gpu.minor
        return cls(gpu.name, capability, gpu.multi_processor_count, shared)

    @property
    def flop_a_clock(self) -> int:
        return _FLOP_A_CLOCK.get(self.capability, _GEFORCE_FLOP_A_CLOCK)

    @property
    def can_chain(self) -> bool:
        """Whether the card has dependent launch, which came with Hopper."""
        return self.capability >= 90


# One of each kind, for which the kernels are compiled and counted without a GPU.
CARDS = {
    card.name: card
    for card in (
        Card("A100", 80, 108, 163 * 1024),
        Card("RTX 3060", 86, 28, 99 * 1024),
        Card("RTX 4090", 89, 128, 99 * 1024),
        Card("H100", 90, 132, 227 * 1024),
        Card("B200", 100, 148, 227 * 1024),
        Card("RTX 5090", 120, 170, 99 * 1024),
    )
}
