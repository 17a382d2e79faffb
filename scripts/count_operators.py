"""Count the operator calls and host syncs of a step, and of admitting a prompt, as a GPU would meet them.

    python scripts/count_operators.py

It needs no GPU, and no memory for weights: the model is built in bf16 on torch's meta device, which has shapes
and no values. A call is one that reaches torch's dispatcher, so `linear` is one, whatever kernels it launches;
and each launch of one of our own kernels is one. Code that asks whether its device is CUDA is told that it is not.
"""

import argparse
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, cast
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that a bare checkout will do

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode
from torch.utils._pytree import tree_leaves

from bench.workload import Case, Plan, RequestFactory
from make_standin import config_document, make_standin
from vox_tts.engine import Clip, Reference, Segment
from vox_tts.voxcpm.config import ModelConfig, parse_config
from vox_tts.voxcpm.kernels.cases import CASES
from vox_tts.voxcpm.kernels.tiles import by_rule
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.prompt import Prompt, build_prompt
from vox_tts.voxcpm.runner import Newcomer, Runner
from vox_tts.voxcpm.tokenizer import Tokenizer
from vox_tts.voxcpm.weights import Weights

DEVICE = torch.device("meta")

_TOGETHER = 8  # short prompts

_SCALAR_READS = {"item", "_local_scalar_dense", "is_nonzero", "equal", "allclose"}
_SIZED_BY_VALUES = {"nonzero", "nonzero_numpy", "argwhere", "masked_select", "_unique2", "bincount"}
_INDEXING = {"index", "index_put", "index_put_"}
_ALLOCATING = {"empty", "empty_like", "new_empty", "new_empty_strided"}


@dataclass
class Tally:
    work: Counter[str] = field(default_factory=Counter)  # by operator
    views: int = 0  # calls that only describe memory anew, or reserve it
    syncs: Counter[str] = field(default_factory=Counter)  # by cause


class PretendGpu(TorchDispatchMode):
    """Tallies each call, and makes up the values that the host reads from the device."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.tally = Tally()

    def __torch_dispatch__(
        self, func: Any, types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        named = dict(zip((argument.name for argument in func._schema.arguments), args, strict=False)) | dict(kwargs)
        cause = _cause_of_sync(name, named)
        if cause == "scalar read":  # the answers that a sound model would give its checks
            result = named["self"].dtype == torch.bool or 0.0
        elif cause == "copy to the host" and name == "copy_":
            result = named["self"].zero_()
        elif cause == "copy to the host":
            result = torch.zeros(named["self"].shape, dtype=named.get("dtype") or named["self"].dtype)
        elif cause == "size read" or (cause == "boolean index" and name == "index"):
            raise NotImplementedError(f"{name} would sync, and its result's shape can't be made up.")
        else:
            result = func(*args, **kwargs)

        if cause:
            self.tally.syncs[cause] += 1
        writes = func._schema.is_mutable and torch.Tag.inplace_view not in func.tags
        if name in _ALLOCATING or (not writes and (outputs := _memory(result)) and outputs <= _memory(args)):
            self.tally.views += 1
        else:
            self.tally.work[name] += 1
        return result


class _VisibleUploads(TorchFunctionMode):
    """`torch.tensor(values, device=...)` makes its copy out of the dispatcher's sight, so it is spelt out."""

    def __torch_function__(
        self, func: Any, types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if func in (torch.tensor, torch.as_tensor) and not isinstance(args[0], Tensor) and kwargs.get("device"):
            device = kwargs.pop("device")
            return func(*args, **kwargs).to(device)
        return func(*args, **kwargs)


def _cause_of_sync(name: str, named: Mapping[str, Any]) -> str | None:
    """Why CUDA would make the host wait for this call, if it would."""
    if not isinstance(subject := named.get("self"), Tensor):
        return None
    if name in ("copy_", "to", "_to_copy"):
        source = named.get("src", subject)
        target = subject.device if name == "copy_" else named.get("device") or named.get("other", subject).device
        if source.is_meta and target != DEVICE:  # even if it doesn't block, the host must wait before reading
            return "copy to the host"
        return "blocking upload" if not source.is_meta and target == DEVICE and not named.get("non_blocking") else None
    if not subject.is_meta:
        return None
    if name in _INDEXING:
        indices = [index for index in named["indices"] if index is not None]
        if any(index.dtype == torch.bool for index in indices):
            return "boolean index"
        return None if all(index.is_meta for index in indices) else "blocking upload"
    return "scalar read" if name in _SCALAR_READS else "size read" if name in _SIZED_BY_VALUES else None


def _memory(tree: object) -> set[int]:
    return {leaf.untyped_storage()._cdata for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)}


@contextmanager
def counting() -> Iterator[Tally]:
    with torch.inference_mode(), _VisibleUploads(), PretendGpu() as gpu:
        yield gpu.tally


def pretend_model(config: ModelConfig, timesteps: int) -> Model:
    def weights(dtype: torch.dtype) -> Weights:
        return Weights(lambda name, shape: torch.empty(shape, dtype=dtype, device=DEVICE), DEVICE, dtype)

    with counting():
        return Model(config, weights(torch.bfloat16), weights(torch.float32), timesteps)


def pretend_runner(size: str, timesteps: int, streams: int, graphs: bool, kernels: str = "plain") -> Runner:
    """With `graphs`, a replay does nothing, which leaves the calls that the host makes around it."""

    def capture(function: Callable[[], object]) -> Callable[[], None]:
        return lambda: None

    model = pretend_model(parse_config(config_document(size)), timesteps)
    if kernels == "fused":
        from vox_tts.voxcpm.kernels.networks import fuse

        with counting():
            model = fuse(model, {case: by_rule(model.config, case) for case in CASES}, _count_launch)
    # The graphs' check wants a generator on the device, and the meta device has none.
    with counting(), mock.patch("torch.Generator", return_value=torch.Generator()):
        return Runner(model, streams, capture if graphs else None)


def _count_launch(kernel: Any, grid: object) -> Callable[..., None]:
    def count(*arguments: object, **options: object) -> None:
        cast(PretendGpu, _get_current_dispatch_mode()).tally.work[f"triton{kernel.__name__}"] += 1

    return count


def count(runner: Runner, tokenizer: Tokenizer, streams: int) -> Iterator[tuple[str, Tally]]:
    script = RequestFactory(Plan((), patches=1, requests=1, seed=0), Case("plain"))

    def prompt(kind: str) -> Prompt:
        request = script.request(kind, patches=1)
        reference = Reference(Clip(request.voice.samples())) if request.voice else None
        segment = Segment(request.text, reference=reference)
        return build_prompt(segment, tokenizer, runner.model.config.input_samples_per_patch)

    for label, kind in ("plain", "plain"), ("a new 10 s clip", "reference"), ("a cached clip", "reference"):
        with counting() as tally:
            row = runner.admit(prompt(kind), seed=0, cfg=2.0)
        yield f"admit, {label}", tally
        with counting():
            runner.release(row)

    with counting() as tally:
        short = build_prompt(Segment("Good evening, world."), tokenizer, runner.model.config.input_samples_per_patch)
        rows = runner.admit_together([Newcomer(short, seed, 2.0) for seed in range(_TOGETHER)])
    yield f"admit, {_TOGETHER} together", tally
    with counting():
        for row in rows:
            runner.release(row)

    with counting():
        for seed in range(streams):
            runner.admit(prompt("plain"), seed=seed, cfg=2.0)
        runner.step()  # a stream's first step may do more
    with counting() as tally:
        runner.step()
    yield "step", tally


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--size", choices=["small", "full"], default="full")
    parser.add_argument("--kernels", choices=["plain", "fused"], nargs="+", default=["plain", "fused"])
    parser.add_argument("--timesteps", type=int, default=10)
    parser.add_argument("--streams", type=int, default=1)
    parser.add_argument("--top", type=int, default=0, metavar="N", help="also list the N commonest operators")
    args = parser.parse_args(arguments)
    if args.timesteps < 2 or args.streams < 1:
        parser.error("--timesteps must be at least 2, and --streams at least 1")

    with tempfile.TemporaryDirectory() as folder:
        make_standin(Path(folder))  # for its tokenizer, which is the same at both sizes
        tokenizer = Tokenizer(Path(folder) / "tokenizer.json")
    print(f"{'':40}{'Work':>7}{'Views':>7}{'Syncs':>7}")
    for kernels, path in product(args.kernels, ("eager", "graphs")):
        runner = pretend_runner(args.size, args.timesteps, max(args.streams, _TOGETHER), path == "graphs", kernels)
        if path == "graphs" and runner.eager_reason:
            sys.exit(f"The graph path could not be counted: {runner.eager_reason}")
        for label, tally in count(runner, tokenizer, args.streams):
            counts = f"{tally.work.total():7}{tally.views:7}{tally.syncs.total():7}"
            print(
                f"{f'{kernels}, {path}: {label}':40}{counts}  {_listed(tally.syncs.most_common())}".rstrip(), flush=True
            )
            if args.top:
                print(f"    {_listed(tally.work.most_common(args.top))}")


def _listed(counts: Sequence[tuple[str, int]]) -> str:
    return ", ".join(f"{name} {number}" for name, number in counts)


if __name__ == "__main__":
    main(sys.argv[1:])
