"""Each kernel against the plain operators, in Triton's interpreter, with every address checked."""

import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.interpreter import CPU, SHORT, accesses, bf16_as_on_a_gpu, checked
from helpers.support import reachable, relative_error
from make_standin import config_document
from vox_tts.voxcpm.config import parse_config
from vox_tts.voxcpm.graphs import worst_row_error
from vox_tts.voxcpm.kernels import tuner
from vox_tts.voxcpm.kernels.cards import CARDS
from vox_tts.voxcpm.kernels.cases import CASES, Case, Variant
from vox_tts.voxcpm.kernels.networks import fuse
from vox_tts.voxcpm.kernels.ops import launch
from vox_tts.voxcpm.kernels.ops.convolution import pair_frames
from vox_tts.voxcpm.kernels.ops.matmul import matmul
from vox_tts.voxcpm.kernels.ops.norm import add_product, normed, normed_product
from vox_tts.voxcpm.kernels.random_networks import outputs, prepare, random_models
from vox_tts.voxcpm.kernels.tiles import ProductTile, first_layout, layouts, shapes
from vox_tts.voxcpm.kernels.trial import Trial
from vox_tts.voxcpm.model.linear import Linear
from vox_tts.voxcpm.model.transformer import RmsNorm, swiglu
from vox_tts.voxcpm.state import allocate_kv
from vox_tts.voxcpm.weights import Update, Weights

NETWORKS = ["encoder", "lm", "prefill", "dit", "decoder"]
FOLDED, APART = 0, -1
CARD = replace(CARDS["H100"], multiprocessors=1)  # which gets the largest tiles, and so the fewest programs


@pytest.fixture(autouse=True)
def inference_mode():
    with torch.inference_mode():
        yield


@pytest.fixture(scope="module")
def plain():
    return random_models(SHORT, CPU, torch.float32)[0]


@pytest.fixture(scope="module")
def adapted():
    return random_models(SHORT, CPU, torch.float32, variant=Variant(has_loras=True, is_quantized=True))[0]


def fused(plain, tiles_for=None, layout=FOLDED, card=CARD):
    """With the tiles of each case, or for all of them those of `tiles_for` rows."""
    sizes = {case: Case.covering(case.network, tiles_for or case.rows) for case in CASES}
    plan = {case: layouts(plain.config, size, card)[layout] for case, size in sizes.items()}
    return fuse(plain, plan, checked)


def draw(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize(
    "tiles_for", [None, pytest.param(128, marks=pytest.mark.slow)], ids=["own tiles", "the largest, nearly empty"]
)
@pytest.mark.parametrize("network", [*NETWORKS[:-1], pytest.param("decoder", marks=pytest.mark.slow)])
def test_each_network_equals_the_plain_one(plain, network, tiles_for):
    assert worst_row_error(outputs(fused(plain, tiles_for), network, 3), outputs(plain, network, 3)) < 1e-5


@pytest.mark.parametrize(("network", "tiles_for"), [("lm", None), ("encoder", 128)], ids=["in parts", "by cuBLAS"])
@pytest.mark.slow
def test_so_does_the_layout_with_the_norms_apart(plain, network, tiles_for):
    model = fused(plain, tiles_for, APART, CARDS["H100"])
    out = layouts(plain.config, Case.covering(network, tiles_for or 3), CARDS["H100"])[APART]["out"]
    assert out is None if tiles_for else out.parts > 1
    assert worst_row_error(outputs(model, network, 3), outputs(plain, network, 3)) < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize(("network", "rows"), [("encoder", 2), ("prefill", 4), ("dit", 2)])
def test_each_row_has_its_own_lora_over_int8(adapted, plain, network, rows):
    expected = outputs(adapted, network, rows)
    assert worst_row_error(outputs(fused(adapted), network, rows), expected) < 1e-5
    assert worst_row_error(outputs(plain, network, rows), expected) > 0.01


@pytest.mark.slow
@pytest.mark.parametrize("network", ["lm", "dit"])
def test_the_released_widths(network):
    config = replace(parse_config(config_document("full")), vae=SHORT.vae)
    stacks = {name: replace(getattr(config, name), layers=1) for name in ("base_lm", "encoder", "dit")}
    plain = random_models(replace(config, **stacks), CPU, torch.float32)[0]
    model = fuse(plain, {Case(network, 1): first_layout(config, Case(network, 1), CARDS["RTX 3060"])})
    assert worst_row_error(outputs(model, network, 1), outputs(plain, network, 1)) < 1e-5


@settings(max_examples=25)
@given(
    rows=st.integers(1, 70),
    sides=st.tuples(*[st.sampled_from([16, 32, 64])] * 3),
    swap=st.booleans(),
    extra=st.sampled_from(["gated", "residual", 2, 4]),
)
def test_a_product_is_the_same_with_any_tile(rows, sides, swap, extra):
    tile = ProductTile(*sides, stages=2, swap=swap, parts=extra if isinstance(extra, int) else 1)
    x, layer = draw(rows, 256), Linear(draw(64, 256), None if extra == "gated" else draw(64), pack=False)
    residual = draw(rows, 64, seed=1) if extra == "residual" else None
    expected = swiglu(layer(x)) if extra == "gated" else layer(x) + (0 if residual is None else residual)
    parts = matmul(checked, x, layer, tile, gated=extra == "gated", residual=residual)
    assert relative_error(parts.sum(0), expected) < 1e-5


@settings(max_examples=12)
@given(
    loras=st.none() | st.lists(st.integers(0, 2), min_size=1, max_size=4),
    ranks=st.tuples(*[st.sampled_from([0, 3, 40])] * 3),
    columns=st.sampled_from([64, 128, 256]),
    swap=st.booleans(),
    quantize=st.booleans(),
    extra=st.sampled_from(["gated", 1, 2]),
)
def test_so_is_one_with_loras_or_in_int8(loras, ranks, columns, swap, quantize, extra):
    """The weight stacks two layers, and a tile may lie across both, or across two groups of scales."""
    x, weight = draw(12, 64), draw(256, 64, seed=1) * torch.arange(1, 257)[:, None] / 256
    updates = [Update(draw(rank, 64), draw(96, rank) / 9, owner) for owner, rank in enumerate(ranks)]
    others = [Update(draw(5, 64, seed=2), draw(160, 5, seed=3) / 9, owner=2)]
    layer = Linear(weight, None, [updates, others], pack=False, quantize=quantize)
    loras = loras and torch.tensor(loras)
    tile = ProductTile(16, columns, 32, stages=2, swap=swap, parts=1 if extra == "gated" else extra)
    expected = swiglu(layer(x, loras)) if extra == "gated" else layer(x, loras)
    assert relative_error(matmul(checked, x, layer, tile, loras, gated=extra == "gated").sum(0), expected) < 1e-5


SIDES = st.sampled_from([16, 32, 64])
TILES = st.builds(ProductTile, SIDES, SIDES, SIDES, stages=st.just(2), swap=st.booleans())


@settings(max_examples=25)
@given(
    sequences=st.integers(1, 9),
    keep=st.sampled_from([range(5), range(1), range(3, 5)]),
    before=st.none() | TILES | TILES.map(lambda tile: replace(tile, parts=2)),
    after=st.none() | TILES,
    scale=st.sampled_from([1e-3, 1, 1e4]),  # at the least, the norm's epsilon matters
)
def test_a_norm_is_the_same_between_any_two_products(sequences, keep, before, after, scale):
    residual, x = scale * draw(sequences, 5, 64), scale * draw(sequences * len(keep), 128, seed=1) / 10
    first, second = Linear(draw(64, 128, seed=2), pack=False), Linear(draw(64, 64, seed=3), draw(64), pack=False)
    norm = RmsNorm(Weights(lambda *_: draw(64, seed=4), CPU, torch.float32), replace(SHORT.dit, width=64))
    total = residual[:, keep].flatten(0, 1) + first(x)

    hidden = add_product(checked, residual.flatten(0, 1), x, first, before, norm, 5, keep)
    assert relative_error(hidden.total, total) < 1e-5
    assert relative_error(normed(checked, hidden), norm(total)) < 1e-5
    assert relative_error(normed_product(checked, hidden, second, after), second(norm(total))) < 1e-5


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # one program of each kernel leaves most inputs unwritten
@pytest.mark.parametrize("network", NETWORKS)
def test_a_chained_kernel_touches_only_weights_until_it_has_waited(adapted, network, monkeypatch):
    """The kernel before it may still be writing its inputs, or reading the memory that its outputs reuse."""
    early, waits = [], []
    with accesses() as (read, written):

        def wait():
            waits.append(not written)
            early.extend(read)

        def launch_one_program(kernel, grid):
            def run(*arguments, launch_pdl, **options):
                read.clear()
                written.clear()
                launches.append(kernel)
                kernel[(1,)](*arguments, **options)

            return run

        launches = []
        monkeypatch.setattr(launch, "gdc_wait", wait)
        monkeypatch.setattr(launch, "gdc_launch_dependents", lambda: None)
        outputs(
            fuse(adapted, {case: first_layout(SHORT, case) for case in CASES}, launch_one_program, CASES), network, 2
        )
    assert waits == [True] * len(launches) != []
    weights = [tensor for tensor in reachable(adapted) if tensor.is_contiguous()]
    for addresses in early:
        assert any(0 <= addresses[0] - weight.data_ptr() < weight.nbytes for weight in weights)


def test_attention_reads_up_to_each_position_and_nothing_that_an_earlier_stream_left(plain):
    positions, layers = torch.tensor([[0], [2047], [127], [128], [1]]), plain.config.base_lm.layers
    x, kv = draw(5, 1, plain.config.base_lm.width), draw(*allocate_kv(plain, 6).shape)[:layers, :, :5]
    stale = kv.clone()
    for row, position in enumerate(positions):
        stale[:, :, row, :, position:] = torch.nan
    actual, expected = fused(plain).backbone.base_lm(x, positions, stale), plain.backbone.base_lm(x, positions, kv)
    assert worst_row_error([actual], [expected]) < 1e-5
    for row, position in enumerate(positions):
        assert relative_error(stale[:, :, row, :, : position + 1], kv[:, :, row, :, : position + 1]) < 1e-5
        assert stale[:, :, row, :, position + 1 :].isnan().all()


@pytest.mark.slow
def test_the_decoders_can_continue_each_others_streams_in_pieces_of_any_length(plain):
    latents, decoders = draw(1, 20, 64), [fused(plain).audio_decoder, plain.audio_decoder]
    history = plain.audio_decoder.new_history(3)[1:2]
    pieces = [decoders[n % 2](piece, history) for n, piece in enumerate(latents.split([13, 2, 1, 4], 1))]
    assert relative_error(torch.cat(pieces, 1), plain.audio_decoder(latents, torch.zeros_like(history))) < 1e-5


def test_a_case_outside_the_plan_launches_nothing(plain):
    model = fuse(plain, {Case("lm", 1): first_layout(SHORT, Case("lm", 1))}, launch=None)
    for network in NETWORKS:
        assert all(map(torch.equal, outputs(model, network, 2), outputs(plain, network, 2)))


def test_the_kernels_read_the_plain_models_own_weights(plain):
    passed = {}

    def record(kernel, grid):
        return lambda *arguments, **_: passed.update({id(a): a for a in arguments if isinstance(a, torch.Tensor)})

    model = fuse(plain, {case: first_layout(SHORT, case) for case in CASES}, record)
    for network in NETWORKS:
        outputs(model, network, 2)
    blocks = [*plain.flow.stack.blocks, *plain.backbone.base_lm.blocks, *plain.patch_encoder.stack.blocks]
    layers = [layer for block in blocks for layer in (block.qkv, block.out, block.gate_up, block.down)]
    layers += [layer.mix for layer in plain.audio_decoder.layers if hasattr(layer, "mix")]
    assert all(id(layer.weight) in passed for layer in layers)


@pytest.fixture(scope="module")
def trial():
    return Trial(SHORT, CPU, torch.bfloat16)


@pytest.mark.slow
@pytest.mark.parametrize("network", NETWORKS)
def test_with_a_gpus_rounding_the_kernels_pass_their_trial(trial, network):
    with bf16_as_on_a_gpu():
        model = fuse(trial.plain, {c: first_layout(SHORT, c, CARD) for c in CASES})
        outcome = trial.compare(model, network, rows=2)
    assert (outcome.fault, outcome.error > 1e-4) == (None, True), outcome


@pytest.mark.slow
@pytest.mark.parametrize("network", ["lm", pytest.param("dit", marks=pytest.mark.release)])
def test_so_do_those_for_loras_and_int8(network):
    trial = Trial(SHORT, CPU, torch.bfloat16, Variant(has_loras=True, is_quantized=True))
    with bf16_as_on_a_gpu():
        model = fuse(trial.plain, {c: first_layout(SHORT, c, CARD) for c in CASES})
        outcome = trial.compare(model, network, rows=3)
    print(outcome)
    assert (outcome.fault, outcome.error > 1e-4) == (None, True), outcome


@pytest.mark.parametrize("bits", [0x7FFFFFFF, -1, 0x7FC00000], ids=hex)
def test_rounding_to_tf32_keeps_any_nan(plain, bits):
    x, layer = draw(1, 4, 512), plain.audio_decoder.layers[1]
    x.view(torch.int32)[0, 3, 5] = bits
    past = torch.zeros(1, 512)
    assert pair_frames(checked, x, past, past.clone(), layer, tf32=True).isnan().nonzero().tolist() == [[0, 3, 517]]


def test_the_decoders_matrices_are_rounded_once_and_only_for_its_kernels():
    model, exact = random_models(SHORT, CPU, torch.bfloat16)

    def matrices(model):
        first, *middle, _ = model.audio_decoder.layers
        layers = [first.widen, *(getattr(layer, "mix", None) or layer.conv.linear for layer in middle)]
        return torch.cat([layer.weight.flatten() for layer in layers])

    fuse(model, {Case("dit", 1): {}})
    fuse(exact, {Case("decoder", 1): {}})
    assert torch.equal(matrices(model), matrices(exact))
    for _ in range(2):
        fuse(model, {Case("decoder", 1): {}})
        assert not (matrices(model).view(torch.int32) & 0x1FFF).any()
        assert ((matrices(model) - matrices(exact)).abs() <= 2**-11 * matrices(exact).abs()).all()


@pytest.mark.parametrize("card", CARDS.values(), ids=CARDS)
def test_the_rule_gives_each_kernel_a_tile_that_it_takes(card):
    for config in (parse_config(config_document(size)) for size in ("small", "full")):
        for shape in (shape for case in CASES for shape in shapes(config, case).values()):
            assert all(map(shape.takes, shape.choices(card))), shape


def test_tiles_follow_the_cards_multiprocessors_and_shared_memory():
    config, case, h100 = parse_config(config_document("full")), Case("dit", 1), CARDS["H100"]
    for count in (28, 64, 132):
        tile = first_layout(config, case, replace(h100, multiprocessors=count))["down"]
        programs = math.ceil(22 / tile.rows) * config.dit.width // tile.columns
        assert count / 2 < programs <= count
    assert (
        first_layout(config, case, replace(h100, shared=99 * 1024))["down"].stages
        < first_layout(config, case)["down"].stages
    )


def test_the_checks_of_addresses_can_fail(plain):
    layer, tile = Linear(draw(16, 32), pack=False), ProductTile(16, 16, 16, 2)
    with pytest.raises(AssertionError, match="outside its tensors"):
        matmul(checked, draw(4, 64)[:, :32], layer, tile)

    def one_history(kernel, grid):
        return lambda x, past, _, *rest, **options: checked(kernel, grid)(x, past, past, *rest, **options)

    model = fuse(plain, {Case("decoder", 1): first_layout(SHORT, Case("decoder", 1))}, one_history)
    with pytest.raises(AssertionError, match="reads what it writes"):
        prepare(model, "decoder", 1).run(model)


@pytest.mark.slow
def test_the_tiles_that_the_tuner_tries_are_right(monkeypatch):
    trial, case, tried = Trial(SHORT, CPU, torch.float32), Case("encoder", 1), []

    def time(case, models):
        tried.extend(worst_row_error(outputs(model, *case), outputs(trial.plain, *case)) for model in models)
        return [1.0] * len(models)

    monkeypatch.setattr(trial, "time", time)
    tuner.search(trial, case, first_layout(SHORT, case), "attention", shapes(SHORT, case)["attention"], CARD)
    assert len(tried) > 3
    assert max(tried) < 1e-5
