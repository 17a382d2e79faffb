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
# 128 KiB for a program, which is all that it reads of one stream's DiT layer, and 17 MB for an H100's first wave.
_PREFETCHED_LINES = tl.constexpr(1024)
_PREFETCH = tl.constexpr("prefetch.global.L2 [$1]; mov.b32 $0, 0;")  # Triton wants a result


def direct(kernel: Any, grid: Grid) -> Callable[..., object]:
    """The usual launch."""
    return partial(kernel.run, grid=grid, warmup=False, enable_fp_fusion=True)


def compile_only(kernel: Any, grid: Grid) -> Callable[..., object]:
    """A launch that compiles the kernel, and runs nothing."""
    return partial(kernel.run, grid=grid, warmup=True, enable_fp_fusion=True)


@contextmanager
def compiling_in_parallel(ignore_errors: bool = False) -> Iterator[None]:
    """A context in which `compile_only` returns at once. Leaving it waits for the kernels."""
    with (
        ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_COMPILERS)) as threads,
        triton.AsyncCompileMode(threads, ignore_errors=ignore_errors),
    ):
        yield


def chained(launch: Launch) -> Launch:
    """Return `launch` with dependent launch, which needs Hopper or later.

    A chained kernel starts, and fetches its weights, while the one before runs.
    """
    return lambda kernel, grid: partial(launch(kernel, grid), CHAINED=True, launch_pdl=True)


@triton.jit
def prefetch(Rows: tl.tensor, length: tl.tensor, CHAINED: tl.constexpr) -> None:
    """Ask the L2 cache for these rows of a weight, or for as much of their beginnings as `_PREFETCHED_LINES` hold."""
    if CHAINED and not INTERPRETED:
        LINE: tl.constexpr = 1024 // Rows.dtype.element_ty.primitive_bitwidth  # values in 128 bytes
        offsets = tl.minimum(LINE * tl.arange(0, _PREFETCHED_LINES // Rows.shape[0]), length - 1)
        if tl.program_id(0) == 0:  # the programs along this axis read the same weights
            Lines = Rows[:, None] + offsets[None, :]
            tl.inline_asm_elementwise(_PREFETCH, "=r,l", [Lines], tl.int32, is_pure=False, pack=1)


@triton.jit
def wait_for_inputs(CHAINED: tl.constexpr) -> None:
    """Wait for the kernel before. Until then, a kernel may read only weights, and may write nothing."""
    if CHAINED:
        gdc_wait()
        gdc_launch_dependents()
