import pytest
import torch
from torch.profiler import profile
from transformers import LlamaConfig, LlamaForCausalLM

import perplexity
from helpers.support import relative_error
from vox_tts.voxcpm.model import products
from vox_tts.voxcpm.model.int8 import GROUP_SIZE, Int8, PackedInt8, int8_library

DTYPES = [torch.float32, torch.bfloat16]


@pytest.fixture(params=[Int8, PackedInt8])
def library(request):
    if request.param is PackedInt8 and "fbgemm" not in torch.backends.quantized.supported_engines:
        pytest.skip("this build of torch has no FBGEMM")
    return request.param


def draw(*shapes, dtype=torch.float32):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).to(dtype) for shape in shapes]


def stored(weight):
    """The matrix that stands for the weight, by the layout that the fused kernels rely on."""
    product = Int8(weight, None)
    return product.values * product.scales.double()[torch.arange(len(weight)) // GROUP_SIZE]


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_weight_is_within_half_a_step_of_its_own_group(dtype):
    [weight] = draw((300, 500))
    weight[:, 0] = 0
    weight[:, 1] *= 1e4
    weight[GROUP_SIZE:] *= 1e-3
    weight = weight.to(dtype)
    for block, rounded in zip(weight.double().split(GROUP_SIZE), stored(weight).split(GROUP_SIZE), strict=True):
        step = block.abs().amax(0) / 127
        assert ((rounded - block).abs() <= 0.503 * step).all()


def test_both_precisions_get_the_same_matrix():
    [weight] = draw((200, 96), dtype=torch.bfloat16)
    assert torch.equal(stored(weight), stored(weight.float()))


@pytest.mark.parametrize("rows", [(1,), (2, 2), (5, 1), (3, 7)], ids=str)
@pytest.mark.parametrize(("outputs", "inputs"), [(2, 1), (48, 96), (128, 48), (576, 1536)])
def test_fp32_activations_lose_nothing(library, rows, outputs, inputs):
    x, weight, bias, total = draw((*rows, 2 * inputs), (outputs, inputs), (outputs,), (*rows, outputs))
    x = x[..., ::2]
    product = library(weight, bias)
    expected = x.double() @ stored(weight).T + bias
    assert product(x).is_contiguous()
    assert relative_error(product(x), expected) < 3e-6
    assert relative_error(product.add_to(total.clone(), x), total + expected) < 3e-6


@pytest.mark.parametrize("rows", [2, 22])
def test_a_bf16_product_rounds_only_once(library, rows):
    x, weight, total = draw((rows, 64), (600, 64), (rows, 600), dtype=torch.bfloat16)
    matrix = stored(weight)
    if library is Int8:
        matrix = matrix.bfloat16().double()  # as it is widened
    exact = x.double() @ matrix.T
    product = library(weight, None)
    for actual, expected in ((product(x), exact), (product.add_to(total.clone(), x), total + exact)):
        assert actual.dtype == torch.bfloat16
        assert relative_error(actual, expected) < 1.01 * relative_error(expected.bfloat16(), expected)


@pytest.mark.parametrize("rows", [3, 22])
def test_a_row_of_nan_spoils_no_other(library, rows):
    x, weight = draw((rows, 96), (200, 96))
    product = library(weight, None)
    expected = product(x)
    x[1] = torch.nan
    others = torch.arange(rows) != 1
    assert torch.equal(product(x)[others], expected[others])


def test_building_takes_no_wide_copy_of_the_weight(library):
    [weight] = draw((16 * GROUP_SIZE, 64), dtype=torch.bfloat16)
    with profile(profile_memory=True) as building:
        library(weight, None)
    largest = max(event.self_cpu_memory_usage for event in building.events())
    assert 0 < largest <= weight.nbytes / 8


def test_a_weight_without_values_takes_little_over_a_byte_each():
    weight = torch.empty(2560, 2048, dtype=torch.bfloat16, device="meta")
    product = int8_library(weight, pack=True)(weight, None)
    assert product.values.nbytes + product.scales.nbytes < 1.02 * weight.numel()
    assert product(weight[:3]).shape == (3, 2560)  # so the call reads nothing on the host


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_weight_is_packed_only_if_asked(library, dtype):
    assert int8_library(torch.ones(4, 4, dtype=dtype), pack=library is PackedInt8) is library


@pytest.mark.parametrize("operator", ["embedding_bag_byte_rowwise_offsets", "embedding_bag_byte_unpack"])
def test_a_build_that_lacks_an_operator_gets_the_plain_product(monkeypatch, request, operator):
    monkeypatch.setattr(torch.ops.quantized, operator, lambda *args, **kwargs: torch.ops.quantized.not_in_this_build)
    products.works.cache_clear()
    request.addfinalizer(products.works.cache_clear)
    assert int8_library(torch.ones(4, 4), pack=True) is Int8


def test_the_perplexity_script_measures_the_layers_alone():
    torch.manual_seed(0)
    sizes = {"hidden_size": 48, "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=50, num_hidden_layers=2, initializer_range=0.2, **sizes))
    rounded = perplexity.quantized(model, GROUP_SIZE)
    for name, weight in model.named_parameters():
        error = relative_error(rounded.get_parameter(name), weight)
        assert error < 0.02
        assert (error > 0) == name.endswith("_proj.weight")

    tokens = torch.randint(50, (100,))
    (before, unmoved), (_, moved) = perplexity.compare([model, rounded], tokens)
    assert before == pytest.approx(model(tokens[None], labels=tokens[None]).loss.exp().item(), rel=1e-4)
    assert unmoved == 0
    assert 0 < moved < 0.01
