import pytest
import torch

from support import relative_error
from vox_tts.voxcpm.model import linear


@pytest.mark.parametrize("missing", [[], ["_fbgemm"], ["_fbgemm", "_onednn"]], ids=len)
@pytest.mark.parametrize(
    ("saved_as", "scale"),
    [(torch.bfloat16, 0.02), (torch.float32, 0.02), (torch.bfloat16, 1e-6), (torch.bfloat16, 1e5)],
)
def test_packing_keeps_fp32_precision(monkeypatch, missing, saved_as, scale):
    for packer in missing:
        monkeypatch.setattr(linear, packer, lambda weight, bias: torch.ops.mkldnn.not_in_this_build)
    generator = torch.Generator().manual_seed(0)
    x, weight, bias = (torch.randn(shape, generator=generator) for shape in ((3, 7, 200), (50, 200), (50,)))
    weight, bias = ((scale * values).to(saved_as).float() for values in (weight, bias))
    expected = x.double() @ weight.double().T + bias
    assert relative_error(linear.Linear(weight, bias)(x.mT.contiguous().mT), expected) < 1e-6
