"""Triton's interpreter, made strict about addresses and able to compute in bf16."""

from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves

from make_standin import config_document
from vox_tts.voxcpm.config import parse_config

interpreter = pytest.importorskip("triton.runtime.interpreter", reason="Triton is for Linux only")
tl, Builder = interpreter.tl, interpreter.InterpreterBuilder

# The interpreter spends a quarter of its time on overflow checks whose answers it throws away unless `debug` is set.
interpreter.interpreter_builder.options = interpreter.InterpreterOptions(sanitize_overflow=False)

CPU = torch.device("cpu")
SMALL = parse_config(config_document("small"))
# Each kind of the decoder's layers, in 24 frames a patch where the released one has 7,680.
SHORT = replace(SMALL, vae=replace(SMALL.vae, decoder_width=512, decoder_strides=(3, 1, 2, 1)))


@contextmanager
def accesses():
    """Two lists, which gain the addresses of each load and of each store."""
    load, store, read, written = Builder.create_masked_load, Builder.create_masked_store, [], []

    def watch(original, seen, mask_at):
        def access(builder, pointers, *rest, **more):
            mask = np.broadcast_to(rest[mask_at].data, pointers.data.shape).astype(bool)
            seen.append(pointers.data[mask].astype(np.int64))
            return original(builder, pointers, *rest, **more)

        return access

    with mock.patch.multiple(
        Builder, create_masked_load=watch(load, read, 0), create_masked_store=watch(store, written, 1)
    ):
        yield read, written


def checked(kernel, grid):
    """A launch that fails on any access outside the views that it was given, or on a read of what it writes.

    Programs run in any order on a GPU, so the second would be a race.
    """

    def launch(*arguments, **options):
        tensors = [argument for argument in tree_leaves(arguments) if isinstance(argument, torch.Tensor)]
        with accesses() as (read, written):
            kernel[grid](*arguments, **options)
        read, written = np.concatenate(read), np.concatenate(written)
        for addresses in (read, written):
            inside = np.any([_within(tensor, addresses) for tensor in tensors], 0)
            assert inside.all(), f"{kernel.__name__} goes outside its tensors"
        assert not np.isin(read, written).any(), f"{kernel.__name__} reads what it writes"

    return launch


def _within(tensor, addresses):
    offsets = (addresses - tensor.data_ptr()) // tensor.element_size()
    found = (offsets >= 0) & (offsets <= sum((n - 1) * s for n, s in zip(tensor.shape, tensor.stride(), strict=True)))
    if not tensor.is_contiguous():
        rest, fits = offsets[found], True
        for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True), reverse=True):
            if size > 1:
                index, rest = np.divmod(rest, stride)
                fits &= index < size
        found[found] = fits & (rest == 0)
    return found


@contextmanager
def bf16_as_on_a_gpu():
    """The interpreter holds bf16 as integers: it truncates to them, and multiplies them as they are."""
    cast, dot, times = Builder.cast_impl, Builder.create_dot, Builder.create_fmul

    def widen(value):
        if value.dtype.scalar != tl.bfloat16:
            return value
        return interpreter.TensorHandle((value.data.astype(np.uint32) << 16).view(np.float32), tl.float32)

    def convert(builder, value, target):
        if target.scalar != tl.bfloat16:
            return cast(builder, widen(value), target)
        rounded = torch.tensor(value.data, dtype=torch.float32).bfloat16()
        return interpreter.TensorHandle(rounded.view(torch.uint16).numpy(), tl.bfloat16)

    def multiply(builder, a, b, *rest):
        return dot(builder, widen(a), widen(b), *rest)

    def scale(builder, a, b):
        return convert(builder, times(builder, widen(a), widen(b)), a.dtype)

    with mock.patch.multiple(Builder, cast_impl=convert, create_dot=multiply, create_fmul=scale):
        yield
