import pytest
import torch

from helpers.support import relative_error
from vox_tts.voxcpm.model import products
from vox_tts.voxcpm.model.linear import Linear


@pytest.mark.parametrize("missing", [[], ["Fbgemm"], ["Fbgemm", "OneDnn"]], ids=len)
@pytest.mark.parametrize(
    ("saved_as", "scale"),
    [(torch.bfloat16, 0.02), (torch.float32, 0.02), (torch.bfloat16, 1e-6), (torch.bfloat16, 1e5)],
)
def test_packing_keeps_fp32_precision(monkeypatch, missing, saved_as, scale):
    for library in missing:
        monkeypatch.setattr(products, library, lambda weight, bias: torch.ops.mkldnn.not_in_this_build)
    generator = torch.Generator().manual_seed(0)
    x, weight, bias = (torch.randn(shape, generator=generator) for shape in ((3, 7, 200), (50, 200), (50,)))
    weight, bias = ((scale * values).to(saved_as).float() for values in (weight, bias))
    expected = x.double() @ weight.double().T + bias
    layer, total = Linear(weight, bias), expected.flip(0).float()
    assert relative_error(layer(x.mT.contiguous().mT), expected) < 1e-6
    assert relative_error(layer.add_to(total.clone(), x), total + expected) < 1e-6


@pytest.mark.parametrize("rows", [1, 22, 177])
@pytest.mark.parametrize(("inputs", "outputs"), [(64, 1024), (1000, 2), (1024, 2560)])
def test_a_packed_bf16_product_rounds_only_once(bf16_cpu, rows, inputs, outputs):
    generator = torch.Generator().manual_seed(0)
    shapes = (2, rows, inputs), (outputs, inputs), (outputs,), (2, rows, outputs)
    x, weight, bias, total = (torch.randn(shape, generator=generator).bfloat16() for shape in shapes)
    layer, exact = Linear(weight, bias), x.double() @ weight.double().T + bias
    assert layer.weight is None
    for actual, expected in ((layer(x), exact), (layer.add_to(total.clone(), x), exact + total)):
        assert actual.dtype == torch.bfloat16
        assert relative_error(actual, expected) < 1.01 * relative_error(expected.bfloat16(), expected)
