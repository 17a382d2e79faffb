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
from vox_tts.voxcpm.kernels.cases import BASE, CASES, Variant
from vox_tts.voxcpm.kernels.random_networks import with_random_loras
from vox_tts.voxcpm.kernels.tiles import first_layout
from vox_tts.voxcpm.model import Model
from vox_tts.voxcpm.prompt import Prompt, build_prompt
from vox_tts.voxcpm.runner import Newcomer, Runner
from vox_tts.voxcpm.tokenizer import Tokenizer
from vox_tts.voxcpm.weights import Weights

DEVICE = torch.device("meta")

_TOGETHER = 8  # short prompts that are admitted in one pass

# Operators, by name.
_COPIES = {"copy_", "to", "_to_copy"}
_SCALAR_READS = {"item", "_local_scalar_dense", "is_nonzero", "equal", "allclose"}
_SIZED_BY_VALUES = {"nonzero", "nonzero_numpy", "argwhere", "masked_select", "_unique2", "bincount"}
_INDEXING = {"index", "index_put", "index_put_"}
_ALLOCATING = {"empty", "empty_like", "new_empty", "new_empty_strided"}


@dataclass
class Tally:
    """The calls that were made, sorted by what they would cost on a GPU."""

    work: Counter[str] = field(default_factory=Counter)  # by operator
    views: int = 0  # calls that only describe memory anew, or reserve it
    syncs: Counter[str] = field(default_factory=Counter)  # by cause


class PretendGpu(TorchDispatchMode):
    """A dispatch mode that tallies each call, and makes up the values that the host reads from the device."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.tally = Tally()

    def __torch_dispatch__(
        self, func: Any, types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        name = func.overloadpacket.__name__
        parameters = [argument.name for argument in func._schema.arguments]
        arguments = dict(zip(parameters, args, strict=False)) | dict(kwargs)

        cause = _cause_of_sync(name, arguments)
        if cause == "scalar read":
            result = _made_up_scalar(arguments["self"])
        elif cause == "copy to the host":
            result = _made_up_copy(name, arguments)
        elif cause == "size read" or (cause == "boolean index" and name == "index"):
            raise NotImplementedError(f"{name} would sync, and its result's shape can't be made up.")
        else:
            result = func(*args, **kwargs)

        if cause:
            self.tally.syncs[cause] += 1
        if name in _ALLOCATING or _is_view(func, args, result):
            self.tally.views += 1
        else:
            self.tally.work[name] += 1
        return result


class _VisibleUploads(TorchFunctionMode):
    """A mode that spells out the copy in `torch.tensor(values, device=...)`, which the dispatcher would not see."""

    def __torch_function__(
        self, func: Any, types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if func in (torch.tensor, torch.as_tensor) and not isinstance(args[0], Tensor) and kwargs.get("device"):
            device = kwargs.pop("device")
            return func(*args, **kwargs).to(device)
        return func(*args, **kwargs)


def _cause_of_sync(name: str, arguments: Mapping[str, Any]) -> str | None:
    """Return why CUDA would make the host wait for this call, if it would."""
    tensor = arguments.get("self")
    if not isinstance(tensor, Tensor):
        return None
    if name in _COPIES:
        return _cause_in_copy(name, arguments)
    if not tensor.is_meta:
        return None
    if name in _INDEXING:
        indices = [index for index in arguments["indices"] if index is not None]
        if any(index.dtype == torch.bool for index in indices):
            return "boolean index"
        if not all(index.is_meta for index in indices):
            return "blocking upload"
    if name in _SCALAR_READS:
        return "scalar read"
    if name in _SIZED_BY_VALUES:
        return "size read"
    return None


def _cause_in_copy(name: str, arguments: Mapping[str, Any]) -> str | None:
    if name == "copy_":
        source = arguments["src"]
        target = arguments["self"].device
    else:
        source = arguments["self"]
        target = arguments.get("device") or arguments.get("other", source).device
    if source.is_meta and target != DEVICE:  # even if it doesn't block, the host must wait before reading
        return "copy to the host"
    if not source.is_meta and target == DEVICE and not arguments.get("non_blocking"):
        return "blocking upload"
    return None


def _made_up_scalar(tensor: Tensor) -> Any:
    """Return the answer that a sound model would give its checks: every condition holds, and every error is zero."""
    return True if tensor.dtype == torch.bool else 0.0


def _made_up_copy(name: str, arguments: Mapping[str, Any]) -> Tensor:
    """Return zeros on the host, as the result of a copy from the device."""
    tensor: Tensor = arguments["self"]
    if name == "copy_":
        return tensor.zero_()
    return torch.zeros(tensor.shape, dtype=arguments.get("dtype") or tensor.dtype)


def _is_view(func: Any, args: Sequence[Any], result: object) -> bool:
    """Return whether the call wrote nothing, and gave back only its arguments' memory."""
    if func._schema.is_mutable and torch.Tag.inplace_view not in func.tags:
        return False
    outputs = _storages(result)
    return bool(outputs) and outputs <= _storages(args)


def _storages(tree: object) -> set[int]:
    return {leaf.untyped_storage()._cdata for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)}


@contextmanager
def counting() -> Iterator[Tally]:
    """Run the block on the pretend GPU, and tally its calls."""
    with torch.inference_mode(), _VisibleUploads(), PretendGpu() as gpu:
        yield gpu.tally


def pretend_model(config: ModelConfig, timesteps: int, variant: Variant = BASE) -> Model:
    """Build the model on the meta device, so that its weights take no memory."""

    def empty(dtype: torch.dtype) -> Weights:
        return Weights(lambda name, shape: torch.empty(shape, dtype=dtype, device=DEVICE), DEVICE, dtype)

    weights = empty(torch.bfloat16)
    if variant.has_loras:
        weights = with_random_loras(weights, config)
    with counting():
        return Model(config, weights, empty(torch.float32), timesteps, variant.is_quantized)


def pretend_runner(size: str, timesteps: int, streams: int, graphs: bool, kernels: str = "plain") -> Runner:
    """Build a runner over a pretend model. With `graphs` a replay does nothing, which leaves the calls around it."""

    def capture(function: Callable[[], object]) -> Callable[[], None]:
        return lambda: None

    model = pretend_model(parse_config(config_document(size)), timesteps)
    if kernels == "fused":
        from vox_tts.voxcpm.kernels.networks import fuse

        plan = {case: first_layout(model.config, case) for case in CASES}
        with counting():
            model = fuse(model, plan, _count_launch)
    with counting():
        return Runner(model, streams, capture if graphs else None)


def _count_launch(kernel: Any, grid: object) -> Callable[..., None]:
    """Take the place of a Triton kernel's launch, and tally it as one call."""

    def launch(*arguments: object, **options: object) -> None:
        gpu = cast(PretendGpu, _get_current_dispatch_mode())
        gpu.tally.work[f"triton{kernel.__name__}"] += 1

    return launch


def count(runner: Runner, tokenizer: Tokenizer, streams: int) -> Iterator[tuple[str, Tally]]:
    """Yield a label and a tally for each way of admitting a prompt, and then for a step of `streams`."""
    factory = RequestFactory(Plan((), patches=1, requests=1, seed=0), Case("plain"))
    samples_per_patch = runner.model.config.input_samples_per_patch

    def prompt(kind: str) -> Prompt:
        request = factory.request(kind, patches=1)
        reference = Reference(Clip(request.voice.samples())) if request.voice else None
        return build_prompt(Segment(request.text, reference=reference), tokenizer, samples_per_patch)

    # The last two have the same clip.
    kinds = {"plain": "plain", "a new 10 s clip": "reference", "a cached clip": "reference"}
    for label, kind in kinds.items():
        with counting() as tally:
            row = runner.admit(prompt(kind), seed=0, cfg=2.0)
        yield f"admit, {label}", tally
        with counting():
            runner.release(row)

    with counting() as tally:
        short = build_prompt(Segment("Good evening, world."), tokenizer, samples_per_patch)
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
    max_streams = max(args.streams, _TOGETHER)
    for kernels, path in product(args.kernels, ("eager", "graphs")):
        graphs = path == "graphs"
        runner = pretend_runner(args.size, args.timesteps, max_streams, graphs, kernels)
        if graphs and runner.eager_reason:
            sys.exit(f"The graph path could not be counted: {runner.eager_reason}")
        for label, tally in count(runner, tokenizer, args.streams):
            _print_tally(f"{kernels}, {path}: {label}", tally, args.top)


def _print_tally(label: str, tally: Tally, top: int) -> None:
    counts = f"{tally.work.total():7}{tally.views:7}{tally.syncs.total():7}"
    causes = _listed(tally.syncs.most_common())
    print(f"{label:40}{counts}  {causes}".rstrip(), flush=True)
    if top:
        print(f"    {_listed(tally.work.most_common(top))}")


def _listed(counts: Sequence[tuple[str, int]]) -> str:
    return ", ".join(f"{name} {number}" for name, number in counts)


if __name__ == "__main__":
    main(sys.argv[1:])
