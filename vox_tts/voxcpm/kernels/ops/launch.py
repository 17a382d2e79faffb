"""The ways to launch a kernel. Every op takes one, so the same code can be run, compiled ahead or counted."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

Grid = tuple[int, ...]
Launch = Callable[[Any, Grid], Callable[..., object]]  # from a kernel and its grid, to what takes its arguments

INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)
_MAX_COMPILERS = 8  # threads


def direct(kernel: Any, grid: Grid) -> Callable[..., object]:
    return partial(kernel.run, grid=grid, warmup=False, enable_fp_fusion=True)


def compile_only(kernel: Any, grid: Grid) -> Callable[..., object]:
    return partial(kernel.run, grid=grid, warmup=True, enable_fp_fusion=True)


@contextmanager
def compiling_in_parallel(ignore_errors: bool = False) -> Iterator[None]:
    """Within it `compile_only` returns at once, and leaving it waits for the kernels."""
    with (
        ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_COMPILERS)) as threads,
        triton.AsyncCompileMode(threads, ignore_errors=ignore_errors),
    ):
        yield


def chained(launch: Launch) -> Launch:
    """Each kernel is launched while the one before still runs, on Hopper and later.

    The server does not use this: a race would be silent, and `scripts/gpu_check.py` has yet to rule one out.
    """
    return lambda kernel, grid: partial(launch(kernel, grid), CHAINED=True, launch_pdl=True)


@triton.jit
def wait_for_inputs(CHAINED: tl.constexpr) -> None:
    """Before this, a kernel may read only weights, and may write nothing."""
    if CHAINED:
        gdc_wait()
        gdc_launch_dependents()
