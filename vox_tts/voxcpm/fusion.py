"""Runs of small operators, each compiled into one kernel: at a few streams, a GPU's time goes on their number."""

import logging
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, Protocol, TypeVar, cast

import torch
from torch import Tensor

logger = logging.getLogger(__name__)

Kernel = TypeVar("Kernel", bound=Callable[..., Any])  # pure, with positional arguments, to a tensor or a tuple of them

_TOLERANCE = {torch.float32: 1e-5, torch.bfloat16: 2e-2}  # relative L2; a fused kernel rounds less often


class Fuse(Protocol):
    def __call__(self, kernel: Kernel) -> Kernel: ...


def unfused(kernel: Kernel) -> Kernel:
    return kernel


class Fuser:
    """Hands out kernels that are compiled once for all layers, and trusted only on shapes where they proved right."""

    def __init__(self) -> None:
        self.failure: str | None = None
        self._chosen: dict[Hashable, Callable[..., Any]] = {}
        self._settled = False

    def __call__(self, kernel: Kernel) -> Kernel:
        def run(*arguments: Any) -> Any:
            key = (kernel, *map(_signature, arguments))
            if key not in self._chosen and not self._settled:
                self._chosen[key] = self._choose(kernel, arguments)
            return self._chosen.get(key, kernel)(*arguments)

        return cast(Kernel, run)

    def settle(self) -> None:
        """From now on a new shape runs unfused, so that no stream ever waits for the compiler."""
        self._settled = True

    def _choose(self, kernel: Callable[..., Any], arguments: tuple[Any, ...]) -> Callable[..., Any]:
        if self.failure:
            return kernel
        try:
            # Each size of 1 makes a variant, which takes more of them than torch allows by default.
            with torch._dynamo.config.patch(recompile_limit=64):
                actual, expected = _compiled(kernel)(*arguments), kernel(*arguments)
            for got, want in zip(_tensors(actual), _tensors(expected), strict=True):
                if not torch.dist(got.float(), want.float()) <= _TOLERANCE[want.dtype] * want.float().norm():
                    raise ArithmeticError("its result differs from the plain operators'")
        except Exception as error:  # no Triton, no C compiler, a card that is too old
            cause = str(error).strip().partition("\n")[0]
            self.failure = f"{kernel.__name__} failed to compile: {type(error).__name__}: {cause}"
            logger.warning("Compiling no further kernels. %s", self.failure)
            return kernel
        return _compiled(kernel)


@cache
def _compiled(kernel: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(kernel, dynamic=True, fullgraph=True)


def _signature(argument: object) -> Hashable:
    return (argument.shape, argument.stride(), argument.dtype) if isinstance(argument, Tensor) else repr(argument)


def _tensors(result: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return result if isinstance(result, tuple) else (result,)
