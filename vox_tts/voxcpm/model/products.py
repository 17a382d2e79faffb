"""The libraries that can multiply by a dense layer's weight, and the choice between them.

On a CPU the weight is packed once into a library's own layout. `F.linear` packs it again on every call, which at a
few rows costs more than the product.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

_TYPICAL_ROWS = 22  # one stream's DiT pass, which is most of the arithmetic


class Product(ABC):
    """One library's way to compute `x @ weight.T + bias`, for one weight."""

    @abstractmethod
    def __call__(self, x: Tensor) -> Tensor: ...

    def add_to(self, total: Tensor, x: Tensor) -> Tensor:
        """Return `total + self(x)`. `total` must be contiguous, and may be overwritten."""
        return total.add_(self(x))


Library = Callable[[Tensor, Tensor | None], Product]  # makes a product from a weight and a bias


class Unpacked(Product):
    """torch's own product, on any device."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self._weight = weight
        self._bias = bias

    def __call__(self, x: Tensor) -> Tensor:
        return F.linear(x, self._weight, self._bias)

    def add_to(self, total: Tensor, x: Tensor) -> Tensor:
        if self._bias is not None:
            return super().add_to(total, x)
        total.view(-1, total.shape[-1]).addmm_(x.flatten(0, -2), self._weight.T)
        return total


class Fbgemm(Product):
    """FBGEMM's product, in fp32 on a weight stored in fp16: half the memory, and half the bytes read in each step."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self._packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)

    def __call__(self, x: Tensor) -> Tensor:
        y: Tensor = torch.ops.quantized.linear_dynamic_fp16(x, self._packed)
        return y


class OneDnn(Product):
    """oneDNN's product, in fp32 or bf16. It sums in fp32, and rounds once."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)
        self._bias = bias

    def __call__(self, x: Tensor) -> Tensor:
        y: Tensor = torch.ops.mkldnn._linear_pointwise.default(x, self._packed, self._bias, "none", [], "")
        return y

    def add_to(self, total: Tensor, x: Tensor) -> Tensor:
        y: Tensor = torch.ops.mkldnn._linear_pointwise.binary(x, total, self._packed, self._bias, "add")
        return y


def fastest_library(weight: Tensor) -> Library:
    """Return the fastest library that works here and loses nothing of this weight."""
    if not weight.is_cpu:
        return Unpacked
    if weight.dtype == torch.float32 and works(Fbgemm, weight.dtype) and fits_fp16(weight):
        return Fbgemm
    if works(OneDnn, weight.dtype):
        return OneDnn
    return Unpacked


def fits_fp16(weight: Tensor) -> bool:
    """Return whether storing the weight in fp16 loses no more than an fp32 product's own rounding does.

    It holds for weights that were saved in bf16, as the released ones were: fp16 has more digits, and
    loses some only below 1e-5. Weights that use fp32's digits miss the bound a hundredfold.
    """
    lost = 0.0  # both are sums of squares
    whole = 0.0
    for piece in weight.view(-1).split(2**19):  # so that the temporaries stay in the cache
        error = piece.half().float().sub_(piece)
        lost += error.dot(error).item()
        whole += piece.dot(piece).item()
    return math.isfinite(whole) and lost <= 1e-12 * whole


@cache
def works(library: Library, dtype: torch.dtype) -> bool:
    """Return whether the library gets a small product right.

    These operators are not torch's stable interface, and some builds and CPUs lack them.
    """
    # bf16 holds these numbers and their sums exactly. So does int8, since each input's largest weight is 127.
    weight = torch.tensor([[127, -127, 127, -127], [4, 5, 6, 7], [8, 9, 10, 11]], dtype=dtype)
    bias = torch.arange(3, dtype=dtype)
    few = torch.arange(8, dtype=dtype).view(2, 4)
    many = few.repeat(8, 1)  # for which a library may have another operator

    def is_right(product: Product, x: Tensor) -> bool:
        expected = F.linear(x, weight, bias)
        added = product.add_to(torch.ones_like(expected), x)
        return torch.equal(product(x), expected) and torch.equal(added, expected + 1)

    try:
        product = library(weight, bias)
        return is_right(product, few) and is_right(product, many)
    except (AttributeError, RuntimeError):
        return False
